import itertools
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import FunctionTransformer

from sklearn_semvis import BackgroundPool, BoVWTransformer, ColorHistTransformer
from sklearn_semvis.images import read_image
from sklearn_semvis.pool import _build

from .helpers import Thumbnail, files_of, logged, pictures, rows_of, save

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return save(tmp_path_factory.mktemp("photos"), 24)


def build(photos, path, **options):
    options = {"extractor": ColorHistTransformer(), "shard_size": 8} | options
    return BackgroundPool.build(*photos, path=path, **options)


def interrupt(monkeypatch, run):
    """Stop `run` as if by Ctrl-C, with one shard finished."""
    replace = os.replace

    def stop(source, target):
        if Path(target).name == "1.json":
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", stop)
        run()


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("extractor", [ColorHistTransformer(), Thumbnail()])
def test_unreadable_images_are_skipped_and_labels_do_not_shift(tmp_path, on_disk, extractor):
    files, _ = save(tmp_path / "images", 24)
    bad = [*range(8), 9, 23]  # A whole shard among them.
    for row in bad[1:]:
        os.truncate(files[row], 50)
    os.unlink(files[0])
    with pytest.warns(UserWarning, match="Skipped 10 of 24"):
        pool = build(
            (files, range(24)), tmp_path / "pool" if on_disk else None, extractor=extractor
        )
    pool = BackgroundPool.open(pool.path) if on_disk else pool
    good = [row for row in range(24) if row not in bad]
    assert pool.labels.tolist() == good
    assert list(pool.images) == [files[row] for row in good]
    assert [image for image, _ in pool.skipped] == [files[row] for row in bad]
    assert_array_equal(rows_of(pool), extractor.transform(pool.images))


def test_with_no_readable_image_the_folder_stays_usable(photos, tmp_path):
    with pytest.raises(ValueError, match=r"None of the images.*nowhere\.png"):
        build((["nowhere.png"], [0]), tmp_path)
    assert len(build(photos, tmp_path)) == 24


def test_an_extractors_own_error_is_not_taken_for_a_bad_image(photos):
    with pytest.raises(ValueError, match="bins must be"):
        build(photos, None, extractor=ColorHistTransformer(bins=0))


def test_threads_and_progress_change_nothing(tmp_path, capsys):
    images = pictures(300)
    build(images, tmp_path / "one", shard_size=200)
    assert capsys.readouterr() == ("", "")
    build(images, tmp_path / "two", shard_size=200, n_jobs=2, verbose=True)
    assert "/300" in capsys.readouterr().err
    assert files_of(tmp_path / "one") == files_of(tmp_path / "two")


def test_nothing_is_overwritten(photos, tmp_path):
    build(photos, tmp_path / "pool")
    (tmp_path / "notes.txt").write_text("mine")
    before = files_of(tmp_path)
    for path in (tmp_path / "pool", tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="already"):
            build(photos, path)
        with pytest.raises(FileExistsError, match="already"):
            BackgroundPool.from_features([[1.0]], [0], path=path)
    assert files_of(tmp_path) == before


def test_a_second_build_into_one_path_is_turned_away(tmp_path):
    X, started, go_on = np.eye(4), threading.Event(), threading.Event()

    def batches():
        yield X[:2], [0, 1]
        started.set()
        go_on.wait()
        yield X[2:], [2, 3]

    options = {"path": tmp_path, "shard_size": 2}
    first = threading.Thread(target=BackgroundPool.from_features, args=[batches()], kwargs=options)
    first.start()
    started.wait()
    try:
        with pytest.raises(FileExistsError, match="Another build"):
            BackgroundPool.from_features(X + 1, range(4), **options)
    finally:
        go_on.set()
        first.join()
    assert_array_equal(rows_of(BackgroundPool.open(tmp_path)), X)


KILL_AT_EVERY_STEP = """
import itertools, os, signal, sys
from pathlib import Path
from sklearn_semvis import BackgroundPool
from tests.pool.helpers import Thumbnail, pictures

def build(path):
    BackgroundPool.build(*pictures(24), extractor=Thumbnail(), path=path, shard_size=8)

build(Path(sys.argv[1], "whole"))
for step in itertools.count():
    if os.fork() == 0:
        calls, replace = itertools.count(), os.replace
        def die_before_or_after(source, target):
            for act in (lambda: replace(source, target), lambda: None):
                if next(calls) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                act()
        os.replace = die_before_or_after
        build(Path(sys.argv[1], str(step)))
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        break
"""


@posix
def test_a_build_killed_at_any_step_resumes_to_the_same_files(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", KILL_AT_EVERY_STEP, tmp_path], check=True, cwd=root)
    *killed, last_rename, finished = itertools.takewhile(
        Path.exists, (tmp_path / str(step) for step in itertools.count())
    )
    assert len(killed) > 20
    for path in killed:
        with pytest.raises(FileNotFoundError, match=r"incomplete.*resume"):
            BackgroundPool.open(path)
        build(pictures(24), path, extractor=Thumbnail())
        assert files_of(path) == files_of(tmp_path / "whole")
    assert BackgroundPool.open(last_rename) == BackgroundPool.open(finished)


@posix
def test_a_build_that_runs_out_of_room_resumes(tmp_path):
    import resource

    images, labels = pictures(24)
    photos = [*images[:16], *images[16:].repeat(8, 1).repeat(8, 2)], labels  # A large last shard.
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    assert handler == signal.SIG_IGN  # Python's default, so the write fails as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Make room.*resume"):
            build(photos, tmp_path / "pool")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(FileNotFoundError, match="incomplete"):
        BackgroundPool.open(tmp_path / "pool")
    build(photos, tmp_path / "pool"), build(photos, tmp_path / "whole")
    assert files_of(tmp_path / "pool") == files_of(tmp_path / "whole")


def test_resuming_skips_finished_shards_and_redoes_damaged_ones(photos, tmp_path, monkeypatch):
    for name, damage, most in [("sound", False, 20), ("damaged", True, 24)]:
        extractor = Thumbnail(log=str(tmp_path / f"{name}.log"))
        interrupt(monkeypatch, lambda: build(photos, tmp_path / name, extractor=extractor))  # noqa: B023
        os.unlink(extractor.log)
        for file in (tmp_path / name).rglob("*.npy") if damage else ():
            os.truncate(file, 10)
        pool = build(photos, tmp_path / name, extractor=extractor)
        assert len(logged(extractor.log)) == most
        assert_array_equal(rows_of(pool), Thumbnail().transform(photos[0]))


def test_resuming_after_the_images_permissions_and_times_changed(tmp_path, monkeypatch):
    photos, extractor = save(tmp_path / "images", 24), Thumbnail(log=str(tmp_path / "log"))
    interrupt(monkeypatch, lambda: build(photos, tmp_path / "pool", extractor=extractor))
    os.unlink(extractor.log)
    for file in photos[0]:
        os.chmod(file, 0o444)
        os.utime(file, (1, 1))
    pool = build(photos, tmp_path / "pool", extractor=extractor)
    assert len(logged(extractor.log)) < 24
    assert_array_equal(rows_of(pool), Thumbnail().transform(photos[0]))


def test_resuming_keeps_the_unseeded_vocabulary(photos, tmp_path, monkeypatch):
    extractor = BoVWTransformer(8, image_size=32, max_descriptors=400)
    interrupt(monkeypatch, lambda: build(photos, tmp_path, extractor=extractor))
    pool = build(photos, tmp_path, extractor=extractor)
    assert_array_equal(rows_of(pool), pool.extractor.transform(photos[0]))


def test_resuming_refuses_other_input(tmp_path, monkeypatch):
    files, labels = photos = save(tmp_path / "images", 24)
    path = tmp_path / "pool"
    interrupt(monkeypatch, lambda: build(photos, path, extractor=Thumbnail()))
    before = files_of(path)

    def refused(what, photos=photos, **options):
        with pytest.raises(ValueError, match=f"differs from it in its {what}"):
            build(photos, path, **{"extractor": Thumbnail()} | options)
        assert files_of(path) == before

    refused("extractor", extractor=Thumbnail(size=2))
    refused("images", (files[::-1], labels))
    refused("labels", (files, labels[::-1]))
    refused("metric", metric="l1")
    with monkeypatch.context() as patch:
        patch.setattr(Thumbnail, "transform", lambda self, X: np.ones((len(X), 48)))
        refused("extractor")
    save(tmp_path / "images", 24, seed=1)
    refused("images")


def test_features_resume_only_with_the_same_features(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(30, 4))

    def write(X, name="pool"):
        return BackgroundPool.from_features(X, range(len(X)), path=tmp_path / name, shard_size=8)

    interrupt(monkeypatch, lambda: write(X))
    with pytest.raises(ValueError, match="features or labels"):
        write(X + 1)
    write(X), write(X, "whole")
    assert files_of(tmp_path / "pool") == files_of(tmp_path / "whole")


def test_an_interrupted_addition_is_invisible_and_resumes(tmp_path, monkeypatch):
    pool, more = build(pictures(8), tmp_path), pictures(600, 1)
    interrupt(monkeypatch, lambda: pool.add(*more))
    assert BackgroundPool.open(tmp_path) == pool
    assert_array_equal(rows_of(pool.add(*more))[8:], pool.extractor.transform(more[0]))


def test_streamed_features_take_the_memory_of_a_few_shards(tmp_path):
    batches = ((np.full((250, 256), n, np.float32), [n] * 250) for n in range(128))
    tracemalloc.start()
    pool = BackgroundPool.from_features(batches, path=tmp_path, shard_size=2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(pool) * 256 * 4 / 4


def test_pixels_count_towards_the_size_of_a_shard(monkeypatch):
    images, labels = pictures(300)
    monkeypatch.setattr(_build, "SHARD_BYTES", images[:128].nbytes)
    pool = BackgroundPool.build(images, labels, extractor=ColorHistTransformer(bins=2))
    assert [shard.stop for shard in pool.shards] == [128, 256, 300]


def test_a_small_build_keeps_two_threads_busy():
    both = threading.Barrier(2, timeout=60)
    extractor = FunctionTransformer(lambda X: both.wait() * 0 + Thumbnail().transform(X))
    assert len(BackgroundPool.build(*pictures(32), extractor=extractor, n_jobs=2)) == 32


def test_a_bad_file_is_skipped_however_a_users_extractor_fails_on_it(photos):
    def like_opencv(files):
        read = [read_image(file) if os.path.exists(file) else None for file in files]
        return [image.ravel() for image in read]

    with pytest.warns(UserWarning, match="Skipped 1 of 2"):
        pool = build(
            (["nowhere.png", photos[0][0]], [0, 1]),
            None,
            extractor=FunctionTransformer(like_opencv),
        )
    assert pool.labels.tolist() == [1]


def test_one_bad_file_does_not_cost_others_of_a_format_that_only_the_extractor_reads(tmp_path):
    files = [tmp_path / f"{number}.npy" for number in range(4)]
    for number, file in enumerate(files):
        np.save(file, np.full(3, number))
    os.truncate(files[2], 20)
    extractor = FunctionTransformer(lambda files: [np.load(file) for file in files])
    with pytest.warns(UserWarning, match="Skipped 1 of 4"):
        pool = BackgroundPool.build(files, range(4), extractor=extractor)
    assert pool.labels.tolist() == rows_of(pool)[:, 0].tolist() == [0, 1, 3]


def test_resuming_does_not_depend_on_the_default_shard_size(tmp_path, monkeypatch):
    images = pictures(600)
    interrupt(monkeypatch, lambda: build(images, tmp_path, shard_size=None))
    monkeypatch.setattr(_build, "SHARD_BYTES", 1)
    pool = build(images, tmp_path, shard_size=None)
    assert_array_equal(rows_of(pool), pool.extractor.transform(images[0]))


def test_a_numpy_integer_is_a_shard_size(photos, tmp_path):
    assert len(build(photos, tmp_path, shard_size=np.int64(12)).shards) == 2

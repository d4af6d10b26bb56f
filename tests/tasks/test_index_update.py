"""Building an index and keeping it up to date, whatever happens to the folder."""

import json
import multiprocessing
import ntpath
import os
import pickle
import shutil
import signal
import threading
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

import sklearn_semvis as sv
from sklearn_semvis import ImageIndex
from sklearn_semvis._utils import _keys
from sklearn_semvis.images import Crop
from sklearn_semvis.pool import SkippedImagesWarning
from sklearn_semvis.store import _writing
from sklearn_semvis.tasks import OutgrownModelWarning
from sklearn_semvis.tasks._index import _state, _update
from tests.pool.helpers import Thumbnail, files_of, logged, pictures, save
from tests.tasks.collection import (
    assert_ranks_like,
    count_described,
    images_in,
    quick_model,
    settle,
)

MODEL = quick_model().fit(pictures(2)[0])


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "disk" / "photos", 24)
    settle()
    return tmp_path / "disk" / "photos"


@pytest.fixture
def index(folder):
    return ImageIndex.build(folder, folder.parent / "photos.index", model=MODEL)


def columns_of(index):
    return {name: [hit.columns[name] for hit in index.paths] for name in index.paths[0].columns}


def paint(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pictures(1, seed)[0][0]).save(path, "PNG")


def test_a_flat_or_nested_folder_with_clutter(folder):
    paint(folder / "loose.png", 1)
    paint(folder / "a" / "deep" / "er" / "日本 \udcff.png", 2)
    files = images_in(folder)
    paint(folder / "no extension", 3)
    paint(folder / ".hidden" / "1.png", 4)
    (folder / "notes.txt").write_text("no image")
    (folder / "loose.dng").write_bytes(b"raw")
    (folder / "loop").symlink_to(folder.parent)
    index = ImageIndex.build(folder, folder / "its own index", model=MODEL)
    assert_ranks_like(index.update(), MODEL, [*files, str(folder / "no extension")])
    assert index.skipped == []


def test_only_new_and_changed_files_are_described(folder, index, monkeypatch):
    described = count_described(monkeypatch)
    paint(folder / "new" / "1.png", 1)
    paint(folder / "a" / "0000.png", 2)
    (folder / "a" / "0004.png").unlink()
    (folder / "a" / "0008.png").rename(folder / "renamed.png")
    (folder / "b").rename(folder / "moved")
    shutil.copy(folder / "c" / "0002.png", folder / "copy.png")
    os.utime(folder / "d" / "0003.png")
    assert index.update().changes == (2, 2)
    assert described == [str(folder / "a" / "0000.png"), str(folder / "new" / "1.png")]
    assert_ranks_like(ImageIndex.open(index.path), MODEL, images_in(folder))
    found = index.search([folder / "copy.png"], 2)
    assert found[0].tolist() == [[0, 0]]
    assert found[1].tolist() == [[str(folder / "c" / "0002.png"), str(folder / "copy.png")]]


def test_a_change_that_keeps_the_size_and_the_time_is_found(tmp_path):
    paths = [tmp_path / "photos" / f"{n}.bmp" for n in range(3)]
    paths[0].parent.mkdir()
    for path, image in zip(paths, pictures(3)[0], strict=True):
        Image.fromarray(image).save(path)
    settle()
    index, before = ImageIndex.build(paths[0].parent, tmp_path / "i", model=MODEL), paths[0].stat()
    Image.fromarray(pictures(1, 5)[0][0]).save(paths[0])
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_ranks_like(index.update(), MODEL, list(map(str, paths)))


def without_identity(status, inode, second):
    """A status from a file system with one inode number, whose clock has not ticked."""
    times = {"st_mtime_ns": second * 10**9, "st_ctime_ns": second * 10**9}
    return SimpleNamespace(st_size=status.st_size, st_ino=inode, **times)


@pytest.mark.parametrize("inode", [0, 2**64 - 1])
def test_files_are_told_apart_without_inode_numbers(tmp_path, monkeypatch, inode):
    paths, walk = [tmp_path / "photos" / name / "1.bmp" for name in "abc"], _update.Source._walk
    for path, image in zip(paths, pictures(3)[0], strict=True):
        path.parent.mkdir(parents=True)
        Image.fromarray(image).save(path)
    monkeypatch.setattr(
        _update.Source,
        "_walk",
        lambda self: ((*entry, without_identity(s, inode, 1)) for *entry, s in walk(self)),
    )
    index = ImageIndex.build(tmp_path / "photos", tmp_path / "index", model=MODEL)
    paths.pop().unlink()
    assert index.update().changes == (0, 1)
    assert_ranks_like(index, MODEL, list(map(str, paths)))


def test_a_reader_sees_an_update_within_one_tick_without_inode_numbers(folder, index, monkeypatch):
    now = int(time.time())
    coarse = SimpleNamespace(**vars(os))
    coarse.stat = lambda file: without_identity(os.stat(file), 0, now)
    coarse.fstat = lambda fd: SimpleNamespace(**vars(coarse.stat(fd)), st_mode=os.stat(fd).st_mode)
    monkeypatch.setattr(_keys, "os", coarse)
    monkeypatch.setattr(_keys, "time", SimpleNamespace(time_ns=lambda: now * 10**9))
    reader = ImageIndex.open(index.path)
    (folder / "a" / "0000.png").rename(folder / "a" / "9999.png")
    index.update()
    assert reader.paths == images_in(folder)


def test_no_change_and_a_renamed_folder_read_no_file(folder, index, monkeypatch):
    (folder / "a" / "sidecar.xmp").write_text("<x/>")
    settle()
    before = files_of(index.update().path)
    monkeypatch.setattr(_writing, "image_key", None)
    monkeypatch.setattr(Image, "open", None)
    assert ImageIndex.build(folder, index.path).changes == (0, 0)
    assert files_of(index.path) == before
    (folder / "a").rename(folder / "z")
    assert index.update().paths == images_in(folder)
    assert {name for name in before if name.parts[0] == "shards"} <= set(files_of(index.path))


def test_any_sequence_of_changes_gives_the_folders_images(folder, index, monkeypatch):
    monkeypatch.setattr(_writing, "SHARD_BYTES", 10 * 2 * 960)
    monkeypatch.setattr(_update, "_SHARD_ROWS", 3)
    monkeypatch.setattr(_update, "_WINDOW", 2)
    rng = np.random.default_rng(0)
    for round_ in range(8):
        for action in rng.integers(5, size=6):
            old, new = rng.choice(images_in(folder)), folder / f"{rng.integers(40)}.png"
            if action < 2:
                paint(new, rng.integers(30))  # Now and then a copy of an earlier one.
            elif action == 2:
                os.remove(old)
            elif old != str(new):
                (os.rename if action == 3 else shutil.copy)(old, new)
        if round_ % 2:
            settle()
        assert_ranks_like(index.update(), MODEL, images_in(folder))
        shards = json.loads((index.path / "index.json").read_text())["sets"]["images"]["shards"]
        assert len(list(index.path.glob("shards/*"))) == 2 * len(shards) <= 10
        distinct = {path.read_bytes() for path in folder.rglob("*.png")}
        assert sum(shard["n_rows"] for shard in shards) == len(distinct)


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_the_folder_and_its_index_move_together(folder, index, tmp_path, monkeypatch, how):
    described, there = count_described(monkeypatch), tmp_path / "other disk"
    how(folder.parent, there)
    moved = ImageIndex.open(there / "photos.index")
    assert_ranks_like(moved, MODEL, images_in(there / "photos"))
    assert_ranks_like(moved.update(), MODEL, images_in(there / "photos"))
    assert not described


def test_either_may_move_alone(folder, index, tmp_path, monkeypatch):
    described = count_described(monkeypatch)
    paint(tmp_path / "photos" / "a stranger's.png", 1)  # It lies beside the index's new place.
    index = ImageIndex.open(shutil.move(index.path, tmp_path))
    assert index.update().paths == images_in(folder)
    folder = folder.rename(tmp_path / "renamed")
    assert ImageIndex.build(folder, index.path).paths == images_in(folder)
    assert not described


def test_a_missing_or_empty_folder_leaves_the_index_whole(folder, index, tmp_path):
    files, before = images_in(folder), files_of(index.path)
    query = shutil.copy(files[3], tmp_path)
    folder.rename(tmp_path / "unplugged")
    for prepare in [lambda: None, folder.mkdir, (folder / "notes.txt").touch]:
        prepare()
        for update in index.update, lambda: ImageIndex.build(folder, index.path):
            with pytest.raises(FileNotFoundError, match="another drive"):
                update()
        assert files_of(index.path) == before
        assert ImageIndex.open(index.path).search([query], 1)[1] == files[3]


def test_a_subfolder_that_cannot_be_entered_keeps_its_images(folder, index, tmp_path, monkeypatch):
    files, scandir = images_in(folder), os.scandir
    (folder / "a").rename(tmp_path / "drive")
    (folder / "a").symlink_to(tmp_path / "unplugged")

    def guarded(path):
        if os.fspath(path) == str(folder / "b"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", lambda p: scandir(p) if isinstance(p, int) else guarded(p))
    with pytest.warns(SkippedImagesWarning):
        assert index.update().paths == files
    assert [image for image, _ in index.skipped] == [str(folder / "b")]
    (folder / "a").unlink()
    with pytest.warns(SkippedImagesWarning):
        assert index.update().paths == files[6:]


def test_another_folder_replaces_an_index_only_by_force(folder, index, tmp_path):
    paint(tmp_path / "other" / "1.png", 1)
    for options in {}, {"model": MODEL, "refit": True}:
        with pytest.raises(ValueError, match="would drop 24 of the 24"):
            ImageIndex.build(tmp_path / "other", index.path, **options)
    with pytest.raises(FileExistsError, match="holds other files"):
        ImageIndex.build(folder, tmp_path / "other", model=MODEL)
    assert len(index) == 24
    assert len(ImageIndex.build(tmp_path / "other", index.path, force=True)) == 1


def test_no_source_drops_over_half_unasked(folder, index, tmp_path, monkeypatch):
    files, others = images_in(folder), save(tmp_path / "other", 24, seed=1)[0]
    before, described = files_of(index.path), count_described(monkeypatch)
    for images in tmp_path / "other", others, pictures(3, 5)[0], files[:11], [files[0], *others]:
        for update in index.update, partial(ImageIndex.build, path=index.path):
            with pytest.raises(ValueError, match=r"would drop \d+ of the 24.*force=True"):
                update(images)
    for name in "abc":  # As when a drive that was mounted there is gone.
        (folder / name).rename(tmp_path / name), (folder / name).mkdir()
    with pytest.raises(ValueError, match="would drop 18 of the 24"):
        index.update()
    assert files_of(index.path) == before and not described
    (tmp_path / "c").replace(folder / "c")
    assert len(index.update()) == 12
    assert index.update(others[:2], force=True).paths == others[:2]


def test_files_that_have_all_become_unreadable_are_not_dropped(folder, index):
    for number, file in enumerate(images_in(folder)[1:]):
        os.truncate(file, 30 + number)
    with pytest.raises(ValueError, match="would drop 23 of the 24"):
        index.update()
    assert len(index) == 24


def test_editing_or_renaming_every_file_drops_none(folder, index):
    for number, file in enumerate(images_in(folder)):
        paint(Path(file), 100 + number)
    assert index.update().changes == (24, 24)
    for file in images_in(folder):
        os.rename(file, file.replace(".png", " again.png"))
    assert index.update().changes == (0, 0)
    assert_ranks_like(index, MODEL, images_in(folder))


def test_a_refit_lists_the_images_behind_a_dangling_link(folder, tmp_path):
    (folder / "a").rename(tmp_path / "drive"), (folder / "a").symlink_to(tmp_path / "drive")
    index = ImageIndex.build(folder, tmp_path / "index", model=MODEL)
    files = index.paths
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    for refit in True, False:
        with pytest.warns(SkippedImagesWarning, match="Skipped 6"):
            assert index.update(refit=refit).paths == files[6:]
        assert [image for image, _ in index.skipped] == files[:6]
    (tmp_path / "unplugged").rename(tmp_path / "drive")
    assert_ranks_like(index.update(), MODEL, files)


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_file_that_is_overwritten_on_the_way_harms_no_twin(folder, monkeypatch, is_own, moment):
    model = own_model().fit(pictures(2)[0]) if is_own else MODEL
    index, read = ImageIndex.build(folder, folder.parent / "i", model=model), _writing.read_once
    first, twin = folder / "new 1.png", folder / "new 2.png"
    paint(first, 50), paint(twin, 50), settle()

    def racing(image):
        if image == str(first) and moment == "before":
            paint(first, 51)
        found = read(image)
        if image == str(first):
            paint(first, 51)
        return found

    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedImagesWarning)
        patch.setattr(_writing, "read_once", racing)
        index.update()
    distances, paths = index.search([twin], len(index))
    assert distances[0, paths[0].tolist().index(str(twin))] < 1e-6
    assert_ranks_like(index.update(), model, images_in(folder), [first, twin])


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
@pytest.mark.parametrize("is_own", [False, True])
def test_a_named_pipe_does_not_hang_a_build(folder, tmp_path, is_own):
    def by_pillow(files):
        return [np.asarray(Image.open(file).resize((2, 2))).ravel() for file in files]

    files, extractor = images_in(folder), FunctionTransformer(by_pillow) if is_own else MODEL[0]
    model = make_pipeline(extractor, sv.DirectDistance())
    os.mkfifo(pipe := str(folder / "a.jpg"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedImagesWarning)
        assert ImageIndex.build(folder, tmp_path / "folder", model=model).paths == files
        index = ImageIndex.build([pipe, *files], tmp_path / "list", model=model)
        pool = sv.BackgroundPool.build([pipe, *files], range(25), extractor=extractor)
        assert index.update().paths == list(pool.images) == files
    assert [image for image, _ in index.skipped + pool.skipped] == [pipe, pipe]


def test_unreadable_files_are_listed_until_they_are_mended(folder, tmp_path):
    bad = [folder / name for name in ("cut.png", "empty.jpg", "empty2.jpg", "link.png")]
    files = images_in(folder)
    bad[0].write_bytes((folder / "a" / "0000.png").read_bytes()[:60])
    bad[1].touch(), bad[2].touch(), bad[3].symlink_to("nowhere"), settle()
    with pytest.warns(SkippedImagesWarning, match="Skipped 4"):
        index = ImageIndex.build(folder, tmp_path / "index", model=quick_model())
    assert [image for image, _ in ImageIndex.open(index.path).skipped] == list(map(str, bad))
    assert all(os.path.basename(image) in reason for image, reason in index.skipped)
    assert_ranks_like(index, MODEL, files)
    paint(bad[0], 1), bad[1].unlink()
    with pytest.warns(SkippedImagesWarning, match="Skipped 2"):
        assert len(index.update()) == 25


def test_nothing_readable_is_an_error(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "1.jpg").touch()
    with pytest.raises(ValueError, match=r"None of the images could be read.*1\.jpg"):
        ImageIndex.build(tmp_path / "photos", tmp_path / "index", model=MODEL)


def test_a_list_of_files(folder, tmp_path):
    files = images_in(folder)[:10]
    index = ImageIndex.build([*files, files[0]], tmp_path / "index", model=MODEL)
    paint(folder / "a" / "0000.png", 1)
    assert_ranks_like(ImageIndex.open(index.path).update(), MODEL, files)
    assert index.update(images_in(folder)[5:]).paths == images_in(folder)[5:]
    shutil.rmtree(folder)
    with pytest.raises(ValueError, match="another drive"):
        index.update()


def test_listed_files_that_were_away_come_back(folder, tmp_path):
    files = images_in(folder)
    index = ImageIndex.build(files, tmp_path / "i", model=MODEL, columns={"number": range(24)})
    (folder / "a").rename(tmp_path / "away")
    for _ in range(2):
        with pytest.warns(SkippedImagesWarning, match="Skipped 6"):
            assert ImageIndex.open(index.path).update().paths == files[6:]
    (tmp_path / "away").rename(folder / "a")
    assert_ranks_like(index.update(), MODEL, files)
    assert index.skipped == [] and columns_of(index) == {"number": list(range(24))}


def test_a_list_may_span_two_windows_drives(monkeypatch):
    files = ["C:\\photos\\a.jpg", "C:\\photos\\more\\b.jpg", "D:\\c.jpg", "\\\\nas\\all\\d.jpg"]
    windows = SimpleNamespace(path=ntpath, sep="\\", PathLike=os.PathLike)
    for module in _update, _state:
        monkeypatch.setattr(module, "os", windows)
    source = _update.Source.of_list(files, None, Path("index"), {})
    assert [source.image(entry) for entry in source.listed] == files


def test_crops_keep_their_boxes_and_follow_their_file(folder, tmp_path):
    first, second = images_in(folder)[:2]
    crops = [Crop(second, (0, 0, 8, 8)), Crop(first, (4, 4, 16, 12)), Crop(first, (0, 0, 9, 9))]
    columns = pd.DataFrame({"price": [1.5, np.nan, 3], "since": pd.to_datetime(["2020-01-02"] * 3)})
    index = ImageIndex.build(crops, tmp_path / "index", model=MODEL, columns=columns)
    paint(Path(first), 1)
    assert ImageIndex.open(index.path).update().changes == (2, 2)
    assert index.paths == [first, first, second]
    assert [hit.box for hit in index.paths] == [crop.box for crop in (*crops[1:], crops[0])]
    assert columns_of(index) == {"price": [None, 3, 1.5], "since": ["2020-01-02 00:00:00"] * 3}
    expected = normalize(MODEL[0].transform([*crops[1:], crops[0]]))
    for rows in index.rows(), index.rows(index.paths):
        assert_allclose(rows, expected, atol=1e-4)
    assert index.update(crops, columns={"price": [7, 8, 9]}).changes == (0, 0)
    assert columns_of(index) == {"price": [8, 9, 7]}
    for images, values in (crops, [1]), (folder, range(24)):
        with pytest.raises(ValueError, match="value"):
            index.update(images, columns={"price": values})


def test_rows_come_in_the_order_asked_for(folder, tmp_path, monkeypatch):
    shutil.copy(images_in(folder)[9], folder / "a copy.png")
    files, model = images_in(folder), quick_model("l2")
    index = ImageIndex.build(folder, tmp_path / "index", model=model)
    assert_allclose(index.rows(), model[0].transform(files), atol=1e-6)
    monkeypatch.chdir(folder)
    asked = [files[7], Path("a copy.png"), files[7], files[2]]
    assert_allclose(index.rows(asked), model[0].transform(asked), atol=1e-6)
    assert index.rows([]).shape == (0, 960)
    with pytest.raises(ValueError, match=r"absent\.png' is not in the index"):
        index.rows(["absent.png"])


def test_a_list_of_images_in_memory(folder, tmp_path):
    arrays, file = pictures(3, 9)[0], folder / "a" / "0000.png"
    images = [*arrays, {"bytes": file.read_bytes(), "path": "cat.png"}]
    index = ImageIndex.build(images, tmp_path / "index", model=MODEL).update()
    assert index.search([arrays[1], file], 1)[1].tolist() == [["image 1"], ["cat.png"]]
    assert index.update([*images[1:], pictures(1, 8)[0][0]]).changes == (1, 1)
    assert index.search([arrays[1]], 1)[1] == "image 0"
    with pytest.raises(ValueError, match="Pass the list"):
        index.update(refit=True)


def test_an_instruments_range_applies_to_the_images_and_the_queries(tmp_path):
    (tmp_path / "scans").mkdir()
    grey = pictures(4)[0][..., 0]
    for number, image in enumerate(grey):
        Image.fromarray(image.astype(np.uint16) * 2).save(tmp_path / "scans" / f"{number}.png")
    ImageIndex.build(tmp_path / "scans", tmp_path / "index", model=MODEL, value_range=(0, 510))
    index = ImageIndex.build(tmp_path / "scans", tmp_path / "index")
    distances, paths = index.search([grey[2], tmp_path / "scans" / "2.png"], 1)
    assert distances.max() < 1e-6 and set(paths.flat) == {str(tmp_path / "scans" / "2.png")}
    with pytest.raises(ValueError, match="another value_range"):
        ImageIndex.build(tmp_path / "scans", index.path, value_range=(0, 4095))
    wider = {"model": MODEL, "value_range": (0, 1020), "refit": True}
    assert ImageIndex.build(tmp_path / "scans", index.path, **wider).changes.n_described == 4


def test_an_outgrown_model_is_reported_and_refitted(folder, tmp_path):
    model = make_pipeline(sv.GISTTransformer(image_size=16), sv.WhitenedDistance())
    index, other = (
        ImageIndex.build(folder, tmp_path / "i", model=model),
        ImageIndex.open(tmp_path / "i"),
    )
    first_fit = make_pipeline(model[0], sv.WhitenedDistance()).fit(index.paths)
    save(folder / "more", 23, seed=1)
    assert not ImageIndex.build(folder, index.path, model=model).outgrown
    (folder / "a" / "0000.png").unlink()
    with pytest.warns(OutgrownModelWarning, match="refit=True"):
        assert index.update().outgrown
    assert_ranks_like(other, first_fit, images_in(folder))
    with pytest.raises(ValueError, match="pass the model to fit"):
        other.update(refit=True)
    assert not index.update(refit=True).outgrown
    assert_ranks_like(other, model.fit(images_in(folder)), images_in(folder))
    assert len(list(index.path.glob("model-*"))) == 1


def test_a_model_that_learns_nothing_is_never_outgrown(folder, tmp_path):
    index = ImageIndex.build(folder, tmp_path / "index", model=quick_model())
    save(folder / "more", 30, seed=1)
    assert not index.update().outgrown


def own_model(log=None, fuse=None):
    return make_pipeline(Thumbnail(log=log, fuse=fuse), sv.DirectDistance("l2"))


@pytest.mark.parametrize("refit", [False, True])
def test_a_killed_build_resumes(folder, tmp_path, monkeypatch, refit):
    monkeypatch.setattr(_update, "_SHARD_ROWS", 64)
    if refit:
        old = ImageIndex.build(folder, tmp_path / "index", model=MODEL)
    save(folder / "more", 376, seed=1)
    (tmp_path / "fuse").touch()
    model = own_model(tmp_path / "log", tmp_path / "fuse")
    model[-1].fit([[0] * 48])
    arguments = {"images": folder, "path": tmp_path / "index", "model": model, "refit": refit}
    child = multiprocessing.get_context("fork").Process(target=ImageIndex.build, kwargs=arguments)
    child.start(), child.join()
    assert child.exitcode == -signal.SIGKILL
    if refit:
        assert len(old.search(old.paths[:1], 24)[1][0]) == len(old) == 24
    else:
        with pytest.raises(FileNotFoundError, match="same build again"):
            ImageIndex.open(tmp_path / "index")
    n_before = len(logged(tmp_path / "log"))
    (folder / "a" / "0000.png").unlink()  # The folder need not be as it was.
    index = ImageIndex.build(**arguments)
    assert index.changes.n_described == len(logged(tmp_path / "log")) - n_before == 400 - 256
    assert_ranks_like(index, model, images_in(folder))
    assert not list(index.path.glob("unfinished*"))


def test_only_a_refit_resumes_a_refit(folder, index, monkeypatch):
    def interrupted_refit():
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(_update.Update, "_publish", lambda *_: 1 / 0)
            ImageIndex.build(folder, index.path, model=other, refit=True)

    other, before = quick_model("l1").fit(pictures(2)[0]), files_of(index.path)
    interrupted_refit()
    with pytest.warns(UserWarning, match="Dropped an unfinished refit"):
        ImageIndex.build(folder, index.path)
    assert files_of(index.path) == before
    interrupted_refit()
    assert ImageIndex.build(folder, index.path, model=other, refit=True).changes.n_described == 0
    assert_ranks_like(ImageIndex.open(index.path), other, images_in(folder))


def test_searches_go_on_while_updates_run(folder, index):
    reader, query, results, stop = ImageIndex.open(index.path), images_in(folder)[0], [], []

    def keep_searching():
        while not stop:
            try:
                results.append(reader.search([query], 20)[1][0, 0])
            except Exception as error:
                results.append(error)

    thread = threading.Thread(target=keep_searching)
    thread.start()
    try:
        for number in range(10):
            paint(folder / "changing.png", 100 + number)
            index.update()
    finally:
        stop.append(True), thread.join()
    assert set(results) == {query}
    assert reader.search([folder / "changing.png"], 1)[0] == 0


def test_only_one_update_runs_at_a_time(folder, index):
    paint(folder / "new.png", 1)
    with FileLock(index.path / ".pool.lock"), pytest.raises(FileExistsError, match="Another build"):
        index.update()


def test_a_handle_pickles_as_its_path(index):
    assert pickle.loads(pickle.dumps(index)).paths == index.paths

import errno
import hashlib
import multiprocessing
import os
import shutil
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from subprocess import PIPE, Popen
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import (
    MEMORY,
    Cache,
    _cache,
    _keys,
    cache_home,
    file_checksum,
    list_entries,
    parallel_map,
    rows_in_memory_only,
)
from sklearn_semvis.descriptors import _describe, cached_rows, describe
from sklearn_semvis.images import (
    ArchiveMember,
    Crop,
    Raster,
    UnreadableImageError,
    _read,
    held_bytes,
    read_image,
)

WIDTH = 60
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or flock")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "cache"))
    as_a_new_process()


def as_a_new_process():
    MEMORY.clear()
    _keys._CHECKSUMS.clear()


def ask(numbers, job="job", pause=0, **options):
    """The numbers whose rows had to be computed, by a process that has nothing in memory."""
    numbers, computed = np.array(numbers), []

    def compute(images):
        computed.extend(image.item() for image in images)
        time.sleep(pause)
        return np.vstack(images) + np.arange(WIDTH)

    MEMORY.clear()
    rows = cached_rows((job,), numbers[:, None, None], compute, **options)
    assert rows.dtype == np.float32
    assert_array_equal(rows, numbers[:, None] + np.arange(WIDTH))
    return sorted(computed)


def paint(path, level):
    """A plain picture. Every level gives a file of the same size."""
    Image.new("L", (8, 8), level).save(path, "BMP")
    return path


def levels(images, before_decoding=lambda: None, **options):
    def compute(batch):
        before_decoding()
        return np.array([read_image(image)[0, 0] for image in batch])

    return cached_rows(("levels",), images, compute, **options)[:, 0].tolist()


def table():
    [file] = cache_home().rglob("rows.sqlite")
    return file


def test_only_new_rows_are_computed():
    assert ask([1, 2, 1]) == [1, 2]
    assert ask([3, 2, 3], batch_size=5) == [3]
    assert ask([3, 2], job="other") == [2, 3]
    assert ask([3, 2], job=None) == ask([3, 2], job=None) == [2, 3]
    assert ask([4] * 9, pause=0.02, n_jobs=3) == [4]
    assert len(ask(range(1200), batch_size=1200)) == 1196 and not ask(range(1200), batch_size=1200)


@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda path: Crop(path, (0, 0, 4, 4)),
        lambda path: Raster(Crop(path, (0, 0, 4, 4)), (0, 9)),
        lambda path: ArchiveMember(path, 0, path.stat().st_size, "member"),
    ],
)
def test_a_file_overwritten_after_it_was_hashed_does_not_poison_the_cache(tmp_path, form):
    busy, twin, other = (paint(tmp_path / name, n) for name, n in (("a", 1), ("b", 1), ("c", 2)))
    assert levels([form(busy)], lambda: paint(busy, 2)) == [1]
    as_a_new_process()
    assert levels([form(twin), form(other), form(busy)]) == [1, 2, 2]


def test_a_remembered_key_is_not_used_to_store_a_row(tmp_path, monkeypatch):
    busy, twin = paint(tmp_path / "a", 1), paint(tmp_path / "b", 1)
    key = _read.image_key(busy)
    with monkeypatch.context() as patch:  # The file changes just after its stamp was looked at.
        patch.setattr(_describe, "known_key", lambda image: paint(busy, 2) and key)
        assert levels([busy]) == [2]
    assert levels([twin]) == [1]


def test_a_descriptors_rows_in_memory_are_not_poisoned_either(tmp_path, monkeypatch):
    busy, twin, gist = tmp_path / "a.png", tmp_path / "b.png", GISTTransformer(image_size=16)
    for path in busy, twin:
        Image.fromarray(np.eye(16, dtype=bool)).save(path)
    expected, run = gist.transform([twin]), GISTTransformer._describe
    monkeypatch.setattr(GISTTransformer, "_describe", lambda *given: paint(busy, 2) and run(*given))
    describe(gist, [busy])
    assert_array_equal(describe(gist, [twin]), expected)


def test_a_file_too_large_to_hold_is_refused_if_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(_read, "MAX_HELD_BYTES", 100)
    busy, twin = paint(tmp_path / "a", 1), paint(tmp_path / "b", 1)
    key, held = _read.read_once(busy)
    assert key == hashlib.sha256(busy.read_bytes()).digest()[:16] and held_bytes(held) == 0
    with pytest.raises(UnreadableImageError, match="a': it changed while"):
        levels([busy], lambda: paint(busy, 2))
    assert levels([twin, busy]) == [1, 2]


def test_a_batch_holds_a_bounded_number_of_bytes(tmp_path, monkeypatch):
    files, batches = [paint(tmp_path / str(n), n) for n in range(7)], []
    monkeypatch.setattr(_describe, "MAX_HELD_BYTES", 2 * files[0].stat().st_size)
    assert levels(files, lambda: batches.append(1), batch_size=7) == list(range(7))
    assert len(batches) == 3


@posix_only
def test_a_new_file_is_opened_once_and_a_known_one_never(tmp_path, monkeypatch):
    files, opened, real = [paint(tmp_path / str(n), n) for n in range(3)], [], _read.open_regular
    time.sleep(0.03)  # The file system's clock must tick.
    monkeypatch.setattr(_read, "open_regular", lambda path: opened.append(path) or real(path))
    assert levels(files) == levels(files) == [0, 1, 2]
    assert opened == list(map(str, files))


def test_on_windows_an_edit_that_keeps_size_and_time_is_noticed(tmp_path, monkeypatch):
    def status(file):
        real = os.stat(file)
        kept = {name: getattr(real, name) for name in ("st_mode", "st_size", "st_ino")}
        return SimpleNamespace(**kept, st_mtime_ns=1, st_ctime_ns=1)

    monkeypatch.setattr(_keys, "os", SimpleNamespace(**vars(os)))
    _keys.os.stat = _keys.os.fstat = status
    monkeypatch.setattr(_keys, "sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    path = paint(tmp_path / "a", 1)
    assert levels([path]) == [1] and file_checksum(path)
    assert levels([paint(path, 2)]) == [2]


@pytest.mark.parametrize("batch_size", [1, 7])
def test_workers_that_start_together_divide_the_rows(batch_size):
    start = threading.Barrier(3)

    def worker(_):
        start.wait()
        return ask(range(140), pause=0.002 * batch_size, batch_size=batch_size)

    with ThreadPoolExecutor(3) as executor:
        shares = list(executor.map(worker, range(3)))
    assert sorted(number for share in shares for number in share) == list(range(140))
    assert max(map(len, shares)) < 140
    assert not list(table().parent.glob("*.lock"))


@contextmanager
def another_process_computing(number):
    """A process that has claimed this number's row, and finishes when it is given a line."""
    code = f"""
import numpy as np
from sklearn_semvis.descriptors import cached_rows

def compute(batch):
    input("claimed\\n")
    return batch[0] + np.arange({WIDTH})

cached_rows(("job",), np.array([[[{number}]]]), compute)
"""
    with Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "claimed\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("end", "computed"), [(lambda other: other.communicate("\n"), [1, 3]), (Popen.kill, [1, 2, 3])]
)
def test_a_worker_waits_for_a_claimed_row_until_the_other_finishes_or_dies(end, computed):
    with ThreadPoolExecutor(1) as executor, another_process_computing(2) as other:
        asked = executor.submit(ask, [1, 2, 3])
        assert not wait([asked], timeout=0.5).done
        end(other)
        assert asked.result(timeout=_cache._MAX_WAIT_SECONDS / 2) == computed
    assert not list(table().parent.glob("*.lock"))


def test_a_worker_that_has_stalled_is_not_waited_for_without_end(monkeypatch):
    monkeypatch.setattr(_cache, "_MAX_WAIT_SECONDS", 0.1)
    with another_process_computing(2):
        assert ask([1, 2, 3]) == [1, 2, 3]


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_forked_while_the_table_is_in_use_share_it():
    is_done = threading.Event()

    def keep_writing():
        for start in range(1000, 10**9, 10):
            if is_done.is_set() or not ask(range(start, start + 10)):
                return

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        with multiprocessing.get_context("fork").Pool(3) as children:
            children.map_async(ask, [range(n, n + 40) for n in (0, 20, 40)]).get(60)
    finally:
        is_done.set()
        writer.join()
    assert ask(range(80)) == []


def test_any_damage_to_the_table_is_noticed_and_mended():
    rng = np.random.default_rng(0)
    ask(range(40), batch_size=40)
    whole, n_computed = table().read_bytes(), 0
    damaged = [whole[:-3000], bytes(len(whole)), whole[16:] + whole[:16], b""]
    for position in [*rng.integers(len(whole), size=40), *range(16, 100, 3), *range(3990, 4096, 5)]:
        damaged.append(whole[:position] + bytes([whole[position] ^ 0x84]) + whole[position + 1 :])
    for content in damaged:
        table().write_bytes(content)
        n_computed += len(ask(range(40), batch_size=40))
        ask(range(40), batch_size=40)  # A table that is started anew loses its sound rows too.
        assert ask(range(40), batch_size=40) == []
    assert n_computed > 3 * 40


@posix_only
def test_a_worker_whose_table_was_removed_joins_the_new_one():
    def compute(batch):
        if batch[0].item() == 1:
            shutil.rmtree(cache_home())
            ask([7])
        return batch[0] + np.arange(WIDTH)

    cached_rows(("job",), np.arange(4)[:, None, None], compute)
    assert ask([2, 3, 7]) == []


def test_a_row_under_another_key_is_noticed():
    ask([1, 2])
    with sqlite3.connect(table()) as connection:
        connection.execute("UPDATE rows SET record = (SELECT max(record) FROM rows)")
    connection.close()
    assert len(ask([1, 2])) == 1


def test_the_limit_holds_within_a_job_and_across_jobs(monkeypatch):
    for job, limit in [("a", 500_000), ("a", 140_000), ("b", 140_000), ("c", 140_000)]:
        monkeypatch.setenv("SEMVIS_CACHE_GB", f"{limit / 1e9:f}")
        ask(range(700), job, batch_size=5)
        assert sum(entry.n_bytes for entry in list_entries(cache_home() / "results")) <= limit
    assert 0 < len(ask(range(699, -1, -1), "c", batch_size=5)) < 700


def test_a_failure_keeps_earlier_rows_and_holds_up_no_one():
    images = np.arange(3)[:, None, None]
    with pytest.raises(IndexError):
        cached_rows(("job",), images, lambda batch: np.ones((2, 1, WIDTH))[batch[0].item()])
    MEMORY.clear()
    rows = cached_rows(("job",), images, lambda _: np.zeros((1, WIDTH)))
    assert rows[:, 0].tolist() == [1, 1, 0]


def test_a_store_of_its_own_leaves_no_rows_but_uses_those_there():
    with rows_in_memory_only():
        assert parallel_map(ask, [[1], [2]], n_jobs=2) == [[1], [2]]
    assert not cache_home().exists()
    ask([1])
    with rows_in_memory_only():
        assert ask([1, 2]) == ask([1, 2]) == [2]


def test_a_large_files_checksum_is_shared_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_SLOW_TO_HASH_BYTES", 0)
    for level in 1, 2:
        expected = hashlib.sha256((path := paint(tmp_path / "a", level)).read_bytes()).hexdigest()
        time.sleep(0.03)
        assert file_checksum(path) == expected
        as_a_new_process()
        with monkeypatch.context() as patch:
            patch.delattr(hashlib, "file_digest")
            assert file_checksum(path) == expected


def test_a_cache_that_cannot_be_made_only_costs_time():
    cache_home().touch()
    assert ask([1, 2]) == ask([1, 2]) == [1, 2]


@posix_only
@pytest.mark.parametrize(
    ("function", "code"),
    [("fcntl.flock", errno.ENOLCK), ("fcntl.flock", errno.ENOSYS), ("os.open", errno.EROFS)],
)
def test_a_file_system_without_locks_or_writes_only_costs_time(monkeypatch, function, code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    ask([1])
    with monkeypatch.context() as patch:
        patch.setattr(function, refuse)
        assert ask([1, 2]) == ask([1, 2]) == [1, 2]
        assert Cache().arrays(("a",), lambda: {"x": np.ones(1)})["x"] == 1
    assert ask([1, 2]) == [2]

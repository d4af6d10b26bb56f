import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_semvis._utils import MEMORY, cache_home, cached_rows, list_entries

WIDTH = 60


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "cache"))
    MEMORY.clear()


def ask(numbers, job="job", pause=0, **options):
    """The numbers whose rows had to be computed, by a process that has nothing in memory."""
    numbers, computed = np.array(numbers), []

    def compute(positions):
        computed.extend(numbers[positions].tolist())
        time.sleep(pause)
        return numbers[positions, None] + np.arange(WIDTH)

    MEMORY.clear()
    keys = [hashlib.sha256(b"%d" % number).digest()[:16] for number in numbers]
    rows = cached_rows((job,), keys, WIDTH, compute, **options)
    assert_array_equal(rows, numbers[:, None] + np.arange(WIDTH))
    return sorted(computed)


def test_only_new_rows_are_computed():
    assert ask([1, 2, 1]) == [1, 2]
    assert ask([3, 2], batch_size=5) == [3]
    assert ask([3, 2], job="other") == [2, 3]


@pytest.mark.parametrize("batch_size", [1, 7])
def test_workers_that_start_together_divide_the_rows(batch_size):
    start = threading.Barrier(3)

    def worker(_):
        start.wait()
        return ask(range(90), pause=0.003 * batch_size, batch_size=batch_size, n_jobs=2)

    with ThreadPoolExecutor(3) as executor:
        shares = list(executor.map(worker, range(3)))
    assert sorted(number for share in shares for number in share) == list(range(90))
    assert max(map(len, shares)) < 90


@pytest.mark.parametrize("kind", ["rows", "keys"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-3], lambda b: bytes(len(b)), lambda b: b[16:] + b[:16], lambda b: b""]
)
def test_damaged_rows_are_computed_again_and_mended(kind, damage):
    ask(range(200))
    for file in cache_home().rglob(f"*.{kind}"):
        file.write_bytes(damage(file.read_bytes()))
    assert ask(range(200))
    assert ask(range(200)) == []


def test_the_limit_holds_within_a_job_and_across_jobs(monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE_GB", "0.00014")
    for job in "abc":
        ask(range(700), job)
        assert sum(entry.n_bytes for entry in list_entries(cache_home() / "results")) <= 140_000
    assert 0 < len(ask(range(700), "c")) < 700


def test_a_failure_keeps_earlier_rows_and_releases_its_locks():
    def compute(positions):
        return np.ones((1, WIDTH)) / [1, 1][positions[0]]

    keys = [bytes([n] * 16) for n in range(3)]
    with pytest.raises(IndexError):
        cached_rows(("job",), keys, WIDTH, compute)
    rows = cached_rows(("job",), keys, WIDTH, lambda _: np.zeros((1, WIDTH)))
    assert rows[:, 0].tolist() == [1, 1, 0]


def test_a_cache_that_cannot_be_written_only_costs_time():
    cache_home().touch()
    assert ask([1, 2]) == ask([1, 2]) == [1, 2]

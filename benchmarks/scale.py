"""Pools on disk of 100,000 and 1,000,000 real descriptors with 14,791 labels, on two threads.

Each size runs in a process of its own, whose memory is sampled every 5 ms. The queries are 1,020
Caltech-101 images, and k = 400. The last column is no measurement: it scales the one before it.
"""

import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from sklearn_semvis import BackgroundPool
from tests import real_data

from . import _descriptors
from ._timing import duration, seconds

K = 400
SIZES = 100_000, 1_000_000
PAPER = 9_353_897


def watch_memory():
    """A list whose one item follows the peak of resident memory, less the mapped files."""
    peak, process = [0], psutil.Process()

    def watch():
        while True:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    return peak


def folder_bytes(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def copy_plainly(n_rows, path):
    """What the disk alone takes of a build."""
    with path.open("wb") as file:
        for batch, _ in _descriptors.batches(n_rows):
            file.write(batch)
            file.flush()
            os.fsync(file.fileno())
    path.unlink()


def measure(n_rows):
    """Each figure with its format, and whether it grows in proportion to the pool."""
    peak, X = watch_memory(), _descriptors.caltech_queries()
    small = BackgroundPool.from_features(*next(_descriptors.batches(n_rows)))
    small.kneighbors(X[:20], K, algorithm="shortlist")  # Compiles the kernels.
    del small
    with tempfile.TemporaryDirectory(dir=real_data.CACHE) as folder:
        path = Path(folder, "pool")
        build = seconds(
            partial(BackgroundPool.from_features, _descriptors.batches(n_rows), path=path)
        )
        copy = seconds(partial(copy_plainly, n_rows, Path(folder, "plain")))
        pool = BackgroundPool.open(path)
        assert (len(pool), len(pool.classes)) == (n_rows, _descriptors.N_LABELS)
        search = partial(pool.kneighbors, n_neighbors=K, n_jobs=2)
        index = seconds(partial(search, X[:1]))
        found = search(X)[1]
        batch = min(seconds(partial(search, X)) for _ in range(3))
        single = seconds(lambda: [search(query[None]) for query in X[::20]]) / len(X[::20])
        exact, true = [], None
        for _ in range(2):
            start = time.perf_counter()
            true = search(X, algorithm="exact")[1]
            exact.append(time.perf_counter() - start)
        sizes = folder_bytes(path / "shards"), folder_bytes(path / "cache")
    return {
        "Build from features": (build, duration, True),
        "The same rows to a plain file": (copy, duration, True),
        "Build rate, rows a second": (n_rows / build, whole, False),
        "Index, on first search": (index, duration, True),
        "1,020 queries, `auto`": (batch, duration, True),
        "Its recall": (_descriptors.recall(found, true), share, False),
        "One query, `auto`": (single, duration, True),
        "1,020 queries, `exact`": (min(exact), duration, True),
        "Peak memory without file cache": (peak[0], gigabytes, False),
        "Shards on disk": (sizes[0], gigabytes, True),
        "Index on disk": (sizes[1], gigabytes, True),
    }


def whole(value):
    return f"{float(f'{value:.2g}'):,.0f}"


def share(value):
    return f"{value:.5f}"


def gigabytes(value):
    return f"{value / 1e9:.3g} GB"


def run():
    for _ in _descriptors.batches(SIZES[-1]):  # Computed here, so that no build is charged for it.
        pass
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as executor:
        results = dict(zip(SIZES, executor.map(measure, SIZES), strict=True))
    for name, (largest, form, grows) in results[SIZES[-1]].items():
        yield {
            "Rows": name,
            **{f"{size:,}": form(result[name][0]) for size, result in results.items()},
            f"{PAPER:,} (extrapolated)": form(largest * PAPER / SIZES[-1]) if grows else "",
        }

"""What an index costs in disk, in an update that finds no change, and in memory.

Disk is measured on the Caltech-101 sample with the default model, whose arrays count too. The rest
is measured on tiny files of random pixels, which a fixed matrix takes to 768 columns: a network
would need hours for a million. Each build and search runs in a new process, on two threads.
"""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from tests import real_data

from ._timing import duration, race
from .scale import folder_bytes, watch_memory

SIZES = 100_000, 1_000_000
N_PIXELS, PER_FOLDER = 16, 1000
MIXING = np.random.default_rng(0).normal(size=(N_PIXELS, 768)).astype(np.float32)


def describe(paths):
    pixels = [np.frombuffer(Path(path).read_bytes()[-N_PIXELS:], np.uint8) for path in paths]
    return (np.array(pixels, np.float32) - 127.5) @ MIXING


def model():
    return make_pipeline(FunctionTransformer(describe), sv.DirectDistance("cosine").fit(MIXING))


def write_files(folder, numbers):
    rng = np.random.default_rng(numbers.start)
    for number in numbers:
        if number % PER_FOLDER == 0:
            (subfolder := folder / str(number // PER_FOLDER)).mkdir(parents=True)
        pixels = rng.bytes(N_PIXELS)
        (subfolder / f"{number:07}.pgm").write_bytes(b"P5 %d 1 255\n" % N_PIXELS + pixels)


def list_with_stat(folder):
    for entry in os.scandir(folder):
        list_with_stat(entry) if entry.is_dir() else entry.stat()


def build(folder, path):
    sv.ImageIndex.build(folder, path, model=model(), n_jobs=2)


def search(folder, path):
    sv.ImageIndex.open(path, model=model(), n_jobs=2).search(sorted(folder.glob("0/*")), 10)


def watched(task):
    peak = watch_memory()
    task()
    return f"{peak[0] / 1e6:.0f} MB"


def peak_memory(task):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(watched, task).result()


def row(what, measured):
    return {"Measure": what, "Measured": measured}


def disk_row(scratch):
    index = sv.ImageIndex.build(real_data.caltech(), scratch / "caltech", n_jobs=2)
    total, fixed = folder_bytes(index.path), next(index.path.glob("model-*")).stat().st_size
    measured = f"{total / len(index) / 1e3:.1f} KB, of which the model's {fixed / 1e6:.1f} MB is"
    what = f"Disk for each of {len(index):,} photos"
    return row(what, f"{measured} {fixed / len(index) / 1e3:.1f} KB")


def update_row(folder, path):
    update = partial(sv.ImageIndex.build, folder, path)
    ours, listing = race(update, partial(list_with_stat, folder))
    measured = f"{duration(ours)}: {ours / listing:.1f}x a listing with `stat`"
    return row(f"Opening and updating, with no change in {SIZES[0]:,} files", measured)


def run():
    with tempfile.TemporaryDirectory(dir=real_data.CACHE) as name:
        scratch, peaks = Path(name), {build: [], search: []}
        yield disk_row(scratch)
        folder = scratch / "files"
        for start, size in zip((0, *SIZES), SIZES, strict=False):
            write_files(folder, range(start, size))
            path = scratch / f"index-{size}"
            if size == SIZES[0]:  # Compiling takes memory too, so it is done here.
                build(folder, scratch / "first"), search(folder, scratch / "first")
                yield update_row(folder, scratch / "first")
            for task, found in peaks.items():
                found.append(peak_memory(partial(task, folder, path)))
            yield row(
                f"Disk for each of {size:,} rows", f"{folder_bytes(path) / size / 1e3:.1f} KB"
            )
        sizes = " and ".join(f"{size:,}" for size in SIZES)
        for task, what in (build, "building"), (search, "1,000 queries"):
            measure = f"Peak memory without file cache, {what}, at {sizes} rows"
            yield row(measure, " and ".join(peaks[task]))

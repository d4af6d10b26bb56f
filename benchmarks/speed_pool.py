"""Building a pool, beside describing the same images and saving the matrix with NumPy.

The images are the 20,000 of the Tiny ImageNet sample, under GIST on two threads. Both sides flush
to disk. The pool also checksums its shards and records labels, images and the
checksum of each image file.
"""

import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from sklearn_semvis import BackgroundPool, GISTTransformer
from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.pool import list_archives
from tests import real_data

from ._timing import race, speed_row


def run():
    data, gist = load_dataset(real_data.tiny_imagenet(), boxes=False), GISTTransformer(n_jobs=2)
    with tempfile.TemporaryDirectory() as scratch:

        def save(images):
            with tempfile.TemporaryFile(dir=scratch) as file:
                np.save(file, gist.transform(images))
                os.fsync(file.fileno())

        def build(images, labels):
            BackgroundPool.build(images, labels, extractor=gist, path=tempfile.mkdtemp(dir=scratch))

        def build_from_archives():
            listed = list_archives(scratch)
            build(listed.images, listed.target)

        for label in data.target_names:
            with tarfile.open(Path(scratch, f"{label}.tar"), "w", format=tarfile.GNU_FORMAT) as tar:
                for image in data.images[data.target == label]:
                    tar.add(image, Path(image).name)
        beside, few = "`transform`, `np.save`", (data.images[:100], data.target[:100])
        times = race(lambda: build(*few), lambda: save(few[0]))
        yield speed_row("Pool of 100 files", beside, *times)
        times = race(lambda: build(data.images, data.target), lambda: save(data.images), 1)
        yield speed_row("Pool of 20,000 files", beside, *times)
        times = race(build_from_archives, lambda: save(data.images), 1)
        yield speed_row(
            "The same from 200 tar archives, with listing", f"{beside}, unpacked", *times
        )

"""A small folder of images, a quick model, and the truth that an index is checked against."""

import time
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.store import ImageJob


def quick_model(metric="cosine"):
    return make_pipeline(sv.GISTTransformer(image_size=16), sv.DirectDistance(metric))


def settle():
    """Wait until files are old enough for their status to be trusted."""
    time.sleep(0.03)


def images_in(folder):
    return sorted(map(str, Path(folder).rglob("*.png")))


def count_described(monkeypatch):
    """A list that gains each image that a build describes."""
    described, run = [], ImageJob.run

    def spy(job, images, *arguments):
        described.extend(images)
        return run(job, images, *arguments)

    monkeypatch.setattr(ImageJob, "run", spy)
    return described


def assert_ranks_like(index, model, files, queries=None):
    """The index holds these files, and gives the fitted model's distances to them, in order."""
    queries = files[:5] if queries is None else queries
    assert index.paths == sorted(files)
    distances, paths = index.search(queries, len(files))
    true = sv.image_distances(model, queries, files)
    tolerance = 1e-4 * np.abs(true).max()
    assert_allclose(distances, np.sort(true), atol=tolerance)
    columns = np.vectorize(list(files).index)(paths)
    assert_allclose(distances, np.take_along_axis(true, columns, 1), atol=tolerance)
    assert np.diff(np.sort(columns)).all()

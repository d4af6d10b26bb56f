"""An index of 100,000 images, which would take the networks hours."""

from pathlib import Path
from unittest.mock import patch

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows
from sklearn_semvis.tasks._index._model import Model

from .index_size import write_files

SIZE = 100_000


def text_rows(index):
    state = index._state()
    return unit_rows(state.stores["text"].take(state.rows_of_images("text")))


def enlarged(photos, scratch):
    """An index of these photos with words, filled up with tiny files.

    Those get random rows, with the mean and the covariance of the photos' rows in both sets.
    """
    index = sv.ImageIndex.build(photos, Path(scratch, "index"), text=True, n_jobs=-1)
    main, rng = index.rows(), np.random.default_rng(0)
    real = np.hstack([main, text_rows(index)])
    _, spreads, axes = np.linalg.svd(real - (mean := real.mean(axis=0)), full_matrices=False)
    mixing, drawn = axes * spreads[:, None] / len(real) ** 0.5, []

    def random_rows(model, images, *options):
        """The set for words is described first, and then the main one."""
        if not drawn:
            noise = rng.standard_normal((len(images), len(mixing)), np.float32)
            drawn.extend(np.split(mean + noise @ mixing, [main.shape[1]], axis=1))
        rows = drawn.pop()
        return np.rint(rows / abs(rows).max(axis=1, keepdims=True) * 32767).astype(np.int16)

    write_files(folder := Path(scratch, "files"), range(SIZE - len(index)))
    index.n_jobs = 1
    with patch.object(Model, "rows", random_rows), patch("warnings.warn"):
        index.update([*photos, *folder.glob("*/*")])
    return sv.ImageIndex.open(index.path, n_jobs=-1)

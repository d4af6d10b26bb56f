"""Small images and extractors for the pool's tests. Worker processes import them from here."""

import os
import signal
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from sklearn.base import BaseEstimator, TransformerMixin

from sklearn_semvis.images import read_image


def pictures(n, seed=0):
    """Coloured blocks, in four classes of different tint."""
    labels = np.arange(n) % 4
    blocks = np.random.default_rng(seed).integers(0, 160, (n, 4, 4, 3))
    blocks += (95 * np.eye(4, 3, dtype=int))[labels, None, None]
    return blocks.astype(np.uint8).repeat(4, 1).repeat(4, 2), np.array(list("abcd"))[labels]


def save(folder, n, seed=0):
    """The same as files in class folders."""
    images, labels = pictures(n, seed)
    paths = [Path(folder, label, f"{number:04}.png") for number, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return [str(path) for path in paths], labels


def rows_of(pool):
    return pool.take(slice(None))


def files_of(folder):
    """The content of every file that is not a cache."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {path.relative_to(folder): path for path in paths}
    return {name: path.read_bytes() for name, path in found.items() if name.parts[0] != "cache"}


class Thumbnail(TransformerMixin, BaseEstimator):
    """A user's own extractor. It appends its process id to `log` for each image.

    If the file `fuse` exists, the first process to find 256 lines in the log removes it and dies.
    """

    def __init__(self, size=4, log=None, fuse=None):
        self.size, self.log, self.fuse = size, log, fuse

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        rows = np.array([read_image(image, size=self.size).ravel() for image in X], np.float32)
        if self.fuse and len(logged(self.log)) >= 256:
            try:
                os.unlink(self.fuse)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        if self.log:
            with open(self.log, "a") as file:
                file.write(f"{os.getpid()}\n" * len(rows))
        return rows


def logged(log):
    return [int(line) for line in Path(log).read_text().split()] if Path(log).exists() else []


def drawings(n, seed=0):
    """Black lines and ellipses on white."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(n):
        paper = Image.new("RGB", (128, 128), "white")
        pen = ImageDraw.Draw(paper)
        for _ in range(rng.integers(1, 4)):
            pen.line(rng.integers(0, 128, 4).tolist(), "black", 2)
            pen.ellipse(np.sort(rng.integers(0, 128, (2, 2)), 0).ravel().tolist(), None, "black", 2)
        found.append(np.asarray(paper))
    return found


def clip_art(n, seed=0):
    """Up to 40 flat shapes in arbitrary colours, on white or on a colour."""
    rng, found = np.random.default_rng(seed), []
    for number in range(n):
        colors = [tuple(color) for color in rng.integers(0, 256, (rng.integers(8, 42), 3)).tolist()]
        paper = Image.new("RGB", (96, 96), colors[0] if number % 2 else "white")
        pen = ImageDraw.Draw(paper)
        for line, fill in zip(colors[1::2], colors[2::2], strict=False):
            pen.line(rng.integers(0, 96, 4).tolist(), line, 3)
            pen.ellipse(np.sort(rng.integers(0, 96, (2, 2)), 0).ravel().tolist(), fill)
        found.append(np.asarray(paper))
    return found

"""Up to a million real GIST descriptors, from crops and flips of the Tiny ImageNet sample.

They are computed once, and cached beside the test data. No query has a variant in the pool.
"""

import numpy as np

from sklearn_semvis import GISTTransformer
from sklearn_semvis.descriptors import LayerTransformer
from sklearn_semvis.images import read_image
from tests import real_data

N_IMAGES = 20_000
N_LABELS = 14_791
# (side, left, top): the whole 64 px image, then 24 squares within it. Each is also mirrored.
_CROPS = [(64, 0, 0)] + [
    (side, (64 - side) * column // 2, (64 - side) * row // 2)
    for column, row in [(0, 0), (2, 2), (2, 0), (0, 2), (1, 0), (1, 2), (0, 1), (2, 1)]
    for side in (48, 56, 40)
]


def _cached(name, compute):
    path = real_data.CACHE / "gist-1" / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial := path.with_suffix(".partial.npy"), compute())
        partial.rename(path)
    return np.load(path)


def _pixels():
    paths = sorted(real_data.tiny_imagenet().glob("train/*/images/*.JPEG"))
    return np.stack([read_image(path, size=64) for path in paths])


def _variant(number):
    def describe():
        side, left, top = _CROPS[number // 2]
        crops = _cached("pixels", _pixels)[:, top : top + side, left : left + side]
        return GISTTransformer().transform(crops[:, :, ::-1] if number % 2 else crops)

    return _cached(f"variant-{number}", describe)


def batches(n_rows):
    """Descriptors and their labels, 20,000 at a time. Labels are dealt out to runs of images."""
    labels = np.arange(N_IMAGES) * N_LABELS // N_IMAGES
    for number in range(n_rows // N_IMAGES):
        yield _variant(number), labels


def rows(n_rows):
    return np.vstack([batch for batch, _ in batches(n_rows)])


def caltech_queries():
    """The paper's 1,020 queries: ten images from each Caltech-101 class."""
    classes = sorted(real_data.caltech().iterdir())
    paths = [path for folder in classes for path in sorted(folder.glob("*.jpg"))[:10]]
    return _cached("caltech", lambda: GISTTransformer().transform(paths))


def patch_tokens(n_rows, n_queries):
    """DINOv2 patch tokens of Caltech-101 photos, and queries from 200 other photos of that set."""
    rng, network = np.random.default_rng(0), LayerTransformer()
    paths = rng.permutation(sorted(real_data.caltech().glob("*/*.jpg")))

    def tokens(paths, count):
        found = []
        for path in paths:
            found.extend(network.patch_tokens(path).reshape(-1, 384))
            if len(found) >= count:
                break
        return np.array(found[:count])

    rows = _cached(f"tokens-{n_rows}", lambda: tokens(paths[200:], n_rows))
    others = _cached("tokens-of-queries", lambda: tokens(paths[:200], n_rows))
    return rows, rng.choice(others, n_queries, replace=False)


def recall(found, true):
    return np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)])

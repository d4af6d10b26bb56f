"""What the pool shows in place of labels: held-out pairs, the weight that they favour, and how
blur or a plain ground moves a descriptor, whatever the image shows.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ..._utils import Arrays, sample_per_class, unfreeze
from ...descriptors import ImageTransformer, describe
from ...images import ImageLike, read_image
from ...metrics import pair_auc
from ...model_selection import ClassLabels
from .._calibration import LabelledPairs, measured_pairs
from .._plain import COSINE, Embedding, run
from .._projection import Discriminant, PoolStatistics

HELD_OUT_CATEGORIES, HELD_OUT_IMAGES = 40, 800
POOL_WEIGHTS = np.arange(11) / 10
_SIZE = 96
_SUBJECT_SHARE = 0.4  # The share of the pixels that stay.
_OFF_CENTRE_COST = 4  # Lying at the edge costs this many standard deviations of colour difference.


def pool_pairs(statistics: PoolStatistics) -> LabelledPairs:
    """Pairs from some pool categories, under a projection that is learned from the others."""
    codes = statistics.pool.codes
    # Up to half of the categories are held out, and those that hold a pair come first.
    present, sizes = np.unique(codes[statistics.rows], return_counts=True)
    order = np.lexsort([np.random.default_rng(0).random(len(sizes)), sizes < 2])
    held = present[order[: min(HELD_OUT_CATEGORIES, max(2, len(present) // 2))]]

    def embed(rows: np.ndarray) -> list[Embedding]:
        features = statistics.normalised(statistics.reader.take(rows))
        if len(present) < len(held) + 2:  # Too few categories are left to learn from.
            return part_embeddings([features - features.mean(axis=0), features[:, :0]])
        return _parts(features, statistics.discriminant(without=rows, ignored=held))

    def measure() -> Arrays:
        among = statistics.rows[np.isin(codes[statistics.rows], held)]
        rows, labels = np.arange(len(codes)), ClassLabels(codes)
        return measured_pairs(rows, labels, embed, among=among, max_images=HELD_OUT_IMAGES).arrays()

    key = "held-out pairs", *statistics.key, statistics.settings
    return _pairs(statistics.reader.cached(key, measure))


def own_category_pairs(statistics: PoolStatistics) -> LabelledPairs:
    """Pairs of held-out images of the pool's own categories."""
    codes, rng = statistics.pool.codes, np.random.default_rng(0)
    per_class = max(2, int(np.median(np.bincount(codes[statistics.rows]))) // 4)
    sizes = np.bincount(codes[statistics.rows], minlength=codes.max() + 1)
    large = statistics.rows[sizes[codes[statistics.rows]] > per_class]
    rows = large[sample_per_class(codes[large], per_class, rng)]
    rows = rows[ClassLabels(codes[rows]).sample(HELD_OUT_IMAGES)]
    if len(np.unique(codes[rows])) < 2:
        return pool_pairs(statistics)

    def measure() -> Arrays:
        held = statistics.normalised(statistics.reader.take(rows))
        embed = partial(_parts, learned=statistics.discriminant(without=rows))
        return measured_pairs(held, ClassLabels(codes[rows]), embed).arrays()

    key = "own categories", *statistics.key, statistics.settings
    return _pairs(statistics.reader.cached(key, measure))


def best_weight(pairs: LabelledPairs) -> float:
    """The share of the second column of distances that gives the best AUC."""
    if not pairs.has_both_kinds:
        return 0.0
    scores = np.array([pair_auc(pairs.same, pairs.distances @ [1 - w, w]) for w in POOL_WEIGHTS])
    return float(np.median(POOL_WEIGHTS[scores == scores.max()]))


def part_embeddings(parts: Iterable[np.ndarray]) -> list[Embedding]:
    """Parts to compare by cosine. With no columns, all images are equally unlike each other."""
    return [Embedding(X if X.size else np.eye(len(X), dtype=X.dtype), COSINE) for X in parts]


def _parts(features: np.ndarray, learned: Discriminant) -> list[Embedding]:
    centred = features - learned.mean
    return part_embeddings([run(learned.whitening(), centred), run(learned.projecting(), centred)])


def _pairs(arrays: Arrays) -> LabelledPairs:
    return LabelledPairs(arrays["same"], arrays["distances"], arrays["classes"])


def nuisance_directions(statistics: PoolStatistics) -> np.ndarray | None:
    """The shift of the pool's mean row under two degrees of blur, and on a white ground."""
    reader = statistics.reader
    # A user's own extractor may take only paths, or only one size.
    if reader.is_stored or not isinstance(unfreeze(reader.extractor), ImageTransformer):
        return None

    def measure() -> Arrays:
        images: Any = statistics.pool.images
        originals = images[statistics.probe]
        edits = partial(read_image, size=32), partial(read_image, size=20), cut_out
        versions = [originals, *(list(map(edit, originals)) for edit in edits)]
        rows = np.array([describe(reader.extractor, v, n_jobs=reader.n_jobs) for v in versions])
        means = statistics.normalised(rows).mean(axis=1)
        return {"shifts": means[1:] - means[0]}

    with reader.needing_images():
        return reader.cached(("nuisance", *statistics.key), measure)["shifts"]


def cut_out(image: ImageLike) -> np.ndarray:
    """The image's middle on white, as in a catalogue. The outline follows the middle's colour."""
    pixels = read_image(image, size=_SIZE)
    smooth = ndimage.gaussian_filter(pixels.astype(float), (2, 2, 0))
    middle = slice(3 * _SIZE // 8, 5 * _SIZE // 8)
    unlike = np.linalg.norm(smooth - smooth[middle, middle].mean(axis=(0, 1)), axis=2)
    offsets = np.linspace(-1, 1, _SIZE)
    cost = unlike / (unlike.std() + 1e-3) + _OFF_CENTRE_COST * np.hypot(offsets, offsets[:, None])
    return np.where(cost[..., None] < np.quantile(cost, _SUBJECT_SHARE), pixels, np.uint8(255))

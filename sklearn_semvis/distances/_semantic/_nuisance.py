"""Nuisance directions: how blur or a plain ground moves a descriptor, whatever the image shows."""

from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ..._utils import Arrays, unfreeze
from ...descriptors import ImageTransformer, describe
from ...images import ImageLike, read_image
from .._projection import PoolStatistics

_SIZE = 96
_SUBJECT_SHARE = 0.4  # The share of the pixels that stay.
_OFF_CENTRE_COST = 4  # Lying at the edge costs this many standard deviations of colour difference.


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

"""Leaving the images that cannot be read out of a data set."""

import numpy as np
from sklearn.utils import Bunch

from .._utils import parallel_map, row_blocks
from ..images import UnreadableImageError, read_image

_PER_IMAGE_FIELDS = ("images", "target", "boxes", "coarse_target")


def drop_unreadable(data: Bunch, *, n_jobs: int | None = None, verbose: bool = False) -> Bunch:
    """Decode every image of a data set, and leave out those that cannot be read.

    Parameters
    ----------
    data : Bunch
        As from :func:`load_dataset`.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    Bunch
        The readable part of ``data``. Its ``skipped`` lists why each other image is not.
    """

    def failures_in(block: slice) -> dict[int, str]:
        failures = {}
        for row in range(block.start, block.stop):
            try:
                read_image(data.images[row], max_side=32)  # A JPEG is quicker to decode small.
            except UnreadableImageError as error:
                failures[row] = str(error)
        return failures

    skipped: dict[int, str] = {}
    blocks = row_blocks(len(data.images), 1, max_rows=32)
    title = "Checking the images" if verbose else None
    parallel_map(failures_in, blocks, n_jobs=n_jobs, progress=title, consume=skipped.update)
    if len(skipped) == len(data.images):
        raise UnreadableImageError(f"None of the images could be read. The first: {skipped[0]}")
    rows = np.delete(np.arange(len(data.images)), list(skipped))
    kept = {name: data[name][rows] for name in _PER_IMAGE_FIELDS if data.get(name) is not None}
    if "target" in kept:
        kept["target_names"] = np.unique(kept["target"])
    return Bunch(**(dict(data) | kept | {"skipped": list(skipped.values())}))

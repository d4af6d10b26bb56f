"""The page of a test for drift: the least familiar images beside their nearest references."""

import os

from ..images import Samples, check_images, image_name
from ..tasks import Drift
from ._page import write_page

_N_SHOWN = 36


def write_drift_report(
    result: Drift, reference: Samples, new: Samples, path: str | os.PathLike[str]
) -> None:
    """Write one self-contained HTML page of thumbnails. It needs no extra.

    Parameters
    ----------
    result : Drift
        From :meth:`DriftDetector.test`.
    reference, new : sequence of images
        What the detector was fitted on, and what it tested.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    old, images, pairs = check_images(reference), check_images(new), []
    for row in result.least_familiar[:_N_SHOWN].tolist():
        nearest = int(result.nearest[row])
        names = image_name(images[row], row), image_name(old[nearest], nearest)
        pairs.append((row, (images[row], old[nearest]), names))
    write_page("drift.html", path, result=result, pairs=pairs, n_references=len(old))

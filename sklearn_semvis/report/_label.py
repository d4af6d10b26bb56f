"""The page of a labelling: the images to label next, and each class's surest and least sure."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..images import Samples, check_images, image_name
from ._page import write_page


def write_label_report(
    images: Samples, table: Mapping[str, Sequence[Any]], path: str | os.PathLike[str]
) -> None:
    """Write one self-contained HTML page of thumbnails. It needs no extra.

    Parameters
    ----------
    images : sequence of images
    table : dict of columns
        ``label``, ``probability``, ``labelled_by`` and ``ask``, as ``semvis label`` writes them.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    pictures = check_images(images)
    rows = [
        {name: cells[row] for name, cells in table.items()}
        | {"image": pictures[row], "file": image_name(pictures[row], row)}
        for row in range(len(pictures))
    ]
    write_page("label.html", path, rows=rows)

"""The page of a clustering: coarse groups, the groups in each, and the images that fit none."""

import os
from collections.abc import Sequence

from ..images import Samples, check_images, image_name
from ..tasks import Group
from ._page import write_page

_MAX_PICTURES, _MAX_STRAYS = 800, 96


def write_group_report(groups: Sequence[Group], X: Samples, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page of each group's most typical images. It needs no extra.

    Parameters
    ----------
    groups : list of Group
        From :meth:`ImageClustering.describe`.
    X : sequence of images
        What was clustered. Those that are in none of the groups are shown apart.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    images, groups = check_images(X), [group for group in groups if len(group.members)]
    families: dict[str, list[Group]] = {}
    for group in groups:
        families.setdefault(group.coarse, []).append(group)
    strays = sorted(set(range(len(images))).difference(*(group.members for group in groups)))
    write_page(
        "groups.html",
        path,
        images=images,
        families=families,
        n_groups=len(groups),
        n_shown=8 if 8 * len(groups) <= _MAX_PICTURES else 4,
        n_strays=len(strays),
        strays={row: image_name(images[row], row) for row in strays[:_MAX_STRAYS]},
    )

"""The page of a search: each query beside the images that were found for it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._utils import parallel_map
from ..images import ImageLike, Raster, UnreadableImageError, check_images, image_name
from ._page import picture, write_page

if TYPE_CHECKING:
    from ..tasks import ImageIndex


def write_search_report(
    index: "ImageIndex",
    queries: Sequence[ImageLike],
    distances: np.ndarray,
    paths: np.ndarray,
    path: str | os.PathLike[str],
) -> None:
    """Write one self-contained HTML page of thumbnails for each query. It needs no extra.

    Parameters
    ----------
    index : ImageIndex
        The index that was searched. Files are named by their path within its folder.
    queries : sequence of images
        What it was searched for.
    distances, paths : ndarray of shape (n_queries, n_neighbors)
        From :meth:`ImageIndex.search`.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    queries, folder, raster = list(check_images(queries)), index.folder, index.raster

    def thumbnail(image: ImageLike) -> str | None:
        try:
            return picture(Raster(image, **raster), 240)
        except UnreadableImageError:  # An index serves without its images.
            return None

    def short(name: str) -> str:
        file = Path(name)
        return file.relative_to(folder).as_posix() if file.is_relative_to(folder) else file.name

    found = list(dict.fromkeys(np.ravel(paths).tolist()))
    thumbnails = parallel_map(thumbnail, [*queries, *found], n_jobs=index.n_jobs)
    pictures = dict(zip(found, thumbnails[len(queries) :], strict=True))
    searches = [
        {
            "name": short(image_name(query, number)),
            "picture": thumbnails[number],
            "results": [
                {"name": short(name), "picture": pictures[name], "distance": distance}
                for distance, name in zip(distances[number], paths[number], strict=True)
            ],
        }
        for number, query in enumerate(queries)
    ]
    context = {"searches": searches, "n_images": len(index), "folder": folder.name}
    is_reranked = bool((np.diff(distances) < 0).any())
    write_page("search.html", path, plots=False, is_reranked=is_reranked, **context)

"""The page of a search: each query beside the images that were found for it."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import parallel_map
from ..images import ImageLike, Raster, check_images, image_name
from ..tasks import Hit, ImageIndex
from ._page import thumbnail, write_page


def write_search_report(
    index: ImageIndex,
    queries: Sequence[ImageLike],
    distances: Sequence[Any] | np.ndarray,
    paths: Sequence[Any] | np.ndarray,
    path: str | os.PathLike[str],
    *,
    texts: Sequence[str] = (),
    unlike: Sequence[ImageLike] = (),
) -> None:
    """Write one self-contained HTML page of thumbnails for each query. It needs no extra.

    Parameters
    ----------
    index : ImageIndex
        The index that was searched. Files are named by their path within its folder.
    queries : sequence of images
        The images that it was searched for, if any, or the examples that were liked.
    distances, paths : ndarray of shape (n_queries, n_neighbors)
        From any search. A hit is shown with its box and its columns.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    texts : sequence of str, optional
        The words that it was searched for. Their results follow those of any ``queries``.
    unlike : sequence of images, optional
        The other examples of :meth:`ImageIndex.search_examples`.
    """
    folder, raster = index.folder, index.raster

    def shown(image: ImageLike) -> str | None:
        return thumbnail(Raster(image, **raster), 240)

    shown_once: Callable[..., str | None] = cache(shown)

    def tile(image: ImageLike, number: int = 0) -> dict[str, Any]:
        file, box = Path(image_name(image, number)), getattr(image, "box", None)
        name = file.relative_to(folder).as_posix() if file.is_relative_to(folder) else file.name
        picture = shown_once(image.image) if isinstance(image, Hit) else shown(image)
        columns = getattr(image, "columns", {})
        return {"name": name, "picture": picture, "box": box, "columns": columns}

    def tiles(images: Sequence[ImageLike], title: str) -> list[dict[str, Any]]:
        checked = check_images(images) if len(images) else ()
        return [tile(image, n) | {"title": title} for n, image in enumerate(checked)]

    if np.ndim(distances[:1]) == 1:  # One ranking, from examples.
        asked = [tiles(queries, "Like") + tiles(unlike, "Unlike")]
        distances, paths = [distances], [paths]
    else:
        asked = [[each] for each in tiles(queries, "Query") + [{"text": text} for text in texts]]
    searches = [
        {"queries": own, "results": parallel_map(tile, hits, n_jobs=index.n_jobs), "distances": row}
        for own, row, hits in zip(asked, distances, paths, strict=True)
    ]
    context = {"searches": searches, "n_images": len(index), "folder": folder.name}
    is_reranked = any((np.diff(row) < 0).any() for row in distances)
    write_page("search.html", path, is_reranked=is_reranked, **context)

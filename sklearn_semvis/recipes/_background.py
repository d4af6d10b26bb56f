"""A background pool from whatever the user has: a pool, its path, or a folder of images."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from ..datasets import is_table, load_dataset
from ..descriptors import GISTTransformer
from ..images import as_rasters, holds_archives, list_archives
from ..pool import POOL_FORMAT, BackgroundPool, folder_pool, open_pool


def list_background(
    path: str | os.PathLike[str],
    *,
    label_column: str | None = None,
    verbose: bool = False,
    **raster: Any,
) -> Bunch:
    """The labelled images in class folders, a table, a known data set or tar archives.

    ``raster`` may hold the ``value_range`` and ``bands`` of :class:`images.Raster`.
    """
    path = Path(path).expanduser()
    if not is_table(path) and holds_archives(path):
        data = list_archives(path, verbose=verbose)
    else:
        data = load_dataset(path, boxes=False, label_column=label_column, labelled=True)
    data.images = as_rasters(data.images, **raster)
    return data


def as_pool(
    background: BackgroundPool | str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
    **raster: Any,
) -> BackgroundPool:
    """The pool itself, the pool stored at a path, or a GIST pool of class folders or a table.

    A folder's pool is kept in the cache, so that the next call finds it and all that was learned
    from it. With no cache folder to write to, it stays in memory. ``raster`` goes to
    `list_background`.
    """
    if not isinstance(background, str | os.PathLike) or POOL_FORMAT.is_in(
        Path(background).expanduser()
    ):
        return open_pool(background)
    folder = Path(background).expanduser()
    list_images = partial(list_background, verbose=verbose, **raster)
    return folder_pool(folder, list_images, GISTTransformer(), n_jobs=n_jobs, verbose=verbose)

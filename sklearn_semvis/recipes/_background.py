"""A background pool from whatever the user has: a pool, its path, or a folder of images."""

import os
from functools import partial
from pathlib import Path

from sklearn.utils import Bunch

from ..datasets import is_table, load_dataset
from ..descriptors import GISTTransformer
from ..images import holds_archives, list_archives
from ..pool import BackgroundPool, folder_pool, holds_pool, open_pool


def list_background(
    path: str | os.PathLike[str], *, label_column: str | None = None, verbose: bool = False
) -> Bunch:
    """The labelled images in class folders, a table, a known data set or tar archives."""
    path = Path(path).expanduser()
    if not is_table(path) and holds_archives(path):
        return list_archives(path, verbose=verbose)
    return load_dataset(path, boxes=False, label_column=label_column)


def as_pool(
    background: BackgroundPool | str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BackgroundPool:
    """The pool itself, the pool stored at a path, or a GIST pool of class folders or a table.

    A folder's pool is kept in the cache, so that the next call finds it and all that was learned
    from it. With no cache folder to write to, it stays in memory.
    """
    if not isinstance(background, str | os.PathLike) or holds_pool(Path(background).expanduser()):
        return open_pool(background)
    folder, list_images = Path(background).expanduser(), partial(list_background, verbose=verbose)
    return folder_pool(folder, list_images, GISTTransformer(), n_jobs=n_jobs, verbose=verbose)

"""A background pool from whatever the user has: a pool, its path, or a folder of images."""

import os
from pathlib import Path

import joblib
from sklearn.utils import Bunch

from .. import __version__
from .._utils import cache_home
from ..datasets import load_dataset
from ..descriptors import GISTTransformer
from ..distances._queries import opened
from ..images import holds_archives, image_key, list_archives
from ..pool import BackgroundPool
from ..pool._cache import writable_folder
from ..pool._manifest import JOURNAL, MANIFEST


def list_background(path: str | os.PathLike[str], *, verbose: bool = False) -> Bunch:
    """The labelled images in class folders, a known data set or tar archives."""
    path = Path(path).expanduser()
    if holds_archives(path):
        return list_archives(path, verbose=verbose)
    return load_dataset(path, boxes=False)


def as_pool(
    background: BackgroundPool | str | os.PathLike[str],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BackgroundPool:
    """The pool itself, the pool stored at a path, or a GIST pool of a folder of class folders.

    A folder's pool is kept in the user's cache, so that the next call finds it, and all that was
    learned from it, unless a file has changed. With no cache to write to, it stays in memory.
    """
    if not isinstance(background, str | os.PathLike) or any(
        Path(background, name).expanduser().exists() for name in (MANIFEST, JOURNAL)
    ):
        return opened(background)
    data = list_background(background, verbose=verbose)
    content = (__version__, b"".join(map(image_key, data.images)), data.target.tolist())
    pools = (cache_home() / "pools").resolve()
    path = pools / joblib.hash(content)
    if (path / MANIFEST).exists():
        return BackgroundPool.open(path)
    return BackgroundPool.build(
        data.images,
        data.target,
        extractor=GISTTransformer(),
        path=path if writable_folder([pools]) else None,
        n_jobs=n_jobs,
        verbose=verbose,
    )

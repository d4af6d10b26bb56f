"""The labelled background images against which queries are searched."""

from ..images import list_archives
from ..store import DamagedPoolError, SkippedImagesWarning
from ._build import check_free
from ._copies import cached_neighbors, count_copies, find_copies
from ._handle import BackgroundPool, folder_pool, open_pool
from ._reader import PoolReader, has_images
from ._stores import POOL_FORMAT

__all__ = [
    "POOL_FORMAT",
    "BackgroundPool",
    "DamagedPoolError",
    "PoolReader",
    "SkippedImagesWarning",
    "cached_neighbors",
    "check_free",
    "count_copies",
    "find_copies",
    "folder_pool",
    "has_images",
    "list_archives",
    "open_pool",
]

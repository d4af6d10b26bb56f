"""The labelled background images against which queries are searched."""

from ..copies import IDENTICAL, LIKELY, MAX_COPIES
from ..images import list_archives
from ..store import DamagedPoolError, SkippedImagesWarning
from ._build import check_free
from ._copies import cached_neighbors, count_copies, find_copies
from ._handle import BackgroundPool, folder_pool, open_pool
from ._reader import PoolReader, has_images
from ._stores import POOL_FORMAT

holds_pool, read_manifest = POOL_FORMAT.is_in, POOL_FORMAT.read

__all__ = [
    "IDENTICAL",
    "LIKELY",
    "MAX_COPIES",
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
    "holds_pool",
    "list_archives",
    "open_pool",
    "read_manifest",
]

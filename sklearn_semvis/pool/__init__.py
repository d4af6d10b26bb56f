"""The labelled background images against which queries are searched."""

from ..images import list_archives
from ._copies import (
    IDENTICAL,
    LIKELY,
    MAX_COPIES,
    cached_neighbors,
    count_copies,
    find_copies,
    repeated_rows,
)
from ._describe import ImageJob, SkippedImagesWarning
from ._extractors import rows_agree
from ._folder import folder_pool
from ._handle import BackgroundPool, open_pool
from ._reader import PoolReader, has_images
from .storage import DamagedPoolError, check_free, holds_pool, listed_files, read_manifest

__all__ = [
    "IDENTICAL",
    "LIKELY",
    "MAX_COPIES",
    "BackgroundPool",
    "DamagedPoolError",
    "ImageJob",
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
    "listed_files",
    "open_pool",
    "read_manifest",
    "repeated_rows",
    "rows_agree",
]

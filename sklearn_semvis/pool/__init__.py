"""The labelled background images against which queries are searched."""

from ..images import list_archives as list_archives
from ..store import DamagedPoolError as DamagedPoolError
from ..store import SkippedImagesWarning as SkippedImagesWarning
from ._build import check_free as check_free
from ._copies import cached_neighbors as cached_neighbors
from ._copies import count_copies as count_copies
from ._copies import find_copies as find_copies
from ._handle import BackgroundPool as BackgroundPool
from ._handle import folder_pool as folder_pool
from ._handle import open_pool as open_pool
from ._reader import PoolReader as PoolReader
from ._reader import has_images as has_images
from ._stores import POOL_FORMAT as POOL_FORMAT

"""Stored rows: the files of the format, the journal that writes them, and the stores that read."""

from ._files import DamagedPoolError, listed_file, write_file
from ._journal import Journal, adding, building, check_free
from ._manifest import JOURNAL, MANIFEST, holds_pool, listed_files, read_manifest
from ._records import from_bytes, to_bytes
from ._schema import SHARD_BYTES, Schema
from ._shards import Chunk, Shard, SkippedImage
from ._stores import DiskStore, MemoryStore, Store

__all__ = [
    "JOURNAL",
    "MANIFEST",
    "SHARD_BYTES",
    "Chunk",
    "DamagedPoolError",
    "DiskStore",
    "Journal",
    "MemoryStore",
    "Schema",
    "Shard",
    "SkippedImage",
    "Store",
    "adding",
    "building",
    "check_free",
    "from_bytes",
    "holds_pool",
    "listed_file",
    "listed_files",
    "read_manifest",
    "to_bytes",
    "write_file",
]

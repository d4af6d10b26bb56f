"""Stored rows: the files of the format, the journal that writes them, and the stores that read."""

from ._files import RESTORE, DamagedPoolError, StoredFile, listed_file, verify_files, write_file
from ._journal import Journal, adding, building, check_free, check_unused, sole_writer
from ._manifest import (
    FILE_FIELDS,
    JOURNAL,
    MANIFEST,
    are_shards,
    follows,
    holds_pool,
    listed_files,
    parse_manifest,
    read_manifest,
    with_fingerprint,
)
from ._records import from_bytes, to_bytes
from ._schema import SHARD_BYTES, Schema
from ._shards import SHARDS, Chunk, Shard, SkippedImage, write_shard
from ._stores import DiskStore, ListedStore, MemoryStore, Store

__all__ = [
    "FILE_FIELDS",
    "JOURNAL",
    "MANIFEST",
    "RESTORE",
    "SHARDS",
    "SHARD_BYTES",
    "Chunk",
    "DamagedPoolError",
    "DiskStore",
    "Journal",
    "ListedStore",
    "MemoryStore",
    "Schema",
    "Shard",
    "SkippedImage",
    "Store",
    "StoredFile",
    "adding",
    "are_shards",
    "building",
    "check_free",
    "check_unused",
    "follows",
    "from_bytes",
    "holds_pool",
    "listed_file",
    "listed_files",
    "parse_manifest",
    "read_manifest",
    "sole_writer",
    "to_bytes",
    "verify_files",
    "with_fingerprint",
    "write_file",
    "write_shard",
]

"""The data behind a handle: shards in memory, or a checked folder."""

import shutil
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import cache_home
from ._cache import Arrays, Entry, Memo, cache_folders, cached_entry
from ._files import json_digest, listed_file
from ._inputs import Contents, nothing_to_pool
from ._manifest import Manifest, listed_files, read_manifest
from ._shards import Chunk, DiskShard, MemoryShard, Shard
from ._stamps import verify_files


class Store:
    """Shards and their metric, with what follows from them."""

    root: Path | None = None
    fingerprint: str
    memo: Memo

    def __init__(self, shards: Sequence[Shard], metric: str, n_features: int) -> None:
        self.all_shards = tuple(shards)  # With those in which every image was skipped.
        self.shards = tuple(shard for shard in shards if shard.stop > shard.start)
        self.metric, self.n_features = metric, n_features

    @cached_property
    def coded_labels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted classes, each row's index into them, and each class's size."""
        return self.memo.get("\0labels", self._code_labels)

    def _code_labels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [shard.labels() for shard in self.shards]
        classes = np.unique(np.concatenate([own for own, _ in parts]))
        codes = np.concatenate(
            [np.searchsorted(classes, own).astype(np.int32)[codes] for own, codes in parts]
        )
        counts = np.bincount(codes, minlength=len(classes))
        for array in (classes, codes, counts):
            array.flags.writeable = False
        return classes, codes, counts

    @cached_property
    def labels(self) -> np.ndarray:
        classes, codes, _ = self.coded_labels
        labels = classes[codes]
        labels.flags.writeable = False
        return labels

    def contents(self) -> Contents:
        """What further rows must agree with."""
        named = self.shards[0].labels()[0].dtype.kind == "U"
        return Contents(self.metric, self.n_features, named)

    def cache_folders(self) -> list[Path]:
        raise NotImplementedError

    def cached(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        def load() -> Entry:
            return cached_entry(self.cache_folders(), key, compute)

        return dict(self.memo.get(key, load, Entry.is_intact).arrays)


class MemoryStore(Store):
    def __init__(self, chunks: Iterable[Chunk], contents: Contents) -> None:
        self.chunks = [contents.admit(chunk) for chunk in chunks]
        if contents.n_features is None or not any(len(chunk.rows) for chunk in self.chunks):
            reasons = (image.reason for chunk in self.chunks for image in chunk.skipped)
            raise nothing_to_pool(next(reasons, None))
        self._arrange(contents.settled_metric(), contents.n_features)
        self.memo = Memo(None)

    def _arrange(self, metric: str, n_features: int) -> None:
        shards, start = [], 0
        for chunk in self.chunks:
            shards.append(MemoryShard(start, start := start + len(chunk.rows), chunk))
        Store.__init__(self, shards, metric, n_features)

    @cached_property
    def fingerprint(self) -> str:  # type: ignore[override]
        return json_digest([self.metric, [chunk.digest for chunk in self.chunks]])

    def _meeting_place(self) -> Path:
        return cache_home().absolute() / "in-use" / self.fingerprint

    def cache_folders(self) -> list[Path]:
        shared = self.shards[0].has_images and self._meeting_place().is_dir()
        return [self._meeting_place()] if shared else []

    def __getstate__(self) -> dict[str, Any]:
        # Copies sent to other processes should not each describe the images again. They share a
        # folder for as long as the original lives.
        if self.shards[0].has_images:
            with suppress(OSError):
                self._meeting_place().mkdir(parents=True)
                weakref.finalize(self, shutil.rmtree, self._meeting_place(), ignore_errors=True)
        names = "chunks", "metric", "n_features", "fingerprint"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.chunks, self.fingerprint = state["chunks"], state["fingerprint"]
        self._arrange(state["metric"], state["n_features"])
        self.memo = _shared_memo(self.fingerprint, None)


@lru_cache(maxsize=8)
def _shared_memo(fingerprint: str, root: Path | None) -> Memo:
    """One memo for all the copies of a pool that a worker receives, task after task."""
    return Memo(None if root is None else 64)  # A memory map holds a file descriptor.


class DiskStore(Store):
    root: Path

    def __init__(self, root: Path, manifest: Manifest) -> None:
        stamps = verify_files(root, listed_files(root, manifest))
        shards, start = [], 0
        for entry in manifest["shards"]:
            shards.append(disk_shard(root, entry, start, stamps))
            start = shards[-1].stop
        n_features = next(shard.n_features for shard in shards if shard.stop > shard.start)
        super().__init__(shards, manifest["metric"], n_features)
        self.root, self.manifest, self.fingerprint = root, manifest, manifest["fingerprint"]
        self.memo = _shared_memo(self.fingerprint, root)

    def cache_folders(self) -> list[Path]:
        return [folder / self.fingerprint for folder in cache_folders(self.root)]


def disk_shard(root: Path, entry: dict[str, Any], start: int, stamps: dict[Any, Any]) -> DiskShard:
    features, records = listed_file(root, entry["features"]), listed_file(root, entry["records"])
    return DiskShard(
        start,
        start + entry["n_rows"],
        entry["n_features"],
        entry["has_images"],
        features,
        records,
        (stamps.get(features, ()), stamps.get(records, ())),
    )


def resolve(path: Any) -> Path:
    return Path(path).expanduser().resolve()


def open_store(path: Any, fingerprint: str | None = None) -> DiskStore:
    root = resolve(path)
    return DiskStore(root, read_manifest(root, fingerprint))

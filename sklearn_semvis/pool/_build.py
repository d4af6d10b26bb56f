"""Making a pool's data, or adding to it, from images or from features."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..images import UnreadableImageError, image_key
from ._describe import default_shard_size, describe_chunks
from ._extractors import (
    FrozenExtractor,
    fit_extractor,
    is_fitted,
    load_extractor,
    reproduces,
    store_extractor,
    thaw,
)
from ._files import json_digest
from ._identity import identity
from ._inputs import Contents
from ._journal import Journal, adding, building
from ._records import image_name
from ._shards import Chunk
from ._stores import DiskStore, MemoryStore, Store, disk_shard


@dataclass(frozen=True)
class Job:
    """Labelled images to describe, and how to go about it."""

    images: Sequence[Any]
    labels: np.ndarray
    shard_size: int | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def chunks(
        self, frozen: FrozenExtractor, *, first: int = 0, recorded: np.ndarray | None = None
    ) -> Iterable[Chunk]:
        return describe_chunks(
            thaw(frozen),
            self.images,
            self.labels,
            shard_size=int(self.shard_size or default_shard_size(self.images, thaw(frozen))),
            first=first,
            recorded=recorded,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def plan(self) -> dict[str, str]:
        """Digests that change when an image or a label does."""
        images = hashlib.sha256()
        for position, image in enumerate(self.images):
            try:
                images.update(image_key(image))
            except UnreadableImageError:
                images.update(ascii(image_name(image, position)).encode())
        labels = hashlib.sha256()
        for start in range(0, len(self.labels), 2**16):
            labels.update(ascii(self.labels[start : start + 2**16].tolist()).encode())
        return {"images": images.hexdigest(), "labels": labels.hexdigest()}


def build_store(
    job: Job, extractor: Any, root: Path | None, metric: str
) -> tuple[Store, FrozenExtractor]:
    contents, fitted = Contents(metric), is_fitted(extractor)
    if root is None:
        frozen = fit_extractor(extractor, job.images, job.labels, job.n_jobs)
        return MemoryStore(job.chunks(frozen), contents), frozen
    with building(root, contents) as journal:
        name = identity(extractor, fitted=fitted, code=False)
        plan = {"extractor": name, **job.plan(), "metric": metric}
        journal.agree(plan | {"shard_size": job.shard_size and int(job.shard_size)})
        # A vocabulary fitted again need not be the one behind the finished shards.
        record = journal.recall("extractor")
        frozen = load_extractor(root, record) or fit_extractor(
            extractor, job.images, job.labels, job.n_jobs
        )
        if record is None:
            record = store_extractor(root, frozen, scratch=journal.folder)
            journal.note("extractor", record)
        elif "custom" in record:
            _check_resumed(journal, frozen)
        _describe_rest(journal, job, frozen)
        manifest = journal.finish(record)
    return DiskStore(root, manifest), frozen


def _check_resumed(journal: Journal, frozen: FrozenExtractor) -> None:
    """A user's extractor is known by what it computes."""
    shards = [disk_shard(journal.root, receipt["shard"], 0, {}) for receipt in journal.receipts]
    if any(reproduces(frozen, shard) is False for shard in shards[-1:]):
        raise journal.refusal("extractor")


def _describe_rest(journal: Journal, job: Job, frozen: FrozenExtractor) -> None:
    for chunk in job.chunks(frozen, first=journal.n_done):
        journal.write(chunk)


def store_features(chunks: Iterable[Chunk], root: Path | None, metric: str) -> Store:
    contents = Contents(metric)
    if root is None:
        return MemoryStore(chunks, contents)
    with building(root, contents) as journal:
        journal.agree({"extractor": None, "metric": metric})
        journal.write_stream(chunks)
        manifest = journal.finish(None)
    return DiskStore(root, manifest)


def add_images(store: Store, job: Job, frozen: FrozenExtractor) -> Store:
    if not isinstance(store, DiskStore):
        return add_features(store, job.chunks(frozen))
    plan = job.plan()
    with adding(store.root, store.fingerprint, store.contents(), json_digest(plan)) as journal:
        journal.agree(plan)
        _describe_rest(journal, job, frozen)
        manifest = journal.finish(store.manifest["extractor"], store.manifest)
    return DiskStore(store.root, manifest)


def add_features(store: Store, chunks: Iterable[Chunk]) -> Store:
    if isinstance(store, MemoryStore):
        added = MemoryStore(chunks, store.contents())
        return MemoryStore([*store.chunks, *added.chunks], store.contents())
    assert isinstance(store, DiskStore)
    with adding(store.root, store.fingerprint, store.contents()) as journal:
        journal.write_stream(chunks)
        manifest = journal.finish(store.manifest["extractor"], store.manifest)
    return DiskStore(store.root, manifest)

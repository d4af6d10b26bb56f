"""Making a store, or adding to one, from images or from features."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._utils import content_key, unfreeze
from ..descriptors import FrozenExtractor, fit_extractor, to_plain
from ..images import (
    UnreadableImageError,
    image_crc,
    image_key,
    image_name,
    image_reference,
    stable_image,
)
from ..store import (
    Chunk,
    DiskStore,
    Journal,
    MemoryStore,
    Schema,
    Store,
    adding,
    building,
)
from ._describe import ImageJob
from ._extractors import load_extractor, reproduces, store_extractor


def store_images(
    job: ImageJob, extractor: Any, root: Path | None, metric: str
) -> tuple[Store, FrozenExtractor]:
    schema = Schema(metric)
    if root is None:
        frozen = fit_extractor(extractor, job.images, job.labels, job.n_jobs)
        return MemoryStore(_chunks(job, frozen), schema), frozen
    with building(root, schema) as journal:
        # A user may fix their extractor between two runs, so its rows are compared, not its code.
        name = content_key(to_plain(extractor) or type(unfreeze(extractor)).__name__)
        shard_size = job.shard_size and int(job.shard_size)
        journal.begin({"extractor": name, **plan(job), "metric": metric, "shard_size": shard_size})
        # A vocabulary that is fitted again need not be the one behind the finished shards.
        record = journal.recall("extractor")
        frozen = load_extractor(root, record) or fit_extractor(
            extractor, job.images, job.labels, job.n_jobs
        )
        if record is None:
            record = store_extractor(root, frozen, scratch=journal.folder)
            journal.note("extractor", record)
        _describe_rest(journal, job, frozen)
        return journal.finish(record), frozen


def store_features(chunks: Iterable[Chunk], root: Path | None, metric: str) -> Store:
    schema = Schema(metric)
    if root is None:
        return MemoryStore(chunks, schema)
    with building(root, schema) as journal:
        journal.begin({"extractor": None, "metric": metric})
        journal.write_stream(chunks)
        return journal.finish()


def add_images(store: Store, job: ImageJob, frozen: FrozenExtractor) -> Store:
    if not isinstance(store, DiskStore):
        return add_features(store, _chunks(job, frozen))
    planned = plan(job)
    with adding(store, content_key(planned)) as journal:
        journal.begin(planned)
        _describe_rest(journal, job, frozen)
        return journal.finish(base=store)


def new_images(
    held: Any, images: Sequence[Any], labels: np.ndarray
) -> tuple[Sequence[Any], np.ndarray]:
    """Those of ``images`` that repeat neither one that is ``held`` nor each other, by content."""

    def key(image: Any) -> Any:
        try:
            return image_key(stable_image(image))
        except UnreadableImageError:
            return object()  # It equals no other, and the build will list it as skipped.

    checksums = np.fromiter(map(image_crc, map(stable_image, images)), np.uint32)
    # Only the pool's images with one of these CRC-32s are read. Those in memory have the value 0.
    rows: Any = np.flatnonzero(np.isin(held.checksums, checksums)) if held else []
    seen, kept = {key(held[row]) for row in rows}, []
    for position, image in enumerate(images):
        if (found := key(image)) not in seen:
            seen.add(found)
            kept.append(position)
    if len(kept) == len(images):
        return images, labels
    first = min(set(range(len(images))).difference(kept))
    warnings.warn(
        f"Left out {len(images) - len(kept):,} of {len(images):,} images that are in the pool "
        f"already, or were given twice. The first is {image_name(images[first], first)}.",
        stacklevel=3,
    )
    return [images[position] for position in kept], labels[kept]


def add_features(store: Any, chunks: Iterable[Chunk]) -> Store:
    if isinstance(store, MemoryStore):
        added = MemoryStore(chunks, Schema(store.metric))
        return MemoryStore([*store.chunks, *added.chunks], Schema(store.metric))
    with adding(store) as journal:
        journal.write_stream(chunks)
        return journal.finish(base=store)


def plan(job: ImageJob) -> dict[str, str | None]:
    """Keys of the job's images and labels. A file counts by its name, so that none is read."""
    blocks = [slice(start, start + 2**12) for start in range(0, len(job.images), 2**12)]
    images = [content_key(ascii(list(map(image_reference, job.images[block])))) for block in blocks]
    labels = [content_key(ascii(job.labels[block].tolist())) for block in blocks]
    return {"images": content_key(images), "labels": content_key(labels)}


def _chunks(job: ImageJob, frozen: FrozenExtractor) -> list[Chunk]:
    chunks: list[Chunk] = []
    job.run(frozen, chunks.append)
    return chunks


def _describe_rest(journal: Journal, job: ImageJob, frozen: FrozenExtractor) -> None:
    """Describe the images that the journal lacks, unless its shards are out of date."""
    shards = [shard for shard in journal.shards if shard.stop]
    if any(list(map(image_crc, each.images())) != each.checksums().tolist() for each in shards):
        raise journal.refusal("images")
    if shards and reproduces(frozen, shards[-1].images(), shards[-1].read()) is False:
        raise journal.refusal("extractor")
    job.run(frozen, journal.write, first=journal.n_done)

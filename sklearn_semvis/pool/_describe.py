"""From images to chunks of rows, in bounded memory and past unreadable files."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs, parallel_config

from .._utils import parallel_map, progress_bar, unfreeze, with_options
from ..descriptors import describe_readable
from ..images import (
    UnreadableImageError,
    absolute_image,
    image_crc,
    image_name,
    read_image,
    source_image,
    stable_image,
)
from ..store import SHARD_BYTES, Chunk, SkippedImage

_BATCH = 128


class SkippedImagesWarning(UserWarning):
    """A build left out images that it could not read."""


class _Described(NamedTuple):
    """A batch: the rows and CRC-32s of its readable images, and why each other one is not."""

    span: range
    rows: np.ndarray | None
    failures: dict[int, str]
    checksums: list[int]


@dataclass(frozen=True)
class ImageJob:
    """Labelled images to describe.

    Images that a pool already lists come with their ``recorded`` CRC-32s. None of those may be lost
    or changed, and the chunks do not list them again. ``known`` gives the rows of a span of images
    that need no describing, by their position in the span. Without ``lists_images``, the chunks
    name only the images that were skipped. ``advance`` is told the size of each finished batch.
    """

    images: Sequence[Any]
    labels: np.ndarray
    shard_size: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    recorded: np.ndarray | None = None
    known: Callable[[range], dict[int, np.ndarray]] = lambda span: {}
    lists_images: bool = True
    advance: Callable[[int], object] = lambda n_images: None

    def run(self, extractor: Any, write: Callable[[Chunk], object], first: int = 0) -> None:
        """Describe the images from number ``first`` on, and ``write`` a chunk for each shard."""
        extractor, n_images = unfreeze(extractor), len(self.images)
        n_jobs = getattr(extractor, "n_jobs", None) if self.n_jobs is None else self.n_jobs
        extractor = with_options(extractor, n_jobs=1, verbose=False)
        describe = partial(_describe_batch, extractor, self.lists_images)
        shards = _split(range(first, n_images), self.shard_size or self._shard_size(extractor))
        # Few images still make enough batches for every thread. Batches never depend on `n_jobs`,
        # so a resumed build repeats an uninterrupted one exactly.
        size = min(_BATCH, 16 * max(1, n_images // 512))
        spans = [span for shard in shards for span in _split(shard, size)]
        shard_ends = {shard.stop for shard in shards}
        batches: list[_Described] = []

        def collect(batch: _Described) -> None:
            batches.append(batch)
            progress.update(len(batch.span))
            self.advance(len(batch.span))
            if batch.span.stop in shard_ends:
                write(self._chunk(batches))
                batches.clear()

        counts = {"total": n_images, "initial": first, "unit": "image"}
        with progress_bar(None, "Describing the pool", shown=self.verbose, **counts) as progress:
            # A cluster describes faster than the disk writes, so it gets few batches at a time.
            for window in _split(spans, min(32 * effective_n_jobs(n_jobs), 1024)):
                tasks = [partial(describe, s, self._located(s), self.known(s)) for s in window]
                parallel_map(call, tasks, n_jobs=n_jobs, remote=True, consume=collect)

    def warn_of_skipped(self, n_kept: int) -> None:
        if n_skipped := len(self.images) - n_kept:
            counts = f"{n_skipped:,} of {len(self.images):,}"
            message = f"Skipped {counts} images as unreadable: see pool.skipped."
            warnings.warn(message, SkippedImagesWarning, stacklevel=3)

    def _shard_size(self, extractor: Any) -> int:
        """Small enough that an interruption loses little, and large enough to make few files."""
        width = getattr(extractor, "_n_features_out", 2048)
        kept_bytes = getattr(source_image(self.images[0]), "nbytes", 0)  # Of an image in memory.
        row_bytes = max(4 * width, kept_bytes)
        wanted = max(4, len(self.images) // 16 // _BATCH)
        return _BATCH * max(1, min(wanted, SHARD_BYTES // row_bytes // _BATCH))

    def _located(self, span: range) -> list[Any]:
        return list(map(absolute_image, self.images[span.start : span.stop]))

    def _chunk(self, batches: list[_Described]) -> Chunk:
        found = [batch.rows for batch in batches if batch.rows is not None]
        rows = np.concatenate(found) if found else np.empty((0, 0), np.float32)
        failures = {b.span[offset]: why for b in batches for offset, why in b.failures.items()}
        kept = [row for batch in batches for row in batch.span if row not in failures]
        checksums = [checksum for batch in batches for checksum in batch.checksums]
        for row, reason in failures.items():
            _confirm_unreadable(self.images[row], reason)
        if self.recorded is not None:
            self._check_unchanged(kept, self.recorded[kept], checksums, failures)
            return Chunk(rows, self.labels[kept])
        images = [stable_image(self.images[row]) for row in kept] if self.lists_images else None
        skipped = [SkippedImage(image_name(self.images[n], n), why) for n, why in failures.items()]
        return Chunk(rows, self.labels[kept], images, skipped, checksums)

    def _check_unchanged(
        self, rows: list[int], recorded: np.ndarray, checksums: list[int], failures: dict[int, str]
    ) -> None:
        """A row must not get the descriptor of whatever has since taken its image's place."""
        faults = list(failures.values()) or [
            f"{image_name(self.images[row], row)!r} has changed since the pool was built."
            for row, old, new in zip(rows, recorded.tolist(), checksums, strict=True)
            if old not in (0, new)
        ]
        if faults:
            raise ValueError(
                f"{faults[0]} Another extractor needs all of the pool's images as they were: put "
                "this one back, or build a new pool."
            )


def _describe_batch(
    extractor: Any, with_crc: bool, span: range, images: list[Any], known: dict[int, np.ndarray]
) -> _Described:
    with parallel_config(backend="sequential"):  # Dask's backend would ignore n_jobs=1.
        rows, failures = describe_readable(extractor, images, known)
    readable = (image for position, image in enumerate(images) if position not in failures)
    return _Described(span, rows, failures, list(map(image_crc, readable)) if with_crc else [])


def _confirm_unreadable(image: Any, reason: str) -> None:
    """A worker without the shared storage must not leave sound images out of the pool."""
    with suppress(UnreadableImageError):
        read_image(image)
        raise OSError(
            "An image that can be read here could not be read by a worker. Give every worker the "
            f"same files at the same paths, and run the build again to resume. {reason}"
        )


def _split(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]

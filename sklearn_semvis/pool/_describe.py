"""From images to a stream of chunks, in bounded memory and past unreadable files."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs, parallel_config
from scipy.sparse import issparse

from .._utils import parallel_map, progress_bar
from ..images import ArchiveMember, Crop, UnreadableImageError, read_image
from ._identity import is_ours
from ._records import checksum, image_name, pin
from ._shards import Chunk, SkippedImage

Result = TypeVar("Result")

BATCH = 128
SHARD_BYTES = 2**26


class Described(NamedTuple):
    """A batch: the rows and checksums of its readable images, and why the others are not."""

    rows: np.ndarray | None
    reasons: dict[int, str]
    checksums: list[int]


def with_options(estimator: Any, **options: Any) -> Any:
    """A shallow copy, with those of ``options`` that the estimator has."""
    known = estimator.get_params(deep=False)
    return copy.copy(estimator).set_params(**{k: v for k, v in options.items() if k in known})


def as_rows(output: Any, n_rows: int) -> np.ndarray:
    """A transformer's output as a float32 matrix."""
    rows = np.asarray(output.toarray() if issparse(output) else output, dtype=np.float32)
    if rows.ndim != 2 or len(rows) != n_rows:
        raise ValueError(
            f"The transformer gave an array of shape {rows.shape} for {n_rows} images. It must "
            "give one row of features for each."
        )
    return rows


def as_input(extractor: Any, images: Sequence[Any]) -> Any:
    """Arrays of one kind as a stack, which is what a user's own extractor may count on."""
    kinds = {(i.shape, i.dtype) if isinstance(i, np.ndarray) else None for i in images}
    return images if is_ours(extractor) or len(kinds) != 1 or None in kinds else np.stack(images)


def on_readable(
    function: Callable[[list[Any], list[int]], Result], images: list[Any]
) -> tuple[Result | None, dict[int, str]]:
    """Call ``function(readable images, their positions)``, and say why the others are not.

    Readable images, the usual case, are decoded only once.
    """
    reasons: dict[int, str] = {}
    try:
        return function(images, list(range(len(images)))), reasons
    except Exception:  # A user's own extractor may fail on a bad file in any way.
        for position, image in enumerate(images):
            try:
                read_image(image)
            except UnreadableImageError as error:
                reasons[position] = str(error)
                with suppress(Exception):  # It may also read formats that Pillow does not.
                    function([image], [position])
                    del reasons[position]
        if not reasons:
            raise
    kept = [position for position in range(len(images)) if position not in reasons]
    return function([images[position] for position in kept], kept) if kept else None, reasons


def describe_readable(
    extractor: Any, images: list[Any]
) -> tuple[np.ndarray | None, dict[int, str]]:
    def describe(some: list[Any], _: list[int]) -> np.ndarray:
        return as_rows(extractor.transform(as_input(extractor, some)), len(some))

    return on_readable(describe, images)


def default_shard_size(images: Sequence[Any], extractor: Any) -> int:
    """Small enough that an interruption loses little, large enough that there are few files."""
    width = getattr(extractor, "_n_features_out", 2048)
    row_bytes = max(4 * width, getattr(images[0], "nbytes", 0))  # An array's pixels are kept too.
    return BATCH * max(
        1, min(max(4, len(images) // 16 // BATCH), SHARD_BYTES // row_bytes // BATCH)
    )


def _described_batches(
    extractor: Any, images: Sequence[Any], spans: list[range], n_jobs: int | None
) -> Iterator[tuple[list[Any], Described]]:
    n_workers = effective_n_jobs(getattr(extractor, "n_jobs", None) if n_jobs is None else n_jobs)
    describe = partial(_describe_batch, with_options(extractor, n_jobs=1, verbose=False))
    # Workers run ahead of the disk, so they are given one window of batches at a time.
    window = min(32 * n_workers, 1024)
    for first in range(0, len(spans), window):
        batches = [
            [_locate(image) for image in images[span.start : span.stop]]
            for span in spans[first : first + window]
        ]
        results = parallel_map(describe, batches, n_jobs=n_workers, remote=True)
        for batch, described in zip(batches, results, strict=True):
            for position, reason in described.reasons.items():
                _confirm_unreadable(batch[position], reason)
            yield batch, described


def _describe_batch(extractor: Any, images: list[Any]) -> Described:
    with parallel_config(backend="sequential"):  # Dask's backend would ignore n_jobs=1.
        rows, reasons = describe_readable(extractor, images)
    readable = (image for position, image in enumerate(images) if position not in reasons)
    return Described(rows, reasons, list(map(checksum, readable)))


def _confirm_unreadable(image: Any, reason: str) -> None:
    """A worker without the shared storage must not leave sound images out of the pool."""
    with suppress(UnreadableImageError):
        read_image(image)
        raise OSError(
            "An image that can be read here could not be read by a worker. Give every worker the "
            f"same files at the same paths, and run the build again to resume. {reason}"
        )


def _locate(image: Any) -> Any:
    """Workers have another working directory. Images in memory need no copy to reach them."""
    if isinstance(image, Crop):
        return Crop(_locate(image.image), image.box)
    return pin(image) if isinstance(image, str | PathLike | ArchiveMember) else image


def _check_unchanged(images: list[Any], described: Described, recorded: np.ndarray) -> None:
    """A row must not get the descriptor of whatever has since taken its image's place."""
    faults = list(described.reasons.values()) or [
        f"{image_name(images[position], position)!r} has changed since the pool was built."
        for position in np.flatnonzero((recorded != 0) & (recorded != described.checksums)).tolist()
    ]
    if faults:
        raise ValueError(
            f"{faults[0]} Another extractor needs all of the pool's images as they were: put this "
            "one back, or build a new pool."
        )


def describe_chunks(
    extractor: Any,
    images: Sequence[Any],
    labels: np.ndarray,
    *,
    shard_size: int,
    first: int = 0,
    recorded: np.ndarray | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[Chunk]:
    """Yield a chunk for each ``shard_size`` images, starting from image ``first``.

    Images that a pool already lists come with their ``recorded`` checksums. None of those may be
    lost or changed, and the chunks do not list them again.
    """
    # Few images are still enough batches for every thread. Batches never depend on ``n_jobs``, so
    # a resumed build repeats an uninterrupted one exactly.
    size = min(BATCH, 16 * max(1, len(images) // 512))
    shards = _split(range(first, len(images)), shard_size)
    spans = [span for shard in shards for span in _split(shard, size)]
    results = _described_batches(extractor, images, spans, n_jobs)
    with progress_bar(
        None, "Describing the pool", shown=verbose, total=len(images), initial=first, unit="image"
    ) as progress:
        for shard in shards:
            blocks, kept, pinned, skipped, checksums = [], [], [], [], []
            for span in _split(shard, size):
                batch, described = next(results)
                if described.rows is not None:
                    blocks.append(described.rows)
                progress.update(len(span))
                if recorded is not None:
                    _check_unchanged(batch, described, recorded[span.start : span.stop])
                    continue
                checksums += described.checksums
                for offset, (row, image) in enumerate(zip(span, batch, strict=True)):
                    if reason := described.reasons.get(offset):
                        skipped.append(SkippedImage(image_name(image, row), reason))
                    else:
                        kept.append(row)
                        pinned.append(image if isinstance(image, str) else pin(image))
            rows = np.concatenate(blocks) if blocks else np.empty((0, 0), np.float32)
            rows = np.ascontiguousarray(rows)
            if recorded is not None:
                yield Chunk(rows, labels[shard.start : shard.stop])
            else:
                sums = np.array(checksums, np.uint32) if any(checksums) else None
                yield Chunk(rows, labels[kept], pinned, skipped, sums)
    next(results, None)  # Lets joblib finish its last call.


def _split(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]

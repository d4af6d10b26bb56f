"""From images to a stream of chunks, in bounded memory and past unreadable files."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs, parallel_config
from scipy.sparse import issparse
from tqdm.auto import tqdm

from .._parallel import parallel_map
from ..images import ArchiveMember, Crop, UnreadableImageError, read_image
from ._records import image_name, pin
from ._shards import Chunk, SkippedImage

Result = TypeVar("Result")

BATCH = 128
SHARD_BYTES = 2**26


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


def on_readable(
    function: Callable[[list[Any], list[int]], Result], images: list[Any]
) -> tuple[Result | None, dict[int, str]]:
    """Call ``function(readable images, their positions)``, and say why the others are not.

    Readable images, the usual case, are decoded only once.
    """
    reasons: dict[int, str] = {}
    try:
        return function(images, list(range(len(images)))), reasons
    except (OSError, ValueError):
        for position, image in enumerate(images):
            try:
                read_image(image)
            except UnreadableImageError as error:
                reasons[position] = str(error)
        if not reasons:
            raise
    kept = [position for position in range(len(images)) if position not in reasons]
    return function([images[position] for position in kept], kept) if kept else None, reasons


def describe_readable(
    extractor: Any, images: list[Any]
) -> tuple[np.ndarray | None, dict[int, str]]:
    return on_readable(lambda some, _: as_rows(extractor.transform(some), len(some)), images)


def default_shard_size(n_images: int, extractor: Any) -> int:
    """Small enough that an interruption loses little, large enough that there are few files."""
    width = getattr(extractor, "_n_features_out", 2048)
    return BATCH * max(1, min(max(4, n_images // 16 // BATCH), SHARD_BYTES // (4 * width * BATCH)))


def _described_batches(
    extractor: Any, images: Sequence[Any], spans: list[range], n_jobs: int | None
) -> Iterator[tuple[list[Any], np.ndarray | None, dict[int, str]]]:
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
        for batch, (rows, reasons) in zip(batches, results, strict=True):
            for position, reason in reasons.items():
                _confirm_unreadable(batch[position], reason)
            yield batch, rows, reasons


def _describe_batch(extractor: Any, images: list[Any]) -> tuple[np.ndarray | None, dict[int, str]]:
    with parallel_config(backend="sequential"):  # Dask's backend would ignore n_jobs=1.
        return describe_readable(extractor, images)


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


def describe_chunks(
    extractor: Any,
    images: Sequence[Any],
    labels: np.ndarray,
    *,
    shard_size: int,
    first_shard: int = 0,
    derived: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[Chunk]:
    """Yield a chunk for each ``shard_size`` images.

    A ``derived`` pool must keep every row of its source, and leaves it to record the images.
    Batches depend on positions alone, so a resumed build repeats an uninterrupted one exactly.
    """
    everything = range(len(images))
    shards = [everything[start : start + shard_size] for start in everything[::shard_size]]
    spans = [
        [shard[start : start + BATCH] for start in range(0, len(shard), BATCH)]
        for shard in shards[first_shard:]
    ]
    flat = [span for shard in spans for span in shard]
    results = _described_batches(extractor, images, flat, n_jobs)
    with tqdm(
        desc="Describing the pool",
        total=len(images),
        initial=min(first_shard * shard_size, len(images)),
        unit="image",
        leave=False,
        disable=not verbose,
    ) as progress:
        for shard in spans:
            blocks, kept, pinned, skipped = [], [], [], []
            for span, (batch, rows, reasons) in zip(
                shard, islice(results, len(shard)), strict=True
            ):
                if derived and reasons:
                    raise ValueError(
                        "Another extractor needs all of the pool's images again, but one is lost. "
                        f"Put it back, or build a new pool. {next(iter(reasons.values()))}"
                    )
                for offset, (row, image) in enumerate(zip(span, batch, strict=True)):
                    if offset in reasons:
                        skipped.append(SkippedImage(image_name(image, row), reasons[offset]))
                        continue
                    kept.append(row)
                    if not derived:
                        pinned.append(pin(image))
                if rows is not None:
                    blocks.append(rows)
                progress.update(len(span))
            features = np.concatenate(blocks) if blocks else np.empty((0, 0), np.float32)
            features = np.ascontiguousarray(features)
            yield Chunk(features, labels[kept], None if derived else pinned, skipped)
    next(results, None)  # Lets joblib finish its last call.

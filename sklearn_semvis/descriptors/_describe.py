"""Describing images: once each, through the cache, and past unreadable ones."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._utils import Key, RowCache, content_key, n_workers, parallel_map, unfreeze, with_options
from ..images import (
    MAX_HELD_BYTES,
    ImageLike,
    UnreadableImageError,
    check_images,
    held_bytes,
    known_key,
    read_image,
    read_once,
)

Result = TypeVar("Result")


def cached_rows(
    job: Key,
    images: Sequence[ImageLike],
    compute: Callable[[list[ImageLike]], np.ndarray],
    *,
    batch_size: int = 1,
    n_jobs: int | None = None,
    progress: str | None = None,
    on_disk: bool = True,
) -> np.ndarray:
    """One row for each image, computed only if none is cached under ``job`` and its content key.

    ``compute`` gives the rows of up to ``batch_size`` images, which come from `read_once`. It runs
    on ``n_jobs`` threads, so that some can decode their batches while a GPU works on another.
    With ``on_disk``, rows are float32, and processes that want the same ones divide the work.
    """
    rows: list[Any] = [None] * len(images)
    left_to_others: list[bytes] = []

    def fill(batch: list[int], shares: bool) -> None:
        while batch:
            keys, held = _read_some(images, batch)
            found = cache.find(held)
            with cache.claim(held.keys() - found if shares else ()) as taken:
                if mine := [key for key in held if key not in found and key not in taken]:
                    new = dict(zip(mine, compute([held[key] for key in mine]), strict=True))
                    cache.keep(new)
                    found |= new
            left_to_others.extend(taken)
            for position, key in zip(batch, keys, strict=False):
                rows[position] = found.get(key)
            batch = batch[len(keys) :]

    with closing(RowCache(job, on_disk=on_disk)) as cache:
        missing = list(range(len(images)))
        # The second pass reads what other workers had taken, and computes what they failed to.
        for shares in True, False:
            cache.wait_for(left_to_others)  # No claim is held here, so waits cannot form a cycle.
            known = {i: key for i in missing if (key := known_key(images[i]))}
            found = cache.find(known.values())
            for position, key in known.items():
                rows[position] = found.get(key)
            missing = [i for i in missing if rows[i] is None]
            batches = [missing[i : i + batch_size] for i in range(0, len(missing), batch_size)]
            title = progress if batches else None
            parallel_map(partial(fill, shares=shares), batches, n_jobs=n_jobs, progress=title)
            if not (missing := [i for i in missing if rows[i] is None]):
                break
    return np.array(rows, np.float32 if on_disk else None)


def _read_some(
    images: Sequence[ImageLike], positions: list[int]
) -> tuple[list[bytes], dict[bytes, ImageLike]]:
    """The keys of as many of these images as fit in memory, and the image of each key."""
    keys, held, n_bytes = [], {}, 0
    for position in positions:
        key, held[key] = read_once(images[position])
        keys.append(key)
        if (n_bytes := n_bytes + held_bytes(held[key])) > MAX_HELD_BYTES:
            break
    return keys, held


def describe(
    extractor: Any, X: Any, *, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """``extractor.transform(X)`` as a float32 matrix.

    An `ImageTransformer` describes each image by itself, so its rows are cached by image. Any
    other transformer's rows may depend on their batch, and are computed every time.
    """
    from ._base import BATCHES_PER_THREAD, ImageTransformer

    descriptor = unfreeze(extractor)
    if isinstance(descriptor, ImageTransformer):
        n_jobs, verbose = n_jobs or descriptor.n_jobs, verbose or bool(descriptor.verbose)
        extractor = with_options(descriptor, n_jobs=n_jobs, verbose=verbose)
    # A network's own `transform` goes through the cache already, and a user's may count on paths.
    if getattr(type(descriptor), "transform", None) is not ImageTransformer.transform:
        return as_rows(extractor.transform(X), len(X))
    images = check_images(X, descriptor.image_shape)
    alone = with_options(descriptor, n_jobs=1, verbose=False)
    n_batches = BATCHES_PER_THREAD * n_workers(n_jobs)
    return cached_rows(
        (content_key(descriptor),),
        images,
        lambda batch: np.asarray(alone.transform(batch)),
        batch_size=min(descriptor._batch_size, -(-len(images) // n_batches)),
        n_jobs=n_jobs,
        progress=type(descriptor).__name__.removesuffix("Transformer") if verbose else None,
        on_disk=False,
    )


def as_rows(output: Any, n_rows: int) -> np.ndarray:
    """A transformer's output as a float32 matrix."""
    rows = np.asarray(output.toarray() if hasattr(output, "toarray") else output, dtype=np.float32)
    if rows.ndim != 2 or len(rows) != n_rows:
        raise ValueError(
            f"The transformer gave an array of shape {rows.shape} for {n_rows} images. It must "
            "give one row of features for each."
        )
    return rows


def as_input(extractor: object, images: Sequence[Any]) -> Any:
    """Arrays of one shape as a stack, which is what a user's own extractor may count on."""
    from ._base import ImageTransformer

    kinds = {(i.shape, i.dtype) if isinstance(i, np.ndarray) else None for i in images}
    as_list = isinstance(extractor, ImageTransformer) or len(kinds) != 1 or None in kinds
    return images if as_list else np.stack(images)


def on_readable(
    function: Callable[[list[int]], Result], images: Sequence[ImageLike]
) -> tuple[Result | None, dict[int, str]]:
    """Call ``function`` on the positions of the readable images, and say why the others are not.

    If all are readable, as they usually are, each is decoded only once.
    """
    failures: dict[int, str] = {}
    try:
        return function(list(range(len(images)))), failures
    except Exception:  # A user's own extractor may fail on a bad file in any way.
        for position, image in enumerate(images):
            try:
                read_image(image)
            except UnreadableImageError as error:
                failures[position] = str(error)
                with suppress(Exception):  # It may also read formats that Pillow does not.
                    function([position])
                    del failures[position]
        if not failures:
            raise
    kept = [position for position in range(len(images)) if position not in failures]
    return function(kept) if kept else None, failures

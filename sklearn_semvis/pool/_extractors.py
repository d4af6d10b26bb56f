"""A pool's extractor in its manifest, and whether an extractor gives a pool's rows."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import Cache, MemoryCache, unfreeze, with_options
from ..descriptors import (
    FrozenExtractor,
    as_input,
    as_rows,
    fit_extractor,
    from_plain,
    is_fitted,
    is_same_extractor,
    to_plain,
)
from ..images import ImageLike
from ..store import DamagedPoolError, Journal, Store, StoredFile, is_same_model, with_precision
from ._stores import DiskStore

PROBE_SIZE = 4


def rows_of(extractor: BaseEstimator, inputs: Any) -> np.ndarray:
    """The float32 rows of a list of images, or of a matrix, which the extractor may overwrite."""
    given = inputs.copy() if isinstance(inputs, np.ndarray) else as_input(extractor, inputs)
    return as_rows(extractor.transform(given), len(inputs))


def reproduces(
    frozen: FrozenExtractor, store: Store, inputs: Sequence[ImageLike] | np.ndarray
) -> bool | None:
    """Whether the first ``inputs`` give the store's first rows again. None if they are gone."""
    transform, stored = partial(rows_of, unfreeze(frozen)), store.take(slice(PROBE_SIZE))
    return is_same_model(transform, inputs[:PROBE_SIZE], stored)


def adopt_extractor(given: BaseEstimator, store: DiskStore) -> FrozenExtractor:
    """Freeze the extractor passed to ``open``, unless the pool was built with another."""
    record = store.manifest["extractor"]
    if (frozen := extractor_of(store, getattr(given, "device", None))) is not None:
        same = is_same_extractor(frozen, given)
    else:
        if store.images is None and not is_fitted(given):
            raise ValueError(f"The pool has no images to fit {given!r} on. Pass it fitted.")
        frozen = fit_extractor(given, store.images or (), store.row_labels(), None)
        verdict = reproduces(frozen, store, store.images or ())
        by_name = record is None or record["custom"] == type(unfreeze(given)).__name__
        same = by_name if verdict is None else verdict
    if not same:
        name = (record or {}).get("name") or (record or {}).get("custom")
        raise ValueError(
            f"The pool in {store.root} was built with another extractor ({name!r}), or with other "
            "parameters or another fit. Pass that one if it is your own, and none if it is built "
            "in. For another descriptor, use pool.with_extractor."
        )
    return frozen


def store_extractor(journal: Journal, frozen: FrozenExtractor) -> dict[str, Any]:
    """Write what can be stored of an extractor, and return its manifest entry."""
    if (plain := to_plain(frozen)) is None:
        return {"custom": type(unfreeze(frozen)).__name__}
    record, state = plain
    return record | {"state": journal.write_arrays("extractor-", dict(sorted(state.items())))}


def load_extractor(root: Path, record: dict[str, Any] | None) -> FrozenExtractor | None:
    """The extractor of a manifest entry, unless it is a user's own."""
    if record is None or "custom" in record:
        return None
    arrays = StoredFile.of(root, record["state"]).arrays()
    try:
        return from_plain(record, arrays)
    except (ValueError, TypeError) as error:
        raise DamagedPoolError(
            f"The extractor in {root / 'manifest.json'} cannot be restored: {error}. If a later "
            "release wrote this pool, upgrade sklearn-semvis; otherwise build the pool again."
        ) from error


def extractor_of(store: DiskStore, device: str | None) -> FrozenExtractor | None:
    """A stored pool's built-in extractor, in the precision that gave its rows."""

    def load(record: dict[str, Any]) -> Any:
        return with_options(unfreeze(load_extractor(store.root, record)), device=device)

    def error_of(record: dict[str, Any]) -> float:
        image = store.images[:1] if store.images else []
        return abs(rows_of(load(record), image) - store.take([0])).sum()

    if (record := store.manifest["extractor"]) is None or "custom" in record:
        return None
    try:
        record = with_precision(record, error_of, store.cache)
    except (OSError, ValueError):  # Without its images or network, the precision is unknown.
        record = with_precision(record, lambda _: 0, Cache(memory=MemoryCache()))
    return FrozenExtractor(load(record))

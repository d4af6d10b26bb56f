"""A pool's extractor in its manifest, and whether an extractor gives a pool's rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from .._utils import unfreeze
from ..descriptors import (
    FrozenExtractor,
    describe_readable,
    fit_extractor,
    from_plain,
    is_fitted,
    is_same_extractor,
    to_plain,
)
from ..store import DamagedPoolError, Store, listed_file, write_file

PROBE_SIZE = 4


def reproduces(frozen: FrozenExtractor, images: Sequence[Any], stored: np.ndarray) -> bool | None:
    """Whether the extractor gives the first stored rows again; None if their images are gone."""
    first = list(images[:PROBE_SIZE])
    rows, failures = describe_readable(unfreeze(frozen), first, {}) if first else (None, {})
    if rows is None:
        return None
    return rows_agree(rows, np.delete(stored[: len(first)], list(failures), axis=0))


def rows_agree(rows: np.ndarray, stored: np.ndarray) -> bool:
    tolerance = 1e-3 * float(np.abs(stored).max())
    return rows.shape == stored.shape and np.allclose(rows, stored, rtol=0, atol=tolerance)


def adopt_extractor(given: Any, store: Store, record: dict[str, Any] | None) -> FrozenExtractor:
    """Freeze the extractor passed to ``open``, unless the pool was built with another."""
    assert store.root is not None
    if (frozen := load_extractor(store.root, record)) is not None:
        same = is_same_extractor(frozen, given)
    else:
        if store.images is None and not is_fitted(given):
            raise ValueError(f"The pool has no images to fit {given!r} on. Pass it fitted.")
        frozen = fit_extractor(given, store.images or (), store.row_labels(), None)
        verdict = reproduces(frozen, store.shards[0].images(), store.shards[0].read())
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


def store_extractor(root: Path, frozen: FrozenExtractor, *, scratch: Path) -> dict[str, Any]:
    """Write what can be stored of an extractor, and return its manifest entry."""
    plain = to_plain(frozen)
    if plain is None:
        return {"custom": type(unfreeze(frozen)).__name__}
    record, state = plain
    arrays: dict[str, Any] = dict(sorted(state.items()))
    entry = write_file(
        root, "extractor-{}.npz", lambda file: np.savez(file, **arrays), scratch=scratch
    )
    return record | {"state": entry}


def load_extractor(root: Path, record: dict[str, Any] | None) -> FrozenExtractor | None:
    """The extractor of a manifest entry, unless it is a user's own."""
    if record is None or "custom" in record:
        return None
    path = listed_file(root, record["state"]).path
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return from_plain(record, dict(arrays))
    except (ValueError, TypeError, EOFError, BadZipFile) as error:
        raise DamagedPoolError(
            f"The extractor in {root / 'manifest.json'} cannot be restored: {error}. If a later "
            "release wrote this pool, upgrade sklearn-semvis; otherwise build the pool again."
        ) from error

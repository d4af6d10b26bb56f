"""A pool's extractor: fitted once, frozen, and stored without pickle."""

import copy
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .. import descriptors
from ._describe import as_input, describe_readable, on_readable, with_options
from ._files import DamagedPoolError, listed_file, store
from ._identity import fitted_state, identity, is_fitted_name, is_ours, parameters
from ._inputs import nothing_to_pool
from ._shards import Shard

FIT_SAMPLE = 4000
PROBE_SIZE = 4


class FrozenExtractor(FrozenEstimator):
    """A fitted extractor that ``clone`` and ``fit`` leave as it is, with or without labels."""

    def fit(self, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


def is_fitted(extractor: Any) -> bool:
    if not isinstance(extractor, BaseEstimator) or not hasattr(extractor, "transform"):
        raise TypeError(
            f"Expected a scikit-learn transformer such as GISTTransformer(), not {extractor!r}. "
            "Wrap a function in sklearn.preprocessing.FunctionTransformer."
        )
    try:
        if hasattr(extractor, "fit"):
            check_is_fitted(extractor)
    except NotFittedError:
        return False
    return True


def thaw(extractor: Any) -> Any:
    return thaw(extractor.estimator) if isinstance(extractor, FrozenEstimator) else extractor


def freeze(fitted: Any) -> FrozenExtractor:
    """A frozen copy, which a later change to the caller's object does not reach."""
    if isinstance(fitted, FrozenExtractor):
        return fitted
    return FrozenExtractor(copy.deepcopy(thaw(fitted)))


def fit_extractor(
    extractor: Any, images: Sequence[Any], labels: np.ndarray, n_jobs: int | None
) -> FrozenExtractor:
    """Freeze ``extractor``. One that needs it is first fitted on a seeded sample."""
    if is_fitted(extractor):
        return freeze(extractor)
    size = min(len(images), FIT_SAMPLE)
    rows = np.sort(np.random.default_rng(0).choice(len(images), size, replace=False))
    sample = [images[row] for row in rows.tolist()]
    options = {} if n_jobs is None else {"n_jobs": n_jobs}

    def fit(readable: list[Any], kept: list[int]) -> Any:
        unfitted = with_options(clone(extractor), **options)
        return unfitted.fit(as_input(extractor, readable), labels[rows[kept]])

    fitted, reasons = on_readable(fit, sample)
    if fitted is None:
        raise nothing_to_pool(reasons[0])
    return FrozenExtractor(with_options(fitted, n_jobs=getattr(extractor, "n_jobs", None)))


def is_same_extractor(frozen: FrozenExtractor, other: Any) -> bool:
    """Whether ``other`` is ``frozen``, or an unfitted estimator with the same parameters."""
    mine, theirs, fitted = thaw(frozen), thaw(other), is_fitted(other)
    if mine is theirs or type(mine) is not type(theirs):
        return mine is theirs
    return identity(mine, fitted=fitted) == identity(theirs, fitted=fitted)


def reproduces(frozen: FrozenExtractor, shard: Shard) -> bool | None:
    """Whether the extractor gives a shard's first rows again; None if their images are gone."""
    images = list(shard.images()[:PROBE_SIZE])
    rows, reasons = describe_readable(thaw(frozen), images) if images else (None, {})
    if rows is None:
        return None
    stored = np.delete(shard.read()[: len(images)], list(reasons), axis=0)
    tolerance = 1e-3 * float(np.abs(stored).max())
    return rows.shape == stored.shape and np.allclose(rows, stored, rtol=0, atol=tolerance)


def adopt_extractor(
    given: Any, stored: FrozenExtractor | None, record: dict[str, Any] | None, pool: Any
) -> FrozenExtractor:
    """Freeze the extractor passed to ``open``, unless the pool was built with another."""
    if stored is not None:
        frozen, same = stored, is_same_extractor(stored, given)
    else:
        if pool.images is None and not is_fitted(given):
            raise ValueError(f"The pool has no images to fit {given!r} on. Pass it fitted.")
        frozen = fit_extractor(given, pool.images or (), pool.labels, None)
        verdict = reproduces(frozen, pool.shards[0])
        by_name = record is None or record["custom"] == type(thaw(given)).__name__
        same = by_name if verdict is None else verdict
    if not same:
        name = (record or {}).get("name") or (record or {}).get("custom")
        raise ValueError(
            f"The pool in {pool.path} was built with another extractor ({name!r}), or with other "
            "parameters or another fit. Pass that one if it is your own, and none if it is built "
            "in. For another descriptor, use pool.with_extractor."
        )
    return frozen


def _built_in_class(name: str) -> type | None:
    found = getattr(descriptors, name) if name in vars(descriptors)["__all__"] else None
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.random.RandomState):
        return None  # Only fitting uses it.
    return os.fspath(value)  # A TypeError for anything else, as json expects.


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def to_plain(extractor: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """A built-in extractor as JSON and arrays, or None for one that holds a user's code."""
    extractor = thaw(extractor)
    name = type(extractor).__name__
    if not is_ours(extractor) or _built_in_class(name) is not type(extractor):
        return None
    state = fitted_state(extractor)
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    scalars = {key: value for key, value in state.items() if key not in arrays}
    record = {"name": name, "parameters": parameters(extractor), "scalars": scalars}
    try:
        return json.loads(json.dumps(record, default=_plain)), arrays
    except TypeError:
        return None


def from_plain(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> FrozenExtractor:
    """The inverse of ``to_plain``. Only a class that ``descriptors`` exports can come of it."""
    kind = _built_in_class(record["name"])
    if kind is None:
        raise ValueError(f"{record['name']!r} is not a built-in extractor")
    extractor = kind(**{name: _tuples(value) for name, value in record["parameters"].items()})
    for name, value in (record["scalars"] | arrays).items():
        if not is_fitted_name(name):
            raise ValueError(f"{name!r} is not a fitted attribute")
        vars(extractor)[name] = _tuples(value)
    return FrozenExtractor(extractor)


def store_extractor(root: Path, frozen: FrozenExtractor, *, scratch: Path) -> dict[str, Any]:
    """Write what can be stored of an extractor, and return its manifest entry."""
    plain = to_plain(frozen)
    if plain is None:
        return {"custom": type(thaw(frozen)).__name__}
    record, state = plain
    arrays: dict[str, Any] = dict(sorted(state.items()))
    entry = store(root, "extractor-{}.npz", lambda file: np.savez(file, **arrays), scratch=scratch)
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

"""Extractors that are fitted once and then frozen, so that all their rows stay comparable."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._utils import content_key, sample_rows, unfreeze, with_options
from ._describe import as_input, on_readable

FIT_SAMPLE = 4000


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


def freeze(fitted: Any) -> FrozenExtractor:
    """A frozen copy, which a later change to the caller's object does not reach."""
    if isinstance(fitted, FrozenExtractor):
        return fitted
    copied = copy.deepcopy(unfreeze(fitted))
    if hasattr(copied, "checksum"):  # A network works unfitted, but its weights are frozen too.
        vars(copied).setdefault("checksum_", copied.checksum())
    return FrozenExtractor(copied)


def fit_extractor(
    extractor: Any, images: Sequence[Any], labels: np.ndarray, n_jobs: int | None
) -> FrozenExtractor:
    """Freeze ``extractor``. One that needs it is first fitted on a seeded sample."""
    if is_fitted(extractor):
        return freeze(extractor)
    rows = sample_rows(len(images), FIT_SAMPLE)
    sample = [images[row] for row in rows.tolist()]
    options = {} if n_jobs is None else {"n_jobs": n_jobs}

    def fit(kept: list[int]) -> Any:
        unfitted = with_options(clone(extractor), **options)
        return unfitted.fit(as_input(extractor, [sample[i] for i in kept]), labels[rows[kept]])

    fitted, failures = on_readable(fit, sample)
    if fitted is None:
        raise ValueError(f"None of the images could be read. The first: {failures[0]}")
    return FrozenExtractor(with_options(fitted, n_jobs=getattr(extractor, "n_jobs", None)))


def is_same_extractor(frozen: FrozenExtractor | None, other: Any) -> bool:
    """Whether ``other`` is ``frozen``, or an unfitted estimator with the same parameters."""
    mine, theirs, fitted = unfreeze(frozen), unfreeze(other), is_fitted(other)
    if mine is theirs or type(mine) is not type(theirs):
        return mine is theirs
    key = content_key(theirs)
    return key is not None and key == content_key(mine if fitted else clone(mine))

"""What would flatter or mislead a fit or a score: copies, and rows of an outlying scale."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from .. import copies
from .._utils import standardised, unwrap
from ..images import ImageArray, image_name
from ..model_selection import ClassLabels, Labels, PairLabels, as_labels
from ._calibration import MAX_IMAGES, MIN_UNLABELLED

_MAX_LEAKED_SHARE = 0.2  # Without more of the images, a score would be about another set.
# A row is an outlier this many times as far from the median as most are, if that is also unusual.
_OUTLIER_FACTOR, _OUTLIER_DEVIATIONS = 3, 4


class PoolLeakError(ValueError):
    """A model learned from the pool's copies of the images that it is to be scored on."""


def are_repeats(
    X: Any, labels: Labels, n_jobs: int | None = None, images: Any = None
) -> np.ndarray:
    """Which of the validated images or rows are copies of another in their class.

    Only pixels show edited copies. So with rows, also pass the ``images`` that they describe, if
    there are any: the rows then only say which of them are worth comparing.
    """
    repeated = np.zeros(labels.n_images, bool)
    if not isinstance(labels, ClassLabels):
        return repeated
    if isinstance(X, ImageArray):
        return copies.repeated_images(X, labels.codes, n_jobs)
    if (rows := _numeric(X)) is None:
        return repeated
    if not isinstance(images, ImageArray):
        return copies.repeated_rows(rows, labels.codes)
    if len(close := copies.close_rows(rows, labels.codes)):
        repeated[close] = copies.repeated_images(images[close], labels.codes[close], n_jobs)
    return repeated


def training_sample(X: Any, y: Any) -> tuple[Any, Labels | None]:
    """At most ``MAX_IMAGES`` of the training images, and their labels."""
    rng = np.random.default_rng(0)
    if y is None:
        return X[np.sort(rng.permutation(len(X))[:MAX_IMAGES])], None
    labels = as_labels(y)
    rows = labels.sample(MAX_IMAGES)
    if isinstance(labels, PairLabels) and len(X) > MAX_IMAGES:
        some = labels.pairs(MAX_IMAGES // 2, rng)
        rows = np.union1d(some.left, some.right)
    return X[rows], labels.subset(rows)


def without_copies(X: np.ndarray, n_jobs: int | None, images: Any = None) -> np.ndarray:
    """The distinct ones of some unlabelled rows, which may describe ``images``."""
    one_class = ClassLabels(np.zeros(len(X), int))
    distinct = ~are_repeats(X, one_class)
    if distinct.sum() >= min(len(X), MIN_UNLABELLED) / 2:
        return X[distinct]
    # So few groups may be small, tight classes instead. Only pixels or equal rows prove a copy.
    if isinstance(images, ImageArray):
        return X[~are_repeats(images, one_class, n_jobs)]
    return X[np.sort(np.unique(X, axis=0, return_index=True)[1])]


def without_copies_or_outliers(
    X: Any, labels: Labels, n_jobs: int | None, images: Any = None
) -> tuple[Any, Labels]:
    """The part of a training set that is safe to learn from."""
    kept = ~are_repeats(X, labels, n_jobs, images)
    if (rows := _numeric(X)) is not None:
        inliers = kept & ~_are_outliers(rows)
        # The rows' sign chooses the metric, and a learner needs pairs of both kinds.
        same_sign = (rows[inliers].min(initial=0) < 0) == (rows.min() < 0)
        if same_sign and all(labels.subset(np.flatnonzero(inliers)).counts()):
            kept = inliers
    if kept.all():
        return X, labels
    return _safe_indexing(X, np.flatnonzero(kept)), labels.subset(np.flatnonzero(kept))


def leaked_images(model: Any, X: Any) -> Any:
    """Which images have a copy among the pool rows that a step of the fitted model learned from.

    The answer is a mask, or False if no step learns from a pool.
    """
    try:
        return learned_copies(model, X)
    except (OSError, ValueError) as error:  # A saved model works where its pool is absent.
        warnings.warn(f"The pool could not be checked for copies. {error}", stacklevel=3)
        return np.False_


def learned_copies(model: Any, X: Any) -> Any:
    """As `leaked_images`, but an absent pool is an error."""
    steps, last = unwrap(model)
    chain, leaked = [*steps, last], np.False_
    for position, step in enumerate(chain):
        if hasattr(step, "_leaked"):
            leaked = leaked | step._leaked(step._validate(X, reset=False))
        # A step would refuse to transform what has leaked.
        if leaked.any() or not any(hasattr(later, "_leaked") for later in chain[position + 1 :]):
            break
        X = step.transform(X)
    return leaked


def refuse_leaks(model: Any, X: Any) -> None:
    """Refuse any leaked image. It is for ``transform`` and ``predict``, which cannot omit one."""
    leaked = np.False_
    with suppress(OSError, ValueError):  # Where the pool is absent, no fold was fitted on it.
        leaked = learned_copies(model, X)
    check_leaks(leaked, X, tolerated=0)


def check_leaks(leaked: Any, X: Any, tolerated: float = _MAX_LEAKED_SHARE) -> None:
    """Refuse if many images have leaked. Of a few, say that they are left out of the score."""
    if not leaked.any():
        return
    rows = np.flatnonzero(leaked).tolist()
    names = [image_name(getattr(X, "iloc", X)[row], row) for row in rows[:5]]
    found = (
        f"The model learned from the pool's copies of {len(rows)} of these {len(leaked)} images: "
        f"{', '.join(names)}{' and more' * (len(rows) > 5)}."
    )
    if leaked.mean() > tolerated:
        raise PoolLeakError(
            f"{found} A score would be inflated. Use evaluate_pairs, which leaves such copies out; "
            "or give the images to the projection's held_out parameter, as in "
            "set_params(projection__held_out=images), and fit again; or use a pool without them. "
            "If nothing is being scored and this is meant, set its exclude_copies=False."
        )
    warnings.warn(f"{found} They are left out of the score.", stacklevel=3)


def _numeric(X: Any) -> np.ndarray | None:
    rows = np.asarray(X)
    is_usable = rows.ndim == 2 and rows.dtype.kind in "fiu" and np.isfinite(rows).all()
    return rows if is_usable else None


def _are_outliers(X: np.ndarray) -> np.ndarray:
    radii = np.abs(standardised(X)).sum(axis=1)
    low, middle, high = np.quantile(radii, [0.25, 0.5, 0.75])
    spread = (high / low) ** (_OUTLIER_DEVIATIONS / 1.35) if low > 0 else np.inf
    return radii > max(_OUTLIER_FACTOR, spread) * middle if middle > 0 else radii < 0


def holding_out(model: Any, X: Any) -> Any:
    """An unfitted clone whose projections leave out the pool's copies of ``X``."""
    model = clone(model)
    for part in [model, *model.get_params(deep=True).values()]:
        # A frozen part is the caller's own object, and is not fitted again.
        if hasattr(type(part), "_hold_out") and not hasattr(part, "pool_"):
            part._hold_out(X)
    return model

"""One model's scores over the folds of the pair protocol."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._utils import parallel_map, progress_bar
from ..adapters import image_distances
from ..descriptors import ImageTransformer, describe
from ..distances import ImageNetDistance, PoolLeakError, holding_out, leaked_images
from ..metrics import (
    all_pairs,
    equal_error_accuracy,
    map_at_r,
    pair_auc,
    pair_roc_curve,
    recall_at_k,
    resampled_scores,
    roc_area,
)
from ..model_selection import Fold
from ._pairs_result import ROC_GRID, MethodResult

_K_GRID = (1, 3, 10, 25, 50, 100, 200, 400)


def fold_distances(
    model: BaseEstimator, X: np.ndarray, y: np.ndarray, folds: list[Fold], title: str | None
) -> Iterator[np.ndarray]:
    """Each fold's distances among its test images."""
    first = model[0] if isinstance(model, Pipeline) else None
    if isinstance(first, ImageTransformer) and not get_tags(first).requires_fit:
        # This descriptor learns nothing, so all folds can share its rows.
        X, model = describe(first, X, verbose=title is not None), model[1:]

    def distances(fold: Fold) -> np.ndarray:
        nonlocal model
        train, test = fold
        fitted = clone(model).fit(X[train], y[train])
        if leaked_images(fitted, X[test]).any():
            model = holding_out(model, X)  # For the later folds too.
            fitted = clone(model).fit(X[train], y[train])
            if leaked_images(fitted, X[test]).any():
                raise PoolLeakError("it would learn from the pool's copies of the scored images")
        return image_distances(fitted, X[test])

    return map(distances, progress_bar(folds, title or "", shown=title is not None))


def summarise(
    matrices: Iterable[np.ndarray], test_codes: list[np.ndarray], multiplicities: np.ndarray
) -> MethodResult:
    scores, curves, resampled, retrieval = [], [], [], []
    for matrix, codes in zip(matrices, test_codes, strict=True):
        fpr, tpr = pair_roc_curve(*all_pairs(matrix, codes))
        scores.append((roc_area(fpr, tpr), equal_error_accuracy(fpr, tpr)))
        retrieval.append((recall_at_k(matrix, codes), map_at_r(matrix, codes)))
        curves.append(np.interp(ROC_GRID, fpr, tpr))
        # One resampling of the classes serves every fold, since the draws share their classes.
        resampled.append(resampled_scores(matrix, codes, multiplicities))
    auc, accuracy = np.mean(scores, axis=0).tolist()
    means = np.ma.masked_invalid(resampled).mean(axis=0).filled(np.nan)
    auc_interval, accuracy_interval = map(tuple, np.nanpercentile(means, [2.5, 97.5], 0).T.tolist())
    by_draw = np.reshape(scores, (-1, 2, 2))[..., 0].mean(axis=1).tolist()
    return MethodResult(
        auc,
        auc_interval,
        accuracy,
        accuracy_interval,
        by_draw,
        ROC_GRID,
        np.mean(curves, axis=0),
        *np.mean(retrieval, axis=0).tolist(),
    )


def auc_by_k(
    model: ImageNetDistance, X: np.ndarray, y: np.ndarray, folds: list[Fold], title: str | None
) -> dict[int, float]:
    """The mean AUC at each number of neighbours that the pool allows."""

    def sweep(fold: Fold) -> dict[int, float]:
        train, test = fold
        fitted, scores = holding_out(model, X).fit(X[train], y[train]), {}
        for k in [k for k in _K_GRID if k <= len(fitted.pool_)]:
            fitted.n_neighbors_ = k  # A refit would change only the threshold, which is not scored.
            scores[k] = pair_auc(*all_pairs(fitted.pairwise_distances(X[test]), y[test]))
        return scores

    sweeps = parallel_map(sweep, folds, n_jobs=1, progress=title)
    return {k: float(np.mean([scores[k] for scores in sweeps])) for k in min(sweeps, key=len)}

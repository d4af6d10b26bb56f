"""The pair protocol of Deselaers and Ferrari (section 5.3)."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from .._utils import (
    check_labels,
    check_number,
    parallel_map,
    progress_bar,
    sample_per_class,
    unwrap,
)
from ..adapters import image_distances
from ..descriptors import GISTTransformer, ImageTransformer, describe
from ..distances import (
    LMNN,
    ImageNetDistance,
    PoolLeakError,
    are_repeats,
    fit_model,
    holding_out,
    leaked_images,
)
from ..images import ImageArray, ImageLike, are_images, image_array
from ..metrics import (
    all_pairs,
    equal_error_accuracy,
    map_at_r,
    pair_auc,
    pair_roc_curve,
    recall_at_k,
    resampled_scores,
)
from ..model_selection import ClassDisjointKFold, ClassLabels, Fold
from ..pool import BackgroundPool
from ..recipes import (
    DEFAULT_METHODS,
    MethodUnavailableError,
    as_pool,
    check_method_name,
    check_pool_takes_images,
    make_method,
)
from ._pairs_result import (
    ROC_GRID,
    MethodResult,
    PairEvaluation,
    measure_overlap,
    overlap_notes,
    worst_mistakes,
)

MAX_DRAW_IMAGES = 12_000  # The 18 million pairs of each half then need about 2 GB.
_FEW_IMAGES = 500  # Up to this many images are described without a progress bar.
_N_RESAMPLES = 400

# On features, each of these names means the final distance of the given method on images.
_FEATURE_METHODS = {
    "direct": "gist",
    "learned": "gist-learned",
    "lmnn": "gist-lmnn",
    "imagenet-jc": "imagenet-jc",
    "imagenet-ch": "imagenet-ch",
    "imagenet-soft": "imagenet-soft",
    "best": "best",
}

_K_GRID = (1, 3, 10, 25, 50, 100, 200, 400)


def evaluate_pairs(
    X: ArrayLike | Sequence[ImageLike],
    y: ArrayLike,
    *,
    background: BackgroundPool | str | os.PathLike[str] | None = None,
    methods: Iterable[str] | Mapping[str, BaseEstimator] | None = None,
    paper: bool = False,
    per_class: int = 10,
    draws: int = 3,
    random_state: int | None = 0,
    mapping: dict[Any, Any] | None = None,
    sweep_k: bool = True,
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> PairEvaluation:
    """Score distances on pairs of images from classes that they have not seen.

    Each draw takes ``per_class`` random images of every class and splits the classes in two. Each
    half is scored, over all its pairs, by a model fitted on the other. All methods get the same
    draws.

    Parameters
    ----------
    X : images or features
        One for each label.
    y : array-like
        The classes, at least four.
    background : BackgroundPool, path of one, folder of class folders, or None, default=None
        The pool, for the methods that need one.
    methods : names, mapping of name to model, or None, default=None
        Names are those of ``recipes.METHODS``, by default all that need no network. For features
        they are ``"direct"``, ``"learned"``, ``"lmnn"``, ``"imagenet-jc"``, ``"imagenet-ch"``,
        ``"imagenet-soft"`` and ``"best"``. A model is any distance, or a pipeline or search that
        ends in one.
    paper : bool, default=False
        Give the named methods the paper's own settings.
    per_class : int, default=10
        Images of each class in a draw. A draw holds at most 12,000 images.
    draws : int, default=3
        Number of draws. One alone moves the AUC by about a point.
    random_state : int or None, default=0
        Seeds the draws.
    mapping : dict or None, default=None
        The WordNet concept of each pool label that is not one itself.
    sweep_k : bool, default=True
        Also score each ImageNet distance at other numbers of neighbours.
    device : str or None, default=None
        Where the named methods run a network, as in :class:`DeepDistance`.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    PairEvaluation

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> data = sv.datasets.load_fashion_sample()
    >>> result = sv.experiments.evaluate_pairs(data.images, data.target, methods=["gist"])
    >>> result.methods["gist"].auc > 0.8
    True
    """
    X = image_array(X) if are_images(X) else check_array(X)
    y = check_labels(y, len(X))
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(random_state, int):
        check_number(random_state, "The seed", 0)
    rng = np.random.default_rng(random_state)
    # For the intervals: how often each class is drawn in each resampling.
    multiplicities = rng.multinomial(n := len(classes), np.full(n, 1 / n), _N_RESAMPLES)
    folds = draw_folds(codes, per_class, draws, rng)
    # Only the images that are drawn are ever read.
    used = np.unique(np.concatenate([test for _, test in folds]))
    X, y, codes = X[used], y[used], codes[used]
    folds = [(np.searchsorted(used, train), np.searchsorted(used, test)) for train, test in folds]

    names = [] if isinstance(methods, Mapping) else _method_names(methods, X)
    if names and isinstance(X, ImageArray):
        # Most methods reuse these rows, and a broken file then fails before the pool is built.
        describe(GISTTransformer(), X, n_jobs=n_jobs, verbose=verbose and len(X) > _FEW_IMAGES)
    repeats = are_repeats(X, ClassLabels(codes), n_jobs)
    folds = [(train[~repeats[train]], test[~repeats[test]]) for train, test in folds]
    if background is not None:
        background = as_pool(background, n_jobs=n_jobs, verbose=verbose)
    options = {"paper": paper, "mapping": mapping, "n_jobs": n_jobs, "verbose": verbose}
    models, absent = _named_models(names, X, background, device=device, **options)
    if isinstance(methods, Mapping):
        models = dict(methods)

    overlap, notes = None, []
    if background is not None:
        overlap = measure_overlap(background, X, classes, n_jobs=n_jobs)
        notes = overlap_notes(overlap, len(classes), len(X))
    if repeats.any():
        notes.append(f"Left out {repeats.sum():,} image(s) as copies of others in their class.")
    results, sweeps, mistakes = {}, {}, []
    test_codes = [codes[test] for _, test in folds]
    for name, model in models.items():
        matrices = _fold_distances(model, X, y, folds, name if verbose else None)
        try:
            first, shown = next(matrices), folds[0][1]
            results[name] = _summarise(chain([first], matrices), test_codes, multiplicities)
        except PoolLeakError as error:
            absent[name] = str(error)
            continue
        if isinstance(X, ImageArray) and results[name].auc == max(m.auc for m in results.values()):
            mistakes = worst_mistakes(first, X[shown], y[shown])
        if sweep_k and isinstance(model, ImageNetDistance) and model.classifier is None:
            sweeps[name] = _auc_by_k(model, X, y, folds, f"{name} by k" if verbose else None)
    sizes = len(classes), sum(map(len, folds[0])), len(X), draws
    return PairEvaluation(results, absent, sweeps, overlap, *sizes, paper, notes, mistakes)


def draw_folds(
    codes: np.ndarray, per_class: int, draws: int, rng: np.random.Generator
) -> list[Fold]:
    """The training and test indices of both folds of every draw."""
    check_number(per_class, "per_class", 2)
    check_number(draws, "draws", 1)
    sizes = np.bincount(codes)
    if (n_usable := np.count_nonzero(sizes > 1)) < 2 or len(sizes) < 4:
        raise ValueError(
            "The pair protocol needs at least 4 classes, two for each half, and 2 of them must "
            f"have several images. There are {len(sizes)}, and {n_usable} with several images."
        )
    if (n_images := np.minimum(sizes, per_class).sum()) > MAX_DRAW_IMAGES:
        raise ValueError(
            f"A draw would hold {n_images:,} images, and the limit is {MAX_DRAW_IMAGES:,}. "
            "Take fewer images per class, or fewer classes."
        )
    folds = []
    for _ in range(draws):
        drawn = sample_per_class(codes, per_class, rng)
        splitter = ClassDisjointKFold(2, shuffle=True, random_state=int(rng.integers(2**31)))
        folds += [
            (drawn[train], drawn[test]) for train, test in splitter.split(drawn, codes[drawn])
        ]
    return folds


def _method_names(methods: Iterable[str] | None, X: np.ndarray) -> list[str]:
    """The names that were asked for, or the default ones, checked against the kind of ``X``."""
    on_images = isinstance(X, ImageArray)
    if methods is None:
        return list(DEFAULT_METHODS if on_images else _FEATURE_METHODS)
    names = [methods] if isinstance(methods, str) else list(methods)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("Give methods as a list of names, or as a dict from names to models.")
    for name in names:
        if not on_images and name not in _FEATURE_METHODS and not name.startswith("gist"):
            raise ValueError(
                f"X holds features, for which there is no method {name!r}. "
                f"Choose from: {', '.join(_FEATURE_METHODS)}."
            )
        check_method_name(name if on_images else _FEATURE_METHODS.get(name, name))
    return names


def _named_models(
    names: list[str], X: np.ndarray, background: BackgroundPool | None, **options: Any
) -> tuple[dict[str, BaseEstimator], dict[str, str]]:
    """The model of each method that can run, and for each other one the reason why not."""
    models, absent, on_images = {}, {}, isinstance(X, ImageArray)
    for name in names:
        try:
            check_pool_takes_images(name, background if on_images else None)
            model = make_method(_FEATURE_METHODS.get(name, name), background, **options)
        except MethodUnavailableError as error:
            absent[name] = str(error)
            continue
        distance = unwrap(model)[1]
        if isinstance(distance, LMNN) and not on_images:
            distance.set_params(n_components=min(distance.n_components or X.shape[1], X.shape[1]))
        models[name] = model if on_images else distance
    return models, absent


def _fold_distances(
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
        labels = ClassLabels(y[train])
        fitted = fit_model(model, X[train], labels, as_fold=True).model  # No threshold is scored.
        if leaked_images(fitted, X[test]).any():
            model = holding_out(model, X)  # For the later folds too.
            fitted = fit_model(model, X[train], labels, as_fold=True).model
            if leaked_images(fitted, X[test]).any():
                raise PoolLeakError("it would learn from the pool's copies of the scored images")
        return image_distances(fitted, X[test])

    return map(distances, progress_bar(folds, title or "", shown=title is not None))


def _summarise(
    matrices: Iterable[np.ndarray], test_codes: list[np.ndarray], multiplicities: np.ndarray
) -> MethodResult:
    scores, curves, resampled, retrieval = [], [], [], []
    for matrix, codes in zip(matrices, test_codes, strict=True):
        fpr, tpr = pair_roc_curve(*all_pairs(matrix, codes))
        scores.append((np.trapezoid(tpr, fpr), equal_error_accuracy(fpr, tpr)))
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


def _auc_by_k(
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

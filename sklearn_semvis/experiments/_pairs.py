"""The pair protocol of Deselaers and Ferrari (section 5.3)."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from .._memo import describe
from .._parallel import parallel_map
from .._sampling import sample_per_class
from .._unwrap import unwrap
from ..descriptors._base import ImageTransformer
from ..distances import LMNN, ImageNetDistance, MaxMarginDistance, image_distances
from ..distances._base import check_labels
from ..images import are_images, image_array
from ..metrics import all_pairs, pair_roc_curve
from ..metrics._bootstrap import resampled_scores
from ..metrics._pairs import equal_error_accuracy, roc_area
from ..model_selection import ClassDisjointKFold
from ..pool import BackgroundPool
from ..recipes import METHODS, MethodUnavailableError, make_method
from ._mistakes import worst_mistakes
from ._overlap import measure_overlap, overlap_notes
from ._pairs_result import ROC_GRID, MethodResult, PairEvaluation

Fold = tuple[np.ndarray, np.ndarray]

MAX_DRAW_IMAGES = 12_000  # The 18 million pairs of each half then need about 2 GB.
DEFAULT_METHODS = tuple(name for name in METHODS if name != "deep")
_FEATURE_METHODS = {
    "direct": "gist",
    "learned": "gist-learned",
    "lmnn": "gist-lmnn",
    "imagenet-jc": "imagenet-jc",
    "imagenet-ch": "imagenet-ch",
}
_K_GRID = (1, 3, 10, 25, 50, 100, 200, 400)
_N_RESAMPLES = 400


def evaluate_pairs(
    X: Any,
    y: Any,
    *,
    background: BackgroundPool | None = None,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    paper: bool = False,
    per_class: int = 10,
    draws: int = 3,
    random_state: int | None = 0,
    mapping: dict[Any, Any] | None = None,
    sweep_k: bool = True,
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
    background : BackgroundPool or None, default=None
        The pool, for the methods that need one.
    methods : names, mapping of name to model, or None, default=None
        Names are those of ``recipes.METHODS``, by default all but ``"deep"``. For features they are
        ``"direct"``, ``"learned"``, ``"lmnn"``, ``"imagenet-jc"`` and ``"imagenet-ch"``. A model is
        any distance, or a pipeline or search that ends in one.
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
    y = check_labels(X, y)
    classes, codes = np.unique(y, return_inverse=True)
    rng = np.random.default_rng(random_state)
    multiplicities = rng.multinomial(
        len(classes), np.full(len(classes), 1 / len(classes)), _N_RESAMPLES
    )
    folds = draw_folds(codes, per_class, draws, rng)
    # Only the images that are drawn are ever read.
    used = np.unique(np.concatenate([test for _, test in folds]))
    X, y, codes = X[used], y[used], codes[used]
    folds = [(np.searchsorted(used, train), np.searchsorted(used, test)) for train, test in folds]

    models, absent = {}, {}
    options = {"paper": paper, "mapping": mapping, "n_jobs": n_jobs, "verbose": verbose}
    if isinstance(methods, Mapping):
        models = dict(methods)
    else:
        default = DEFAULT_METHODS if are_images(X) else _FEATURE_METHODS
        for name in [methods] if isinstance(methods, str) else methods or default:
            try:
                models[name] = _named_model(name, X, background, options)
            except MethodUnavailableError as error:
                absent[name] = str(error)

    overlap, notes = None, []
    if background is not None:
        overlap = measure_overlap(background, X, classes, n_jobs=n_jobs)
        notes = overlap_notes(overlap, len(classes), len(X))
    results, auc_by_k, mistakes = {}, {}, []
    test_codes = [codes[test] for _, test in folds]
    for name, model in models.items():
        matrices = _test_distances(model, X, y, folds, name if verbose else None)
        first, shown = next(matrices), folds[0][1]
        results[name] = _summarise(chain([first], matrices), test_codes, multiplicities)
        if are_images(X) and results[name].auc == max(m.auc for m in results.values()):
            mistakes = worst_mistakes(first, X[shown], y[shown])
        if sweep_k and isinstance(model, ImageNetDistance):
            auc_by_k[name] = _sweep_k(model, X, y, folds, f"{name} by k" if verbose else None)
    sizes = len(classes), sum(map(len, folds[0])), len(X), draws
    return PairEvaluation(results, absent, auc_by_k, overlap, *sizes, paper, notes, mistakes)


def draw_folds(
    codes: np.ndarray, per_class: int, draws: int, rng: np.random.Generator
) -> list[Fold]:
    """The training and test indices of both folds of every draw."""
    for name, value, least in (("per_class", per_class, 2), ("draws", draws, 1)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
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


def _named_model(
    name: str, X: np.ndarray, background: BackgroundPool | None, options: dict[str, Any]
) -> Any:
    on_images = are_images(X)
    if not on_images and name not in _FEATURE_METHODS and not name.startswith("gist"):
        raise ValueError(
            f"X holds features, for which there is no method {name!r}. "
            f"Choose from: {', '.join(_FEATURE_METHODS)}."
        )
    model = make_method(
        name if on_images else _FEATURE_METHODS.get(name, name), background, **options
    )
    distance = unwrap(model)[1]
    if isinstance(distance, MaxMarginDistance | LMNN):
        distance.set_params(cv=None)  # No threshold is scored, so its extra fits are spared.
    if on_images:
        if isinstance(model, ImageNetDistance) and background and background.extractor is None:
            raise MethodUnavailableError("the pool has only features, so it cannot describe images")
        return model
    if isinstance(distance, LMNN):
        distance.set_params(n_components=min(distance.n_components, X.shape[1]))
    return distance


def _test_distances(
    model: Any, X: np.ndarray, y: np.ndarray, folds: list[Fold], title: str | None
) -> Iterator[np.ndarray]:
    """Each fold's distances among its test images."""
    first = model[0] if isinstance(model, Pipeline) else None
    if isinstance(first, ImageTransformer) and not get_tags(first).requires_fit:
        # It learns nothing, so all folds can share its rows.
        X, model = np.asarray(describe(first, X, verbose=title is not None)), model[1:]

    def distances(fold: Fold) -> np.ndarray:
        train, test = fold
        return image_distances(clone(model).fit(X[train], y[train]), X[test])

    return parallel_map(distances, folds, n_jobs=1, progress=title)


def _summarise(
    matrices: Iterable[np.ndarray], test_codes: list[np.ndarray], multiplicities: np.ndarray
) -> MethodResult:
    scores, curves, resampled = [], [], []
    for matrix, codes in zip(matrices, test_codes, strict=True):
        fpr, tpr = pair_roc_curve(*all_pairs(matrix, codes))
        scores.append((roc_area(fpr, tpr), equal_error_accuracy(fpr, tpr)))
        curves.append(np.interp(ROC_GRID, fpr, tpr))
        # One resampling of the classes serves every fold, since the draws share their classes.
        resampled.append(resampled_scores(matrix, codes, multiplicities))
    auc, accuracy = np.mean(scores, axis=0).tolist()
    means = np.ma.masked_invalid(resampled).mean(axis=0).filled(np.nan)
    auc_interval, accuracy_interval = map(tuple, np.nanpercentile(means, [2.5, 97.5], 0).T.tolist())
    by_draw = np.reshape(scores, (-1, 2, 2))[..., 0].mean(axis=1).tolist()
    return MethodResult(
        auc, auc_interval, accuracy, accuracy_interval, by_draw, ROC_GRID, np.mean(curves, axis=0)
    )


def _sweep_k(
    model: ImageNetDistance, X: np.ndarray, y: np.ndarray, folds: list[Fold], title: str | None
) -> dict[int, float]:
    def mean_auc(k: int) -> float:
        at_k = clone(model).set_params(n_neighbors=k)
        scores = [at_k.fit(X[train], y[train]).score(X[test], y[test]) for train, test in folds]
        return float(np.mean(scores))

    background = model.background
    size = len(background) if isinstance(background, BackgroundPool) else min(map(len, folds[0]))
    grid = [k for k in _K_GRID if k <= size]
    return dict(zip(grid, parallel_map(mean_auc, grid, n_jobs=1, progress=title), strict=True))

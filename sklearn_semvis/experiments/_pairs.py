"""The pair protocol of Deselaers and Ferrari (section 5.3)."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._utils import check_labels, check_number, sample_per_class
from ..descriptors import GISTTransformer, describe
from ..distances import ImageNetDistance, PoolLeakError, are_repeats
from ..images import ImageArray, ImageLike, are_images, image_array
from ..model_selection import ClassDisjointKFold, ClassLabels, Fold
from ..pool import BackgroundPool
from ..recipes import as_pool
from ._mistakes import worst_mistakes
from ._overlap import measure_overlap, overlap_notes
from ._pairs_methods import method_names, named_models
from ._pairs_result import PairEvaluation
from ._pairs_scores import auc_by_k, fold_distances, summarise

MAX_DRAW_IMAGES = 12_000  # The 18 million pairs of each half then need about 2 GB.
_FEW_IMAGES = 500  # Up to this many images are described without a progress bar.
_N_RESAMPLES = 400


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
    multiplicities = rng.multinomial(
        len(classes), np.full(len(classes), 1 / len(classes)), _N_RESAMPLES
    )
    folds = draw_folds(codes, per_class, draws, rng)
    # Only the images that are drawn are ever read.
    used = np.unique(np.concatenate([test for _, test in folds]))
    X, y, codes = X[used], y[used], codes[used]
    folds = [(np.searchsorted(used, train), np.searchsorted(used, test)) for train, test in folds]

    names = [] if isinstance(methods, Mapping) else method_names(methods, X)
    if names and isinstance(X, ImageArray):
        # Most methods reuse these rows, and a broken file then fails before the pool is built.
        describe(GISTTransformer(), X, n_jobs=n_jobs, verbose=verbose and len(X) > _FEW_IMAGES)
    repeats = are_repeats(X, ClassLabels(codes), n_jobs)
    folds = [(train[~repeats[train]], test[~repeats[test]]) for train, test in folds]
    if background is not None:
        background = as_pool(background, n_jobs=n_jobs, verbose=verbose)
    options = {"paper": paper, "mapping": mapping, "n_jobs": n_jobs, "verbose": verbose}
    models, absent = named_models(names, X, background, device=device, **options)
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
        matrices = fold_distances(model, X, y, folds, name if verbose else None)
        try:
            first, shown = next(matrices), folds[0][1]
            results[name] = summarise(chain([first], matrices), test_codes, multiplicities)
        except PoolLeakError as error:
            absent[name] = str(error)
            continue
        if isinstance(X, ImageArray) and results[name].auc == max(m.auc for m in results.values()):
            mistakes = worst_mistakes(first, X[shown], y[shown])
        if sweep_k and isinstance(model, ImageNetDistance) and model.classifier is None:
            sweeps[name] = auc_by_k(model, X, y, folds, f"{name} by k" if verbose else None)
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

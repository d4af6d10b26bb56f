"""The recommended distance: a descriptor as it is, beside its projection through the pool."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.utils import Tags

from .._utils import row_blocks
from ..images import are_images
from ..pool import BackgroundPool
from ._adaptation import Adaptation, Parts, Prototypes, damp
from ._base import BaseDistance, LabelledPairs
from ._described_pool import HELD_OUT_CATEGORIES
from ._held_out import check_numbers
from ._labels import ClassLabels, Fold, Labels, PairLabels
from ._projection import PoolProjection, shape_of_rows
from ._semantic_folds import (
    best_weight,
    class_folds,
    classes_of,
    cosine_matrix,
    count_classes,
    held_out_categories,
    variations,
)

MAX_FIT_IMAGES, MAX_FOLD_PAIRS = 1500, 50_000
MIN_IMAGES_TO_CENTRE = 20  # Without labels, fewer say more about themselves than about their kind.
IMAGES_PER_CLASS = 10  # What a class is worth, where there are no labels.
# In classes: what the pool's choice of weight counts beside theirs, given enough categories.
POOL_WEIGHT_WORTH = 6


class SemanticDistance(ClassNamePrefixFeaturesOutMixin, BaseDistance):
    """The cosine distance between descriptors, mixed with that between their pool projections.

    Both parts are centred on the training data, and whitened within its classes. ``transform``
    gives them side by side, as rows of unit length whose cosine distance is this distance.
    :func:`make_semantic_distance` gives one with the recommended settings.

    Parameters
    ----------
    background : BackgroundPool or path of one
        The pool.
    extractor : transformer or None, default=None
        Describes images, the pool's too. By default, and if ``X`` holds features, the pool's own
        features are used.
    projection : PoolProjection or None, default=None
        The projection's settings. Its background and extractor are replaced by the above.
    pool_weight : float or "auto", default="auto"
        The projection's share of the distance. ``"auto"`` takes the best on held-out pool
        categories, and moves to the best on held-out training classes as those grow many.
    shrinkage : float or None, default=1.0
        The larger, the less the whitening within training classes does. ``None`` turns it off.
    prototypes : bool, default=True
        Also compare how two images resemble each training class.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress while the pool is described.

    Attributes
    ----------
    extractor_ : transformer or None
        The fitted descriptor.
    projection_ : PoolProjection
        The fitted projection.
    pool_ : BackgroundPool
        The pool. Only ``fit`` reads it.
    pool_weight_ : float
        The share in use. It is 0 if nothing separates the pool's categories.
    threshold_ : float
        The largest distance that is called the same category, from the same held-out pairs.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = SemanticDistance(BackgroundPool.from_features(X[y < 6], y[y < 6])).fit(X[y >= 6])
    >>> model.score(X[y >= 6], y[y >= 6]) > 0.85
    True
    """

    metric_ = "cosine"

    def __init__(
        self,
        background: BackgroundPool | str | os.PathLike[str],
        extractor: Any = None,
        *,
        projection: PoolProjection | None = None,
        pool_weight: float | str = "auto",
        shrinkage: float | None = 1.0,
        prototypes: bool = True,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.background = background
        self.extractor = extractor
        self.projection = projection
        self.pool_weight = pool_weight
        self.shrinkage = shrinkage
        self.prototypes = prototypes
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Only ``fit`` reads the pool, so a saved model must also open where the pool is not."""
        state = dict(super().__getstate__())
        pool: Any = getattr(self, "pool_", self.background)  # A search also saves an unfitted one.
        if isinstance(pool, BackgroundPool) and pool.path is not None:
            if "projection_" in state:
                state["projection_"] = copy(self.projection_).set_params(background=None)
                vars(state["projection_"]).pop("pool_", None)
            state["_saved_pools"] = pickle.dumps((self.background, pool))
            state["background"] = pool.path
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("_saved_pools", None)
        super().__setstate__(state)
        if saved is not None:
            with suppress(OSError):  # Then `background` stays the path, and `fit` reports it.
                self.background, pool = pickle.loads(saved)
                if "projection_" in state:
                    self.projection_.set_params(background=self.background).pool_ = pool

    @property
    def pool_(self) -> BackgroundPool:
        """The pool. A model that was loaded where its pool is absent has none."""
        return self.projection_.pool_

    @property
    def _n_features_out(self) -> int:
        return self._adaptation.n_features

    def _validate(self, X: Any, *, reset: bool) -> Any:
        if reset:
            self._image_shape = shape_of_rows(X, self.background, self.extractor)
        if are_images(X) or self._image_shape is not None:
            return self._validate_images(X, self._image_shape, reset=reset)
        return self._validate_features(X, reset=reset).astype(np.float32, copy=False)

    def _fit(self, X: Any, y: np.ndarray | None) -> None:
        if y is None:
            rows = np.sort(np.random.default_rng(0).permutation(len(X))[:MAX_FIT_IMAGES])
            self._learn(X[rows], None)
        else:
            rows = ClassLabels(y).sample(MAX_FIT_IMAGES)
            self._learn(X[rows], ClassLabels(y[rows]))

    def _fit_pairs(self, X: Any, pairs: PairLabels) -> None:
        rows = np.arange(len(X))
        if len(X) > MAX_FIT_IMAGES:
            some = pairs.pairs(MAX_FIT_IMAGES // 2, np.random.default_rng(0))
            rows = np.union1d(some.left, some.right)
        self._learn(X[rows], pairs.subset(rows))
        self._set_threshold(self._threshold_pairs(X, None))

    def _threshold_pairs(self, X: Any, y: np.ndarray | None) -> LabelledPairs | None:
        return self.__dict__.pop("_held_out")  # The weight needed them first.

    def _learn(self, X: np.ndarray, labels: Labels | None) -> None:
        self._check_parameters()
        self.projection_ = projection = clone(self.projection or PoolProjection()).set_params(
            background=self.background,
            extractor=self.extractor if are_images(X) else None,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        folds = [] if labels is None else class_folds(labels)
        # A few unlabelled images, such as the two to be compared, must not move the model.
        is_used = bool(folds) or len(X) >= MIN_IMAGES_TO_CENTRE
        projection.exclude_copies &= is_used
        source, learned = projection._learn(X, None)
        self.extractor_, self._variations = projection.extractor_, variations(learned)
        parts = self._parts(projection._features(X, self.n_jobs))
        pool_means = [mean[0] for mean in self._parts(learned["mean"][None])]
        projection.mean_ = parts[1].mean(axis=0)

        pool_pairs = partial(held_out_categories, source, projection._settings())
        if labels is not None and folds:
            self._adapt(parts, pool_means, labels, folds, pool_pairs)
            return
        same, distances = pool_pairs()
        self.pool_weight_ = weight = self._weight((1, pool_pairs))
        self._held_out = same, distances @ [1 - weight, weight]
        centring = Adaptation.centring(parts, pool_means, is_used * len(X) / IMAGES_PER_CLASS)
        self._adaptation = replace(centring, pool_weight=weight)
        if (shifts := source.look_shifts()) is not None:
            # Otherwise any two images that are blurred, or on a plain ground, would look alike.
            self._adaptation = self._adaptation.ignoring(self._parts(shifts))

    def _check_parameters(self) -> None:
        check_numbers(self, ["shrinkage"], shrinkage=1e-6)
        weight: Any = self.pool_weight
        if weight != "auto" and not (isinstance(weight, Real) and 0 <= float(weight) <= 1):
            raise ValueError(f"pool_weight must be 'auto' or from 0 to 1; got {weight!r}.")
        if self.background is None:
            raise ValueError("SemanticDistance needs a background: a BackgroundPool or its path.")
        if not isinstance(self.projection, PoolProjection | None):
            raise ValueError(f"projection must be a PoolProjection; got {self.projection!r}.")

    def _weight(self, *votes: tuple[float, Callable[[], LabelledPairs]]) -> float:
        """The projection's share. A vote is its worth, and pairs with a column for each part."""
        if not self.projection_.n_components_:
            return 0.0
        if self.pool_weight != "auto":
            return float(self.pool_weight)
        choices = [best_weight(*pairs()) for _, pairs in votes]
        return float(np.average(choices, weights=[worth for worth, _ in votes]))

    def _adapt(
        self,
        parts: Parts,
        pool_means: Parts,
        labels: Labels,
        folds: list[Fold],
        pool_pairs: Callable[[], LabelledPairs],
    ) -> None:
        """Learn from the training classes, and again without each fold in order to score it."""

        def at(rows: np.ndarray) -> Parts:
            return [part[rows] for part in parts]

        def whiten(rows: np.ndarray) -> Adaptation:
            some, codes = at(rows), classes_of(labels.subset(rows))
            centring = Adaptation.centring(some, pool_means, codes.max() + 1)
            if self.shrinkage is None:
                return centring
            return centring.whitened(some, codes, self.shrinkage)

        def complete(whitening: Adaptation, rows: np.ndarray, **options: Any) -> Adaptation:
            mixed = replace(whitening, pool_weight=self.pool_weight_)
            if not self.prototypes:
                return mixed
            prototypes = Prototypes.fit(mixed(at(rows)), classes_of(labels.subset(rows)))
            return replace(mixed, prototypes=replace(prototypes, **options))

        def held_out(embed: Callable[[Adaptation, np.ndarray, Parts], Parts]) -> LabelledPairs:
            same, distances = [], []
            for whitening, (train, test) in zip(whitenings, folds, strict=True):
                pairs = labels.subset(test).pairs(MAX_FOLD_PAIRS, np.random.default_rng(0))
                matrices = map(cosine_matrix, embed(whitening, train, at(test)))
                same.append(pairs.same)
                distances.append(np.column_stack([m[pairs.left, pairs.right] for m in matrices]))
            return np.concatenate(same), np.concatenate(distances)

        whitenings, everything = [whiten(train) for train, _ in folds], np.arange(labels.n_images)
        # Half of a small pool says little about the whole, and underrates its projection.
        n_held = len(self.pool_.classes) / 2
        self.pool_weight_ = self._weight(
            (POOL_WEIGHT_WORTH * min(1, n_held / HELD_OUT_CATEGORIES), pool_pairs),
            (count_classes(labels), lambda: held_out(lambda w, _, test: w.each(test))),
        )
        self._adaptation = complete(whiten(everything), everything)
        # The folds take the final fit's trust, which shifts all distances.
        trust = getattr(self._adaptation.prototypes, "trust", None)
        same, distances = held_out(lambda w, train, test: [complete(w, train, trust=trust)(test)])
        self._held_out = same, distances[:, 0]

    def _parts(self, features: np.ndarray) -> Parts:
        return damp(features.copy(), self._variations), self.projection_._project(features)

    def _embed(self, X: Any) -> np.ndarray:
        rows = np.empty((len(X), self._n_features_out), np.float32)
        for block in row_blocks(len(X), 32 * rows.shape[1], max_rows=256):
            features = self.projection_._features(X[block], self.n_jobs)
            rows[block] = self._adaptation(self._parts(features))
        return rows

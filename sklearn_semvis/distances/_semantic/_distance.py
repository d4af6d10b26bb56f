"""The estimator: learn from the pool, then adapt to the training images."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone

from ..._utils import MemoryCache, check_number, row_blocks
from ...images import ImageArray
from ...model_selection import Fold, Labels
from ...pool import BackgroundPool, open_pool
from .._background import BackgroundMixin
from .._base import BaseDistance
from .._calibration import (
    MIN_IMAGES_TO_CENTRE,
    MIN_UNLABELLED,
    LabelledPairs,
    Measure,
    PoolPairs,
    Resemblance,
    class_folds,
    held_out_pairs,
)
from .._leaks import training_sample, without_copies_or_outliers
from .._plain import Step
from .._projection import PoolProjection, PoolStatistics
from .._whitening import whiten_in_place, whitening_step
from ._adaptation import Adaptation, Parts, Prototypes
from ._held_out import (
    HELD_OUT_CATEGORIES,
    best_weight,
    cosines,
    count_classes,
    familiar_pairs,
    pool_pairs,
)
from ._nuisance import nuisance_directions

IMAGES_PER_CLASS = 10  # So many unlabelled images count as one class.
# In choosing `pool_weight`, a pool with enough categories counts as this many training classes.
POOL_PRIOR_CLASSES = 6


class _Choice(NamedTuple):
    """The weight that suits a pool, and how many training classes that evidence counts as."""

    weight: float
    n_classes: float


class SemanticDistance(BackgroundMixin, ClassNamePrefixFeaturesOutMixin, BaseDistance):
    """The cosine distance between descriptors, mixed with that between their pool projections.

    Both parts are centred on the training data, and whitened within its classes. ``transform``
    gives them side by side, as rows of unit length whose cosine distance is this distance.
    :func:`make_semantic_distance` gives one with settings that suit photos.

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
        categories, or on held-out pool images if the training images show the pool's categories,
        and moves to the best on held-out training classes as those grow many.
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
        The pool. Only ``fit`` reads it, so a saved model works where the pool is absent.
    pool_weight_ : float
        The share in use. It is 0 if nothing separates the pool's categories.
    threshold_ : float
        The largest distance that is called the same category, from the same held-out pairs.

    Notes
    -----
    With labels, the parts' weight also comes from up to five folds of the training classes, each
    scored by a fit on the others. It takes 20 or more training images to show that they are of the
    pool's own categories, and the weight is then much higher. A pool that does not help gets a
    small one.

    Without labels, the origin is the mean of the training images if there are 50 or more, or 20
    that are unlike the pool's. Otherwise it is the pool's mean. The model then also ignores the
    directions in which blur or a white ground moves the pool's images.

    If the pool's images are gone, what is in its cache still serves. Anything else is an error,
    unless ``extractor`` is None.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = SemanticDistance(BackgroundPool.from_features(X[y < 6], y[y < 6])).fit(X[y >= 6])
    >>> model.score(X[y >= 6], y[y >= 6]) > 0.85
    True
    """

    metric_ = "cosine"
    _takes_pairs = _open_set = True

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

    @property
    def _n_features_out(self) -> int:
        return self._adaptation.n_features

    def _default_part(self, name: str, background: Any) -> Any:
        return PoolProjection() if name == "projection" else super()._default_part(name, background)

    def _check_target(self, y: Any, n_images: int) -> Any:
        if self.background is None:
            raise ValueError("SemanticDistance needs a background: a BackgroundPool or its path.")
        return super()._check_target(y, n_images)

    def _fit(self, X: Any, y: Any) -> LabelledPairs | PoolPairs | None:
        check_number(self.shrinkage, "shrinkage", 1e-6, also=[None])
        check_number(self.pool_weight, "pool_weight", 0.0, 1.0, also=["auto"])
        if not isinstance(self.projection, PoolProjection | None):
            raise ValueError(f"projection must be a PoolProjection; got {self.projection!r}.")
        X, labels = training_sample(X, y)
        if labels is not None:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs)
        rounds = [] if labels is None else class_folds(labels)
        # A few unlabelled images, such as the two to be compared, must not move the model. Nor need
        # some more, if they resemble the pool's: then its threshold holds.
        resemblance = Resemblance(open_pool(self.background))
        is_enough = bool(rounds) or len(X) >= MIN_IMAGES_TO_CENTRE
        resembles = is_enough and resemblance.holds_for(X)
        adapts = is_enough and (bool(rounds) or len(X) >= MIN_UNLABELLED or not resembles)

        self.projection_ = clone(self.projection or PoolProjection()).set_params(
            background=self.background,
            extractor=self.extractor if isinstance(X, ImageArray) else None,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.projection_.exclude_copies &= is_enough or self.projection_.held_out is not None
        statistics = self.projection_.learn(X)
        self.pool_, self.extractor_ = self.projection_.pool_, self.projection_.extractor_

        features = self.projection_.features(X, self.n_jobs)
        parts = self._parts(features)
        pairs, pool_choice = self._ask_the_pool(statistics, features if resembles else None)
        if labels is not None and rounds:
            return self._adapt_to_classes(parts, labels, rounds, pool_choice)
        self.pool_weight_ = weight = self._weight(lambda: pool_choice.weight)
        centring = self._centring(parts, adapts * len(X) / IMAGES_PER_CLASS)
        self._adaptation = replace(centring, pool_weight=weight)
        if (directions := nuisance_directions(statistics)) is not None:
            # Otherwise any two images that are blurred, or on a plain ground, would look alike.
            self._adaptation = self._adaptation.without(self._parts(directions))
        return None if adapts else PoolPairs(pairs.weighted([1 - weight, weight]), resemblance)

    def _ask_the_pool(
        self, statistics: PoolStatistics, features: np.ndarray | None
    ) -> tuple[LabelledPairs, _Choice]:
        """Pool pairs like those to be compared, and the weight that suits them.

        The projection is worth far more on the pool's own categories, which ``features`` may show.
        """
        unseen = pool_pairs(statistics)
        # Half of a small pool says little about the whole, and underrates its projection.
        evidence = POOL_PRIOR_CLASSES * min(1, len(self.pool_.classes) / 2 / HELD_OUT_CATEGORIES)
        choice = _Choice(best_weight(unseen), evidence)
        if features is None or not self.projection_.n_components_:
            return unseen, choice
        seen, familiarity = familiar_pairs(statistics, features)
        choices = [_Choice(best_weight(seen), POOL_PRIOR_CLASSES), choice]
        mixed = np.average(choices, axis=0, weights=[familiarity, 1 - familiarity])
        return seen if familiarity > 0.5 else unseen, _Choice(*mixed.tolist())

    def _hold_out(self, X: Any) -> None:
        self.set_params(projection__held_out=X)

    def _leaked(self, X: Any) -> np.ndarray:
        if self.projection is not None and not self.projection.exclude_copies:
            return np.zeros(len(X), bool)
        return self.projection_.copies_in_pool(X)

    def _adapt_to_classes(
        self, parts: Parts, labels: Labels, rounds: list[list[Fold]], pool_choice: _Choice
    ) -> LabelledPairs:
        """Learn from the training classes, and again without each fold in order to score it."""

        def at(rows: np.ndarray) -> Parts:
            return [part[rows] for part in parts]

        def whiten(rows: np.ndarray) -> Adaptation:
            def fit() -> Adaptation:
                some, codes = at(rows), labels.subset(rows).codes
                centring = self._centring(some, codes.max() + 1)
                return (
                    centring.whitened(some, codes, self.shrinkage) if self.shrinkage else centring
                )

            return whitenings.get(rows.tobytes(), fit)  # The first round serves twice.

        def complete(whitened: Adaptation, rows: np.ndarray, weight: float | None) -> Adaptation:
            mixed = replace(whitened, pool_weight=self.pool_weight_)
            if not self.prototypes:
                return mixed
            prototypes = Prototypes.fit(mixed(at(rows)), labels.subset(rows).codes, weight)
            return replace(mixed, prototypes=prototypes)

        def refit_parts(train: np.ndarray) -> Measure:
            whitened = whiten(train)
            return cosines(lambda rows: whitened.each(at(rows)))

        def refit(train: np.ndarray) -> Measure:
            # The prototypes' weight shifts all distances, so a fold takes that of the final fit.
            model = complete(whiten(train), train, getattr(final.prototypes, "weight", None))
            return cosines(lambda rows: model(at(rows)))

        def choose_weight() -> float:
            own = best_weight(held_out_pairs(labels, rounds[0], refit_parts))
            shares = pool_choice.n_classes, count_classes(labels)
            return float(np.average([pool_choice.weight, own], weights=shares))

        whitenings, everything = MemoryCache(), np.arange(labels.n_images)
        self.pool_weight_ = self._weight(choose_weight)
        self._adaptation = final = complete(whiten(everything), everything, None)
        return held_out_pairs(labels, [fold for folds in rounds for fold in folds], refit)

    def _weight(self, choose: Callable[[], float]) -> float:
        """The projection's share of the distance."""
        if not self.projection_.n_components_:
            return 0.0
        return choose() if self.pool_weight == "auto" else float(self.pool_weight)

    def _centring(self, parts: Parts, n_classes: float) -> Adaptation:
        pool_means = [mean[0] for mean in self._parts(self.projection_.pool_mean_[None])]
        return Adaptation.centring(parts, pool_means, n_classes)

    def _parts(self, features: np.ndarray) -> Parts:
        whitened = whiten_in_place(features.copy(), self.projection_.within_factors_)
        return whitened, self.projection_.project(features)

    def _embed(self, X: Any) -> np.ndarray:
        rows = np.empty((len(X), self._n_features_out), np.float32)
        for block in row_blocks(len(X), 32 * rows.shape[1], max_rows=256):
            features = self.projection_.features(X[block], self.n_jobs)
            rows[block] = self._adaptation(self._parts(features))
        return rows

    def _plain_steps(self) -> list[Step]:
        features, projecting = self.projection_._plain_parts()
        whitening = whitening_step(
            self.projection_.within_factors_, len(self.projection_.pool_mean_)
        )
        return features + self._adaptation.plain_steps([[whitening], projecting])

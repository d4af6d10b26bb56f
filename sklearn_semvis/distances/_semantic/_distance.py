"""The estimator: learn from the pool, then adapt to the training images."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, clone

from ..._utils import check_number
from ...descriptors import describe
from ...images import ImageArray, Samples
from ...model_selection import Fold, Labels, PairLabels, Target, class_folds, count_classes
from ...pool import open_pool
from .._background import Background, BackgroundMixin, are_of_pool_categories
from .._base import BaseDistance
from .._calibration import (
    MIN_IMAGES_TO_CENTRE,
    MIN_UNLABELLED,
    Calibration,
    Embed,
    LabelledPairs,
    PoolReference,
    from_unlabelled,
    has_enough_unlabelled,
    held_out_pairs,
)
from .._leaks import training_sample, without_copies_or_outliers
from .._plain import COSINE, PlainDistance, Step, run, step
from .._projection import PoolProjection, PoolStatistics
from ._adaptation import Parts, Whitenings, prototype_steps, prototype_weight
from ._pool_evidence import (
    HELD_OUT_CATEGORIES,
    best_weight,
    nuisance_directions,
    own_category_pairs,
    pool_pairs,
)

IMAGES_PER_CLASS = 10  # So many unlabelled images count as one class.
# In choosing `pool_weight`, a pool with enough categories counts as this many training classes.
POOL_PRIOR_CLASSES = 6


class _Choice(NamedTuple):
    """The weight that suits a pool, and how many training classes that evidence counts as.

    They are infinitely many if the weight is settled.
    """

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
        threshold is the equal-error point, or without labels accepts a tenth.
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
        The pool. A saved model works where it is absent.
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
    >>> from sklearn_semvis import BackgroundPool
    >>> X, y = load_digits(return_X_y=True)
    >>> model = SemanticDistance(BackgroundPool.from_features(X[y < 6], y[y < 6])).fit(X[y >= 6])
    >>> model.score(X[y >= 6], y[y >= 6]) > 0.85
    True
    """

    metric_ = "cosine"
    _takes_pairs = _open_set = True
    _block_rows = 256  # Fisher vectors are wide.
    background: Background

    def __init__(
        self,
        background: Background,
        extractor: BaseEstimator | None = None,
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

    def _default_part(self, name: str, background: Background | None) -> BaseEstimator:
        return PoolProjection() if name == "projection" else super()._default_part(name, background)

    def _check_target(self, y: ArrayLike | PairLabels | None, n_images: int) -> Target | None:
        if self.background is None:
            raise ValueError("SemanticDistance needs a background: a BackgroundPool or its path.")
        return super()._check_target(y, n_images)

    def _fit(self, X: np.ndarray, y: Target | None) -> LabelledPairs | Calibration | None:
        check_number(self.shrinkage, "shrinkage", 1e-6, also=[None])
        check_number(self.pool_weight, "pool_weight", 0.0, 1.0, also=["auto"])
        if not isinstance(self.projection, PoolProjection | None):
            raise ValueError(f"projection must be a PoolProjection; got {self.projection!r}.")
        is_unlabelled = has_enough_unlabelled(X, y)
        X, labels = training_sample(X, y)
        if labels is not None:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs)
        rounds = [] if labels is None else class_folds(labels)
        # A few unlabelled images, such as the two to be compared, must not move the model. Nor need
        # some more, if they resemble the pool's: then its threshold holds.
        reference = PoolReference(open_pool(self.background))
        is_enough = bool(rounds) or len(X) >= MIN_IMAGES_TO_CENTRE
        resembles = is_enough and reference.resembles(X)
        adapts = is_enough and (bool(rounds) or len(X) >= MIN_UNLABELLED or not resembles)

        projection = clone(self.projection or PoolProjection()).set_params(
            background=self.background,
            extractor=self.extractor if isinstance(X, ImageArray) else None,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        projection.exclude_copies &= is_enough or projection.held_out is not None
        statistics = projection.learn(X)
        self.projection_, learned = projection, projection._discriminant
        self.pool_, self.extractor_ = projection.pool_, projection.extractor_

        features, sizes = projection.features(X), [len(learned.mean), len(learned.components)]
        to_parts = [step("join", branches=[learned.whitening(), learned.projecting()])]
        parts = Parts(run(to_parts, features), run(to_parts, learned.mean[None])[0], sizes)
        pairs, choice = self._ask_the_pool(statistics, resembles and self._are_of_the_pool(X))
        if labels is not None and rounds:
            steps, pairs = self._adapt_to_classes(parts, labels, rounds, choice)
        else:
            self.pool_weight_ = weight = choice.weight
            # Otherwise any two images that are blurred, or on a plain ground, would look alike.
            shifts = nuisance_directions(statistics)
            directions = run(to_parts, features[:0] if shifts is None else shifts)
            whitenings = parts.without(directions, adapts * len(X) / IMAGES_PER_CLASS)
            steps = [parts.mixed(whitenings, weight)]
            pairs = pairs.weighted([1 - weight, weight])._replace(reference=reference)
        self._steps = [*projection._rooting, *to_parts, *steps]
        self._n_features_out = run(steps, parts.rows[:1]).shape[1]
        if is_unlabelled:
            final = PlainDistance(steps, COSINE).embed
            fitted_on = partial(self._centred_on, parts, directions)
            return from_unlabelled(parts.rows, final, self.false_positive_rate, fitted_on)
        return None if adapts and not rounds else pairs

    def _centred_on(self, parts: Parts, directions: np.ndarray, train: np.ndarray) -> Embed:
        """The unlabelled model, with its origin taken from the rows ``train`` alone."""
        whitenings = parts.without(directions, len(parts.rows) / IMAGES_PER_CLASS, train)
        return PlainDistance([parts.mixed(whitenings, self.pool_weight_)], COSINE).embed

    def _are_of_the_pool(self, X: np.ndarray) -> bool:
        """Whether the images show the pool's own categories, going by the features it stores."""
        if isinstance(X, ImageArray) and self.pool_.extractor is not None:
            X = describe(self.pool_.extractor, X, n_jobs=self.n_jobs)
        return not isinstance(X, ImageArray) and are_of_pool_categories(self.pool_, X, self.n_jobs)

    def _ask_the_pool(
        self, statistics: PoolStatistics, own_categories: bool
    ) -> tuple[LabelledPairs, _Choice]:
        """Pool pairs like those to be compared, and the weight that suits them.

        The projection is worth far more on the pool's own categories.
        """
        pairs = own_category_pairs(statistics) if own_categories else pool_pairs(statistics)
        if not self.projection_.n_components_:
            return pairs, _Choice(0.0, np.inf)
        # Half of a small pool says little about the whole, and underrates its projection.
        share = 1 if own_categories else min(1, len(self.pool_.classes) / 2 / HELD_OUT_CATEGORIES)
        choice = _Choice(best_weight(pairs), POOL_PRIOR_CLASSES * share)
        is_given = self.pool_weight != "auto"
        return pairs, _Choice(float(self.pool_weight), np.inf) if is_given else choice

    def _hold_out(self, X: Samples) -> None:
        self.set_params(projection__held_out=X)

    def _leaked(self, X: np.ndarray) -> np.ndarray:
        if self.projection is not None and not self.projection.exclude_copies:
            return np.zeros(len(X), bool)
        return self.projection_.copies_in_pool(X)

    def _adapt_to_classes(
        self, parts: Parts, labels: Labels, rounds: list[list[Fold]], choice: _Choice
    ) -> tuple[list[Step], LabelledPairs]:
        """Learn from the training classes, and again without each fold in order to score it."""
        folds = list(chain(*rounds))
        trains = [*(train for train, _ in folds), np.arange(labels.n_images)]
        whitenings = [parts.within_classes(train, labels, self.shrinkage) for train in trains]
        self.pool_weight_ = choice.weight
        if choice.n_classes < np.inf:
            each = [partial(parts.each, found) for found in whitenings[: len(rounds[0])]]
            own = best_weight(held_out_pairs(parts.rows, labels, rounds[0], each))
            shares = choice.n_classes, count_classes(labels)
            self.pool_weight_ = float(np.average([choice.weight, own], weights=shares))
        *of_folds, final = map(partial(self._mixing, parts, labels), trains, whitenings)
        models = [PlainDistance(steps, COSINE).embed for steps in of_folds]
        return final, held_out_pairs(parts.rows, labels, folds, models)

    def _mixing(
        self, parts: Parts, labels: Labels, train: np.ndarray, whitenings: Whitenings
    ) -> list[Step]:
        """The steps that join the whitened parts, with prototypes from the rows ``train``."""
        steps = [parts.mixed(whitenings, self.pool_weight_)]
        if self.prototypes:
            # The prototypes' weight shifts all distances, so a fold takes that of the final fit.
            rows, codes = run(steps, parts.rows[train]), labels.subset(train).codes
            steps += prototype_steps(rows, codes, prototype_weight(labels.codes))
        return steps

    def _extractor(self) -> BaseEstimator | None:
        return self.extractor_

    def _features(self, X: np.ndarray) -> np.ndarray:
        return self.projection_._features(X, self.n_jobs)

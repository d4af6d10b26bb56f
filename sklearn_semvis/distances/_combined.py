"""A weighted sum of distances (Deselaers and Ferrari, section 5.3)."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags, _safe_indexing, get_tags
from sklearn.utils.validation import check_is_fitted

from .._utils import (
    Seed,
    as_generator,
    check_input_features,
    check_number,
    needs_classes,
    needs_non_negative,
)
from ..descriptors import ImageTransformer
from ..images import ImageArray, Samples, image_array, validate_inner_input
from ..model_selection import ClassLabels, Labels, PairLabels, Target, as_labels, disjoint_folds
from ..pool import BackgroundPool, has_images
from ._base import BaseDistance
from ._calibration import (
    Embed,
    LabelledPairs,
    PoolReference,
    Reference,
    Traits,
    measured_pairs,
    reference_sample,
    rescaled_pairs,
)
from ._leaks import PoolLeakError, holding_out, learned_copies, without_copies_or_outliers
from ._learned import OptionalTransformMixin, require_pairs
from ._max_margin import solve_pair_svm
from ._pipelines import embed_each, fit_each, model_steps, model_traits, unwrap_distance
from ._plain import Comparison, Embedding, Matrix, Step, run, step, weighted_sum

_MAX_SVM_PAIRS = 40_000
# The size of the samples that give a member's scale, or a threshold from a pool.
_SAMPLE: dict[str, Any] = {"max_images": 500, "max_pairs": 100_000}


class CombinedDistance(OptionalTransformMixin, BaseDistance):
    """A sum of several distances, with non-negative weights from a linear SVM.

    The SVM sees each member's distances between classes that the member was not fitted on (between
    such images, where classes are too few), so a member that overfits is not overrated.
    ``transform`` gives the members' outputs side by side.

    Parameters
    ----------
    members : list of (str, estimator)
        Named distances, or pipelines that end in one. All take the same ``X``, images or features.
        Equal leading steps are fitted and applied once. A member's parameters are
        ``name__parameter``, and ``"drop"`` in its place leaves it out.
    weights : array-like of shape (n_members,) or None, default=None
        Fixed weights, in place of the SVM's. With them, ``y`` is needed only by members that learn.
    normalize : bool, default=True
        Divide each member by its mean training distance before applying fixed ``weights``.
    C : float, default=100.0
        The SVM's weight of the mean hinge loss, with each member in units of its spread.
    cv : int or None, default=2
        The number of folds for the weights and the threshold. ``None`` uses the training pairs,
        which is right only if no member learns from ``y``.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the sample of pairs.
    n_jobs : int or None, default=None
        Number of threads for the members' descriptors.

    Attributes
    ----------
    members_ : list of (str, estimator)
        The members, fitted on all training images. ``named_members_`` has them by name.
    weights_ : ndarray of shape (n_members,)
        The factor of each member's own distance in the sum.
    shares_ : ndarray of shape (n_members,)
        Each member's share of the sum's spread, which compares members of different scales.
    threshold_ : float
        The largest distance that is called the same category.

    Notes
    -----
    Without ``y``, the threshold can come from the categories of a member's pool. A frozen member is
    not refitted for the folds, so fit it on other images than the combination's.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_semvis import LMNN, CombinedDistance, DirectDistance
    >>> X, y = load_wine(return_X_y=True)
    >>> model = CombinedDistance([("plain", DirectDistance("l2")), ("lmnn", LMNN())]).fit(X, y)
    >>> bool(model.shares_[1] > model.shares_[0])
    True
    """

    _takes_pairs = True

    def __init__(
        self,
        members: Sequence[tuple[str, BaseEstimator | str]],
        *,
        weights: ArrayLike | None = None,
        normalize: bool = True,
        C: float = 100.0,
        cv: int | None = 2,
        false_positive_rate: float | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.members = members
        self.weights = weights
        self.normalize = normalize
        self.C = C
        self.cv = cv
        self.false_positive_rate = false_positive_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def named_members_(self) -> Bunch:
        """The fitted members, by name."""
        return Bunch(**dict(self.members_))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with ``deep`` each member and its parameters."""
        params = super().get_params(deep=False)
        for name, model in self._named().items() if deep else ():
            params[name] = model
            if hasattr(model, "get_params"):
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace a member by its name, or set ``name__parameter``."""
        self.members = params.pop("members", self.members)
        if replaced := {name: params.pop(name) for name in self._named() if name in params}:
            self.members = [(name, replaced.get(name, model)) for name, model in self.members]
        return super().set_params(**params)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Each member's output names, as ``member__name``."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        names = [
            f"{name}__{feature}"
            for name, model in self.members_
            for feature in _names_out(model, input_features)
        ]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags, models = super().__sklearn_tags__(), self._named().values()
        tags.target_tags.required = self.weights is None or any(map(needs_classes, models))
        tags.input_tags.positive_only = any(map(needs_non_negative, models))
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _named(self) -> dict[str, BaseEstimator]:
        """The members by name. Cloning and printing must work before ``fit`` has checked them."""
        try:
            return dict(self.members)
        except (TypeError, ValueError):
            return {}

    def _has_transform(self) -> bool:
        return all(each == "drop" or hasattr(each, "transform") for each in self._named().values())

    def _validate(self, X: Samples, *, reset: bool) -> np.ndarray:
        return validate_inner_input(self, X, reset=reset)

    def _fit(self, X: np.ndarray, y: Target | None) -> LabelledPairs | None:
        check_number(self.C, "C", 1e-12)
        check_number(self.cv, "cv", 2, also=[None])
        templates, fixed = self._checked_members()
        labels = None if y is None else as_labels(y)
        if labels is not None:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs)
        if labels is not None and fixed is None:
            require_pairs(labels)
        elif self.normalize and len(X) < 2:
            raise ValueError(
                "The members' mean distances cannot be found from 1 sample. Fit on more images, "
                "or set normalize=False."
            )
        pairs: LabelledPairs | None
        members = Members(list(templates.values()), X, labels, self.n_jobs)

        rng = as_generator(self.random_state)
        if labels is not None and all(labels.counts()):
            folds = [] if self.cv is None else disjoint_folds(labels, self.cv, rng)
            models = (members.refit(train, labels) for train, _ in folds)
            pairs = rescaled_pairs(np.arange(len(X)), labels, folds, models, members.embed, rng)
            pairs = pairs._replace(reference=members.reference(labels))
        else:
            pairs = members.pool_pairs(rng)

        if fixed is None:
            assert pairs is not None
            self.weights_ = self._svm_weights(pairs.same, pairs.distances, rng)
        elif self.normalize:
            typical = np.abs(members.training_distances(rng)).mean(axis=0)
            self.weights_ = fixed / np.where(typical > 0, typical, 1)
        else:
            self.weights_ = fixed
        sample = members.training_distances(rng) if pairs is None else pairs.distances
        spread = self.weights_ * (sample.std(axis=0) if len(sample) else 0)
        self.shares_ = spread / (spread.sum() or 1)

        self.members_ = list(zip(templates, members.models, strict=True))
        used = np.flatnonzero(self.weights_).tolist()
        self._steps = [step("join", branches=[model_steps(members.models[k]) for k in used])]
        self._sum = weighted_sum(
            [members.embeddings[k].rows.shape[1] for k in used],
            [members.embeddings[k].comparison for k in used],
            self.weights_[used].tolist(),
        )
        return None if pairs is None else pairs.weighted(self.weights_)

    def _leaked(self, X: np.ndarray) -> np.ndarray:
        return reduce(np.logical_or, (learned_copies(model, X) for _, model in self.members_))

    def _traits(self, X: np.ndarray) -> Traits:
        return model_traits(self.members_[0][1], X, self.n_jobs)

    def _checked_members(self) -> tuple[dict[str, BaseEstimator], np.ndarray | None]:
        """The members that are not dropped, and their fixed weights if there are any."""
        named = self._named()
        reserved = self.get_params(deep=False)
        if not named or not isinstance(self.members, list | tuple):
            raise ValueError(f"members must be a list of (name, model); got {self.members!r:.80}.")
        if len(named) < len(self.members) or any(
            not isinstance(name, str) or "__" in name or name in reserved for name in named
        ):
            raise ValueError(
                "The members' names must be distinct strings, without '__' and other than "
                f"{', '.join(reserved)}; got {[name for name, _ in self.members]}."
            )
        kept = np.array([model != "drop" for model in named.values()])
        if not kept.any():
            raise ValueError("All members are dropped. Keep at least one.")
        members = {name: model for name, model in named.items() if model != "drop"}
        if self.weights is None:
            return members, None
        weights = np.asarray(self.weights, dtype=np.float64)
        valid = weights.shape == kept.shape and np.isfinite(weights).all() and weights.min() >= 0
        if not (valid and weights[kept].any()):
            raise ValueError(
                f"weights must be {len(kept)} non-negative numbers, one for each member and not "
                f"all zero; got {self.weights!r}."
            )
        return members, weights[kept]

    def _svm_weights(
        self, same: np.ndarray, distances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        # A pair's distances are its L1 differences from an extra row that lies below them all.
        n_pairs = len(same)
        table = np.vstack([distances, distances.min(axis=0)])
        pairs = PairLabels(n_pairs + 1, np.arange(n_pairs), np.full(n_pairs, n_pairs), same)
        pairs = pairs.pairs(_MAX_SVM_PAIRS, rng)
        solution = solve_pair_svm(
            table, pairs.left, pairs.right, pairs.same,
            metric="l1", C=float(self.C), positive=True, tol=1e-4, max_iter=1000, by_spread=True,
        )  # fmt: skip
        # Where no member did better than chance, none is preferred.
        return solution.weights if solution.weights.any() else 1 / solution.scale

    def _transform_steps(self) -> list[Step]:
        return [step("join", branches=[model_steps(m, "transform") for _, m in self.members_])]

    def _run(self, steps: list[Step], X: np.ndarray) -> Matrix:
        return run(steps, X, self.n_jobs)  # Each member makes blocks of its own.

    def _comparison(self) -> Comparison:
        return self._sum


def _names_out(model: BaseEstimator, names: ArrayLike | None) -> np.ndarray:
    """A member's output names, which need not come from every one of its steps."""
    steps, distance = unwrap_distance(model)
    for transformer in steps:
        try:
            names = transformer.get_feature_names_out(names)
        except AttributeError:
            names = None
    return distance.get_feature_names_out(names)


class Members:
    """Members fitted to ``X``. Their descriptors' outputs are kept for the folds to reuse."""

    def __init__(
        self,
        templates: Sequence[BaseEstimator],
        X: np.ndarray,
        labels: Labels | None,
        n_jobs: int | None,
    ) -> None:
        self._X, self._n_jobs = X, n_jobs
        fitted = fit_each(templates, [X] * len(templates), labels, n_jobs, as_fold=False)
        self.models, self._first = [each.model for each in fitted], fitted[0]
        self.embeddings = [each.embedding(n_jobs) for each in fitted]
        # A fold repeats only the tail of a member, from its first step that might use labels.
        self._tails, self._inputs = [], []
        for model, each in zip(templates, fitted, strict=True):
            steps = model.steps[:-1] if isinstance(model, Pipeline) else []
            n_shared = len(list(takewhile(lambda named: _is_label_free(named[1]), steps)))
            distance = unwrap_distance(each.model)[1]
            tail = _for_folds(model[n_shared:] if steps else model, distance)
            self._tails.append(holding_out(tail, each.inputs[n_shared]))
            self._inputs.append(each.inputs[n_shared])

    def embed(self, rows: np.ndarray) -> list[Embedding]:
        """Each member's embedding of the training images at these positions."""
        return [embedding[rows] for embedding in self.embeddings]

    def refit(self, train: np.ndarray, labels: Labels) -> Embed:
        """`embed`, by members that have seen only the rows ``train``."""
        inputs = self._inputs_at(train)
        try:
            fitted = fit_each(self._tails, inputs, labels.subset(train), self._n_jobs, as_fold=True)
        except ValueError as error:
            raise ValueError(
                f"A member fits all images, but not a fold of {len(train)} of them: {error} "
                "Raise the combination's cv for larger folds, or make the member need fewer."
            ) from error
        return partial(self._embed_by, [each.model for each in fitted])

    def reference(self, labels: Labels) -> Reference:
        """The training images by the first member's features, which are not computed again."""
        rows, codes = reference_sample(labels.n_images, labels)
        inputs = _safe_indexing(self._first.inputs[-1], rows)
        features = model_traits(self._first.last_step, inputs, self._n_jobs).rows
        return Reference(Traits.of(_safe_indexing(self._X, rows), features, self._n_jobs), codes)

    def training_distances(self, rng: np.random.Generator) -> np.ndarray:
        """Each member's distances within a random sample of the training rows."""
        rows = np.sort(rng.permutation(len(self._X))[: _SAMPLE["max_images"]])
        return measured_pairs(rows, ClassLabels(rows), self.embed, rng=rng, **_SAMPLE).distances

    def pool_pairs(self, rng: np.random.Generator) -> LabelledPairs | None:
        """Pairs from the categories of a member's pool, if it has input like the training one."""
        on_images = isinstance(self._X, ImageArray)
        chains = ([*steps, distance] for steps, distance in map(unwrap_distance, self.models))
        # Only a member's first step takes the features that the combination is given.
        steps = (step for chain in chains for step in (chain if on_images else chain[:1]))
        pools: Any = (getattr(step, "pool_", None) for step in steps)
        pools = (pool for pool in pools if isinstance(pool, BackgroundPool))
        pool = next(filter(has_images, pools) if on_images else pools, None)
        if pool is None:
            return None
        rows, labels = np.arange(len(pool)), ClassLabels(pool.codes)
        embed = partial(self._embed_pool, pool)
        try:
            pairs = measured_pairs(rows, labels, embed, rng=rng, **_SAMPLE)
        except (OSError, PoolLeakError):  # Its images are gone, or a member learned from them.
            return None
        return pairs._replace(reference=PoolReference(pool))

    def _embed_by(self, models: list[BaseEstimator], rows: np.ndarray) -> list[Embedding]:
        return embed_each(models, self._inputs_at(rows), self._n_jobs)

    def _embed_pool(self, pool: BackgroundPool, rows: np.ndarray) -> list[Embedding]:
        images: Any = pool.images
        X = image_array(images[rows]) if isinstance(self._X, ImageArray) else pool.take(rows)
        return embed_each(self.models, [X] * len(self.models), self._n_jobs)

    def _inputs_at(self, rows: np.ndarray) -> list[Samples]:
        """Each member's input at ``rows``. Inputs that were one object stay one."""
        distinct = {id(X): X for X in self._inputs}
        taken = {key: _safe_indexing(X, rows) for key, X in distinct.items()}
        return [taken[id(X)] for X in self._inputs]


def _is_label_free(step: BaseEstimator | str) -> bool:
    """Whether ``step`` is sure to learn nothing from labels, so that all folds may share it."""
    if isinstance(step, FrozenEstimator | ImageTransformer):
        return True
    if isinstance(step, Pipeline):
        return all(_is_label_free(inner) for _, inner in step.steps)
    return isinstance(step, BaseEstimator) and not get_tags(step).requires_fit


def _for_folds(model: BaseEstimator, fitted: BaseDistance) -> BaseEstimator:
    """A copy that keeps the settings which the fit on all rows settled, such as the metric."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, _for_folds(last, fitted))], memory=model.memory)
    return fitted._fold_model() if isinstance(model, BaseDistance) else model

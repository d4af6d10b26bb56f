"""The members of a combined distance: fitting them on all rows or a fold, and their distances."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from ...descriptors import ImageTransformer
from ...images import ImageArray, image_array
from ...model_selection import ClassLabels, Labels, PairLabels
from ...pool import BackgroundPool, has_images
from .._base import BaseDistance
from .._calibration import Measure, PoolPairs, Resemblance, measured_pairs
from .._pipelines import Embedded, embed, fit_models, unwrap_distance

# The size of the samples that give a member's scale, or a threshold from a pool.
_SAMPLE: dict[str, Any] = {"max_images": 500, "max_pairs": 100_000}


class MemberRows:
    """The rows that each member compares, indexed together."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        self.shape = parts[0].shape[0], sum(part.shape[1] for part in parts)

    def __getitem__(self, rows: Any) -> "MemberRows":
        return MemberRows([part[rows] for part in self.parts])

    def toarray(self) -> np.ndarray:
        return np.hstack([p.toarray() if hasattr(p, "toarray") else p for p in self.parts])


class Members:
    """Members fitted to ``X``. Their descriptors' outputs are kept for the folds to reuse."""

    def __init__(
        self, templates: Sequence[Any], X: Any, labels: Labels | None, n_jobs: int | None
    ) -> None:
        self._X, self._labels, self._n_jobs = X, labels, n_jobs
        fitted = fit_models(templates, [X] * len(templates), labels, n_jobs)
        self.models = [each.model for each in fitted]
        self._embedded = [each.embedded(n_jobs) for each in fitted]
        # A fold repeats only the tail of a member, from its first step that might use labels.
        self._tails, self._inputs = [], []
        for model, each, (distance, _) in zip(templates, fitted, self._embedded, strict=True):
            steps = model.steps[:-1] if isinstance(model, Pipeline) else []
            n_shared = len(list(takewhile(lambda named: _is_label_free(named[1]), steps)))
            self._tails.append(_for_folds(model[n_shared:] if steps else model, distance))
            self._inputs.append(each.inputs[n_shared])

    def measure(self, rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
        """Each member's distances for ``pairs`` among the training ``rows``."""
        return _columns([Embedded(distance, own[rows]) for distance, own in self._embedded], pairs)

    def refit(self, train: np.ndarray) -> Measure:
        """The same measure, from members that have seen only the rows ``train``."""
        assert self._labels is not None
        inputs, labels = self._inputs_at(train), self._labels.subset(train)
        try:
            fitted = fit_models(self._tails, inputs, labels, self._n_jobs, as_fold=True)
        except ValueError as error:
            raise ValueError(
                f"A member fits all images, but not a fold of {len(train)} of them: {error} "
                "Raise the combination's cv for larger folds, or make the member need fewer."
            ) from error
        models = [each.model for each in fitted]
        return lambda rows, pairs: _columns(
            embed(models, self._inputs_at(rows), self._n_jobs), pairs
        )

    def training_distances(self, rng: np.random.Generator) -> np.ndarray:
        """Each member's distances within a random sample of the training rows."""
        rows = np.sort(rng.permutation(len(self._X))[: _SAMPLE["max_images"]])
        return self.measure(rows, ClassLabels(rows).pairs(_SAMPLE["max_pairs"], rng))

    def pool_pairs(self, rng: np.random.Generator) -> PoolPairs | None:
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

        def measure(rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
            X = image_array(pool.images[rows]) if on_images else pool.take(rows)
            return _columns(embed(self.models, [X] * len(self.models), self._n_jobs), pairs)

        try:
            pairs = measured_pairs(ClassLabels(pool.codes), measure, rng=rng, **_SAMPLE)
        except OSError:  # Some of the pool's images are gone, which only a threshold needs.
            return None
        return PoolPairs(pairs, Resemblance(pool))

    def _inputs_at(self, rows: np.ndarray) -> list[Any]:
        """Each member's input at ``rows``. Inputs that were one object stay one."""
        distinct = {id(X): X for X in self._inputs}
        taken = {key: _safe_indexing(X, rows) for key, X in distinct.items()}
        return [taken[id(X)] for X in self._inputs]


def _columns(members: Sequence[Embedded], pairs: PairLabels) -> np.ndarray:
    columns = [distance._listed(rows, pairs.left, pairs.right) for distance, rows in members]
    return np.column_stack(columns).astype(np.float64)


def _is_label_free(step: Any) -> bool:
    """Whether ``step`` is sure to learn nothing from labels, so that all folds may share it."""
    if isinstance(step, FrozenEstimator | ImageTransformer):
        return True
    if isinstance(step, Pipeline):
        return all(_is_label_free(inner) for _, inner in step.steps)
    return isinstance(step, BaseEstimator) and not get_tags(step).requires_fit


def _for_folds(model: Any, fitted: BaseDistance) -> Any:
    """A copy that keeps the settings which the fit on all rows settled, such as the metric."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, _for_folds(last, fitted))], memory=model.memory)
    return fitted._fold_model() if isinstance(model, BaseDistance) else model

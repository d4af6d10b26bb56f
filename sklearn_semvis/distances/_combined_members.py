"""The members of a combined distance: fitting them on all rows or a fold, and their distances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from .._utils import sample_for_pairs
from ..images import are_images, image_array
from ..pool import BackgroundPool
from ._access import unwrap_distance
from ._base import BaseDistance, LabelledPairs
from ._fitting import SharedSteps, fit_model, is_label_free
from ._held_out import Measure
from ._labels import ClassLabels, Labels, PairLabels

_MAX_IMAGES, _MAX_PAIRS = 500, 100_000  # Of the samples that give a scale or a pool's threshold.


class MemberRows:
    """The rows that each member compares, indexed together."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        self.shape = parts[0].shape[0], sum(part.shape[1] for part in parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "MemberRows":
        return MemberRows([part[rows] for part in self.parts])

    def toarray(self) -> np.ndarray:
        return np.hstack([p.toarray() if hasattr(p, "toarray") else p for p in self.parts])


class Members:
    """Members fitted to ``X``. Their descriptors' outputs are kept for the folds to reuse."""

    def __init__(
        self,
        templates: Sequence[tuple[str, Any]],
        X: Any,
        labels: Labels | None,
        n_jobs: int | None,
    ) -> None:
        self._X, self._labels, self._n_jobs = X, labels, n_jobs
        shared = SharedSteps(n_jobs)
        self.fitted = [(name, fit_model(model, X, labels, shared)) for name, model in templates]
        self._rows = [shared.rows(model, X) for _, model in self.fitted]
        # A fold repeats only the tail of a member, from its first step that might use labels.
        self._tails, self._inputs = [], []
        for (_, model), (distance, _) in zip(templates, self._rows, strict=True):
            features = X
            while isinstance(model, Pipeline) and len(model) > 1 and is_label_free(model[0]):
                features, model = shared.fit(model[0], features, None)[1], model[1:]
            self._tails.append(_for_folds(model, distance))
            self._inputs.append(features)

    def measure(self, rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
        """Each member's distances for ``pairs`` among the training ``rows``."""
        return _columns([(distance, own[rows]) for distance, own in self._rows], pairs)

    def refit(self, train: np.ndarray) -> Measure:
        """The same measure, from members that have seen only the rows ``train``."""
        assert self._labels is not None
        labels, shared = self._labels.subset(train), SharedSteps(self._n_jobs)
        inputs = zip(self._tails, self._inputs_at(train), strict=True)
        try:
            models = [fit_model(tail, X, labels, shared, fold=True) for tail, X in inputs]
        except ValueError as error:
            raise ValueError(
                f"A member fits all images, but not a fold of {len(train)} of them: {error} "
                "Raise the combination's cv for larger folds, or make the member need fewer."
            ) from error

        def measure(rows: np.ndarray, pairs: PairLabels) -> np.ndarray:
            embed = SharedSteps(self._n_jobs).rows
            return _columns(list(map(embed, models, self._inputs_at(rows))), pairs)

        return measure

    def training_distances(self, rng: np.random.Generator) -> np.ndarray:
        """Each member's distances within a random sample of the training rows."""
        rows = np.sort(rng.permutation(len(self._X))[:_MAX_IMAGES])
        return self.measure(rows, ClassLabels(rows).pairs(_MAX_PAIRS, rng))

    def pool_pairs(self, rng: np.random.Generator) -> LabelledPairs | None:
        """Pairs from the categories of a member's pool, if it has rows like the training ones."""
        for _, model in self.fitted:
            steps, distance = unwrap_distance(model)
            for position, step in enumerate([*steps, distance]):
                pool = getattr(step, "pool_", None)
                if not isinstance(pool, BackgroundPool):
                    continue
                chosen = sample_for_pairs(pool.codes, _MAX_IMAGES)
                if are_images(self._X) and pool.images is not None:
                    X = image_array([pool.images[i] for i in chosen])
                elif not are_images(self._X) and position == 0:
                    X = pool.take(chosen)
                else:
                    continue
                pairs = ClassLabels(pool.codes[chosen]).pairs(_MAX_PAIRS, rng)
                embed = SharedSteps(self._n_jobs).rows
                try:
                    return pairs.same, _columns([embed(m, X) for _, m in self.fitted], pairs)
                except OSError:  # A pool is of use without its images, and so is this model.
                    return None
        return None

    def _inputs_at(self, rows: np.ndarray) -> list[Any]:
        """Each member's input at ``rows``. Inputs that were one object stay one."""
        distinct = {id(X): X for X in self._inputs}
        taken = {key: _safe_indexing(X, rows) for key, X in distinct.items()}
        return [taken[id(X)] for X in self._inputs]


def _columns(members: Sequence[tuple[Any, Any]], pairs: PairLabels) -> np.ndarray:
    columns = [distance._listed(rows, pairs.left, pairs.right) for distance, rows in members]
    return np.column_stack(columns).astype(np.float64)


def _for_folds(model: Any, fitted: BaseDistance) -> Any:
    """A copy that keeps the settings which the fit on all rows settled, such as the metric."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, _for_folds(last, fitted))])
    return fitted._fold_model() if isinstance(model, BaseDistance) else model

"""The members of a combined distance: fitting them on all rows or a fold, and their distances."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from ...descriptors import ImageTransformer
from ...images import ImageArray, Samples, image_array
from ...model_selection import ClassLabels, Labels
from ...pool import BackgroundPool, has_images
from .._base import BaseDistance
from .._calibration import Embed, LabelledPairs, Resemblance, measured_pairs
from .._pipelines import embed_each, fit_each, unwrap_distance
from .._plain import Embedding

# The size of the samples that give a member's scale, or a threshold from a pool.
_SAMPLE: dict[str, Any] = {"max_images": 500, "max_pairs": 100_000}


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
        self.models = [each.model for each in fitted]
        self.embeddings = [each.embedding(n_jobs) for each in fitted]
        # A fold repeats only the tail of a member, from its first step that might use labels.
        self._tails, self._inputs = [], []
        for model, each in zip(templates, fitted, strict=True):
            steps = model.steps[:-1] if isinstance(model, Pipeline) else []
            n_shared = len(list(takewhile(lambda named: _is_label_free(named[1]), steps)))
            distance = unwrap_distance(each.model)[1]
            self._tails.append(_for_folds(model[n_shared:] if steps else model, distance))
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
        try:
            pairs = measured_pairs(
                rows, labels, partial(self._embed_pool, pool), rng=rng, **_SAMPLE
            )
        except OSError:  # Some of the pool's images are gone, which only a threshold needs.
            return None
        return pairs._replace(resemblance=Resemblance(pool))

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

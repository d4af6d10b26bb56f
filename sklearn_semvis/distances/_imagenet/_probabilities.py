"""A classifier's probabilities over the pool's categories, in place of neighbour counts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from ..._utils import MEMORY, content_key, row_blocks, sample_for_pairs, sample_rows, unit_rows
from ...pool import BackgroundPool, cached_neighbors, count_copies
from .._plain import Step, linear_classifier_steps, own_step, step
from .._whitening import Whitening

MAX_POOL_ROWS = 200_000  # A classifier takes all of its rows at once.
# The ridge of the whitening, with and without classes. See `Whitening.fit`.
_SHRINKAGE, _UNLABELLED_SHRINKAGE, _MAX_RANK = 4, 12, 256
_TEMPERATURE = 2  # In standard deviations of an image's scores.
_N_NEIGHBORS, _N_SAMPLED = 10, 300
# The share of a pool image's neighbours that must agree for its category to count as recognisable.
# Images of the pool's categories come at least this far from the agreement of others to that.
_RECOGNISABLE, _FAMILIAR = 0.45, 0.7


@dataclass(frozen=True)
class CategoryProbabilities:
    """A classifier that is fitted on a pool, and how its scores are adapted to other classes."""

    classifier: Any
    square_root: bool
    columns: np.ndarray  # Of the pool's categories, those that the classifier saw.
    n_categories: int
    whitening: Whitening | None = None

    @classmethod
    def fit(cls, classifier: Any, pool: BackgroundPool, rows: np.ndarray) -> Self:
        """Fit to these rows of the pool, once in a process however many folds ask."""

        def fit() -> Any:
            features, square_root = pool.take(rows), pool.metric == "chi2"
            fitted = clone(classifier)
            fitted.fit(np.sqrt(features) if square_root else features, pool.labels[rows])
            columns = np.searchsorted(pool.classes, fitted.classes_)
            return cls(fitted, square_root, columns, len(pool.classes))

        if not hasattr(classifier, "predict_proba"):
            raise ValueError(f"classifier must have predict_proba, and {classifier!r} has none.")
        key = content_key(classifier, pool.fingerprint, rows)
        return fit() if key is None else MEMORY.get(("classifier", key), fit)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Log-probabilities, about their mean for each image."""
        X = np.sqrt(features) if self.square_root else features
        # A probability may round to zero where the decision value still tells much.
        if hasattr(self.classifier, "decision_function") and len(self.columns) > 2:
            scores = self.classifier.decision_function(X)
        else:
            scores = np.log(self.classifier.predict_proba(X).astype(np.float64) + 1e-6)
        return (scores - scores.mean(axis=1, keepdims=True)).astype(np.float32)

    def adapted(self, scores: np.ndarray, codes: np.ndarray | None) -> Self:
        """The same for images of other categories, given the ``scores`` of some and their classes.

        A few categories attract every foreign image. So each one's score is centred, and the scores
        are whitened within the classes, or without classes over all images.
        """
        shrinkage = _UNLABELLED_SHRINKAGE if codes is None else _SHRINKAGE
        codes = np.zeros(len(scores), int) if codes is None else codes
        whitening = Whitening.fit(scores, codes, scores.mean(axis=0), shrinkage, _MAX_RANK)
        return replace(self, whitening=whitening)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        found = np.zeros((len(features), self.n_categories), np.float32)
        for block in row_blocks(len(features), 32 * sum(found.shape[1:] + features.shape[1:])):
            X = features[block]
            if self.whitening is None:
                probabilities = self.classifier.predict_proba(np.sqrt(X) if self.square_root else X)
            else:
                scores = self.whitening(self.scores(X))
                scores = unit_rows(scores - scores.mean(axis=1, keepdims=True))
                probabilities = softmax(scores * scores.shape[1] ** 0.5 / _TEMPERATURE, axis=1)
            found[block, self.columns] = probabilities
        return found

    def plain_steps(self) -> list[Step]:
        scores, n_seen = linear_classifier_steps(self.classifier), len(self.columns)
        if scores is None:
            return [own_step(self)]
        if self.whitening is not None and n_seen == 2:
            floor = step("add", values=1e-6)
            scores += [step("softmax"), floor, step("log")]
        if self.whitening is not None:
            scores += [step("centre"), *self.whitening.plain_steps(), step("centre"), step("unit")]
            scores += [step("multiply", values=n_seen**0.5 / _TEMPERATURE)]
        spread = step("scatter", columns=self.columns, n_columns=self.n_categories)
        return [*[step("root")] * self.square_root, *scores, step("softmax"), spread]


def pool_sample(pool: BackgroundPool) -> np.ndarray:
    return sample_for_pairs(pool.codes, MAX_POOL_ROWS)


def are_of_pool_categories(pool: BackgroundPool, features: np.ndarray, n_jobs: int | None) -> bool:
    """Whether the images' neighbours agree on a category as those of the pool's own images do."""
    k = int(np.clip(np.median(pool.class_counts) - 1, 1, _N_NEIGHBORS))

    def agreement(rows: np.ndarray, own: np.ndarray | None = None) -> float:
        distances, indices = cached_neighbors(pool, rows, k, n_jobs=n_jobs)
        counted = np.arange(indices.shape[1]) >= count_copies(pool, distances, indices)[:, None]
        if own is not None:  # As for an image whose category the pool lacks.
            counted &= pool.codes[indices] != own[:, None]
        nearest = (pool.codes[row[kept][:k]] for row, kept in zip(indices, counted, strict=True))
        return float(np.mean([np.bincount(codes, minlength=1).max() / k for codes in nearest]))

    sample = sample_rows(len(pool), _N_SAMPLED)
    rows = pool.take(sample)
    if (familiar := agreement(rows)) < _RECOGNISABLE:
        return False
    foreign = min(agreement(rows, pool.codes[sample]), familiar - 0.25)
    found = agreement(features[sample_rows(len(features), _N_SAMPLED)])
    return found >= foreign + _FAMILIAR * (familiar - foreign)

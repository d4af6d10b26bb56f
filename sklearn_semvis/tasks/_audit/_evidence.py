"""How well each image fits each class, by a model that never saw the image or its label."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._utils import needs_classes, progress_bar, row_blocks
from ._references import References, fit_clone

MIN_IMAGES = 3  # Fewer say too little about a class, or about a part of one.
_N_FOLDS = 5
_N_RIVALS = 15
_N_NEIGHBORS = 3
# Images are compared with a bounded sample of each class, which keeps the time linear.
_N_REFERENCES, _PER_CLASS = 12_000, (MIN_IMAGES, 200)
_PRIOR_PAIRS = 6  # Beside a class's own pairs, the usual cohesion is worth so many.
# Nearest members count a little beside the centroid, for classes that have several modes.
_TEMPERATURE, _NEIGHBOR_WEIGHT = 0.1, 0.04
# A member of a tight class is expected to lie nearer to it than one of a loose class.
_TIGHTNESS_WEIGHT = 0.3


@dataclass
class Evidence:
    """A row for each image. The first column is its own class, and the best rivals follow.

    A score is -inf for an image that was not judged, and for a class with no other image.
    """

    classes: np.ndarray
    scores: np.ndarray
    fit: np.ndarray  # The best score, without the allowance for a loose class.
    neighbors: np.ndarray  # The nearest references in the class that scores best, or -1.
    references: list[np.ndarray]  # For each class.
    within: list[np.ndarray]  # The similarities among each class's references.

    @property
    def judged(self) -> np.ndarray:
        return np.isfinite(self.scores[:, :2]).all(axis=1)

    @property
    def best(self) -> np.ndarray:
        return self.classes[np.arange(len(self.classes)), self.scores.argmax(axis=1)]

    def without(self, rows: np.ndarray) -> Self:
        """The same scores, with these images no longer among the references of their classes."""
        kept = [~np.isin(members, rows) for members in self.references]
        return replace(
            self,
            references=[members[k] for members, k in zip(self.references, kept, strict=True)],
            within=[matrix[np.ix_(k, k)] for matrix, k in zip(self.within, kept, strict=False)],
        )


def gather_evidence(
    model: Any, X: Any, codes: np.ndarray, originals: np.ndarray, n_jobs: int | None, verbose: bool
) -> Evidence:
    """Cross-fit ``model``. A code of -1 leaves an image out.

    ``originals`` names one image of each group of copies. Only that one is a reference, and the
    group shares a fold, so that no copy vouches for another. Folds do not depend on the labels.
    """
    n_images, n_classes = len(codes), max(codes.max() + 1, 2)
    order = np.random.default_rng(0).permutation(n_images)
    distinct = order[(codes[order] >= 0) & (originals[order] == order)]
    folds = np.full(n_images, -1)
    folds[distinct] = np.arange(len(distinct)) % _N_FOLDS
    folds = np.where(codes >= 0, folds[originals], -1)

    sizes = np.bincount(codes[distinct], minlength=n_classes)
    members = np.split(distinct[np.argsort(codes[distinct], kind="stable")], sizes.cumsum()[:-1])
    members = [rows[: np.clip(_N_REFERENCES // n_classes, *_PER_CLASS)] for rows in members]
    shape = n_images, min(n_classes, 1 + _N_RIVALS)
    evidence = Evidence(
        classes=np.zeros(shape, np.int32),
        scores=np.full(shape, -np.inf, np.float32),
        fit=np.full(n_images, -np.inf, np.float32),
        neighbors=np.full((n_images, _N_NEIGHBORS), -1),
        references=members,
        within=[],
    )
    if np.count_nonzero(sizes > 1) < 2 or len(distinct) < 2 * MIN_IMAGES:
        return evidence

    positions = np.concatenate(members)

    def references(train: np.ndarray, labelled: bool) -> References:
        fitted = fit_clone(model, X, train, codes, n_jobs, labelled=labelled)
        return References(fitted, X, members, n_jobs)

    # A model that knows the labels learns to ignore whatever divides a class.
    evidence.within = references(positions, needs_classes(model)).within()
    with progress_bar(None, "Judging labels", shown=verbose, total=np.sum(codes >= 0)) as bar:
        for fold in range(_N_FOLDS):
            judge = _Judge(references(positions[folds[positions] != fold], True))
            held_out = np.flatnonzero(folds == fold)
            for block in row_blocks(len(held_out), 16 * len(positions), max_rows=512):
                rows = held_out[block]
                judge.record(evidence, rows, codes[rows], originals[rows])
                bar.update(len(rows))
    return evidence


class _Judge:
    """Scores images against one fold's references."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._pair_sums = np.array([each.sum() - each.trace() for each in references.within()])
        self._cohesion = self._pair_sums.sum() / (references.sizes @ (references.sizes - 1))

    def record(
        self, evidence: Evidence, rows: np.ndarray, codes: np.ndarray, originals: np.ndarray
    ) -> None:
        """Fill in these images' rows of ``evidence``."""
        references = self._references
        similarities = references.similarities(rows)
        is_itself = originals[:, None] == references.positions
        similarities[is_itself] = 0
        scores, allowances = self._scores(similarities, is_itself)
        evidence.fit[rows] = (scores - np.maximum(allowances, 0)).max(axis=1)

        rivals = -scores
        rivals[np.arange(len(rows)), codes] = -np.inf
        classes = np.argsort(rivals, axis=1)[:, : evidence.classes.shape[1]]
        evidence.classes[rows] = classes
        evidence.scores[rows] = np.take_along_axis(scores, classes, axis=1)
        for index, best in enumerate(scores.argmax(axis=1)):
            columns = references.starts[best] + np.arange(references.sizes[best])
            columns = columns[~is_itself[index, columns]]
            nearest = columns[np.argsort(-similarities[index, columns])[:_N_NEIGHBORS]]
            evidence.neighbors[rows[index], : len(nearest)] = references.positions[nearest]

    def _scores(
        self, similarities: np.ndarray, is_itself: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each image's score for each class, and the part that is due to the class's looseness."""
        class_sums = self._references.class_sums
        removed, sums = class_sums(is_itself), class_sums(similarities)
        counts = self._references.sizes - removed
        cohesion = self._pair_sums - 2 * removed * sums + _PRIOR_PAIRS * self._cohesion
        cohesion /= counts * (counts - 1) + _PRIOR_PAIRS
        cosines = _centroid_cosine(sums / np.maximum(counts, 1), cohesion)
        usual = _centroid_cosine(self._cohesion, self._cohesion)
        allowances = _TIGHTNESS_WEIGHT * (usual - _centroid_cosine(cohesion, cohesion))
        kernel = np.exp(np.clip(similarities, -3, 3) / np.float32(_TEMPERATURE))
        kernel[is_itself] = 0
        with np.errstate(divide="ignore"):  # A class with no reference scores -inf.
            nearness = np.log(class_sums(kernel) / np.maximum(counts, 1))
        return cosines + _NEIGHBOR_WEIGHT * nearness + allowances, allowances


def _centroid_cosine(mean_similarity: np.ndarray, cohesion: np.ndarray) -> np.ndarray:
    """The cosine with the centroid of a class whose pairs have the mean similarity ``cohesion``.

    The centroid's length is estimated as for ten images, or else small classes would score low.
    """
    return mean_similarity / np.sqrt(0.1 + 0.9 * np.maximum(cohesion, 0))

"""How well each image fits each class, by a model that never saw the image or its label.

A similarity here is one minus a distance over the mean distance. So for any model it is 1 between
equal images, and about 0 between unrelated ones.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from ..._utils import needs_classes, progress_bar, row_blocks, sample_for_pairs, sample_rows
from ...distances import Embedding, embed, fit_model
from ...model_selection import ClassLabels

MIN_IMAGES = 3  # Fewer say too little about a class, or about a part of one.
_N_FOLDS, _MAX_TRAINING = 5, 1500
_N_RIVALS, _N_NEIGHBORS = 15, 3
# Another class must lead a suspect image's own by this, and by the second in sum over all images
# with that mistake. The third is the share of images that fit no class well enough to be suspect.
_CLEAR_LEAD, _SUMMED_LEAD, _POOR_FITS = 0.1, 0.45, 0.25
# Images are compared with a bounded sample of each class, which keeps the time linear.
_N_REFERENCES, _PER_CLASS = 12_000, (MIN_IMAGES, 200)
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


def gather_evidence(
    model: BaseEstimator,
    X: Any,
    codes: np.ndarray,
    originals: np.ndarray,
    n_jobs: int | None,
    verbose: bool,
) -> Evidence:
    """Cross-fit ``model``. A code of -1 leaves an image out.

    ``originals`` names one of the versions of each picture. Only that one is a reference, and they
    share a fold, so that none vouches for another. Folds do not depend on the labels.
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

    def fitted(train: np.ndarray, labelled: bool) -> BaseEstimator:
        rows = np.sort(train)[sample_for_pairs(codes[np.sort(train)], _MAX_TRAINING)]
        labels = ClassLabels(codes[rows]) if labelled else None
        return fit_model(model, _safe_indexing(X, rows), labels, n_jobs, as_fold=True).model

    # A model that knows the labels learns to ignore whatever divides a class.
    positions = np.concatenate(members)
    plain = _References(fitted(positions, needs_classes(model)), X, positions, codes, n_jobs)
    evidence.within, verdicts = plain.within, plain.verdicts(folds[positions])
    with progress_bar(None, "Judging labels", shown=verbose, total=np.sum(codes >= 0)) as bar:
        for fold in range(_N_FOLDS):
            is_suspect = _are_suspect(verdicts[fold], codes[positions], folds[positions] != fold)
            trusted = positions[~is_suspect]
            trained = fitted(trusted[folds[trusted] != fold], True)
            references = _References(trained, X, trusted, codes, n_jobs)
            held_out = np.flatnonzero(folds == fold)
            for block in row_blocks(len(held_out), 16 * len(positions), max_rows=512):
                references.judge(evidence, held_out[block], originals[held_out[block]])
                bar.update(block.stop - block.start)
    return evidence


def _are_suspect(verdicts: np.ndarray, codes: np.ndarray, is_training: np.ndarray) -> np.ndarray:
    """Which references clearly fit another class, to be left out as in Wilson's editing (1972).

    They would vouch for each other, and a model would draw its classes to suit them. Images that
    are merely hard stay, or their like would seem wrong.
    """
    best, fit, own = verdicts
    leads = np.where(fit - own > _CLEAR_LEAD, fit - own, 0)
    mistakes = np.unique(best * (codes.max() + 1) + codes, return_inverse=True)[1]
    others = np.bincount(mistakes, np.where(is_training, leads, 0))[mistakes]
    is_suspect = (leads > 0) & (np.where(is_training, 0, leads) + others > _SUMMED_LEAD)
    is_suspect &= fit >= np.quantile(fit, _POOR_FITS)
    # Where little of a class would be left, it rather overlaps the other.
    n_left, sizes = np.bincount(codes, ~is_suspect), np.bincount(codes)
    return is_suspect & (n_left >= np.maximum(MIN_IMAGES, sizes / 3))[codes]


class _Classes(NamedTuple):
    """Some of the references: their one-hot classes, and each class's sum of similarities."""

    members: csr_array
    pair_sums: np.ndarray


class _References:
    """The images at these positions, which are sorted by class, embedded by a fitted model."""

    def __init__(
        self,
        model: BaseEstimator,
        X: Any,
        positions: np.ndarray,
        codes: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self._model, self._X, self._codes, self._n_jobs = model, X, codes, n_jobs
        self._positions, self._rows = positions, embed(model, _safe_indexing(X, positions), n_jobs)
        some = self._rows[sample_rows(len(positions), 1000)].pairwise()
        # Not every distance is zero from an image to itself.
        self._zero = float(np.diagonal(some).mean())
        self._unit = float(some.sum() - some.trace()) / (some.size - len(some)) - self._zero or 1.0
        sizes = np.bincount(codes[positions], minlength=codes.max() + 1)
        self._members = np.split(np.arange(len(positions)), sizes.cumsum()[:-1])
        self.within = [
            self._similarities(self._rows[columns].pairwise()) if len(columns) else np.zeros((0, 0))
            for columns in self._members
        ]
        self._all = self._classes(np.ones(len(positions), bool))
        self._usual = self._all.pair_sums.sum() / max(sizes @ (sizes - 1), 1)

    def verdicts(self, folds: np.ndarray) -> np.ndarray:
        """Without each fold: each reference's best class, its score there, and that for its own."""
        others = [self._classes(folds != fold) for fold in range(_N_FOLDS)]
        verdicts, positions = np.empty((_N_FOLDS, 3, len(folds))), self._positions
        for block in row_blocks(len(folds), 16 * len(folds), max_rows=512):
            similarities, is_itself = self._compared(self._rows[block], positions[block])
            for fold, classes in enumerate(others):
                scores = self._scores(similarities, is_itself, classes)[0]
                own = scores[np.arange(len(scores)), self._codes[positions[block]]]
                verdicts[fold, :, block] = scores.argmax(axis=1), scores.max(axis=1), own
        return verdicts

    def judge(self, evidence: Evidence, rows: np.ndarray, originals: np.ndarray) -> None:
        """Fill in these images' rows of ``evidence``."""
        embedded = embed(self._model, _safe_indexing(self._X, rows), self._n_jobs)
        similarities, is_itself = self._compared(embedded, originals)
        scores, allowances = self._scores(similarities, is_itself, self._all)
        evidence.fit[rows] = (scores - np.maximum(allowances, 0)).max(axis=1)

        rivals = -scores
        rivals[np.arange(len(rows)), self._codes[rows]] = -np.inf
        evidence.classes[rows] = np.argsort(rivals, axis=1)[:, : evidence.classes.shape[1]]
        evidence.scores[rows] = np.take_along_axis(scores, evidence.classes[rows], axis=1)
        for index, best in enumerate(scores.argmax(axis=1)):
            columns = self._members[best][self._positions[self._members[best]] != originals[index]]
            nearest = columns[np.argsort(-similarities[index, columns])[:_N_NEIGHBORS]]
            evidence.neighbors[rows[index], : len(nearest)] = self._positions[nearest]

    def _classes(self, is_kept: np.ndarray) -> _Classes:
        cells = np.arange(len(is_kept)), self._codes[self._positions]
        members = csr_array((is_kept, cells), (len(is_kept), len(self.within)), np.float32)
        kept = (is_kept[columns] for columns in self._members)
        sums = [k @ a @ k - k @ a.diagonal() for k, a in zip(kept, self.within, strict=True)]
        return _Classes(members, np.array(sums))

    def _compared(self, images: Embedding, originals: np.ndarray) -> tuple[np.ndarray, csr_array]:
        """The similarities to the references, with 0 for an image itself, and where that is."""
        is_itself = originals[:, None] == self._positions
        similarities = self._similarities(images.pairwise(self._rows))
        return np.asfortranarray(np.where(is_itself, 0, similarities)), csr_array(is_itself)

    def _scores(
        self, similarities: np.ndarray, is_itself: csr_array, classes: _Classes
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each image's score for each class, and the part that is due to the class's looseness."""
        removed, sums = (is_itself @ classes.members).toarray(), similarities @ classes.members
        counts, usual = classes.members.sum(axis=0) - removed, self._usual
        # The mean similarity within each class. One usual pair stands in for those of a tiny class.
        cohesion = classes.pair_sums - 2 * removed * sums + 2 * usual
        cohesion /= counts * (counts - 1) + 2
        allowances = _centroid_cosine(usual, usual) - _centroid_cosine(cohesion, cohesion)
        allowances *= _TIGHTNESS_WEIGHT
        cosines = _centroid_cosine(sums / np.maximum(counts, 1), cohesion)
        return np.where(counts > 0, cosines + allowances, -np.inf), allowances

    def _similarities(self, distances: np.ndarray) -> np.ndarray:
        return 1 - (np.asarray(distances, np.float32) - self._zero) / self._unit


def _centroid_cosine(mean_similarity: np.ndarray, cohesion: np.ndarray) -> np.ndarray:
    """The cosine with the centroid of a class whose pairs have the mean similarity ``cohesion``.

    The centroid's length is estimated as for ten images, or else small classes would score low.
    """
    return mean_similarity / np.sqrt(0.1 + 0.9 * np.maximum(cohesion, 0))

"""From the evidence to findings about classes: two that are one, and one that is two."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform
from scipy.special import ndtr

from ...neighbors import ward_clusters
from ._evidence import MIN_IMAGES, Evidence
from ._result import ClassMerge, ClassSplit

_MIN_MERGE_OVERLAP, _MAX_SPLIT_OVERLAP = 0.55, 0.25
_MIN_PART = 0.25  # A smaller part is rather a few wrong labels.
_N_PARTNERS = 3  # Each class is tested against those that are most often its images' best rival.


def without(evidence: Evidence, rows: np.ndarray) -> Evidence:
    """The same scores, with these images no longer among the references of their classes."""
    kept = [~np.isin(members, rows) for members in evidence.references]
    return replace(
        evidence,
        references=[members[k] for members, k in zip(evidence.references, kept, strict=True)],
        within=[matrix[np.ix_(k, k)] for matrix, k in zip(evidence.within, kept, strict=False)],
    )


def classes_to_merge(evidence: Evidence, names: list[Any]) -> list[ClassMerge]:
    """The pairs of classes whose images are not told apart, the likeliest first.

    Each image of the two has a margin, its score for the first less that for the second. The
    overlap is that of two normal distributions with the two classes' margins.
    """
    judged, references = evidence.judged, evidence.references
    members = [rows[judged[rows]] for rows in references]
    pairs = set()
    for code, rows in enumerate(members):
        rivals, counts = np.unique(evidence.classes[rows, 1], return_counts=True)
        for rival in rivals[np.argsort(-counts, kind="stable")[:_N_PARTNERS]].tolist():
            if min(len(rows), len(members[rival])) >= MIN_IMAGES:
                pairs.add((min(code, rival), max(code, rival)))
    found = []
    for first, second in sorted(pairs):
        ours = _margins(evidence, members[first], second)
        theirs = _margins(evidence, members[second], first)
        separation = (ours.mean() + theirs.mean()) / np.sqrt((ours.var() + theirs.var()) / 2 + 1e-9)
        if (overlap := float(2 * ndtr(-separation / 2))) >= _MIN_MERGE_OVERLAP:
            examples = [_typical(references[c], evidence.within[c]) for c in (first, second)]
            found.append(ClassMerge((names[first], names[second]), examples, overlap))
    found.sort(key=lambda merge: -merge.overlap)
    return [merge._replace(overlap=min(merge.overlap, 1.0)) for merge in found]


def classes_to_split(evidence: Evidence, names: list[Any]) -> list[ClassSplit]:
    """The classes whose references fall into two parts, the clearest first.

    The overlap is the similarity between the parts, as a share of that within the looser one.
    """
    found = []
    for code, matrix in enumerate(evidence.within):
        rows = evidence.references[code]
        if len(rows) < 2 * MIN_IMAGES or (side := _bisection(matrix)) is None:
            continue
        blocks = [matrix[np.ix_(part, part)] for part in (side, ~side)]
        within = min((block.sum() - block.trace()) / (block.size - len(block)) for block in blocks)
        between = matrix[np.ix_(side, ~side)].mean()
        if within > 0 and between <= _MAX_SPLIT_OVERLAP * within:
            parts = list(map(_typical, (rows[side], rows[~side]), blocks))
            found.append(ClassSplit(names[code], parts, float(between / within)))
    found.sort(key=lambda split: split.overlap)
    return [split._replace(overlap=max(split.overlap, 0.0)) for split in found]


def _margins(evidence: Evidence, rows: np.ndarray, rival: int) -> np.ndarray:
    """How far the images' own class leads. A rival that is not listed counts as the last one."""
    scores = evidence.scores[rows]
    last = scores.min(axis=1, where=np.isfinite(scores), initial=np.inf)
    listed = np.where(evidence.classes[rows] == rival, scores, -np.inf).max(axis=1)
    return scores[:, 0] - np.maximum(listed, last)


def _typical(rows: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-similarities.sum(axis=1), kind="stable")]


def _bisection(similarities: np.ndarray) -> np.ndarray | None:
    """The larger of two clusters, or None if the other is too small."""
    distances = np.sqrt(np.maximum(1 - squareform(similarities, checks=False), 0))
    side = ward_clusters(distances, [2])[0] == 0
    side = side if side.mean() >= 0.5 else ~side
    return side if np.sum(~side) >= max(MIN_IMAGES, _MIN_PART * len(side)) else None

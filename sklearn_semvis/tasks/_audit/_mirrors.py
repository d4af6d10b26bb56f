"""Classes that differ by a mirror or a turn, as b and d do. Their matches are no copies."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

# A misfiled copy is an exception. A match that recurs in so many pictures, and in this share of the
# smaller class, is what tells the two classes apart.
_MIN_PICTURES, _MIN_SHARE = 3, 0.2


def part_mirrored_classes(
    groups: list[np.ndarray], orientations: np.ndarray, codes: np.ndarray
) -> tuple[list[np.ndarray], list[tuple[int, int]]]:
    """The groups of copies, parted by orientation where they join such classes, and those classes.

    A code of -1 is no class.
    """
    sizes = np.bincount(codes[codes >= 0])
    joined = [_reoriented_pairs(group[codes[group] >= 0], orientations, codes) for group in groups]
    mirrored = {
        pair
        for pair, count in Counter(pair for pairs in joined for pair in pairs).items()
        if count >= max(_MIN_PICTURES, _MIN_SHARE * sizes[list(pair)].min())
    }
    parted = []
    for group, pairs in zip(groups, joined, strict=True):
        parts: dict[Any, list[int]] = {}
        for row in group:
            parts.setdefault(bool(pairs & mirrored) and orientations[row].tobytes(), []).append(row)
        parted += [np.array(part) for part in parts.values() if len(part) > 1]
    return parted, sorted(mirrored)


def _reoriented_pairs(
    rows: np.ndarray, orientations: np.ndarray, codes: np.ndarray
) -> set[tuple[int, int]]:
    """The pairs of classes that hold this picture in different orientations."""
    kinds = sorted({(int(codes[row]), orientations[row].tobytes()) for row in rows})
    return {(a, b) for (a, one), (b, other) in combinations(kinds, 2) if a != b and one != other}

"""Joining verified pairs of copies into groups."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .._utils import parallel_map, progress_bar, row_blocks
from ..images import check_images
from ._candidates import propose
from ._comparison import copy_orientation
from ._survey import Survey

_MAX_FULLY_PAIRED = 100
_UPRIGHT = np.eye(2, dtype=np.int8)

Link = tuple[int, int, np.ndarray]  # An image, its copy, and the orientation between them.


def find_duplicates(X: Any, *, n_jobs: int | None = None, verbose: bool = False) -> np.ndarray:
    """Find the images that are copies of one picture.

    A copy may be recompressed, resized, stretched, mirrored, cropped to about half of its area,
    turned by a few degrees or by quarter turns, framed or recoloured. Two photos of one thing are
    no copies. No network is used, and nothing is downloaded.

    Parameters
    ----------
    X : sequence of images
        Paths, Pillow images or arrays, of any sizes.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    pairs : ndarray of int, of shape (n_pairs, 2)
        Positions in ``X``, sorted, with the lower one first. Copies of one picture all pair with
        each other. If there are over 100 of them, each pairs only with the first.

    See Also
    --------
    audit : Gives the copies in groups, and also lists the files that cannot be read.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from sklearn_semvis import find_duplicates
    >>> temple, flower = load_sample_images().images
    >>> find_duplicates([temple, flower, temple[50:, ::-1]])
    array([[0, 2]])
    """
    survey = Survey(check_images(X), strict=True, n_jobs=n_jobs, verbose=verbose)
    pairs: list[tuple[int, ...]] = []
    for group in copy_groups(survey, n_jobs, verbose)[0]:
        is_large = len(group) > _MAX_FULLY_PAIRED
        pairs += [(group[0], other) for other in group[1:]] if is_large else combinations(group, 2)
    return np.array(sorted(pairs), np.intp).reshape(-1, 2)


def repeated_images(images: Any, codes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Which images are copies of an earlier one in their class. Unreadable ones are not."""
    repeated = np.zeros(len(images), bool)
    survey = Survey(images, strict=False, n_jobs=n_jobs, verbose=False)
    for group in copy_groups(survey, n_jobs, False)[0]:
        repeated[np.delete(group, np.unique(codes[group], return_index=True)[1])] = True
    return repeated


def copy_groups(
    survey: Survey, n_jobs: int | None, verbose: bool
) -> tuple[list[list[int]], np.ndarray]:
    """The sorted groups of two or more images that are one picture, and each image's orientation.

    That is a 2 × 2 matrix. Two copies have the same one unless a mirror or quarter turns part them.
    """
    readable = np.delete(np.arange(len(survey.images)), list(survey.unreadable))
    groups = DisjointSet(readable.tolist())
    orientations = np.tile(_UPRIGHT, (len(survey.images), 1, 1))

    def join(links: list[Link]) -> None:
        for first, second, between in links:
            if groups.connected(first, second):
                continue
            change, moved = orientations[second].T @ between @ orientations[first], second
            if groups.subset_size(first) < groups.subset_size(second):
                change, moved = change.T, first
            orientations[list(groups.subset(moved))] @= change
            groups.merge(first, second)

    _, firsts, kinds = np.unique(survey.checksums[readable], return_index=True, return_inverse=True)
    join([(a, b, _UPRIGHT) for a, b in np.c_[readable, readable[firsts[kinds]]].tolist() if a != b])
    distinct = np.sort(readable[firsts])
    candidates = propose(survey, distinct, n_jobs)

    def open_questions() -> Iterator[list[int]]:
        """Pairs that are joined already need no check, which would not change the groups."""
        blocks = row_blocks(len(candidates.pairs), 1, max_rows=16)
        for block in progress_bar(blocks, "Comparing likely copies", shown=verbose):
            pairs = enumerate(candidates.pairs[block].tolist(), block.start)
            yield [index for index, pair in pairs if not groups.connected(*pair)]

    def verified(indices: list[int]) -> list[Link]:
        asked = zip(candidates.pairs[indices].tolist(), candidates.regions[indices], strict=True)
        links = [(a, b, copy_orientation(survey, a, b, regions)) for (a, b), regions in asked]
        return [(a, b, between) for a, b, between in links if between is not None]

    parallel_map(verified, open_questions(), n_jobs=n_jobs, consume=join)
    return sorted(sorted(group) for group in groups.subsets() if len(group) > 1), orientations

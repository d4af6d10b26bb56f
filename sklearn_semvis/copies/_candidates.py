"""Pairs of images that are worth comparing, and the graph that pairs make."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..neighbors import neighbor_graph
from ._survey import Survey

_N_MATCHES = 5  # For each region.
_N_PROBES = 4
_MIN_VOTE, _MIN_TOTAL = 0.1, 0.5
_PER_IMAGE = 10  # A larger group is still joined, through its members' pairs.
_N_GUESSES = 3


def propose(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of images whose regions match, the likeliest first, and each pair's best matches.

    The latter have the shape (n_pairs, _N_GUESSES, 2), and number each image's own regions.
    """
    rows = survey.distinct
    counts = survey.records["n_regions"][rows]
    owners = np.repeat(rows.astype(np.int32), counts)
    slots = (np.arange(len(owners)) - np.repeat(counts.cumsum() - counts, counts)).astype(np.int8)
    matches, votes = _matches(survey.records["descriptors"][owners, slots], owners, survey.n_jobs)

    keys = owners[matches[:, 0]].astype(np.int64) << 32 | owners[matches[:, 1]]
    order = np.lexsort([-votes, keys])
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    lasts = np.r_[starts, len(order)][1:] - 1
    totals = np.add.reduceat(votes[order] ** 2, starts)
    ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > _MIN_TOTAL)]
    pairs = owners[matches[order[starts[ranked]]]]
    is_kept = _earlier_mentions(pairs.ravel()).reshape(-1, 2).min(axis=1) < _PER_IMAGE
    kept = ranked[is_kept, None]
    # Every other one, since a match is usually found from both of its sides.
    best = np.minimum(starts[kept] + 2 * np.arange(_N_GUESSES), lasts[kept])
    return pairs[is_kept], slots[matches[order[best]]]


def nearest_pairs(rows: np.ndarray, limits: list[float], n_jobs: int | None) -> np.ndarray:
    """Each row and its k-th neighbour, if within ``limits[k]`` by cosine, nearest pairs first."""
    distances, found = neighbor_graph(rows, len(limits), n_probes=_N_PROBES, n_jobs=n_jobs)
    near = distances <= limits
    pairs = np.sort(np.c_[np.nonzero(near)[0], found[near]][np.argsort(distances[near])], axis=1)
    return pairs[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]


def graph_of(pairs: np.ndarray, n_images: int) -> csr_array:
    ends = tuple(np.r_[pairs, pairs[:, ::-1]].T)
    return csr_array((np.ones(2 * len(pairs), bool), ends), shape=(n_images, n_images))


def components(pairs: np.ndarray, n_images: int) -> np.ndarray:
    """A number for each image, which those that a chain of pairs joins share."""
    return connected_components(graph_of(pairs, n_images), directed=False)[1].astype(np.intp)


def _matches(
    descriptors: np.ndarray, owners: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of similar regions, the earlier one first, and how much each pair counts."""
    distances, found = neighbor_graph(
        descriptors, _N_MATCHES + 1, groups=owners, n_probes=_N_PROBES, n_jobs=n_jobs
    )
    # Lowe's ratio test, made gradual: a match counts by how far it stands out from the last one.
    logs = np.log(np.minimum(distances, 1, out=distances) + 0.01, out=distances)
    # Among many copies of one picture none stands out, so a very close match always counts.
    last = np.maximum(logs[:, -1:], np.log(0.05, dtype=np.float32))
    votes = np.subtract(last, logs[:, :-1], out=logs[:, :-1])  # In place, to bound the peak memory.
    counted = votes > _MIN_VOTE
    mine = np.repeat(np.arange(len(found), dtype=np.int32), counted.sum(axis=1))
    matches = np.stack([mine, found[:, :-1][counted]], axis=1)
    matches.sort(axis=1)
    return matches, votes[counted]


def _earlier_mentions(values: np.ndarray) -> np.ndarray:
    """How often each value has occurred before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts

"""The inverted file of one part of a store: built on first use, and kept in the store's cache."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._utils import (
    LINE,
    Arrays,
    group_sums,
    one_blas_thread,
    parallel_map,
    read_only,
    row_blocks,
    sample_rows,
)
from ...pairwise import METRICS
from .._rows import Rows
from ._panels import EXTRA_WORDS, decode, empty_panels, encode, nearest_cells, put
from ._projection import Projection, project

_CELL_ROWS, _MAX_CELLS = 48, 4096
_TRAINING_ROWS, _ROUNDS = 32, 5  # Of k-means: the rows for each cell, and the iterations.
_BLOCK = 1024


class Cells(NamedTuple):
    """Panels of the cells' centres, and of their rows: cell c has those from ``starts[c]`` on."""

    centres: np.ndarray
    starts: np.ndarray
    panels: np.ndarray

    def hold(self, n_rows: int, width: int) -> bool:
        """Whether the scan, which checks no bounds, stays inside these arrays and the rows."""
        shape = width // 8 + EXTRA_WORDS, LINE
        return (
            all(a.shape[1:] == shape and a.dtype == np.uint32 for a in (self.centres, self.panels))
            and self.starts.shape == (len(self.centres) * LINE + 1,)
            and self.starts[0] == 0 <= np.diff(self.starts).min()
            and self.starts[-1] == len(self.panels)
        )


def open_part(store: Rows, span: range, n_jobs: int | None) -> tuple[Projection, Cells]:
    build = partial(_build, store, span, n_jobs)
    projection, cells = _unpacked(store.cached("inverted file", span, build))
    if not (
        projection.holds(store.n_features) and cells.hold(len(span), projection.basis.shape[1])
    ):
        return _unpacked(build())
    return projection, cells


def _unpacked(stored: Arrays) -> tuple[Projection, Cells]:
    projection = Projection(*(stored[name] for name in Projection._fields))
    return projection, Cells(*(stored[name] for name in Cells._fields))


def _build(store: Rows, span: range, n_jobs: int | None) -> Arrays:
    def take(rows: np.ndarray) -> np.ndarray:
        taken = store.take(span.start + rows)
        store.release(span[rows[0] : rows[-1] + 1])
        return read_only(taken)

    def projected(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return project(METRICS.index(store.metric), take(rows), tuple(map(read_only, projection)))

    def code(block: slice) -> None:
        vectors, steps = projected(np.arange(block.start, block.stop))
        cells[block] = nearest_cells(vectors, steps, centre_panels)
        records[block] = encode(vectors, steps, centres, cells[block])

    sampled = sample_rows(len(span), np.clip(2**22 // store.n_features, 512, 8192))
    sample = np.vstack([take(sampled[block]) for block in _blocks(len(sampled))])
    with one_blas_thread():  # Its rounding would otherwise change the cells with the thread count.
        projection = Projection.fit(sample, store.metric)
    n_cells = int(np.clip(len(span) // _CELL_ROWS, 1, _MAX_CELLS))
    training = sample_rows(len(span), _TRAINING_ROWS * n_cells, 1)
    parts = parallel_map(projected, [training[b] for b in _blocks(len(training))], n_jobs=n_jobs)
    centres, centre_panels = _k_means(parts, n_cells, n_jobs)
    del sample, parts

    cells = np.empty(len(span), np.int32)
    records = np.empty((len(span), centre_panels.shape[1]), np.uint32)
    parallel_map(code, _blocks(len(span)), n_jobs=n_jobs)
    records[:, -1] = np.arange(len(span))
    return projection._asdict() | _by_cell(records, cells, centre_panels)._asdict()


def _blocks(n_rows: int) -> list[slice]:
    return row_blocks(n_rows, 0, max_rows=_BLOCK)


def _k_means(
    parts: list[tuple[np.ndarray, np.ndarray]], n_cells: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's algorithm on blocks of projected rows: the centres as coded, and their panels."""
    vectors, steps = (np.concatenate(column) for column in zip(*parts, strict=True))
    chosen = sample_rows(len(steps), n_cells, 2)
    means = vectors[chosen] * steps[chosen, None]
    for _ in range(_ROUNDS):
        assign = partial(_nearest_cells, _coded_centres(means)[1])
        found = parallel_map(assign, parts, n_jobs=n_jobs)
        sums, sizes = np.zeros_like(means), np.bincount(np.concatenate(found), minlength=n_cells)
        errors = []
        for (block, block_steps), cells in zip(parts, found, strict=True):
            rows = block * block_steps[:, None]
            present, groups = np.unique(cells, return_inverse=True)
            sums[present] += group_sums(rows, groups, len(present))
            rows -= means[cells]
            errors.append(np.einsum("ij,ij->i", rows, rows))
        means[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
        # An empty cell moves to a row that lies far from its centre, where a search would miss it.
        far = np.argsort(-np.concatenate(errors), kind="stable")[: np.count_nonzero(sizes == 0)]
        means[sizes == 0] = vectors[far] * steps[far, None]
    return _coded_centres(means)


def _nearest_cells(centres: np.ndarray, part: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return nearest_cells(*part, centres)


def _coded_centres(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = np.maximum(np.abs(means).max(axis=1), 1e-19) / np.float32(127)
    vectors = np.rint(means / steps[:, None]).astype(np.int8)
    records = encode(vectors, steps, np.zeros_like(means[:1]), np.zeros(len(means), np.int32))
    panels = empty_panels(-(-len(means) // LINE), records.shape[1])
    put(panels, np.arange(len(means)), records)
    return decode(records), panels


def _by_cell(records: np.ndarray, cells: np.ndarray, centres: np.ndarray) -> Cells:
    sizes = np.bincount(cells, minlength=len(centres) * LINE)
    starts = np.r_[0, np.cumsum(-(-sizes // LINE))]
    order = np.argsort(cells, kind="stable")
    shifts = starts[:-1] * LINE - (np.cumsum(sizes) - sizes)
    panels = empty_panels(starts[-1], records.shape[1])
    for block in _blocks(len(order)):
        rows = order[block]
        put(panels, np.arange(block.start, block.stop) + shifts[cells[rows]], records[rows])
    centres[:, -2].view(np.float32)[sizes.reshape(-1, LINE) == 0] = np.inf  # Never to be scanned.
    return Cells(centres, starts, panels)

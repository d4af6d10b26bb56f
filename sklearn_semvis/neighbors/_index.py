"""The shortlist index: built on first use, and kept in the pool's cache."""

import math
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from .._utils import Arrays, one_blas_thread, parallel_map, row_blocks, sample_rows
from ._codes import Codes, Encoder
from ._rows import Rows
from ._scan import Panels
from ._tasks import PART_ROWS, Run, parts
from ._top_k import smallest
from ._trial import DEPTHS, measure_codes, search_trial


class Index(NamedTuple):
    """What a search needs besides the codes of the rows.

    ``sample`` holds the codes of random rows. The j-th lowest score among them is a limit that
    about ``j * stride`` rows of the pool pass, so each shard is searched without the others.
    ``lengths`` holds the shortlist that reached the recall at each of the trial depths, and
    ``margin`` is several standard errors of the distances that scores imply.
    """

    encoder: Encoder
    sample: Panels
    n_sampled: int
    stride: float
    lengths: np.ndarray
    margin: float

    def length_for(self, count: int) -> float:
        measured = self.lengths[DEPTHS[:-1].searchsorted(count)]
        return float(measured * max(1, count / DEPTHS[-1]))

    def encode(self, X: np.ndarray, metric: str, n_jobs: int | None) -> Codes:
        def encode_block(block: slice) -> Codes:
            # In float32, BLAS's rounding would now and then change a code with the batch's size.
            return self.encoder.encode(X[block].astype(np.float64), metric)

        blocks = row_blocks(len(X), 1, max_rows=128)
        return Codes.joined(parallel_map(encode_block, blocks, n_jobs=n_jobs))

    def limits(self, weights: np.ndarray, lengths: list[float], n_jobs: int | None) -> np.ndarray:
        """For each query, the scores that about ``lengths`` rows of the pool reach."""
        ranks = [min(math.ceil(length / self.stride), self.n_sampled) - 1 for length in lengths]

        def select(block: slice) -> np.ndarray:
            scores = self.sample.scores(weights[block])[:, : self.n_sampled]
            return np.sort(smallest(scores, max(ranks) + 1)).take(ranks, axis=1)

        blocks = row_blocks(len(weights), 1, max_rows=max(8, 2**19 // self.n_sampled))
        return np.vstack(parallel_map(select, blocks, n_jobs=n_jobs))


def _encoder(store: Rows) -> Encoder:
    def fit() -> Arrays:
        sample = store.take(
            sample_rows(len(store), np.clip(2**23 // store.n_features, 256, 4096), 0)
        )
        with one_blas_thread():  # NumPy's and SciPy's BLAS threads would compete for the cores.
            return Encoder.fit(sample, store.metric)._asdict()

    return Encoder(**store.cached("shortlist encoder", range(len(store)), fit))


def codes_of_part(store: Rows, number: int, n_jobs: int | None = 1) -> Panels:
    """The codes of the ``PART_ROWS`` rows from ``number * PART_ROWS`` on."""
    part = parts(len(store))[number]

    def encode() -> Arrays:
        encoder = _encoder(store)
        panels = Panels.empty(len(part), encoder.basis.shape[1])
        step = max(64, 2**19 // store.n_features)

        # The blocks ignore where shards end, so that the codes do not depend on that.
        def put(start: int) -> None:
            runs = [rows for _, rows in store.read(range(start, min(start + step, part.stop)))]
            rows = runs[0] if len(runs) == 1 else np.vstack(runs)
            panels.put(start - part.start, encoder.encode(rows, store.metric))

        parallel_map(put, part[::step], n_jobs=n_jobs)
        return panels._asdict()

    return _checked(store, store.cached("shortlist codes", part, encode), len(part)) or Panels(
        **encode()
    )


def _checked(store: Rows, stored: Arrays, n_rows: int) -> Panels | None:
    """The scan checks no bounds, and a cache may have come with a pool from elsewhere."""
    panels = Panels(stored["codes"], stored["norms"])
    return panels if panels.holds(n_rows, _encoder(store).basis.shape[1]) else None


def codes_at(store: Rows, rows: np.ndarray) -> Codes:
    """The codes of some rows, given in rising order."""
    numbers = rows // PART_ROWS
    return Codes.joined(
        codes_of_part(store, n).take(rows[numbers == n] % PART_ROWS) for n in np.unique(numbers)
    )


def _store_part(store: Rows, n_jobs: int | None, number: int) -> None:
    codes_of_part(store, number, n_jobs)  # The codes stay in the cache, and are not sent back.


def open_index(store: Rows, run: Run) -> Index:
    stored = store.cached("shortlist index", range(len(store)), partial(_build, store, run))
    if _checked(store, stored, int(stored["n_sampled"][0])) is None:
        stored = _build(store, run)
    n_sampled, sample = int(stored["n_sampled"][0]), Panels(stored["codes"], stored["norms"])
    measured = stored["lengths"], float(stored["margin"][0])
    return Index(_encoder(store), sample, n_sampled, len(store) / n_sampled, *measured)


def _build(store: Rows, run: Run) -> Arrays:
    run = Run(run.n_jobs, run.progress and "Indexing the pool")
    n_parts = len(parts(len(store)))
    local_jobs = run.n_jobs if n_parts == 1 else 1  # A larger pool's parts may go to a cluster.
    # The encoder is fitted on one thread, which leaves the others for the trial.
    steps: list[Any] = [partial(_encoder, store), partial(search_trial, store, run)]
    encoder, trial = parallel_map(call, steps, n_jobs=local_jobs)
    encode, remote = partial(_store_part, store, local_jobs), store.root is not None
    parallel_map(encode, range(n_parts), n_jobs=run.n_jobs, remote=remote, progress=run.progress)
    sampled = sample_rows(len(store), np.clip(len(store) // 16, 2**11, 2**17), 1)
    sample = Panels.of(codes_at(store, sampled))
    measured = measure_codes(store, encoder, partial(codes_at, store), sampled, *trial)
    return {**sample._asdict(), "n_sampled": np.array([len(sampled)]), **measured}

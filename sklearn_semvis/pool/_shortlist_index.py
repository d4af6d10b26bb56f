"""The shortlist index: built on first use, and kept in the pool's cache."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils import one_blas_thread, parallel_map, row_blocks
from ._files import DamagedPoolError
from ._search_keys import smallest
from ._search_tasks import PART_ROWS, Run, parts, pieces
from ._shortlist_codes import Codes, Encoder
from ._shortlist_scan import Panels
from ._shortlist_trial import DEPTHS, measure_codes, random_rows, search_trial

if TYPE_CHECKING:
    from ._handle import BackgroundPool

_KEY = "shortlist-4"  # A new number whenever the content changes.


class Index(NamedTuple):
    """All but the rows' codes.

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


def _encoder(pool: "BackgroundPool") -> Encoder:
    def fit() -> dict[str, np.ndarray]:
        sample = pool.take(random_rows(len(pool), np.clip(2**23 // pool.n_features, 256, 4096), 0))
        with one_blas_thread():  # NumPy's and SciPy's BLAS threads would only fight here.
            return Encoder.fit(sample, pool.metric)._asdict()

    return Encoder(**pool.cached(f"{_KEY}-encoder", fit))


def codes_of_part(pool: "BackgroundPool", number: int, n_jobs: int | None = 1) -> Panels:
    """The codes of the ``PART_ROWS`` rows from ``number * PART_ROWS`` on."""
    part = parts(len(pool))[number]

    def encode() -> dict[str, np.ndarray]:
        encoder = _encoder(pool)
        panels = Panels.empty(len(part), encoder.basis.shape[1])
        step = max(64, 2**19 // pool.n_features)

        # The blocks ignore where shards end, so that the codes do not depend on that.
        def put(start: int) -> None:
            runs = [rows for _, rows in pieces(pool, range(start, min(start + step, part.stop)))]
            rows = runs[0] if len(runs) == 1 else np.vstack(runs)
            panels.put(start - part.start, encoder.encode(rows, pool.metric))

        parallel_map(put, part[::step], n_jobs=n_jobs)
        return panels._asdict()

    return _checked(pool, Panels(**pool.cached(f"{_KEY}-codes-{number}", encode)), len(part))


def _checked(pool: "BackgroundPool", panels: Panels, n_rows: int) -> Panels:
    """The scan checks no bounds, and a cache may have come with a pool from elsewhere."""
    if not panels.holds(n_rows, _encoder(pool).basis.shape[1]):
        raise DamagedPoolError(
            f"The search index of the pool at {pool.path} is damaged. Delete the pool's cache "
            "folder: it is rebuilt when needed."
        )
    return panels


def codes_at(pool: "BackgroundPool", rows: np.ndarray) -> Codes:
    """The codes of some rows, given in rising order."""
    numbers = rows // PART_ROWS
    return Codes.joined(
        codes_of_part(pool, n).take(rows[numbers == n] % PART_ROWS) for n in np.unique(numbers)
    )


def _store_part(pool: "BackgroundPool", n_jobs: int | None, number: int) -> None:
    codes_of_part(pool, number, n_jobs)


def open_index(pool: "BackgroundPool", run: Run) -> Index:
    stored = pool.cached(f"{_KEY}-index", partial(_build, pool, run))
    n_sampled = int(stored["n_sampled"][0])
    sample = _checked(pool, Panels(stored["codes"], stored["norms"]), n_sampled)
    measured = stored["lengths"], float(stored["margin"][0])
    return Index(_encoder(pool), sample, n_sampled, len(pool) / n_sampled, *measured)


def _build(pool: "BackgroundPool", run: Run) -> dict[str, np.ndarray]:
    run = Run(run.n_jobs, run.progress and "Indexing the pool")
    n_parts = len(parts(len(pool)))
    local_jobs = run.n_jobs if n_parts == 1 else 1  # A larger pool's parts may go to a cluster.
    # The encoder is fitted on one thread, which leaves the others for the trial.
    steps: list[Any] = [partial(_encoder, pool), partial(search_trial, pool, run)]
    encoder, trial = parallel_map(lambda step: step(), steps, n_jobs=local_jobs)
    stored = parallel_map(
        partial(_store_part, pool, local_jobs),
        range(n_parts),
        n_jobs=run.n_jobs,
        remote=pool.path is not None,
        progress=run.progress,
    )
    list(stored)
    sampled = random_rows(len(pool), np.clip(len(pool) // 16, 2**11, 2**17), 1)
    sample = Panels.of(codes_at(pool, sampled))
    measured = measure_codes(pool, encoder, partial(codes_at, pool), sampled, *trial)
    return {**sample._asdict(), "n_sampled": np.array([len(sampled)]), **measured}

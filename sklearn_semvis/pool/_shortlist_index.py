"""The shortlist index: built on first use, and kept in the pool's cache."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._parallel import parallel_map, row_blocks
from ..pairwise._pair import read_only
from ..pairwise._tiles import aligned_empty
from ._search_exact import exact_search
from ._search_keys import indices_of, smallest
from ._search_tasks import PART_ROWS, Run, parts, pieces
from ._shortlist_codes import Encoder
from ._shortlist_scan import PANEL, Panels, score_all, weights_of

if TYPE_CHECKING:
    from ._handle import BackgroundPool

_KEY = "shortlist-1"  # A new number whenever the content changes.
_TRIAL_QUERIES = 96
_TRIAL_DEPTHS = np.arange(16, 1025, 16)
_TRIAL_RECALL = 0.999


class Index(NamedTuple):
    """All but the rows' codes.

    ``sample`` holds the codes of random rows. The j-th lowest score among them is a limit that
    about ``j * stride`` rows of the pool pass, so each shard is searched without the others.
    ``lengths`` holds the shortlist that reached the recall at each of the trial depths.
    """

    encoder: Encoder
    sample: Panels
    n_sampled: int
    stride: float
    lengths: np.ndarray

    def length_for(self, count: int) -> float:
        measured = self.lengths[_TRIAL_DEPTHS[:-1].searchsorted(count)]
        return float(measured * max(1, count / _TRIAL_DEPTHS[-1]))

    def limits(self, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """For each query, the scores that about ``lengths`` rows of the pool reach."""
        ranks = np.clip(np.ceil(lengths / self.stride).astype(int), 1, self.n_sampled) - 1
        limits = np.empty((len(weights), len(ranks)), np.int32)
        for block in row_blocks(len(weights), 1, max_rows=max(8, 2**18 // self.n_sampled)):
            scores = _scores(self.sample, weights[block])[:, : self.n_sampled]
            limits[block] = np.sort(smallest(scores, ranks.max() + 1))[:, ranks]
        return limits


def scan_arguments(panels: Panels, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """What both scan kernels take first: codes, norms, weights, and scratch space."""
    panel = aligned_empty(panels.codes.shape[1:], np.dtype(np.int16))
    return *map(read_only, (*panels, weights)), panel, np.empty(PANEL, np.int32)


def _scores(panels: Panels, weights: np.ndarray) -> np.ndarray:
    out = np.empty((len(weights), panels.norms.size), np.int32)
    score_all(*scan_arguments(panels, weights), out)
    return out


def _chosen(n_rows: int, count: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(count, n_rows), replace=False))


def _encoder(pool: "BackgroundPool") -> Encoder:
    def fit() -> dict[str, np.ndarray]:
        sample = pool.take(_chosen(len(pool), np.clip(2**23 // pool.n_features, 256, 8192), 0))
        return Encoder.fit(sample, pool.metric)._asdict()

    return Encoder(**pool.cached(f"{_KEY}-encoder", fit))


def codes_of_part(pool: "BackgroundPool", number: int) -> Panels:
    """The codes of the ``PART_ROWS`` rows from ``number * PART_ROWS`` on."""

    def encode() -> dict[str, np.ndarray]:
        encoder, part, codes = _encoder(pool), parts(len(pool))[number], []
        step = max(64, 2**20 // pool.n_features)
        # The blocks ignore where shards end, so that the codes do not depend on that.
        for start in part[::step]:
            runs = [rows for _, rows in pieces(pool, range(start, min(start + step, part.stop)))]
            codes.append(
                encoder.encode(runs[0] if len(runs) == 1 else np.vstack(runs), pool.metric)
            )
        return Panels.of(np.vstack(codes))._asdict()

    return Panels(**pool.cached(f"{_KEY}-codes-{number}", encode))


def codes_at(pool: "BackgroundPool", rows: np.ndarray) -> np.ndarray:
    """The codes of some rows, given in rising order."""
    numbers = rows // PART_ROWS
    return np.vstack(
        [codes_of_part(pool, n).take(rows[numbers == n] % PART_ROWS) for n in np.unique(numbers)]
    )


def _store_part(pool: "BackgroundPool", number: int) -> None:
    codes_of_part(pool, number)


def open_index(pool: "BackgroundPool", run: Run) -> Index:
    stored = pool.cached(f"{_KEY}-index", partial(_build, pool, run))
    sample, n_sampled = Panels(stored["codes"], stored["norms"]), int(stored["n_sampled"][0])
    return Index(_encoder(pool), sample, n_sampled, len(pool) / n_sampled, stored["lengths"])


def _build(pool: "BackgroundPool", run: Run) -> dict[str, np.ndarray]:
    run = Run(run.n_jobs, run.progress and "Indexing the pool")
    encoder = _encoder(pool)
    stored = parallel_map(
        partial(_store_part, pool),
        range(len(parts(len(pool)))),
        n_jobs=run.n_jobs,
        remote=pool.path is not None,
        progress=run.progress,
    )
    list(stored)
    sampled = _chosen(len(pool), np.clip(len(pool) // 16, 2**11, 2**17), 1)
    sample = Panels.of(codes_at(pool, sampled))
    lengths = _measure_lengths(pool, encoder, sample, len(sampled), run)
    return {**sample._asdict(), "n_sampled": np.array([len(sampled)]), "lengths": lengths}


def _measure_lengths(
    pool: "BackgroundPool", encoder: Encoder, sample: Panels, n_sampled: int, run: Run
) -> np.ndarray:
    """Search exactly for some of the pool's rows, and see how the codes rank their neighbours."""
    X = pool.take(_chosen(len(pool), _TRIAL_QUERIES, 2))
    neighbors = indices_of(exact_search(pool, X, min(int(_TRIAL_DEPTHS[-1]), len(pool)), run))
    distinct, places = np.unique(neighbors.ravel(), return_inverse=True)
    codes = codes_at(pool, distinct)
    weights = weights_of(encoder.encode(X, pool.metric))
    ranks = np.empty(neighbors.shape)
    for query, own in enumerate(places.reshape(neighbors.shape)):
        scores = _scores(Panels.of(codes[own]), weights[query, None])[0, : len(own)]
        sampled = np.sort(_scores(sample, weights[query, None])[0, :n_sampled])
        ranks[query] = (sampled.searchsorted(scores, "right") + 1) * len(pool) / n_sampled
    return np.array([np.quantile(ranks[:, :depth], _TRIAL_RECALL) for depth in _TRIAL_DEPTHS])

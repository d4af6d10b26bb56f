"""Search and the distance kernels beside scikit-learn.

The pool holds GIST descriptors of crops and flips of Tiny ImageNet, and the queries are Caltech-101
images. Search runs on two threads, with its index already built. ``additive_chi2_kernel`` has one
thread, and its time is scaled up from 40 of the queries. Where a row names no threads, both sides
run with their defaults.
"""

import time
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise as sklearn_pairwise
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from sklearn_semvis import BackgroundPool
from sklearn_semvis.pairwise import pairwise_distances

from . import _descriptors
from ._timing import race, seconds, speed_row

K = 400
PEERS = {
    "chi2": sklearn_pairwise.additive_chi2_kernel,
    "l1": sklearn_pairwise.manhattan_distances,
    "l2": sklearn_pairwise.euclidean_distances,
    "cosine": sklearn_pairwise.cosine_distances,
}
BRUTE_FORCE = "`additive_chi2_kernel` + `argpartition`"


def make_pool(rows, metric="chi2"):
    return BackgroundPool.from_features(rows, np.zeros(len(rows), int), metric=metric)


def brute_force(X, rows):
    return np.argpartition(-PEERS["chi2"](X, rows), K)[:, :K]


def best_alone(function):
    """For peers whose idle BLAS threads would spin on into our turn of a race."""
    time.sleep(0.2)
    return min(seconds(function) for _ in range(3))


def search_rows(X, rows):
    pool, found, times = make_pool(rows), {}, {}
    peer = seconds(partial(brute_force, X[:40], rows)) * len(X) / 40
    for algorithm in "exact", "auto":
        search = partial(pool.kneighbors, X, K, algorithm=algorithm)
        found[algorithm] = search(n_jobs=2)[1]
        times[algorithm] = race(partial(search, n_jobs=2), search, 2 if algorithm == "exact" else 7)
    work = "χ² search: 1,020 queries, 100,000 x 960, k = 400"
    yield speed_row(f"Exact {work}", BRUTE_FORCE, times["exact"][0], peer)
    recall = _descriptors.recall(found["auto"], found["exact"])
    yield speed_row(f"`auto`, at recall {recall:.5f}", BRUTE_FORCE, times["auto"][0], peer)
    for algorithm, pair in times.items():
        yield speed_row(f"`{algorithm}` search, two threads", "One thread", *pair)
    for size in 1000, 100_000:
        single = partial(make_pool(rows[:size]).kneighbors, X[:1], K)
        pair = race(single, partial(brute_force, X[:1], rows[:size]), repeats=3)
        yield speed_row(f"One query, pool of {size:,}", BRUTE_FORCE, *pair)
    for metric, size in ("l2", 1000), ("cosine", 1000), ("cosine", 20_000):
        ours = partial(make_pool(rows[:size], metric).kneighbors, X, K, n_jobs=2)
        theirs = NearestNeighbors(n_neighbors=K, metric=metric, algorithm="brute").fit(rows[:size])
        pair = best_alone(ours), best_alone(partial(theirs.kneighbors, X))
        yield speed_row(
            f"{metric} search, pool of {size:,}, two threads", "`NearestNeighbors`", *pair
        )


def kernel_rows(X, rows):
    cases = {
        "300 x 2,000 x 960": (X[:300], rows[:2000]),
        "the same, float64 in Fortran order": [
            np.asfortranarray(side, np.float64) for side in (X[:300], rows[:2000])
        ],
        "1 x 2,000 x 960": (X[:1], rows[:2000]),
        "10 x 10 x 960": (X[:10], rows[:10]),
        "1,000 x 1,000 x 8": (X[:1000, :8].copy(), rows[:1000, :8].copy()),
    }
    for metric, peer in PEERS.items():
        ours = partial(pairwise_distances, metric=metric)
        for name, sides in cases.items():
            pair = race(partial(ours, *sides), partial(peer, *sides), repeats=3)
            yield speed_row(f"{metric}, {name}", f"`{peer.__name__}`", *pair)
        with threadpool_limits(1):
            large = partial(ours, X, rows[:20_000])
            pair = race(partial(large, n_jobs=2), large, repeats=5)
        yield speed_row(f"{metric}, 1,020 x 20,000 x 960, two threads", "One thread", *pair)


def sparse_rows():
    rng = np.random.default_rng(0)
    for n_labels in 200, _descriptors.N_LABELS:
        dense = rng.multinomial(K, np.full(n_labels, 1 / n_labels), 200).astype(np.float32) / K
        ours = partial(pairwise_distances, sparse.csr_array(dense), metric="chi2")
        pair = race(ours, partial(PEERS["chi2"], dense), repeats=2)
        work = f"chi2, 200 sparse histograms of {n_labels:,} categories"
        yield speed_row(work, "`additive_chi2_kernel`", *pair)


def run():
    X, rows = _descriptors.caltech_queries(), _descriptors.rows(100_000)
    yield from search_rows(X, rows)
    yield from kernel_rows(X, rows)
    yield from sparse_rows()

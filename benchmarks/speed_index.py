"""Cosine search beside faiss: 200,000 DINOv2 patch tokens, 1,000 queries, k = 10, two threads.

Each faiss index gets the least effort that reaches a recall of 0.99 on these very queries, and the
quickest is reported, with whichever of one and two threads suits it. Ours is given ``recall=0.99``.
"""

from functools import partial

import faiss

from . import _descriptors
from ._timing import duration, one_by_one, seconds, speed_row
from .speed_search import best_alone, make_pool

K, RECALL = 10, 0.99
# With refinement. HNSW, RaBitQ and codes of more bits were slower than these 4-bit fast scans.
FAISS_SETUPS = [
    "IVF1024,PQ192x4fs",
    "IVF1024,PQ128x4fs",
    "IVF1024,PQ96x4fs",
    "IVF2048,PQ192x4fs",
    "PCAR192,IVF1024,PQ192x4fs",
]
REFINED = 4, 5, 6, 8, 12, 16
PROBED = 32, 36, 40, 44, 48, 52, 56, 64, 72, 80, 96, 128, 160, 192, 256, 320, 384, 512


def faiss_search(index, parameters, n_threads, X):
    faiss.omp_set_num_threads(n_threads)
    return index.search(X, K, params=parameters)[1]


def quickest_setting(index, X, true, selector=None):
    """A description, and the function of the threads and the queries."""
    reaching = {}
    for factor in REFINED:
        for n_probed in PROBED:
            probes = faiss.SearchParametersIVF(nprobe=n_probed, sel=selector)
            parameters = faiss.IndexRefineSearchParameters(
                k_factor=factor, base_index_params=probes
            )
            search = partial(faiss_search, index, parameters)
            if (recall := _descriptors.recall(search(2, X), true)) >= RECALL:
                reaching[f"nprobe {n_probed}, k_factor {factor}: recall {recall:.4f}"] = search
                break
    return min(reaching.items(), key=lambda item: best_alone(partial(item[1], 2, X)), default=None)


def faiss_index(factory, rows):
    """The index, and the time that it took to build."""
    faiss.omp_set_num_threads(2)
    index = faiss.index_factory(rows.shape[1], f"{factory},RFlat")
    build = seconds(partial(index.train, rows[::2].copy())) + seconds(partial(index.add, rows))
    return index, build


def race_rows(ours, searches, X, outcome):
    """Ours beside the quickest of these searches, for a batch and for one query."""
    peers = [(name, partial(search, n)) for name, search in searches.items() for n in (1, 2)]
    for work, task, count in [
        ("1,000 queries", lambda search: partial(search, X), 1),
        ("One query", lambda search: one_by_one(search, X), len(X)),
    ]:
        name, peer = min(peers, key=lambda item: best_alone(task(item[1])))
        turns = [(best_alone(task(ours)), best_alone(task(peer))) for _ in range(5)]
        pair = (min(times) / count for times in zip(*turns, strict=True))
        yield speed_row(f"{work}, {outcome}", name, *pair)


def run():
    rows, X = _descriptors.patch_tokens(200_000, 1000)
    faiss.normalize_L2(rows), faiss.normalize_L2(X)
    pool, searches = make_pool(rows, "cosine"), {}
    true = pool.kneighbors(X, K, algorithm="exact", n_jobs=2)[1]
    make_pool(rows[:5000], "cosine").kneighbors(X, K, algorithm="ivf")  # Compiles the kernels.
    ours = partial(pool.kneighbors, n_neighbors=K, recall=RECALL, n_jobs=2)
    build = seconds(partial(ours, X[:1]))
    outcome = f"built in {duration(build)}: recall {_descriptors.recall(ours(X)[1], true):.4f}"
    for factory in FAISS_SETUPS:
        index, build = faiss_index(factory, rows)
        if build < 60 and (found := quickest_setting(index, X, true)):
            searches[f"faiss `{factory},RFlat`, built in {duration(build)}, {found[0]}"] = found[1]
    yield from race_rows(ours, searches, X, outcome)

"""χ² search beside faiss and pynndescent: 1,020 queries, 100,000 x 960, k = 400, two threads.

Each peer proposes candidates from the features' square roots, and our own code re-ranks them by
χ². Each gets the shortest list that reaches the recall, and faiss the best of several set-ups.
Compilation is left out on both sides. A build is that of the index, from features in memory.
"""

import time
from functools import partial

import faiss
import numpy as np
from pynndescent import NNDescent
from sklearn.decomposition import PCA

from sklearn_semvis._utils import parallel_map
from sklearn_semvis.neighbors._search import measured_keys, unpacked

from . import _descriptors
from ._timing import one_by_one, race, seconds, speed_row
from .speed_search import K, make_pool

# Principal components, index, cells probed. The 4-bit fast scans were the quickest that we tried.
FAISS_SETUPS = [
    (96, "RR96,PQ96x4fs", None),
    (128, "RR128,PQ128x4fs", None),
    (128, "RR128,IVF256,PQ128x4fs", 80),
    (128, "RR128,IVF256,PQ128x4fs", 128),
    (128, "RR128,IVF256,SQ8", 80),
    (96, "Flat", None),
]
LENGTHS = range(400, 2001, 50)


def on_two_threads(function, X):
    halves = np.array_split(np.arange(len(X)), min(2, len(X)))
    return np.vstack(parallel_map(lambda half: function(X[half]), halves, n_jobs=2))


def rerank(pool, X, candidates):
    keys = measured_keys(pool._store(), X, candidates.astype(np.int64) % len(pool))
    return unpacked(keys[:, :K])[1]


def shortest(candidates, true, target):
    """The shortest list that holds the ``target`` share of the true neighbours, if any does."""
    enough = (n for n in LENGTHS if _descriptors.recall(candidates[:, :n], true) >= target)
    return next(enough, None)


def principal_map(rows, width):
    pca = PCA(width, random_state=0).fit(np.sqrt(rows[::10]))
    return lambda X: (np.sqrt(X) - pca.mean_) @ pca.components_.T


def faiss_searches(pool, rows, X, true):
    """For each recall, the name and search function of every set-up that reaches it."""
    searches, project = {0.99: {}, 0.999: {}}, principal_map(rows, 128)
    projected = project(rows)

    def propose(index, length, X):
        faiss.omp_set_num_threads(1)  # Its idle threads would spin against the re-ranking.
        return index.search(project(X)[:, : index.d].copy(), length)[1]

    def search(index, length, X):
        return on_two_threads(lambda half: rerank(pool, half, propose(index, length, half)), X)

    for width, factory, n_probed in FAISS_SETUPS:
        index = faiss.index_factory(width, factory)
        index.train(projected[::8, :width].copy())
        index.add(projected[:, :width].copy())
        if n_probed:
            faiss.extract_index_ivf(index).nprobe = n_probed
        candidates = propose(index, LENGTHS[-1], X)
        for target, reaching in searches.items():
            if length := shortest(candidates, true, target):
                probes = f", nprobe {n_probed}" if n_probed else ""
                name = f"faiss `PCA{width},{factory}`{probes}, list of {length:,}"
                reaching[name] = partial(search, index, length)
    return searches


def faiss_rows(pool, rows, X, true, ours):
    for target, searches in faiss_searches(pool, rows, X, true).items():
        for aim, work, task, count in [
            *(
                (aim, "1,020 queries", lambda search: partial(search, X), 1)
                for aim in sorted({target, 0.999})
            ),
            (target, "One query", lambda search: one_by_one(search, X[::20]), len(X[::20])),
        ]:
            aimed = partial(ours, recall=aim)
            work += f", `recall={aim}`" * (aim != 0.999)
            work += f": recall {_descriptors.recall(aimed(X)[1], true):.5f}"
            times = {name: race(task(aimed), task(peer), 5) for name, peer in searches.items()}
            best = min(times, key=lambda name: times[name][1])
            recall = _descriptors.recall(searches[best](X), true)
            pair = (value / count for value in times[best])
            yield speed_row(work, f"{best}: recall {recall:.4f}", *pair)


def build_and_search(rows, X):
    return seconds(partial(make_pool(rows).kneighbors, X, K, n_jobs=2))


def graph_rows(pool, rows, X, true, ours):
    make_graph = partial(NNDescent, random_state=0, n_jobs=2, parallel_batch_queries=True)
    make_graph(np.sqrt(rows[:5000])).query(np.sqrt(X[:5]))  # Compiles it.
    for name, make_map in [
        ("pynndescent", lambda: np.sqrt),
        ("pynndescent after PCA to 128", partial(principal_map, rows, 128)),
    ]:
        our_total = np.median([build_and_search(rows, X) for _ in range(3)])
        start = time.perf_counter()
        embed = make_map()
        graph = make_graph(embed(rows))
        graph.prepare()
        build = time.perf_counter() - start
        length = shortest(graph.query(embed(X[::8]), LENGTHS[-1])[0], true[::8], 0.992)

        def search(X, graph=graph, embed=embed, length=length):
            return rerank(pool, X, graph.query(embed(X), length)[0])

        start = time.perf_counter()
        found = search(X)
        total = build + time.perf_counter() - start
        beside = f"{name}, list of {length:,}: recall {_descriptors.recall(found, true):.4f}"
        yield speed_row("Build + 1,020 queries", beside, our_total, total)
        pair = race(one_by_one(ours, X[::20]), one_by_one(search, X[::20]), 3)
        yield speed_row("One query", beside, *(value / len(X[::20]) for value in pair))


def run():
    X, rows = _descriptors.caltech_queries(), _descriptors.rows(100_000)
    pool = make_pool(rows)
    true = pool.kneighbors(X, K, algorithm="exact", n_jobs=2)[1]
    ours = partial(pool.kneighbors, n_neighbors=K, n_jobs=2)
    recall = _descriptors.recall(ours(X)[1], true)
    yield from faiss_rows(pool, rows, X, true, ours)
    for row in graph_rows(pool, rows, X, true, ours):
        yield row | {"Work": f"{row['Work']}: recall {recall:.5f}"}

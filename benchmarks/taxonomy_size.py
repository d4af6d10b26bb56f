"""The paper's 14,791 categories, as seeded random physical nouns, each job in a fresh process.

Times include starting Python and making the input. The features are random: only their size counts.
"""

import time

import numpy as np

from sklearn_semvis import BackgroundPool, Taxonomy
from sklearn_semvis.experiments import analyze_hierarchy

from .memory_learners import peak

N_CATEGORIES = 14_791


def categories():
    nouns = Taxonomy.wordnet().descendants("physical_entity.n.01")
    return np.random.default_rng(0).choice(nouns, N_CATEGORIES, replace=False)


def matrix(measure):
    concepts = categories()
    Taxonomy.wordnet().distance(concepts, measure=measure, ic=dict.fromkeys(concepts, 632))


def analysis(per_category):
    X = np.random.default_rng(0).random((per_category * N_CATEGORIES, 960), np.float32)
    analyze_hierarchy(
        BackgroundPool.from_features(X, np.tile(categories(), per_category)), n_jobs=-1
    )


def run():
    for work, job, argument in [
        ("`jcn` matrix", matrix, "jcn"),
        ("`wup` matrix, the slowest", matrix, "wup"),
        ("`analyze_hierarchy`, 29,582 x 960 features, two threads", analysis, 2),
    ]:
        start = time.perf_counter()
        n_bytes = peak(job, argument)
        yield {
            "14,791 categories": work,
            "Time": f"{time.perf_counter() - start:.1f} s",
            "Peak memory": f"{n_bytes / 1e9:.2f} GB",
        }

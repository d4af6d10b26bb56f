"""
Retrieval by meaning
====================

A classifier's probabilities and a taxonomy give a distance that returns the query's own class
first, and then its relatives: a sandal finds sandals, then other shoes, and only then shirts.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
shop = sv.Taxonomy.from_paths(
    [f"all > footwear > {name}" for name in ("sandal", "sneaker", "ankle boot")]
    + [f"all > clothes > tops > {name}" for name in ("t-shirt", "shirt", "pullover", "coat")]
    + ["all > clothes > dress", "all > clothes > trouser", "all > bag"]
)
pool = sv.BackgroundPool.build(
    data.background_images, data.background_target, extractor=sv.GISTTransformer()
)
classifier = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)
models = {
    "GIST": make_pipeline(sv.GISTTransformer(), sv.DirectDistance()),
    "Neighbours": sv.ImageNetDistance(pool, method="lca_height", taxonomy=shop),
    "Classifier": sv.ImageNetDistance(
        pool, method="lca_height", taxonomy=shop, classifier=classifier
    ),
}

_, ax = plt.subplots(layout="constrained")
for name, model in models.items():
    distances = sv.DistanceTransformer(model).fit_transform(data.images)
    curve = sv.metrics.hierarchical_precision(distances, data.target, shop, k=120, summary="curve")
    ax.plot(np.arange(1, 121), curve, label=name)
ax.set(xlabel="Results, k", ylabel="Hierarchical precision at k")
ax.legend()

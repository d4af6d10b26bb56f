"""
Nearest-neighbour retrieval
===========================

``DistanceTransformer`` gives any distance to scikit-learn's neighbour models. The collection's own
labels are used only to mark the wrong results, in red.
"""

import matplotlib.pyplot as plt
from sklearn.neighbors import NearestNeighbors

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)
n_queries, n_results = 5, 8

graph = sv.DistanceTransformer(sv.ImageNetDistance(pool), output="graph", n_neighbors=n_results)
index = NearestNeighbors(n_neighbors=n_results, metric="precomputed")
index.fit(graph.fit_transform(data.images[n_queries:]))
found = n_queries + index.kneighbors(graph.transform(data.images[:n_queries]))[1]

_, axes = plt.subplots(n_queries, 1 + n_results, figsize=(9, 5.8), layout="constrained")
for query, (row, results) in enumerate(zip(axes, found, strict=True)):
    for ax, image in zip(row, [query, *results], strict=True):
        right = data.target[image] == data.target[query]
        ax.imshow(data.images[image], cmap="gray_r")
        title = "query" if image == query else data.target[image]
        ax.set_title(title, fontsize=9, color="black" if right else "red")
        ax.axis("off")
plt.show()

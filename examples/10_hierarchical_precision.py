"""
Does a search find the relatives next?
======================================

Hierarchical precision is 1 for a ranking that puts the query's class first, then its nearest
relatives in WordNet, and so on.
"""

import matplotlib.pyplot as plt

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
taxonomy = sv.Taxonomy.wordnet().subgraph(data.target_names, data.synsets)
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)
rows = gist.fit_transform(data.images)
models = {
    "GIST": sv.DirectDistance(),
    "The neighbours' categories": sv.ImageNetDistance(pool),
    "Their meaning": sv.ImageNetDistance(pool, method="jcn", mapping=data.synsets),
}

scorer = sv.hierarchical_precision_scorer(taxonomy, k=150, mapping=data.synsets)
_, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
for name, model in models.items():
    distances = model.fit(rows).pairwise_distances(rows)
    curve = sv.metrics.hierarchical_precision(
        distances, data.target, taxonomy, k=150, mapping=data.synsets, summary="curve"
    )
    ax.plot(range(1, 151), curve, label=f"{name}: mAHP {scorer(model, rows, data.target):.3f}")
ax.set(xlabel="Results, k", ylabel="HP@k")
ax.legend()
plt.show()

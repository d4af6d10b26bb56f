"""
A grid search over AUC
======================

A distance scores itself by the AUC over all pairs, so it needs only a splitter that keeps classes
apart. Each image is searched once for each descriptor, however many values of k are tried.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)

grid = {"extractor__n_blocks": [1, 2, 4], "n_neighbors": [3, 10, 30, 100, 300]}
search = GridSearchCV(sv.ImageNetDistance(pool, gist), grid, cv=sv.ClassDisjointKFold(2))
search.fit(data.images, data.target)
print(search.best_params_)

scores = search.cv_results_["mean_test_score"].reshape(3, -1)
_, ax = plt.subplots(layout="constrained")
for n_blocks, row in zip(grid["extractor__n_blocks"], scores, strict=True):
    ax.semilogx(grid["n_neighbors"], row, "o-", label=f"{n_blocks} × {n_blocks} cells")
ax.set(xlabel="Neighbours, k", ylabel="AUC on held-out classes")
ax.legend(title="GIST")
plt.show()

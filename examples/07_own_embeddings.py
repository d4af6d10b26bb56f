"""
Your own embeddings
===================

Any matrix with one row per image works, signed or not. Here it is the principal components of the
pixels; it could as well come from your own network.
"""

import matplotlib.pyplot as plt
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
background, queries = (
    images.reshape(len(images), -1) / 255 for images in (data.background_images, data.images)
)
pca = PCA(64, random_state=0).fit(background)
pool = sv.BackgroundPool.from_features(pca.transform(background), data.background_target)
embeddings = pca.transform(queries)

models = {"Cosine": sv.DirectDistance(), "Through the pool": sv.ImageNetDistance(pool, None, 50)}
figure, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    distances = model.fit(embeddings).pairwise_distances(embeddings)
    points = TSNE(metric="precomputed", init="random", random_state=0).fit_transform(distances)
    for label in data.target_names:
        ax.scatter(*points[data.target == label].T, s=14, label=label)
    ax.set(title=f"{name}: AUC {model.score(embeddings, data.target):.3f}", xticks=[], yticks=[])
figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
plt.show()

"""mAHP@250 on CIFAR-100's test set, from DINOv2-small rows and 50 labelled images a class.

Each of the 10,000 images queries all the others, under Barz and Denzler's tree. The set is cut in
two, and each half is looked up in a pool of the other, so no image's label reaches its own row.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import sklearn_semvis as sv
from tests import real_data

from ._imagenet import described
from .prediction import CLASSIFIERS, embedded, first_half


def by_taxonomy(X, y, tree, classifier, learner=None):
    half, rows = first_half(y), []
    for pooled in half, ~half:
        Z = learner.fit(X[pooled], y[pooled]).transform(X) if learner else X
        pool = sv.BackgroundPool.from_features(Z[pooled], y[pooled], metric="cosine")
        model = sv.ImageNetDistance(pool, method="lca_height", taxonomy=tree, classifier=classifier)
        rows.append(model.fit(Z[~pooled]).transform(Z[~pooled]))
    histograms = np.vstack(rows)[np.argsort(np.r_[np.flatnonzero(~half), np.flatnonzero(half)])]
    costs = tree.distance(pool.classes, measure="lca_height")
    return lambda queries: histograms[queries] @ costs @ histograms.T  # Eq. 5.


def by_imagenet(method):
    X, model = described("cifar")[0], sv.recipes.make_method("imagenet-21k")
    images = sv.distances.embed(model.set_params(method=method).fit(X), X)
    return lambda queries: images[queries].pairwise(images)


def run():
    data = sv.datasets.load_dataset(real_data.cifar100())
    tree = sv.Taxonomy.from_csv(real_data.DATA / "cifar100-tree.csv")
    X, y = embedded(data), data.target
    rankings = {
        "The cosine": lambda rows: sv.pairwise.pairwise_distances(X[rows], X, metric="cosine"),
        "Eq. 5 on neighbour counts": by_taxonomy(X, y, tree, None),
    }
    for name, classifier in CLASSIFIERS.items():
        rankings[f"Eq. 5 on probabilities: {name}"] = by_taxonomy(X, y, tree, classifier)
    deep = sv.DeepDistance(n_jobs=-1)
    layers = deep.descriptor().transform(data.images)
    tuned = GridSearchCV(LogisticRegression(), {"C": [3, 10, 30, 100]}, scoring="neg_log_loss")
    rankings["Eq. 5 on probabilities: `DeepDistance`'s rows, logistic regression"] = by_taxonomy(
        layers, y, tree, tuned, deep
    )
    for method in "histogram", "jcn":
        rankings[f"No labels: `imagenet-21k`, `{method}`"] = by_imagenet(method)
    for name, distances in rankings.items():
        score = sv.metrics.hierarchical_precision(distances, y, tree, k=250)
        yield {"Ranking by": name, "mAHP@250": f"{100 * score:.1f}"}

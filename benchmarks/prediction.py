"""The cost of `TaxonomyClassifier`'s mistakes, and its confidence, on DINOv2 rows.

A classifier is trained on the first 50 images of each class of CIFAR-100's test set, and scored on
the other 50, under Barz and Denzler's tree.
"""

import joblib
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_semvis as sv
from sklearn_semvis.metrics import mistake_severity
from tests import real_data

CLASSIFIERS = {
    "Logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "Shrunk LDA": LinearDiscriminantAnalysis("lsqr", shrinkage=0.3),
}
BATCH = 1000


def embedded(data):
    """The rows are kept in batches, so that an interrupted run resumes."""
    batches = []
    for start in range(0, len(data.images), BATCH):
        images = data.images[start : start + BATCH]
        file = real_data.CACHE / f"dinov2-{joblib.hash(images)}.npy"
        if not file.exists():
            np.save(file, sv.EmbeddingTransformer(n_jobs=2).transform(images))
        batches.append(np.load(file))
    return np.vstack(batches)


def first_half(y):
    halves = [np.flatnonzero(y == label)[: np.sum(y == label) // 2] for label in np.unique(y)]
    return np.isin(np.arange(len(y)), np.concatenate(halves))


def run():
    data = sv.datasets.load_dataset(real_data.cifar100())
    tree = sv.Taxonomy.from_csv(real_data.DATA / "cifar100-tree.csv")
    X, y, train = embedded(data), data.target, first_half(data.target)
    new, truth = X[~train], y[~train]
    for name, classifier in CLASSIFIERS.items():
        model = sv.TaxonomyClassifier(classifier, tree).fit(X[train], y[train])
        own = model.classes_[np.argsort(-model.predict_proba(new), axis=1)[:, :5]]
        tops = own, model.predict_top_k(new, 5)
        before, after = (mistake_severity(truth, top, tree) for top in tops)
        row = {
            "Classifier": name,
            "Top-five `lca_height`": f"{before:.2f} to {after:.2f} ({after / before - 1:.1%})",
            "Top-1 accuracy %": " to ".join(f"{100 * np.mean(t[:, 0] == truth):.1f}" for t in tops),
        }
        for confidence in 0.9, 0.95, 0.99:
            model.set_params(confidence=confidence).fit(X[train], y[train])
            share_of_classes = np.isin(model.predict(new), model.classes_).mean()
            row[f"At {confidence}: right % (a class %)"] = (
                f"{100 * model.score(new, truth):.1f} ({100 * share_of_classes:.0f})"
            )
        yield row

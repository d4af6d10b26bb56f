"""Brust and Denzler's V5: how often a classifier takes one class for another."""

from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, is_classifier
from sklearn.decomposition import PCA
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags

from ..._utils import in_label_order

SHRINKAGE = 0.3
MAX_FEATURES = 2048  # The discriminant's cost is cubic in them, so wider rows go through PCA.
PCA_COMPONENTS = 512


class ShrunkDiscriminant(ClassifierMixin, BaseEstimator):
    """Linear discriminant analysis with equal priors and a shrunk, pooled covariance.

    scikit-learn's LDA forms one covariance per class, which takes minutes for a thousand classes.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        shares = (1 / counts[codes]).astype(X.dtype)
        means = sparse.csr_array((shares, (codes, np.arange(len(X))))) @ X
        residuals = X - means[codes]
        covariance = (residuals.T @ residuals).astype(np.float64) / len(X)
        ridge = SHRINKAGE * (covariance.diagonal().mean() or 1)
        covariance = (1 - SHRINKAGE) * covariance + ridge * np.eye(len(covariance))
        self.coef_ = linalg.cho_solve(linalg.cho_factor(covariance), means.T).T
        self.intercept_ = -(self.coef_ * means).sum(axis=1) / 2
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[(X @ self.coef_.T.astype(X.dtype) + self.intercept_).argmax(axis=1)]


class _Reduction(TransformerMixin, BaseEstimator):
    """PCA to as many components as a training fold allows."""

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        n_components = min(PCA_COMPONENTS, len(X))
        self.pca_ = PCA(n_components, svd_solver="randomized", random_state=0).fit(X)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.pca_.transform(X)


def default_classifier(features: np.ndarray) -> Pipeline:
    """A fast linear classifier that suits ``features``."""
    # Square roots make histograms and filter energies about Gaussian.
    steps = [FunctionTransformer(np.sqrt)] if features.min() >= 0 else []
    steps.append(StandardScaler())
    if features.shape[1] > MAX_FEATURES:
        steps.append(_Reduction())
    return make_pipeline(*steps, ShrunkDiscriminant())


def check_classifier(classifier: Any) -> None:
    """Refuse anything but a classifier now, and not after the slow part of the study."""
    if isinstance(classifier, type) or not (
        hasattr(classifier, "__sklearn_tags__") and is_classifier(classifier)
    ):
        raise ValueError(
            "classifier must be a scikit-learn classifier, such as LogisticRegression(), not "
            f"{classifier!r}. Give confusion matrices as confusions=."
        )


def reads_images(model: Any) -> bool:
    """Whether the first estimator that would see the data takes images, not rows of features."""
    if isinstance(model, Pipeline):
        return reads_images(next(s for _, s in model.steps if s not in (None, "passthrough")))
    if hasattr(model, "transformer_list"):
        return reads_images(model.transformer_list[0][1])
    if inner := getattr(model, "estimators", None):  # Voting and stacking models have these.
        return reads_images(inner[0][1])
    if getattr(model, "estimator", None) is not None:
        return reads_images(model.estimator)
    return hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.three_d_array


def cross_validated_rates(
    classifier: Any, X: Any, classes: np.ndarray, codes: np.ndarray, cv: Any, seed: int
) -> np.ndarray:
    """The row-normalised confusion matrix of the held-out predictions."""
    if isinstance(cv, int | np.integer):
        # The folds are stratified. StratifiedKFold would object to classes with too few images.
        order = np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))
        cv = PredefinedSplit(np.argsort(order) % cv)
    predicted = np.searchsorted(classes, cross_val_predict(classifier, X, classes[codes], cv=cv))
    n = len(classes)
    return _rates(np.bincount(codes * n + predicted, minlength=n * n).reshape(n, n))


def check_confusions(confusions: Any, classes: np.ndarray) -> np.ndarray:
    """Sum a user's confusion matrices, and normalise the rows, in the order of ``classes``."""
    several = isinstance(confusions, list | tuple) and confusions and np.ndim(confusions[0]) == 2
    given = [_in_class_order(m, classes) for m in (confusions if several else [confusions])]
    shape = (len(classes), len(classes))
    if wrong := [m.shape for m in given if m.shape[-2:] != shape or m.ndim > 3]:
        raise ValueError(
            f"confusions must be one or more matrices of shape {shape}, with a row and a column "
            f"for each class in sorted order, as confusion_matrix gives them; got {wrong[0]}."
        )
    stack = np.concatenate([m.reshape(-1, *shape) for m in given])
    if not (np.isfinite(stack) & (stack >= 0)).all():
        raise ValueError(
            "confusions must hold counts or rates: no negative, NaN or infinite value."
        )
    total = stack.sum(axis=0)
    if unseen := classes[total.sum(axis=1) == 0].tolist():
        raise ValueError(
            f"The confusions' rows for {unseen[:5]} are all zero. Put the true classes in the "
            "rows, and test the classifier on every class."
        )
    return _rates(total)


def _in_class_order(matrix: Any, classes: np.ndarray) -> np.ndarray:
    # pd.crosstab has no column for a class that is never predicted.
    matrix = in_label_order(matrix, classes.tolist(), "confusions", fill=0)
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def _rates(counts: np.ndarray) -> np.ndarray:
    """Normalise each row. With raw counts, a large class would seem to resemble every other."""
    return counts / counts.sum(axis=1, keepdims=True)

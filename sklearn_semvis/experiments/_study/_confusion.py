"""Brust and Denzler's V5: how often a classifier takes one class for another."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.decomposition import PCA
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags

from ..._utils import class_means, in_label_order
from .._correlation import aggregate
from .._sample import MIN_CLASSES, Sample, at, shuffled_by_class
from ._descriptors import mean_similarity, places_in_class
from ._visual import Measure, Pairs

SHRINKAGE = 0.3
MAX_FEATURES = 2048  # The discriminant's cost is cubic in them, so wider rows go through PCA.
PCA_COMPONENTS = 512
MAX_SEPARATE_PAIRS = 1_000_000
MIN_CLASS_SIZE = 3  # For H2: one image to compare, one to train on and one to test.

Folds: TypeAlias = int | BaseCrossValidator


class ShrunkDiscriminant(ClassifierMixin, BaseEstimator):
    """Linear discriminant analysis with equal priors and a shrunk, pooled covariance.

    scikit-learn's LDA forms one covariance per class, which takes minutes for a thousand classes.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        pca = PCA(min(PCA_COMPONENTS, len(X)), svd_solver="randomized", random_state=0)
        self.reduction_ = (pca if X.shape[1] > MAX_FEATURES else FunctionTransformer()).fit(X)
        X = self.reduction_.transform(X)
        means = class_means(X, codes).astype(X.dtype)
        residuals = X - means[codes]
        covariance = (residuals.T @ residuals).astype(np.float64) / len(X)
        ridge = SHRINKAGE * (covariance.diagonal().mean() or 1)
        covariance = (1 - SHRINKAGE) * covariance + ridge * np.eye(len(covariance))
        self.coef_ = linalg.cho_solve(linalg.cho_factor(covariance), means.T).T
        self.intercept_ = -(self.coef_ * means).sum(axis=1) / 2
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        X = self.reduction_.transform(X)
        return self.classes_[(X @ self.coef_.T.astype(X.dtype) + self.intercept_).argmax(axis=1)]


def default_classifier(features: np.ndarray) -> Pipeline:
    """A fast linear classifier that suits ``features``."""
    # Square roots make histograms and filter energies about Gaussian.
    roots = [FunctionTransformer(np.sqrt)] if features.min() >= 0 else []
    return make_pipeline(*roots, StandardScaler(), ShrunkDiscriminant())


def check_classifier(classifier: object) -> None:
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
    classifier: BaseEstimator, X: ArrayLike, sample: Sample, cv: Folds, seed: int
) -> np.ndarray:
    """The row-normalised confusion matrix of the held-out predictions."""
    classes, codes = sample.classes, sample.codes
    if isinstance(cv, int | np.integer):
        # The folds are stratified. StratifiedKFold would object to classes with too few images.
        order = shuffled_by_class(codes, np.random.default_rng(seed))
        cv = PredefinedSplit(np.argsort(order) % cv)
    predicted = np.searchsorted(classes, cross_val_predict(classifier, X, classes[codes], cv=cv))
    n = len(classes)
    return _rates(np.bincount(codes * n + predicted, minlength=n * n).reshape(n, n))


class Confusions(NamedTuple):
    """The ``rates`` on all the images, and what makes the test of H2 valid.

    H2 says that classes which look alike are confused. Two classes whose images happen to be alike
    are also confused on those images, so with one set of images and random labels, H2 would be
    significant far too often. So the ``separate`` confusions are among two thirds of each class,
    and looks are judged on the other ``third``. With too few images they are empty, and for a
    user's own rates None.
    """

    rates: np.ndarray
    separate: np.ndarray | None = None
    third: Sample | None = None

    @classmethod
    def of(cls, classifier: BaseEstimator, X: Any, sample: Sample, cv: Folds, seed: int) -> Self:
        rates = cross_validated_rates(classifier, X, sample, cv, seed)
        large = np.bincount(sample.codes) >= MIN_CLASS_SIZE
        if large.sum() < MIN_CLASSES:
            return cls(rates, np.eye(0))
        is_third, is_large = places_in_class(sample.codes, seed)[0] % 3 == 0, large[sample.codes]
        rest = sample[rows := np.flatnonzero(is_large & ~is_third)]
        n_folds = cv if isinstance(cv, int | np.integer) else 5  # A splitter may need all the rows.
        part = cross_validated_rates(classifier, at(X, rows), rest, n_folds, seed)
        return cls(rates, (part + part.T) / 2, sample[is_large & is_third])

    @property
    def symmetric(self) -> np.ndarray:
        """The paper's V5."""
        return (self.rates + self.rates.T) / 2

    def looks_by_measures(
        self, sample: Sample, measures: list[Measure], seed: int
    ) -> np.ndarray | None:
        """The mean of V1 to V4, on the third of each class that is set aside."""
        if not self.third:
            return self.separate
        rows = np.isin(sample.rows, self.third.rows)
        rng = places_in_class(sample.codes, seed)[1]
        pairs = Pairs.choose(self.third.codes, MAX_SEPARATE_PAIRS, rng)
        on_third = (measure._replace(items=measure.items[rows]) for measure in measures)
        return aggregate({measure.name: pairs.class_means(measure) for measure in on_third})

    def looks_by_rows(self, sample: Sample, described: np.ndarray) -> np.ndarray | None:
        """The similarity of the classes' mean rows, on the third that is set aside."""
        if not self.third:
            return self.separate
        rows = np.isin(sample.rows, self.third.rows)
        return mean_similarity(described[rows], sample[rows].codes)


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

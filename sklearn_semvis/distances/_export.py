"""A fitted model as steps that an index can store, with scikit-learn's estimators translated."""

import os
from copy import copy

import numpy as np
from sklearn import decomposition, preprocessing, random_projection
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion

from .._utils import row_blocks, unwrap
from ..descriptors import FusedTransformer, to_plain
from ._base import BaseDistance, StepTransformer, is_built_in
from ._pipelines import model_steps, unwrap_distance
from ._plain import Comparison, PlainDistance, Step, own_comparison, own_step, step

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_AFFINE = (
    LinearDiscriminantAnalysis,
    NeighborhoodComponentsAnalysis,
    decomposition.IncrementalPCA,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
_SOFTMAX_OF_AFFINE = LinearDiscriminantAnalysis, LogisticRegression, LogisticRegressionCV


def plain_distance(model: BaseEstimator) -> PlainDistance:
    """A fitted distance, or a pipeline or search that ends in one, in the form that is stored."""
    distance = unwrap_distance(model)[1]
    distance._check_fitted()
    steps = _translated(model_steps(model))
    comparison = _translated_comparison(own_comparison(distance))
    terms = comparison.get("terms", [])
    metrics = {term["comparison"]["metric"] if term["weight"] > 0 else None for term in terms}
    # These two grow in proportion to their rows, so their sum is one metric, and can be searched.
    if metrics in ({"chi2"}, {"l1"}):
        scales = [np.full(t["stop"] - t["start"], t["weight"], np.float32) for t in terms]
        steps.append(step("multiply", values=np.concatenate(scales)))
        comparison = terms[0]["comparison"]
    return PlainDistance(steps, comparison)


def _translated_comparison(comparison: Comparison) -> Comparison:
    match comparison:
        case {"distance": distance} if type(distance)._pairwise is BaseDistance._pairwise:
            return _translated_comparison(distance._comparison())
        case {"terms": terms}:
            terms = [t | {"comparison": _translated_comparison(t["comparison"])} for t in terms]
            return comparison | {"terms": terms}
        case {"matrix": matrix}:
            return comparison | {"matrix": matrix.toarray()}
    return comparison


def _translated(steps: list[Step]) -> list[Step]:
    """The same steps, with each call of an estimator replaced by its arithmetic, if it is known."""
    found = []
    for each in steps:
        match each:
            case {"estimator": estimator, "method": method}:
                leading, last = unwrap(estimator)
                found += [s for transformer in leading for s in _steps_of(transformer, "transform")]
                found += _steps_of(last, method)
            case {"descriptor": network}:
                found.append(each | {"descriptor": _describing(network)["descriptor"]})
            case {"branches": branches}:
                found.append(each | {"branches": list(map(_translated, branches))})
            case _:
                found.append(each)
    return found


def _steps_of(estimator: BaseEstimator, method: str) -> list[Step]:
    kind = type(estimator)
    if method in ("decision_function", "predict_proba"):
        return _classifier_steps(estimator, method)
    if kind is FusedTransformer:
        return [step("describe each", branches=[[_describing(n)] for n in estimator.parts()])]
    if to_plain(estimator) is not None:
        return [_describing(estimator)]
    if isinstance(estimator, StepTransformer) and is_built_in(estimator):
        steps = estimator._steps if method == "_rows" else estimator._transform_steps()
        extractor = estimator._extractor()
        return _translated(steps if extractor is None else [own_step(extractor), *steps])
    if kind is FeatureUnion:
        weights = estimator.transformer_weights or {}
        branches = [
            [own_step(part)] * (part != "passthrough")
            + [step("multiply", values=float(weights.get(name, 1)))]
            for name, part in estimator.transformer_list
            if part != "drop"
        ]
        return _translated([step("join", branches=branches)])
    if kind is preprocessing.Normalizer and estimator.norm == "l2":
        return [step("unit")]
    if kind is preprocessing.FunctionTransformer and estimator.func in (None, np.sqrt):
        return [] if estimator.func is None else [step("root")]
    if kind in _SCALERS and not getattr(estimator, "clip", False):
        zero, one = _probe(estimator, np.repeat([[0.0], [1.0]], estimator.n_features_in_, 1))
        return [step("multiply", values=one - zero), step("add", values=zero)]
    if kind in _AFFINE:
        width = estimator.n_features_in_
        zero = _probe(estimator, np.zeros((1, width)))[0]
        units = (np.eye(b.stop - b.start, width, b.start) for b in row_blocks(width, 64 * width))
        axes = np.vstack([_probe(estimator, block) - zero for block in units]).T
        return [step("project", axes=axes), step("add", values=zero)]
    return [own_step(estimator, "transform" if method == "describe" else method)]


def _classifier_steps(classifier: BaseEstimator, method: str) -> list[Step]:
    if type(classifier) not in _SOFTMAX_OF_AFFINE:
        return [own_step(classifier, method)]
    axes, offsets = classifier.coef_, np.atleast_1d(classifier.intercept_)
    if len(axes) == 1:  # With two classes, the first one's score is zero.
        axes, offsets = np.pad(axes, [(1, 0), (0, 0)]), np.pad(offsets, (1, 0))
    scores = [step("project", axes=axes), step("add", values=offsets)]
    return scores if method == "decision_function" else [*scores, step("softmax")]


def _describing(descriptor: BaseEstimator) -> Step:
    if hasattr(descriptor, "pinned"):  # A network keeps its weights and its precision.
        descriptor = descriptor.pinned()
        if os.path.isdir(descriptor.model):  # It must be found from any directory.
            descriptor.set_params(model=os.path.abspath(descriptor.model))
        return step("describe", descriptor=descriptor, checksum=descriptor.checksum_)
    return step("describe", descriptor=descriptor)


def _probe(transformer: BaseEstimator, X: np.ndarray) -> np.ndarray:
    """``transform`` of an array. An affine map is read off its values, whatever its options."""
    bare = copy(transformer)
    vars(bare).pop("feature_names_in_", None)
    return np.asarray(bare.transform(X))

"""The plain form of the transformers that may come before a distance, or inside one."""

import os
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion

from ..._utils import row_blocks, unwrap, with_options
from ...descriptors import to_plain
from ._step import Step, own_step, step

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
_PACKAGE = __name__.partition(".")[0]


def is_built_in(estimator: Any) -> bool:
    """A user's subclass is not, since it may compute something other than its base class does."""
    return type(estimator).__module__.partition(".")[0] == _PACKAGE


def transformer_steps(*transformers: Any) -> list[Step]:
    """The steps of fitted transformers or pipelines, in turn. None stands for no step."""
    steps: list[Step] = []
    for given in filter(lambda each: each is not None and each != "passthrough", transformers):
        leading, last = unwrap(given)
        steps += [each for transformer in [*leading, last] for each in _steps(transformer)]
    return steps


def linear_classifier_steps(classifier: Any) -> list[Step] | None:
    """The steps to scores whose softmax is ``predict_proba``, if it is known to be of that form."""
    leading, last = unwrap(classifier)
    if type(last) not in _SOFTMAX_OF_AFFINE:
        return None
    axes, offsets = last.coef_, np.atleast_1d(last.intercept_)
    if len(axes) == 1:  # With two classes, the first one's score is zero.
        axes, offsets = np.pad(axes, [(1, 0), (0, 0)]), np.pad(offsets, (1, 0))
    return [*transformer_steps(*leading), step("project", axes=axes), step("add", values=offsets)]


def _steps(transformer: Any) -> list[Step]:
    kind = type(transformer)
    if to_plain(transformer) is not None:
        return [_describing(transformer)]
    if is_built_in(transformer) and hasattr(kind, "_plain_steps"):
        return transformer._plain_steps()
    if kind is FeatureUnion:
        weights = transformer.transformer_weights or {}
        branches = [
            [*transformer_steps(part), step("multiply", values=float(weights.get(name, 1)))]
            for name, part in transformer.transformer_list
            if part != "drop"
        ]
        return [step("join", branches=branches)]
    if kind is preprocessing.Normalizer and transformer.norm == "l2":
        return [step("unit")]
    if kind is preprocessing.FunctionTransformer and transformer.func in (None, np.sqrt):
        return [] if transformer.func is None else [step("root")]
    if kind in _SCALERS and not getattr(transformer, "clip", False):
        zero, one = _probe(transformer)(np.repeat([[0.0], [1.0]], transformer.n_features_in_, 1))
        return [step("multiply", values=one - zero), step("add", values=zero)]
    if kind in _AFFINE:
        transform, width = _probe(transformer), transformer.n_features_in_
        zero = transform(np.zeros((1, width)))[0]
        units = (np.eye(b.stop - b.start, width, b.start) for b in row_blocks(width, 64 * width))
        axes = np.vstack([transform(block) - zero for block in units]).T
        return [step("project", axes=axes), step("add", values=zero)]
    return [own_step(transformer.transform)]


def _describing(descriptor: Any) -> Step:
    if os.path.isdir(getattr(descriptor, "model", "")):  # It must be found from any directory.
        descriptor = with_options(descriptor, model=os.path.abspath(descriptor.model))
    weights = {"checksum": descriptor.checksum()} if hasattr(descriptor, "checksum") else {}
    return step("describe", descriptor=descriptor, **weights)


def _probe(transformer: Any) -> Callable[[np.ndarray], np.ndarray]:
    """``transform`` on plain arrays. An affine map is read off its values, whatever its options."""
    bare = copy(transformer)
    vars(bare).pop("feature_names_in_", None)
    return lambda X: np.asarray(bare.transform(X))

"""A model's plain form gives the model's own distances, also after it has been stored."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, Normalizer, StandardScaler

import sklearn_semvis as sv
from sklearn_semvis.distances import PlainDistance, embed, plain_distance
from sklearn_semvis.pairwise import pairwise_distances
from tests.distances.test_contract import MODELS, POOL, SPECIAL, TREE, X, labelled, y
from tests.networks import python
from tests.pool.helpers import pictures

LDA, direct = LinearDiscriminantAnalysis(), sv.DirectDistance()
SCALED = make_pipeline(StandardScaler(), LogisticRegression())
STORABLE = {
    **{repr(model): model for model in MODELS if not isinstance(model, sv.DeepDistance)},
    # A subclass is not stored. test_pretrained.py stores the distance of ImageNet's classifier.
    **{name: model for name, model in SPECIAL.items() if name != "network"},
    "signed": sv.MaxMarginDistance(C=100, positive=False),
    "signed l2": sv.MaxMarginDistance("l2", C=100, positive=False),
    "narrow lmnn": sv.LMNN(n_components=3),
    "projected": sv.ImageNetDistance(POOL, projection=sv.PoolProjection(), exclude_copies=False),
    "soft eq. 5": sv.ImageNetDistance(POOL, method="jcn", taxonomy=TREE, classifier=SCALED),
    "own categories": sv.ImageNetDistance(classifier=LDA),
    "two categories": sv.ImageNetDistance(
        sv.BackgroundPool.from_features(*labelled(5, 2, 40)), classifier=LDA
    ),
    "one metric": sv.CombinedDistance([("a", direct), ("b", SPECIAL["pool"])], weights=[1, 2]),
    "mixed": sv.CombinedDistance(
        [("a", sv.DirectDistance("cosine")), ("b", SPECIAL["jcn"]), ("c", SPECIAL["energy"])],
        weights=[1, 2, 3],
    ),
    "scikit-learn": make_pipeline(
        FunctionTransformer(np.sqrt),
        make_union(MinMaxScaler(), PCA(4, whiten=True), LDA).set_params(
            transformer_weights={"pca": 2}
        ),
        Normalizer(),
        "passthrough",
        sv.LMNN(),
        direct,
    ),
}


class Doubled(sv.DirectDistance):
    def _embed(self, X):
        return 2 * X


class Largest(sv.DirectDistance):
    def _pairwise(self, first, second=None):
        return np.abs(first[:, None] - (first if second is None else second)).max(axis=2)


OWN = {
    "function": make_pipeline(FunctionTransformer(np.log), direct),
    "classifier": sv.ImageNetDistance(POOL, classifier=GaussianNB()),
    "rows": Doubled(),
    "comparison": Largest(),
}
NEW = labelled(7)[0].astype(np.float32)


def own_distances(model):
    return sv.image_distances(model, NEW[:20], NEW)


def restored(model):
    record, arrays, pools = plain_distance(model).stored()
    assert not any(array.dtype.hasobject for array in arrays.values())
    return PlainDistance.restore(json.loads(json.dumps(record)), arrays, pools.get)


def assert_agree(plain, expected, images=NEW):
    rows = plain.rows(images)
    tolerance = 2e-5 * np.abs(expected).max()
    assert_allclose(plain.between(rows[:20], rows), expected, atol=tolerance)
    if plain.ranking_metric:
        queries = plain.ranking_queries(rows[:20])
        order = pairwise_distances(queries, rows, metric=plain.ranking_metric).argsort()
        assert_allclose(np.take_along_axis(expected, order, 1), np.sort(expected), atol=tolerance)


@pytest.mark.parametrize("name", STORABLE)
def test_a_stored_model_gives_the_same_distances(name):
    model = clone(STORABLE[name]).fit(X, y)
    if name.startswith("signed"):
        assert model.fit(X, np.roll(y, 1)).weights_.min() < 0
    assert_agree(restored(model), own_distances(model))
    if name in ("jcn", "soft eq. 5", "energy", "one metric"):
        assert restored(model).ranking_metric


def test_a_stored_deep_distance(tiny_dinov2):
    images, labels = pictures(60)
    model = sv.DeepDistance(model=tiny_dinov2, n_patches=36).fit(images[20:], labels[20:])
    assert_agree(restored(model), model.pairwise_distances(images[:20], images), images)


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_code_runs_but_is_not_stored(name):
    model = clone(OWN[name]).fit(X, y)
    assert plain_distance(model).stored() is None
    assert_agree(plain_distance(model), own_distances(model))


def test_every_built_in_distance_is_covered():
    exported = (getattr(sv.distances, name) for name in sv.distances.__all__)
    kinds = {
        k for k in exported if isinstance(k, type) and issubclass(k, sv.distances.BaseDistance)
    }
    missing = kinds - set(map(type, STORABLE.values())) - {sv.distances.BaseDistance}
    assert {kind.__name__ for kind in missing} <= {"DeepDistance"}  # It has a test above.


@pytest.mark.parametrize("part", [{"operation": "own"}, {"operation": "exec"}, {"metric": "own"}])
def test_only_known_steps_are_restored(part):
    with pytest.raises(ValueError, match="not a known"):
        PlainDistance.restore({"steps": [part], "comparison": {"metric": "l2"}}, {}, print)


def test_stored_steps_run_without_a_slow_import(tmp_path):
    plain = plain_distance(sv.WhitenedDistance().fit(X, y))
    (tmp_path / "model").write_bytes(pickle.dumps((*plain.stored(), NEW, plain.rows(NEW))))
    script = """
import pickle, sys
from sklearn_semvis.distances import PlainDistance
record, arrays, pools, X, expected = pickle.load(open(sys.argv[1], "rb"))
print((PlainDistance.restore(record, arrays, pools.get).rows(X) == expected).all())
print(*{"numba", "scipy", "sklearn"} & set(sys.modules))
"""
    assert python(script, tmp_path / "model").split() == ["True"]


def test_histograms_stay_sparse_beside_dense_rows():
    images = embed(clone(STORABLE["mixed"]).fit(X, y), NEW)[:5]
    direct, summed, _ = images.rows.blocks
    assert isinstance(direct, np.ndarray) and issparse(summed.blocks[0])


@pytest.mark.parametrize("model", [sv.LMNN(), sv.PoolProjection(POOL), STORABLE["one metric"]])
def test_a_model_that_was_pickled_without_steps_is_refused(model):
    fitted = clone(model).fit(X, y)
    del fitted._steps
    with pytest.raises(ValueError, match=r"another release.*Fit it again"):
        fitted.transform(X)

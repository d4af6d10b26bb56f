import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sklearn_semvis as sv

from .synthetic import classes_in_noise

X, y = classes_in_noise(n_classes=16, n_noise=40)


def on(columns, distance):
    return make_pipeline(
        FunctionTransformer(np.take, kw_args={"indices": columns, "axis": 1}), distance
    )


def two_direct(**options):
    return sv.CombinedDistance(
        [("a", sv.DirectDistance()), ("b", sv.DirectDistance("l1"))], **options
    )


class Spy(TransformerMixin, BaseEstimator):
    """Notes the rows and classes that it is fitted on."""

    fits: ClassVar[list] = []

    def fit(self, X, y):
        self.fits.append((set(X[:, 0]), set(y)))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


class CountedGIST(sv.GISTTransformer):
    counts: ClassVar[list] = []

    def _describe(self, images):
        self.counts.append(len(images))
        return super()._describe(images)


@pytest.fixture(scope="module")
def fashion():
    sample = sv.datasets.load_fashion_sample()
    chosen = np.concatenate([np.flatnonzero(sample.target == c)[:5] for c in set(sample.target)])
    pool = sv.BackgroundPool.build(
        sample.background_images[:300],
        sample.background_target[:300],
        extractor=sv.GISTTransformer(),
    )
    return sample.images[np.sort(chosen)], sample.target[np.sort(chosen)], pool


def test_is_the_weighted_sum_of_its_members():
    members = [(f"f{k}", on([k], sv.DirectDistance("l1"))) for k in range(5)]
    model = sv.CombinedDistance(members).fit(X, y)
    np.testing.assert_allclose(
        model.pairwise_distances(X), abs(X[:, None, :5] - X[:, :5]) @ model.weights_, rtol=1e-5
    )
    np.testing.assert_array_equal(model.transform(X), X[:, :5])
    assert model.weights_.min() >= 0
    assert model.shares_[:3].sum() > 0.9


def test_a_member_that_memorises_is_not_overrated():
    members = [("real", on([0], sv.DirectDistance())), ("rote", on(range(3, 43), sv.LMNN(alpha=0)))]
    train, test = classes_in_noise(0, 10, 4, 40), classes_in_noise(1, 40, 4, 40)
    honest, naive = (sv.CombinedDistance(members, cv=cv).fit(*train) for cv in (2, None))
    assert honest.shares_[1] < 0.25 < 0.75 < naive.shares_[1]
    assert honest.score(*test) > naive.score(*test) + 0.1


@pytest.mark.parametrize(("n_classes", "by_class"), [(8, True), (3, False)])
def test_folds_are_disjoint_and_shared_among_members(n_classes, by_class):
    Spy.fits.clear()
    members = [(metric, make_pipeline(Spy(), sv.DirectDistance(metric))) for metric in ("l1", "l2")]
    sv.CombinedDistance(members).fit(*classes_in_noise(n_classes=n_classes))
    whole, first, second = Spy.fits
    assert first[0] | second[0] == whole[0]
    assert first[0].isdisjoint(second[0])
    assert first[1].isdisjoint(second[1]) == by_class


def test_a_shared_descriptor_is_computed_once(fashion):
    images, labels, _ = fashion
    model = sv.CombinedDistance(
        [
            ("direct", make_pipeline(CountedGIST(), sv.DirectDistance())),
            ("learned", make_pipeline(CountedGIST(), sv.MaxMarginDistance())),
            ("other", make_pipeline(CountedGIST(n_blocks=2), sv.DirectDistance())),
        ]
    )
    for work in (model.fit, model.score):
        CountedGIST.counts.clear()
        sv._utils.MEMORY.clear()
        work(images, labels)
        assert sum(CountedGIST.counts) == 2 * len(images)


def test_images_without_classes_take_the_pools_threshold(fashion):
    images, labels, pool = fashion
    members = [
        ("gist", make_pipeline(pool.extractor, sv.DirectDistance())),
        ("lookup", sv.ImageNetDistance(pool)),
    ]
    model = sv.CombinedDistance(members, weights=[1, 1]).fit(images)
    called = pickle.loads(pickle.dumps(model)).pairwise_distances(images) <= model.threshold_
    same = labels[:, None] == labels
    assert called[same].mean() > 0.7 > 0.3 > called[~same].mean()
    assert model.transform(images).shape == (len(images), 960 + len(pool.classes))
    assert model.get_feature_names_out()[-1] == f"lookup__{pool.classes[-1]}"


def test_fixed_weights_need_no_classes():
    model = two_direct(weights=[3, 1]).fit(X)
    assert model.pairwise_distances(X)[np.triu_indices(len(X), 1)].mean() == pytest.approx(4)
    assert two_direct(weights=[3, 1], normalize=False).fit(X[:1]).weights_.tolist() == [3, 1]
    with pytest.raises(NotFittedError, match="no threshold"):
        model.predict_pairs(X, X)
    with pytest.raises(ValueError, match="requires y"):
        two_direct().fit(X)


def test_shares_do_not_depend_on_a_members_unit():
    scaled = make_pipeline(FunctionTransformer(lambda X: 1000 * X), sv.DirectDistance())
    model = sv.CombinedDistance([("a", sv.DirectDistance()), ("b", scaled)], weights=[3, 1])
    for labels in (None, y):
        np.testing.assert_allclose(model.fit(X, labels).shares_, [0.75, 0.25], rtol=1e-4)


def test_output_names_pass_through_a_members_steps():
    scaled = make_pipeline(StandardScaler(), sv.DirectDistance())
    model = sv.CombinedDistance([("a", scaled), ("b", on([1], sv.DirectDistance()))])
    expected = ["a__hue", "a__size", "b__x0"]
    assert model.fit(X[:, :2], y).get_feature_names_out(["hue", "size"]).tolist() == expected


@pytest.mark.filterwarnings("error")
def test_a_fold_that_teaches_nothing_does_not_warn():
    labels = np.arange(16) % 4
    model = sv.CombinedDistance([("learned", sv.MaxMarginDistance())])
    assert model.fit((labels == 0)[:, None], labels).score((labels == 0)[:, None], labels) == 0.75


def test_members_can_be_searched_replaced_and_dropped():
    model = sv.CombinedDistance([("a", on([5], sv.DirectDistance())), ("b", sv.DirectDistance())])
    grid = {
        "a__functiontransformer__kw_args": [{"indices": [k], "axis": 1} for k in (5, 0)],
        "b": ["drop", sv.DirectDistance("l1")],
    }
    search = GridSearchCV(model, grid, cv=sv.ClassDisjointKFold(2), error_score="raise").fit(X, y)
    assert search.best_params_["a__functiontransformer__kw_args"]["indices"] == [0]
    assert list(clone(model).set_params(b="drop").fit(X, y).named_members_) == ["a"]
    assert not hasattr(model.members[1][1], "metric_")


def test_frozen_searched_and_nested_members():
    frozen = FrozenEstimator(sv.MaxMarginDistance().fit(*classes_in_noise(1, n_noise=40)))
    before = pickle.dumps(frozen)
    search = GridSearchCV(sv.DirectDistance(), {"metric": ["l1", "l2"]}, cv=sv.ClassDisjointKFold())
    model = sv.CombinedDistance([("frozen", frozen), ("search", search), ("nested", two_direct())])
    assert model.fit(X, y).shares_.argmax() == 0
    assert pickle.dumps(frozen) == before


def test_members_choose_columns_of_a_table(fashion):
    images, labels, _ = fashion
    table = pd.DataFrame(
        {"image": list(images), "price": np.unique(labels, return_inverse=True)[1]}
    )
    model = sv.CombinedDistance(
        [
            (column, make_pipeline(make_column_transformer(step), sv.DirectDistance("l1")))
            for column, step in [
                ("look", (sv.GISTTransformer(), "image")),
                ("price", ("passthrough", ["price"])),
            ]
        ]
    )
    assert model.fit(table, labels).score(table, labels) > 0.99


def test_an_unconstrained_member_leaves_no_transform():
    model = sv.CombinedDistance([("paper", sv.MaxMarginDistance(positive=False))]).fit(X, y)
    assert not hasattr(model, "transform")
    assert model.score(X, y) == pytest.approx(model.members_[0][1].score(X, y))


def test_one_negative_value_settles_the_metric_for_all_folds():
    signed = X.copy()
    signed[0, 0] = -1
    assert two_direct().fit(signed, y).named_members_.a.metric_ == "cosine"


def test_useless_members_give_a_defined_result():
    assert two_direct().fit(np.ones_like(X), y).score(X, y) > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": []}, "list of"),
        ({"members": [sv.DirectDistance()]}, "list of"),
        ({"members": [("a", sv.DirectDistance())] * 2}, "distinct"),
        ({"members": [("cv", sv.DirectDistance())]}, "other than"),
        ({"a": "drop", "b": "drop"}, "dropped"),
        ({"a": make_pipeline(PCA(40), sv.DirectDistance())}, "not a fold of 32"),
        ({"weights": [1]}, "2 non-negative"),
        ({"weights": [1, -1]}, "2 non-negative"),
        ({"weights": [0, 0]}, "not all zero"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        two_direct().set_params(**options).fit(X[:64], y[:64])


def test_a_member_must_end_in_a_distance():
    with pytest.raises(TypeError, match="ends in PCA"):
        sv.CombinedDistance([("pca", PCA())]).fit(X, y)
    with pytest.raises(TypeError, match="Expected a distance"):
        sv.CombinedDistance([("plain", "l2")]).fit(X, y)


def test_a_member_with_a_small_spread_is_not_underrated():
    # A private column for each image adds the same large amount to every L1 distance.
    rng = np.random.default_rng(0)
    y = np.arange(120) % 12
    signal = rng.normal(size=(12, 4))[y] + 0.5 * rng.normal(size=(120, 4))
    X = np.hstack([signal + 1.5 * rng.normal(size=(120, 4)), signal, 100 * np.eye(120)])
    X[-1] = X[-13]  # A duplicate puts the smallest distance at zero.

    def on(columns):
        return make_pipeline(FunctionTransformer(lambda X: X[:, columns]), sv.DirectDistance("l1"))

    model = sv.CombinedDistance([("weak", on(slice(4))), ("good", on(slice(4, None)))]).fit(X, y)
    assert model.score(X, y) > model.named_members_["good"].score(X, y) - 0.005


def test_a_members_memory_is_kept_and_used(tmp_path):
    member = make_pipeline(StandardScaler(), PCA(3), sv.DirectDistance(), memory=str(tmp_path))
    model = sv.CombinedDistance([("a", member)]).fit(X, y)
    assert model.named_members_.a.memory == str(tmp_path)
    assert len(list(tmp_path.rglob("output.pkl"))) == 6  # Two steps, on all rows and two folds.
    assert sv.DistanceTransformer(member).fit(X[:20]).model_.memory == str(tmp_path)
    assert len(list(tmp_path.rglob("output.pkl"))) == 8


def test_a_member_gets_back_the_kind_of_rows_that_it_gave():
    class Hamming(sv.DirectDistance):
        def _embed(self, X):
            return X > 0.5

        def _pairwise(self, first, second=None):
            return (first[:, None] ^ (first if second is None else second)).mean(axis=2)

    members = [("bits", Hamming()), ("l1", sv.DirectDistance("l1"))]
    model = sv.CombinedDistance(members, weights=[2, 1], normalize=False).fit(X)
    expected = 2 * cdist(X > 0.5, X > 0.5, "hamming") + cdist(X, X, "cityblock")
    np.testing.assert_allclose(model.pairwise_distances(X), expected)

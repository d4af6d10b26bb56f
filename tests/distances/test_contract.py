"""What every distance promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from sklearn_semvis.metrics import all_pairs
from tests.networks import save_timm_vit


class DeepDistanceOfAnyWidth(sv.DeepDistance):
    """Spreads feature rows over the columns of its descriptor. test_deep.py gives it images."""

    def __init__(self, false_positive_rate=None, n_jobs=None):
        self.false_positive_rate, self.n_jobs = false_positive_rate, n_jobs

    n_patches, device, precision, image_shape, verbose = 64, None, None, None, False

    def _validate(self, X, *, reset):
        # In float32, some BLAS builds round a row by its position, and the checks allow only 1e-9.
        X = super()._validate(X, reset=reset).astype(np.float64)
        return X[:, np.arange(sum(self.descriptor().block_sizes())) % X.shape[1]]

    def _embed(self, X):
        return super()._embed(X).astype(np.float32)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = sv.WhitenedDistance().__sklearn_tags__().input_tags
        return tags


class ImageNetDistanceOfAnyWidth(sv.ImageNetDistance):
    """The same for an ImageNetClassifier. test_pretrained.py gives it images."""

    def _validate(self, X, *, reset):
        X = super()._validate(X, reset=reset)
        width = sum(self.classifier.descriptor().block_sizes())
        return X[:, np.arange(width) % X.shape[1]]


@pytest.fixture(autouse=True, scope="module")
def _give_it_a_network(tiny_dinov2, tmp_path_factory):
    CLASSIFIER.model = save_timm_vit(tmp_path_factory.mktemp("vit"), n_classes=21843)
    DeepDistanceOfAnyWidth.model = tiny_dinov2


MODELS = [
    sv.DirectDistance(),
    sv.DirectDistance("chi2"),
    sv.DirectDistance("l2"),
    sv.ImageNetDistance(),
    sv.MaxMarginDistance(),
    sv.MaxMarginDistance("l2"),
    sv.LMNN(),
    sv.WhitenedDistance(),
    DeepDistanceOfAnyWidth(),
    sv.CombinedDistance([("direct", sv.DirectDistance("l1")), ("learned", sv.MaxMarginDistance())]),
]


def labelled(seed, n_classes=8, per_class=10):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(n_classes * per_class) % n_classes)
    X = np.exp(
        0.5 * rng.normal(size=(n_classes, 12))[codes] + 0.3 * rng.normal(size=(len(codes), 12))
    )
    return X, np.char.add("class ", codes.astype(str))


X, y = labelled(0)
POOL = sv.BackgroundPool.from_features(*labelled(1, n_classes=60))
TREE = sv.Taxonomy.from_edges(
    [(name, f"group {k // 3}") for k, name in enumerate(POOL.classes.tolist())]
    + [(f"group {k}", "all") for k in range(20)]
)
CLASSIFIER = sv.ImageNetClassifier(precision="float32")
# These take features of one width, or are not zero from an image to itself.
SPECIAL = {
    "pool": sv.ImageNetDistance(POOL),
    "jcn": sv.ImageNetDistance(POOL, method="jcn", taxonomy=TREE),
    "energy": sv.ImageNetDistance(POOL, method="lca_height", taxonomy=TREE, zero_diagonal=True),
    "soft": sv.ImageNetDistance(POOL, classifier=LinearDiscriminantAnalysis()),
    "network": ImageNetDistanceOfAnyWidth(n_neighbors=50, classifier=CLASSIFIER),
    "semantic": sv.distances.SemanticDistance(POOL),
}
every_model = pytest.mark.parametrize(
    "model", [*MODELS, *SPECIAL.values()], ids=[*map(repr, MODELS), *SPECIAL]
)


def test_no_distance_is_left_out():
    exported = (getattr(sv.distances, name) for name in sv.distances.__all__)
    base = sv.distances.BaseDistance
    distances = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, base)}
    tested = {kind for model in [*MODELS, *SPECIAL.values()] for kind in type(model).__mro__}
    assert distances <= tested


class SemanticDistanceOfAnyWidth(sv.SemanticDistance):
    """scikit-learn's checks pass rows of many widths, and a pool has only one."""

    def __init__(self, *, pool_weight="auto", false_positive_rate=None, n_jobs=None):
        self.pool_weight, self.false_positive_rate = pool_weight, false_positive_rate
        self.n_jobs = n_jobs

    extractor, projection, shrinkage, prototypes, verbose = None, None, 1.0, True, False

    @property
    def background(self):
        rows = np.random.default_rng(0).normal(size=(60, getattr(self, "n_features_in_", 1)))
        return sv.BackgroundPool.from_features(rows, np.arange(60) % 6)


@parametrize_with_checks([*MODELS, SemanticDistanceOfAnyWidth()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_model
def test_distances_are_consistent(model):
    model = clone(model).fit(X, y)
    matrix = model.pairwise_distances(X)
    close = {"rtol": 1e-4, "atol": 1e-5 * matrix.max()}
    assert not is_classifier(model)
    assert (matrix >= 0).all()
    np.testing.assert_allclose(matrix, matrix.T, **close)
    if getattr(model, "method", None) != "jcn":
        np.testing.assert_allclose(np.diag(matrix), 0, **close)
    np.testing.assert_allclose(
        model.pairwise_distances(X[7:8], X[::-1]), matrix[7:8, ::-1], **close
    )
    paired = model.paired_distances(X[:-1], X[1:])
    np.testing.assert_allclose(paired, np.diag(matrix, 1), **close)
    np.testing.assert_array_equal(model.predict_pairs(X[:-1], X[1:]), paired <= model.threshold_)
    threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    np.testing.assert_allclose(threaded.pairwise_distances(X), matrix, **close)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).pairwise_distances(X), matrix)


@every_model
@pytest.mark.parametrize("working_memory", [1024, 0.02])
def test_score_is_the_auc_over_all_pairs(model, working_memory):
    model = clone(model).fit(X, y)
    same, distances = all_pairs(model.pairwise_distances(X), y)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    pair_weights = np.outer(weights, weights)[np.triu_indices(len(y), 1)]
    with sklearn.config_context(working_memory=working_memory):
        assert model.score(X, y) == pytest.approx(roc_auc_score(same, -distances), abs=1e-5)
        assert model.score(X, y, weights) == pytest.approx(
            roc_auc_score(same, -distances, sample_weight=pair_weights), abs=1e-5
        )
    assert model.score(X, y) > 0.8


@every_model
def test_a_lower_false_positive_rate_tightens_the_threshold(model):
    strict = clone(model).set_params(false_positive_rate=0.002).fit(X, y)
    assert strict.operating_point_.false_positive_rate <= 0.002
    assert strict.threshold_ < clone(model).fit(X, y).threshold_


@every_model
def test_copies_inflate_neither_a_score_nor_a_threshold(model):
    shuffled = np.random.default_rng(0).permutation(y)
    noise = 1 + 0.002 * np.random.default_rng(1).normal(size=X.shape)
    with_copies = np.vstack([X, X, X * noise]), np.tile(shuffled, 3)
    clean, fitted = clone(model).fit(X, shuffled), clone(model).fit(*with_copies)
    # In another batch, float32 rounding may swap two pairs, which moves the AUC by 2e-6.
    assert clean.score(*with_copies) == pytest.approx(clean.score(X, shuffled), abs=1e-5)
    rates = [each.operating_point_.true_positive_rate for each in (clean, fitted)]
    assert rates[1] == pytest.approx(rates[0], abs=0.03)


@every_model
def test_new_classes_get_a_verdict_and_another_kind_does_not(model):
    model, new = clone(model).fit(X, y), labelled(2, n_classes=30, per_class=2)[0]
    assert model.predict_pairs(new[:30], new[30:]).shape == (30,)
    assert all(model.predict_pairs([a], [b]).size for a, b in new[:20].reshape(10, 2, -1))
    other = new * np.resize([40, 1, 1], 12)
    for first, second in (other[:30], other[30:]), (new[:1], other[:1]), (other[:1], new[:1]):
        with pytest.raises(ValueError, match=r"so unlike.*fit it on images of this kind"):
            model.predict_pairs(first, second)
        result = sv.compare(first, second, model)
        assert set(result.verdict) == {"unsure"} and "so unlike" in result.reason[0]
        assert np.isfinite(model.paired_distances(first, second)).all()


@every_model
def test_sparse_rows_give_the_same_distances(model):
    rows = X * (X > 0.7)
    dense, sparse = (clone(model).fit(form(rows), y) for form in (np.asarray, csr_array))
    distances = sparse.pairwise_distances(csr_array(rows))
    np.testing.assert_array_equal(distances, dense.pairwise_distances(rows))
    assert sparse.score(csr_array(rows), y) == dense.score(rows, y)


@every_model
def test_pandas_in_and_out(model):
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("f")
    model = clone(model).set_output(transform="pandas").fit(frame, pd.Series(y, frame.index))
    output = model.transform(frame)
    assert output.columns.tolist() == model.get_feature_names_out().tolist()
    assert output.index.equals(frame.index)
    assert model.score(frame, y) == pytest.approx(clone(model).fit(X, y).score(X, y), abs=1e-4)


@every_model
def test_helpers_reach_through_every_wrapper(model):
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), "passthrough", clone(model))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline,
            {"passthrough": ["passthrough"]},
            cv=sv.ClassDisjointKFold(2),
            scoring={"auc": sv.pair_auc_scorer},
            refit="auc",
            error_score="raise",
        ).fit(X, y)
        score = search.best_estimator_.score(X, y)
    inner, roots = search.best_estimator_[-1], np.sqrt(X)
    assert sv.pair_auc_scorer(search, X, y) == score == inner.score(roots, y)
    for wrapped in (search, FrozenEstimator(search), search.best_estimator_):
        np.testing.assert_array_equal(
            sv.image_distances(wrapped, X), inner.pairwise_distances(roots)
        )
        np.testing.assert_array_equal(
            sv.same_category(wrapped, X[:9], X[9:18]), inner.predict_pairs(roots[:9], roots[9:18])
        )


@every_model
def test_drops_into_neighbours_and_svms(model):
    for output, classifier in [
        ("graph", KNeighborsClassifier(3, metric="precomputed")),
        ("kernel", SVC(C=10, kernel="precomputed")),
    ]:
        pipeline = make_pipeline(sv.DistanceTransformer(model, output), classifier)
        assert pipeline.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.5  # Chance is an eighth.


@every_model
def test_bad_input(model):
    with pytest.raises(NotFittedError):
        clone(model).pairwise_distances(X)
    with pytest.raises(ValueError, match="false_positive_rate"):
        clone(model).set_params(false_positive_rate=5).fit(X, y)
    for odd in (None, np.nan, pd.NA, 7):
        for container in (pd.Series, list, tuple):
            with pytest.raises(ValueError, match="y contains NaN"):
                clone(model).fit(X, container([odd, *y[1:]]))
    model = clone(model).fit(X, y)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.score(X, [np.nan, *y[1:]])
    with pytest.raises(ValueError, match="requires y"):
        model.score(X, None)
    with pytest.raises(ValueError, match=r"no positive pair.*ClassDisjointKFold"):
        model.score(X, np.arange(len(X)))
    with pytest.raises(ValueError, match=r"no negative pair.*ClassDisjointKFold"):
        model.score(X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="NaN"):
        model.pairwise_distances(X * np.nan)
    with pytest.raises(ValueError, match="features"):
        model.pairwise_distances(X[:, :5])
    with pytest.raises(ValueError, match="do not pair up"):
        model.paired_distances(X[:2], X[:3])

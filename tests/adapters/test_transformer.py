import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.frozen import FrozenEstimator
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import sklearn_semvis as sv
from tests.distances.synthetic import classes_in_noise

X, codes = classes_in_noise(n_classes=4, per_class=20)
y = np.array(["ant", "bee", "cat", "dog"])[codes]
train, test = slice(48), slice(48, None)


@parametrize_with_checks(
    [
        sv.DistanceTransformer(sv.DirectDistance("l2")),
        sv.DistanceTransformer(sv.DirectDistance("chi2"), "graph", n_neighbors=2),
        sv.DistanceTransformer(sv.MaxMarginDistance("l1"), "kernel", correction="clip"),
    ]
)
@pytest.mark.filterwarnings("ignore:Every learned weight is zero")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("output", ["distance", "graph"])
def test_nearest_neighbours_agree_with_the_plain_estimator(output):
    ours = make_pipeline(
        sv.DistanceTransformer(sv.LMNN(), output), KNeighborsClassifier(metric="precomputed")
    )
    plain = make_pipeline(sv.LMNN(), KNeighborsClassifier())
    np.testing.assert_array_equal(
        *(model.fit(X[train], y[train]).predict_proba(X[test]) for model in (ours, plain))
    )


def test_graph_is_that_of_k_neighbors_transformer():
    ours = sv.DistanceTransformer(sv.DirectDistance("l1"), "graph", n_neighbors=3)
    theirs = KNeighborsTransformer(n_neighbors=3, metric="manhattan")
    for a, b in [
        (ours.fit_transform(X[train]), theirs.fit_transform(X[train])),
        (ours.transform(X[test]), theirs.transform(X[test])),
    ]:
        assert a.shape == b.shape
        for part in ("indptr", "indices", "data"):
            np.testing.assert_allclose(getattr(a, part), getattr(b, part), rtol=1e-5)


def test_kernel_is_the_chi2_kernel_and_feeds_an_svm():
    kernel = sv.DistanceTransformer(sv.DirectDistance(), "kernel")
    square = kernel.fit_transform(X[train])
    assert -np.log(square[np.triu_indices(48, 1)]).mean() == pytest.approx(1)
    np.testing.assert_allclose(
        kernel.transform(X[test]), chi2_kernel(X[test], X[train], gamma=kernel.gamma_), rtol=1e-4
    )
    ours = make_pipeline(kernel, SVC(kernel="precomputed"))
    plain = SVC(kernel=lambda a, b: chi2_kernel(a, b, gamma=kernel.gamma_))
    np.testing.assert_array_equal(
        *(model.fit(X[train], y[train]).predict(X[test]) for model in (ours, plain))
    )


@pytest.mark.parametrize(("correction", "mend"), [("clip", lambda v: v.clip(0)), ("flip", abs)])
def test_corrections_mend_the_spectrum(correction, mend):
    kernel = sv.DistanceTransformer(sv.MaxMarginDistance(C=300, positive=False), "kernel")
    values = np.linalg.eigvalsh(kernel.fit_transform(X, y))
    assert values.min() < -0.01
    mended = kernel.set_params(correction=correction).fit_transform(X, y)
    np.testing.assert_allclose(np.linalg.eigvalsh(mended), np.sort(mend(values)), atol=1e-8)
    np.testing.assert_allclose(kernel.transform(X[:5]), mended[:5], atol=1e-4)


def test_clustering_and_embedding_without_labels():
    distances = sv.DistanceTransformer(sv.DirectDistance("l2"))
    clean = np.eye(4)[codes] + 0.02 * X[:, -4:]
    for clusterer in (
        AgglomerativeClustering(4, metric="precomputed", linkage="average"),
        DBSCAN(0.5, metric="precomputed"),
    ):
        assert adjusted_rand_score(y, make_pipeline(distances, clusterer).fit_predict(clean)) == 1
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0)
    for options in ({}, {"output": "graph", "n_neighbors": 16}):
        with threadpool_limits(1):  # On so few points, its threads would only wait for each other.
            embedding = make_pipeline(distances.set_params(**options), tsne).fit_transform(clean)
        assert trustworthiness(clean, embedding) > 0.9


def test_the_model_is_cloned_unless_frozen():
    model = sv.MaxMarginDistance().fit(X[test], y[test])
    expected = model.pairwise_distances(X[train])
    kept = sv.DistanceTransformer(FrozenEstimator(model)).fit_transform(X[train])
    refitted = sv.DistanceTransformer(model).fit_transform(X[train], y[train])
    np.testing.assert_array_equal(kept, expected)
    assert not np.allclose(refitted, expected)
    np.testing.assert_array_equal(model.pairwise_distances(X[train]), expected)


def test_later_changes_to_the_training_array_do_no_harm():
    own = X.copy()
    transformer = sv.DistanceTransformer(sv.DirectDistance()).fit(own)
    own[:] = 0
    assert not np.diag(transformer.transform(X)).any()


def test_several_targets_pass_on_to_the_next_step():
    model = make_pipeline(
        sv.DistanceTransformer(sv.DirectDistance()), KNeighborsRegressor(1, metric="precomputed")
    )
    np.testing.assert_array_equal(model.fit(X, X[:, :2]).predict(X), X[:, :2])


def test_pandas_in_and_out():
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("f")
    transformer = sv.DistanceTransformer(sv.MaxMarginDistance()).set_output(transform="pandas")
    assert transformer.fit_transform(frame, pd.Series(y, frame.index)).index.equals(frame.index)
    assert transformer.transform(frame[:3]).columns[-1] == "distancetransformer79"
    with pytest.raises(ValueError, match="feature names"):
        transformer.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "bad", [{"output": "x"}, {"gamma": -1}, {"correction": "x"}, {"n_neighbors": 80}], ids=str
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sv.DistanceTransformer(sv.DirectDistance(), "graph").set_params(**bad).fit(X)

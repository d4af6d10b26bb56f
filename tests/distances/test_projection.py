import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from sklearn_semvis.distances._projection import _statistics
from sklearn_semvis.distances._projection._statistics import ClassSums


def labelled(seed, n_classes=12, per_class=30, width=40):
    """Classes that differ in six directions, under noise that is strong in others."""
    mixing, rng = np.random.default_rng(0).normal(size=(width, width)), np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_classes * per_class) % n_classes)
    X = rng.normal(size=(len(y), width)) * np.linspace(0.5, 3, width)
    X[:, :6] += rng.normal(size=(n_classes, 6))[y]
    return np.float32(X @ mixing + 5), y


POOL_X, POOL_Y = labelled(1)
X, y = labelled(2, per_class=8)


def pool_of(features=POOL_X, labels=POOL_Y, **options):
    return sv.BackgroundPool.from_features(features, labels, **options)


def assert_same_geometry(a, b):
    a, b = (rows @ rows.T / np.sum(rows**2) * len(rows) for rows in (a, b))
    assert_allclose(a, b, atol=5e-3)


@parametrize_with_checks([sv.PoolProjection()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("histograms", [False, True])
def test_matches_the_generalised_eigenproblem(histograms, tmp_path):
    rows, queries = (np.abs(a) if histograms else a for a in (POOL_X[:300], X))
    pool = pool_of(rows, POOL_Y[:300], path=tmp_path, shard_size=70)
    projected = sv.PoolProjection(pool, 5, shrinkage=0.5, power=0.2).fit_transform(queries)

    rows, queries = (np.float64(a) ** (0.5 if histograms else 1) for a in (rows, queries))
    means = np.array([rows[POOL_Y[:300] == c].mean(axis=0) for c in POOL_Y[:300]])
    within = np.cov((rows - means).T)
    values, vectors = linalg.eigh(
        np.cov(means.T), within + 0.5 * np.trace(within) / 40 * np.eye(40)
    )
    expected = (queries - queries.mean(axis=0)) @ (vectors[:, -5:] * values[-5:] ** 0.2)
    assert_same_geometry(projected, expected)


def test_it_helps_unseen_classes_and_imagenet_distance():
    def auc(rows):
        return sv.DirectDistance("cosine").fit(rows).score(rows, y)

    projection = sv.PoolProjection(pool_of(), shrinkage=0.01)
    assert auc(projection.fit_transform(X)) > auc(X - X.mean(axis=0)) + 0.2
    plain, projected = (sv.ImageNetDistance(pool_of(), projection=p) for p in (None, projection))
    assert projected.fit(X).score(X, y) > plain.fit(X).score(X, y) + 0.1


def test_copies_of_the_training_images_are_left_out():
    leaky = pool_of(np.vstack([POOL_X, X * 1.001]), np.concatenate([POOL_Y, y + 100]))
    projection = sv.PoolProjection(leaky).fit(X)
    assert (projection.n_copies_, projection.n_components_) == (len(X), 11)
    assert_same_geometry(projection.transform(X), sv.PoolProjection(pool_of()).fit_transform(X))
    assert sv.PoolProjection(leaky, exclude_copies=False).fit(X).n_components_ == 23
    with pytest.warns(UserWarning, match="little but copies"):
        assert sv.PoolProjection(pool_of()).fit(POOL_X).n_copies_ == 0


def test_the_pool_is_read_once(tmp_path, monkeypatch):
    expected = sv.PoolProjection(pool_of(path=tmp_path)).fit_transform(X)
    monkeypatch.setattr(ClassSums, "add", None)
    assert sv.PoolProjection(tmp_path, 3).fit(X).n_components_ == 3
    monkeypatch.setattr(ClassSums, "discriminant", None)
    again = pickle.loads(pickle.dumps(sv.PoolProjection(tmp_path).fit(X)))
    assert_allclose(again.transform(X), expected, atol=1e-5)


def test_wide_features_are_split_into_blocks(monkeypatch):
    monkeypatch.setattr(_statistics, "MAX_BLOCK_COLUMNS", 15)
    pool = pool_of()
    projection = sv.PoolProjection(pool).fit(X)
    assert projection.components_.shape == (11, 40) and projection.components_.all()
    sums = sv.PoolProjection(pool).learn(X).sums()
    assert max(len(array) for name, array in sums.arrays.items() if "prod" in name) == 14


def test_a_large_pool_is_sampled_by_whole_categories():
    pool = pool_of(*labelled(3, n_classes=30, per_class=60))
    assert sv.PoolProjection(pool, max_images=500).fit(X).n_components_ == 9
    many = sv.PoolProjection(pool_of(*labelled(3, 5000, 2)), max_images=30_000).learn(X)
    assert many.sums().arrays["counts"].tolist() == [2] * 2000


def test_images_and_another_extractor():
    data = sv.datasets.load_fashion_sample()
    images, labels = data.background_images[::11], data.background_target[::11]
    colors = sv.ColorHistTransformer(4)
    pool = sv.BackgroundPool.build(images, labels, extractor=sv.GISTTransformer())
    streamed = sv.PoolProjection(pool, 2, extractor=colors, exclude_copies=False)
    stored = sv.PoolProjection(pool.with_extractor(colors), 2, exclude_copies=False)
    expected = stored.fit_transform(colors.transform(data.images[:20]))
    assert_same_geometry(streamed.fit_transform(data.images[:20]), expected)
    assert sv.PoolProjection(pool, extractor=colors).fit(images[:3]).n_copies_ >= 3


def test_degenerate_pools():
    assert sv.PoolProjection().fit(POOL_X[:5], range(5)).n_components_ == 4
    constant = np.hstack([POOL_X[:, :39], np.zeros((len(POOL_X), 1))])
    assert np.isfinite(sv.PoolProjection(pool_of(constant), shrinkage=0).fit_transform(X)).all()
    for pool in (pool_of(labels=POOL_Y * 0), pool_of(-np.ones_like(POOL_X))):
        with pytest.raises(ValueError, match="two categories"):
            sv.PoolProjection(pool).fit(X)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"n_components": 0}, X, "n_components"),
        ({"shrinkage": -1}, X, "shrinkage"),
        ({}, X[:, :5], "features"),
        ({}, [np.zeros((9, 9))], "no extractor"),
        ({"extractor": sv.GISTTransformer()}, [np.zeros((9, 9))], "without their images"),
    ],
)
def test_bad_input(options, rows, message):
    with pytest.raises(ValueError, match=message):
        sv.PoolProjection(pool_of(), **options).fit(rows)


def test_a_background_of_another_type():
    with pytest.raises(TypeError, match="BackgroundPool or its path"):
        sv.PoolProjection(POOL_X).fit(X)


def test_a_saved_projection_works_without_its_pool(tmp_path):
    projection = sv.PoolProjection(pool_of(path=tmp_path / "pool")).fit(X)
    saved = pickle.dumps(projection)
    shutil.rmtree(tmp_path / "pool")
    loaded = pickle.loads(saved)
    assert "PoolProjection" in repr(loaded)
    assert_allclose(loaded.transform(X), projection.transform(X))

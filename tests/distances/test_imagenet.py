import io
import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY
from sklearn_semvis.distances._histograms import suitable_n_neighbors
from sklearn_semvis.pool import find_copies
from sklearn_semvis.taxonomy import MEASURES
from tests.photos import objects, thumbnails

WNIDS = np.array(["n02958343", "n02084071", "n02121620", "n04490091", "n07739125"])
rng = np.random.default_rng(0)
BACKGROUND, QUERIES = rng.random((600, 40), np.float32), rng.random((24, 40), np.float32)
LABELS = rng.choice(WNIDS, 600, p=[0.4, 0.3, 0.1, 0.1, 0.1])
CLASSES = np.arange(24) % 4


@pytest.fixture(scope="module")
def pool():
    return sv.BackgroundPool.from_features(BACKGROUND, LABELS)


def neighbour_labels(k):
    return LABELS[np.argsort(-additive_chi2_kernel(QUERIES, BACKGROUND), axis=1)[:, :k]]


@pytest.mark.parametrize("k", [1, 15, 500])
def test_equation_6_by_brute_force(pool, k):
    model = sv.ImageNetDistance(pool, n_neighbors=k).fit(QUERIES)
    expected = (neighbour_labels(k)[..., None] == np.sort(WNIDS)).sum(axis=1).astype(float)
    np.testing.assert_array_equal(model.transform(QUERIES), expected)
    np.testing.assert_allclose(
        model.pairwise_distances(QUERIES), -additive_chi2_kernel(expected), rtol=1e-5
    )


@pytest.mark.parametrize("measure", MEASURES)
def test_equation_5_by_brute_force(pool, measure):
    model = sv.ImageNetDistance(pool, n_neighbors=6, method=measure).fit(QUERIES)
    counts = {wnid: int((wnid == LABELS).sum()) for wnid in WNIDS.tolist()}
    matrix = sv.Taxonomy.wordnet().distance(list(counts), measure=measure, ic=counts)
    between = dict(zip(itertools.product(counts, counts), matrix.ravel(), strict=True))
    labels = neighbour_labels(6)
    expected = np.array(
        [[sum(between[p] for p in itertools.product(a, b)) for b in labels] for a in labels]
    )
    np.testing.assert_allclose(model.pairwise_distances(QUERIES), expected, rtol=1e-5)
    np.testing.assert_allclose(model.pairwise_distances(QUERIES[:2], QUERIES), expected[:2], 1e-5)
    paired = model.paired_distances(QUERIES[:-1], QUERIES[1:])
    np.testing.assert_allclose(paired, np.diag(expected, 1), rtol=1e-5)


def test_a_users_taxonomy_and_mapping():
    taxonomy = sv.Taxonomy.from_edges(
        [("cat", "pet"), ("dog", "pet"), ("pet", "all"), ("van", "all")]
    )
    pool = sv.BackgroundPool.from_features(np.eye(3) + 1, [0, 1, 2])
    model = sv.ImageNetDistance(
        pool, None, 1, "rada", taxonomy=taxonomy, mapping={0: "cat", 1: "dog", 2: "van"}
    ).set_params(exclude_copies=False)
    distances = model.fit(np.eye(3) + 1).pairwise_distances(np.eye(3) + 1)
    np.testing.assert_array_equal(distances, [[0, 2, 3], [2, 0, 3], [3, 3, 0]])


def test_a_sweep_over_k_searches_each_query_once(pool, monkeypatch):
    searched, search = [], sv.BackgroundPool.kneighbors

    def counting(self, X, *args, **kwargs):
        searched.extend(row.tobytes() for row in X)
        return search(self, X, *args, **kwargs)

    monkeypatch.setattr(sv.BackgroundPool, "kneighbors", counting)
    MEMORY.clear()
    grid = {"n_neighbors": [25, 100, 400]}
    GridSearchCV(sv.ImageNetDistance(pool), grid, cv=sv.ClassDisjointKFold(2)).fit(QUERIES, CLASSES)
    assert len(searched) == len(set(searched)) >= len(QUERIES)


@pytest.mark.parametrize("exclude_copies", [True, False])
def test_an_image_is_not_its_own_neighbour(exclude_copies):
    model = sv.ImageNetDistance(n_neighbors=3, exclude_copies=exclude_copies)
    histograms = model.fit_transform(QUERIES, np.arange(24))
    assert not np.diag(histograms).any()
    np.testing.assert_array_equal(histograms, model.transform(QUERIES))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exclude_copies", [True, False])
def test_nor_through_a_projection_that_rounds_by_batch(exclude_copies):
    model = sv.ImageNetDistance(
        n_neighbors=1, projection=sv.PoolProjection(), exclude_copies=exclude_copies
    )
    histograms = model.fit_transform(BACKGROUND[:100], np.arange(100))
    one_by_one = np.vstack([model.transform(row[None]) for row in BACKGROUND[:100]])
    assert not np.diag(one_by_one).any()
    np.testing.assert_array_equal(one_by_one, histograms)


@pytest.fixture(scope="module")
def fashion():
    """A pool whose extractor takes flattened rows, and some queries with their classes."""
    data, gist = sv.datasets.load_fashion_sample(), sv.GISTTransformer(image_shape=(28, 28))
    rows = data.background_images[::19].reshape(-1, 784)
    pool = sv.BackgroundPool.build(rows, data.background_target[::19], extractor=gist)
    return pool, data.images[::7], data.target[::7]


@pytest.mark.parametrize("name_it", [False, True])
def test_images_flattened_images_and_features_agree(fashion, name_it):
    pool, images, y = fashion
    model = sv.ImageNetDistance(pool, pool.extractor if name_it else None, n_neighbors=9)
    expected = model.fit(images, y).pairwise_distances(images)
    assert expected[0, 41] > 0
    for X in (images, images.reshape(-1, 784), pool.extractor.transform(images)):
        np.testing.assert_array_equal(model.fit(X, y).pairwise_distances(X), expected)
        for pair in ((X[0], X[41]), (X[:1], X[41:42]), ([X[0]], [X[41]])):
            assert model.explain(*pair).distance == pytest.approx(expected[0, 41])


def test_a_search_varies_the_default_or_frozen_extractor(fashion, pool):
    gist_pool, images, y = fashion

    def scores(*arguments):
        grid, cv = {"extractor__n_blocks": [1, 2]}, sv.ClassDisjointKFold()
        search = GridSearchCV(sv.ImageNetDistance(*arguments), grid, cv=cv).fit(images, y)
        return search.cv_results_["mean_test_score"].tolist()

    expected = scores(gist_pool, sv.GISTTransformer())
    assert len(set(expected)) == 2
    assert scores(gist_pool) == scores(gist_pool, gist_pool.extractor) == expected
    assert scores() == scores(None, sv.GISTTransformer())
    assert gist_pool.extractor.n_blocks == 4
    with pytest.raises(ValueError, match="no extractor to vary"):
        sv.ImageNetDistance(pool).set_params(extractor__n_blocks=1)


def test_copies_are_left_out_unless_asked_for():
    copies = QUERIES[0] * rng.uniform(0.99, 1.01, (15, 40))
    pool = sv.BackgroundPool.from_features(np.vstack([BACKGROUND, copies]), [*LABELS, *["z"] * 15])
    for exclude, votes in [(True, 0), (False, 15)]:
        model = sv.ImageNetDistance(pool, n_neighbors=20, exclude_copies=exclude).fit(QUERIES)
        assert model.transform(QUERIES[:1])[0, -1] == votes
        assert model.transform(QUERIES[:1]).sum() == 20


def test_small_tight_categories_are_not_mistaken_for_copies():
    codes = np.arange(60) % 10
    X = QUERIES[codes] * rng.uniform(0.99, 1.01, (60, 40))
    model = sv.ImageNetDistance(n_neighbors=5).fit(X[:50], codes[:50])
    np.testing.assert_array_equal(model.transform(X[50:]), 5 * np.eye(10))


def test_rescaled_and_recompressed_photos_are_copies():
    photos, classes = objects(2)
    pool = sv.BackgroundPool.build(photos, classes, extractor=sv.GISTTransformer())
    copies = []
    for photo in photos[::10]:
        image = Image.fromarray(sv.images.read_image(photo))
        image.resize((image.width // 2, image.height // 2)).save(file := io.BytesIO(), "JPEG")
        copies.append(Image.open(file))
    queries, rows = find_copies(pool, pool.extractor.transform(copies))
    assert np.count_nonzero(rows == 10 * queries) >= 0.95 * len(copies)
    strangers = thumbnails(200)[0]
    assert not len(find_copies(pool, pool.extractor.transform(strangers))[0])


@pytest.mark.parametrize(
    ("n_images", "n_classes", "k"),
    [(3, 2, 1), (2700, 10, 10), (20_000, 200, 100), (6 * 10**6, 14_791, 400)],
)
def test_auto_k(n_images, n_classes, k):
    pool = sv.BackgroundPool.from_features(np.ones((n_images, 1)), np.arange(n_images) % n_classes)
    assert suitable_n_neighbors(pool) == k


def test_threshold_from_the_pool_works_on_new_images():
    data = sv.datasets.load_fashion_sample()
    pool = sv.BackgroundPool.build(
        data.background_images, data.background_target, extractor=sv.GISTTransformer()
    )
    model = sv.ImageNetDistance(pool).fit(data.images[:1])
    same, distances = sv.metrics.all_pairs(model.pairwise_distances(data.images), data.target)
    called, point = distances <= model.threshold_, model.operating_point_
    assert called[same].mean() == pytest.approx(point.true_positive_rate, abs=0.05)
    assert called[~same].mean() == pytest.approx(point.false_positive_rate, abs=0.05)


@pytest.mark.parametrize("method", ["histogram", "jcn"])
def test_explanation_adds_up(pool, method):
    model = sv.ImageNetDistance(pool, n_neighbors=40, method=method).fit(QUERIES)
    why = model.explain(QUERIES[0], QUERIES[1])
    votes = pd.DataFrame(why.together + why.apart).sort_values("label")
    assert why.distance == pytest.approx(model.paired_distances(QUERIES[:1], QUERIES[1:2])[0])
    assert votes.contribution.sum() == pytest.approx(why.distance, rel=1e-5)
    assert why.same == model.predict_pairs(QUERIES[:1], QUERIES[1:2])[0]
    np.testing.assert_array_equal(votes[["count_a", "count_b"]].T, model.transform(QUERIES[:2]))
    assert "car" in votes.name.tolist()
    a, b = map(set, pool.kneighbors(QUERIES[:2], 40)[1])
    assert [{n.row for n in group} for group in (why.shared, why.only_a)] == [a & b, a - b]


def test_shared_categories_pull_and_unshared_ones_push():
    pool = sv.BackgroundPool.from_features([[1.0], [5.0], [9.0]], ["low", "middle", "high"])
    model = sv.ImageNetDistance(pool, n_neighbors=2, exclude_copies=False).fit([[3.0]])
    why = model.explain([3.0], [7.0])
    assert [c.name for c in why.together] == ["middle"]
    assert {c.name for c in why.apart} == {"low", "high"}


def test_both_forms_of_the_search_agree(tmp_path):
    data = sv.datasets.load_fashion_sample()
    background = data.background_images[::9], data.background_target[::9]
    pool = sv.BackgroundPool.build(*background, extractor=sv.GISTTransformer(), path=tmp_path)
    X, y, cv, ks = data.images[::4], data.target[::4], sv.ClassDisjointKFold(2), [25, 100]
    plain = GridSearchCV(sv.ImageNetDistance(pool), {"n_neighbors": ks}, cv=cv).fit(X, y)
    pipeline = make_pipeline(pool.extractor, sv.ImageNetDistance(pool))
    piped = GridSearchCV(pipeline, {"imagenetdistance__n_neighbors": ks}, cv=cv, n_jobs=2).fit(X, y)
    assert plain.best_score_ == pytest.approx(piped.best_score_)
    assert plain.best_score_ > 0.6
    np.testing.assert_array_equal(
        sv.same_category(plain, X, X[::-1]), sv.same_category(piped, X, X[::-1])
    )

    model = sv.ImageNetDistance(pool, sv.GISTTransformer())
    search = GridSearchCV(model, {"extractor__n_blocks": [1, 2]}, cv=cv).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert (
        search.best_estimator_.pool_.n_features
        == 60 * search.best_params_["extractor__n_blocks"] ** 2
    )


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_neighbors": 601}, QUERIES, "pool's size"),
        ({"n_neighbors": 0}, QUERIES, "n_neighbors"),
        ({"method": "jc"}, QUERIES, "method must be"),
        ({}, QUERIES[:, :7], "40"),
        ({}, -QUERIES, "Negative"),
        ({}, np.zeros((4, 8, 8)), "no extractor"),
    ],
)
def test_refusals(pool, options, X, message):
    with pytest.raises(ValueError, match=message):
        sv.ImageNetDistance(pool, **options).fit(X)


def test_a_tight_category_in_a_small_pool_keeps_its_votes():
    # The first category's images are a fifth as far apart as those of the others.
    codes = np.arange(70) % 10
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (70, 40))
    X = QUERIES[codes] * (1 + np.where(codes == 0, 0.2**0.5, 1)[:, None] * noise)
    model = sv.ImageNetDistance(n_neighbors=6).fit(X[:60], codes[:60])
    np.testing.assert_array_equal(model.transform(X[60:]), 6 * np.eye(10))

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import linalg
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from sklearn_semvis.descriptors import FisherVectorTransformer
from sklearn_semvis.distances._plain import run, step
from sklearn_semvis.distances._semantic._pool_evidence import cut_out
from sklearn_semvis.distances._whitened import learn_whitening
from sklearn_semvis.metrics import all_pairs
from tests.distances.test_projection import labelled, pool_of
from tests.photos import objects, thumbnails

POOL = pool_of(*labelled(1, n_classes=60))
TRAIN, TEST = labelled(2, 40, 8), labelled(3, 60, 8)
SMALL = {"extractor__n_words": 16, "extractor__image_size": 48}


@pytest.fixture(scope="module")
def model():
    return sv.make_semantic_distance(POOL).fit(*TRAIN)


def test_whitening_matches_the_matrix_root():
    X, y = labelled(0, 5, 4)
    rows = X - X.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    residuals = np.float64(rows - [rows[y == c].mean(axis=0) for c in y])
    ridge = 2 * np.sum(residuals**2) / len(X)
    expected = rows @ linalg.inv(linalg.sqrtm(residuals.T @ residuals + ridge * np.eye(40)))
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    centred = X - X.mean(axis=0)
    steps = [learn_whitening(centred, y, 2, 40), step("unit")]
    assert_allclose(run(steps, centred), expected, atol=1e-4)


def test_a_distance_depends_on_its_pair_alone(model):
    X = TEST[0]
    matrix = model.pairwise_distances(X)
    assert matrix.min() >= 0 and not matrix.diagonal().any()
    assert_allclose(model.paired_distances(X[[3]], X[[9]]), matrix[3, 9], rtol=1e-5)
    rows = model.transform(X)
    assert_allclose(1 - rows @ rows.T, matrix, atol=1e-5)
    assert len(model.get_feature_names_out()) == rows.shape[1]


@pytest.mark.parametrize("with_labels", [True, False])
def test_the_threshold_holds_on_unseen_classes(with_labels):
    model = sv.make_semantic_distance(POOL, false_positive_rate=0.2)
    model.fit(TRAIN[0], TRAIN[1] if with_labels else None)
    same, distances = all_pairs(model.pairwise_distances(TEST[0]), TEST[1])
    assert np.mean(distances[~same] <= model.threshold_) == pytest.approx(0.2, abs=0.05)


def test_a_few_unlabelled_images_do_not_move_the_model():
    first, second = (sv.make_semantic_distance(POOL).fit(TRAIN[0][k : k + 2]) for k in (0, 2))
    assert_array_equal(first.transform(TEST[0]), second.transform(TEST[0]))
    assert first.threshold_ == second.threshold_ and first.pool_weight_ > 0


def test_a_pool_with_random_labels_gets_less_weight(model):
    X, y = labelled(1, n_classes=60)
    useless = sv.make_semantic_distance(pool_of(X, np.sort(y))).fit(*TRAIN)
    assert useless.pool_weight_ < model.pool_weight_ - 0.2


@pytest.mark.parametrize("n_categories", [1, 2, 3, 4])
@pytest.mark.parametrize("per_category", [1, 5])
def test_poor_pools_and_few_classes(n_categories, per_category):
    model = sv.make_semantic_distance(pool_of(*labelled(1, n_categories, per_category)))
    for X, y in (labelled(2, 2, 2), labelled(2, 3, 1), labelled(2, 1, 3)):
        assert np.isfinite(model.fit(X, y).pairwise_distances(TEST[0][:5])).all()
        assert model.projection_.n_components_ == n_categories - 1
    if n_categories == 1 or per_category == 1:
        with pytest.raises(NotFittedError, match="no threshold"):
            model.predict_pairs(X, X)


def test_searching_and_pair_labels(model):
    grid = {"projection__shrinkage": [0.01, 100.0]}
    search = GridSearchCV(clone(model), grid, cv=sv.ClassDisjointKFold(2)).fit(*TRAIN)
    assert search.best_params_ == {"projection__shrinkage": 0.01}
    order = np.argsort(TRAIN[1])
    pairs = np.vstack([order.reshape(-1, 2), np.arange(len(order)).reshape(-1, 2)])
    same = np.equal(*TRAIN[1][pairs].T)
    classifier = sv.PairClassifier(search.best_estimator_).fit(TRAIN[0][pairs], same)
    assert classifier.score(TRAIN[0][pairs], same) > 0.75
    twins = np.vstack([pairs[~same], pairs[:, [0, 0]]])
    classifier.fit(TRAIN[0][twins], np.equal(*twins.T))
    assert classifier.predict(TRAIN[0][twins[-1:]]).all()


@pytest.mark.parametrize("options", [{"pool_weight": 2}, {"shrinkage": 0}, {"projection": "lda"}])
def test_bad_options(model, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        clone(model).set_params(**options).fit(*TRAIN)


def test_a_folder_is_described_once_and_then_not_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path))
    data, folder = sv.datasets.load_fashion_sample(), tmp_path / "background"
    for k, label in list(enumerate(data.background_target))[::19]:
        (category := folder / str(label).replace("/", " ")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(data.background_images[k]).save(category / f"{k}.png")
    images, labels = data.images[::3], data.target[::3]
    options = SMALL | {"projection__exclude_copies": False}
    model = sv.make_semantic_distance(folder).set_params(**options).fit(images)
    expected = model.pairwise_distances(images)
    assert model.score(images, labels) > 0.85

    with monkeypatch.context() as patched:
        for method in ("_fit_cue", "_describe"):
            patched.setattr(FisherVectorTransformer, method, None)
        again = sv.make_semantic_distance(folder).set_params(**options).fit(images)
    assert again.threshold_ == model.threshold_
    saved = pickle.dumps(model)
    assert pickle.loads(saved).background == model.background == model.projection_.pool_
    shutil.rmtree(tmp_path)
    sv._utils.MEMORY.clear()
    assert_allclose(pickle.loads(saved).pairwise_distances(images), expected, atol=1e-5)


@pytest.fixture(scope="module")
def on_photos():
    background, categories = (part[:600] for part in thumbnails(10))
    pool = sv.BackgroundPool.build(background, categories, extractor=sv.GISTTransformer())
    photos, classes = objects(5)
    images = [sv.images.read_image(photo, size=48) for photo in photos]
    return sv.make_semantic_distance(pool).set_params(**SMALL), images, classes


def test_it_beats_gist_on_unseen_real_classes(data, on_photos):
    best, images, classes = on_photos
    models = {"gist": sv.recipes.make_method("gist"), "best": best}
    result = sv.experiments.evaluate_pairs(images, classes, methods=models, draws=1)
    assert result.methods["best"].auc > result.methods["gist"].auc + 0.1


def test_blur_does_not_make_images_alike(on_photos):
    best, images, _ = on_photos
    sharp, model = images[::4], clone(best).fit(best.background.images[:2])
    blurred = [sv.images.read_image(image, size=24) for image in sharp]
    rates = [np.mean(model.pairwise_distances(X) <= model.threshold_) for X in (sharp, blurred)]
    assert rates[1] < rates[0] + 0.1


def test_a_white_ground_does_not_make_images_alike(on_photos, monkeypatch):
    best, images, _ = on_photos
    on_white = [cut_out(image) for image in images[::4]]

    def accepted(pool):
        model = clone(best).set_params(background=pool).fit(pool.images[:2])
        return np.mean(model.pairwise_distances(on_white) <= model.threshold_)

    rate = accepted(best.background)
    monkeypatch.setattr(
        "sklearn_semvis.distances._semantic._distance.nuisance_directions", lambda _: None
    )
    assert rate < accepted(best.background) - 0.2


def test_a_small_pool_of_the_very_categories_gets_most_of_the_weight():
    X, y = load_digits(return_X_y=True)
    model = sv.make_semantic_distance(pool_of(X[:1200], y[:1200]))
    train = np.flatnonzero(y[1200:] < 5) + 1200
    assert model.fit(X[train], y[train]).pool_weight_ > 0.65


def test_a_combination_takes_its_threshold_from_the_pool():
    members = [("best", sv.make_semantic_distance(POOL)), ("direct", sv.DirectDistance())]
    assert sv.CombinedDistance(members, weights=[1, 1]).fit(TRAIN[0]).threshold_ > 0


FASHION = sv.datasets.load_fashion_sample()
GARMENTS, KINDS = FASHION.background_images[::37], FASHION.background_target[::37]
TINY = {"extractor__n_words": 4, "extractor__image_size": 24}


def test_flattened_images_give_the_same_distances():
    images, labels = FASHION.images[::10], FASHION.target[::10]
    distances = []
    for shape, form in ((None, np.asarray), ((28, 28), lambda X: X.reshape(len(X), -1))):
        gist = sv.GISTTransformer(image_shape=shape)
        pool = sv.BackgroundPool.build(form(GARMENTS), KINDS, extractor=gist)
        model = sv.make_semantic_distance(pool).set_params(**TINY).fit(form(images), labels)
        projected = sv.PoolProjection(pool).fit_transform(form(images))
        distances.append(np.hstack([model.pairwise_distances(form(images)), projected]))
    assert_allclose(*distances, atol=1e-4)


def test_a_users_extractor_and_images_that_are_gone(tmp_path):
    def pixels(paths):
        return np.array([np.ravel(Image.open(path))[::7] for path in paths], float)

    paths = [str(tmp_path / f"{k}.png") for k in range(len(GARMENTS))]
    for image, path in zip(GARMENTS, paths, strict=True):
        Image.fromarray(image).save(path)
    own, where = FunctionTransformer(pixels), tmp_path / "pool"
    sv.BackgroundPool.build(paths, KINDS, extractor=own, path=where)
    model = sv.make_semantic_distance(where)  # Reopened, and so without its extractor.
    assert clone(model).set_params(**TINY).fit(paths[:20]).projection_.n_copies_ >= 20
    assert clone(model).set_params(extractor=own).fit(paths[:2]).threshold_ > 0
    for path in paths:
        Path(path).unlink()
    with pytest.raises(OSError, match=r"(?s)not there.*extractor=None"):
        model.fit(FASHION.images[:2])


def test_a_saved_search_opens_without_its_pool(tmp_path):
    model = sv.make_semantic_distance(pool_of(path=tmp_path / "pool"))
    assert pickle.loads(pickle.dumps(model)).background == model.background
    search = GridSearchCV(model, {"pool_weight": [0.5]}, cv=sv.ClassDisjointKFold(2)).fit(*TRAIN)
    saved = pickle.dumps(search)
    shutil.rmtree(tmp_path / "pool")
    loaded = pickle.loads(saved)
    assert loaded.score(*TEST) == search.score(*TEST)
    with pytest.raises(FileNotFoundError, match="pool"):
        loaded.estimator.fit(*TRAIN)


def test_a_saved_model_never_adopts_another_pool(tmp_path):
    model = sv.make_semantic_distance(pool_of(path=tmp_path / "pool")).fit(*TRAIN)
    saved = pickle.dumps(model)
    shutil.rmtree(tmp_path / "pool")
    saved = pickle.dumps(pickle.loads(saved))  # Saved again where the pool is absent.
    pool_of(*labelled(5), path=tmp_path / "pool")
    assert_array_equal(pickle.loads(saved).transform(TEST[0]), model.transform(TEST[0]))
    with pytest.raises(ValueError, match="has been replaced"):
        pickle.loads(saved).fit(*TRAIN)


def test_the_parameters_of_a_default_part_can_be_set():
    model = sv.SemanticDistance(POOL).set_params(projection__n_components=3)
    assert model.fit(*TRAIN).projection_.n_components_ == 3
    pool = sv.BackgroundPool.build(GARMENTS, KINDS, extractor=sv.GISTTransformer())
    for kind in (sv.SemanticDistance, sv.PoolProjection, sv.ImageNetDistance):
        assert kind(pool).set_params(extractor__n_blocks=2).extractor.n_blocks == 2
        with pytest.raises(ValueError, match="no extractor to vary"):
            kind(POOL).set_params(extractor__n_blocks=2)
    with pytest.raises(ValueError, match="no projection to vary"):
        sv.ImageNetDistance(POOL).set_params(projection__power=1)


def test_the_weight_follows_whether_the_pool_holds_the_categories():
    X, y = load_digits(return_X_y=True)
    in_pool = (np.arange(len(y)) < 1200) & (y % 2 == 0)
    model, new = sv.make_semantic_distance(pool_of(X[in_pool], y[in_pool])), np.arange(1200, 1500)
    assert model.fit(X[new[y[new] % 2 == 0]]).pool_weight_ > 0.7
    assert model.fit(X[new[y[new] % 2 == 1]]).pool_weight_ < 0.4

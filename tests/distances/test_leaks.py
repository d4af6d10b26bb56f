"""With random labels every distance scores at chance, whatever the pool holds."""

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.distances import PoolLeakError, are_repeats
from sklearn_semvis.model_selection import ClassLabels
from tests import photos

rng = np.random.default_rng(0)
X, OTHERS = rng.normal(size=(120, 200)), rng.normal(size=(200, 200))
y = np.arange(120) % 12
POOL = sv.BackgroundPool.from_features(
    np.vstack([X + 0.01 * rng.normal(size=X.shape), OTHERS]), np.r_[y, 12 + np.arange(200) % 20]
)
LEARN_FROM_THE_POOL = {
    "best": sv.SemanticDistance(POOL, pool_weight=1),
    "projected": sv.ImageNetDistance(POOL, projection=sv.PoolProjection()),
    "soft": sv.ImageNetDistance(POOL, classifier=LogisticRegression()),
    "pipeline": make_pipeline(sv.PoolProjection(POOL), sv.DirectDistance()),
    "combined": sv.CombinedDistance([("best", sv.SemanticDistance(POOL, pool_weight=1))]),
}
learning_from_the_pool = pytest.mark.parametrize(
    "model", LEARN_FROM_THE_POOL.values(), ids=LEARN_FROM_THE_POOL
)


@learning_from_the_pool
def test_a_score_on_images_that_the_pool_holds_is_refused(model):
    fitted = clone(model).fit(X[y < 6], y[y < 6])
    matrix = sv.distances.plain_distance(fitted).embed(X[y >= 6]).pairwise()
    same, distances = sv.metrics.all_pairs(matrix, y[y >= 6])
    assert sv.metrics.pair_auc(same, distances) > 0.6  # The leak is real.
    with pytest.raises(PoolLeakError, match=r"60 of these 60 images: image 0, image 1.*held_out"):
        sv.pair_auc_scorer(fitted, X[y >= 6], y[y >= 6])
    if not hasattr(fitted, "steps"):
        with pytest.raises(PoolLeakError):
            fitted.score(X[y >= 6], y[y >= 6])


@learning_from_the_pool
def test_the_protocol_leaves_the_pools_copies_out(model):
    result = sv.experiments.evaluate_pairs(X, y, methods={"it": model}, draws=1, sweep_k=False)
    assert result.methods["it"].auc == pytest.approx(0.5, abs=0.05)


NEIGHBOURS = KNeighborsClassifier(1)
CLASSIFIERS = {
    "projection": make_pipeline(sv.PoolProjection(POOL), NEIGHBOURS),
    "best": make_pipeline(LEARN_FROM_THE_POOL["best"], NEIGHBOURS),
    "soft": make_pipeline(LEARN_FROM_THE_POOL["soft"], NEIGHBOURS),
    "distances": make_pipeline(sv.DistanceTransformer(LEARN_FROM_THE_POOL["best"]), NEIGHBOURS),
    "few-shot": sv.FewShotClassifier(LEARN_FROM_THE_POOL["best"]),
    "few-shot pipeline": sv.FewShotClassifier(LEARN_FROM_THE_POOL["pipeline"]),
}


@pytest.mark.parametrize("model", CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_no_classifier_is_scored_on_what_its_pool_taught(model):
    fitted = clone(model).fit(X[:60], y[:60])
    fitted.predict(X[:60]), fitted.predict(OTHERS[:, ::-1])
    with pytest.raises(PoolLeakError, match=r"1 of these 201 images.*exclude_copies=False"):
        fitted.predict(np.vstack([OTHERS[:, ::-1], X[-1]]))


def test_a_plain_pipeline_is_refused_or_scores_at_chance():
    def scores(**options):
        model = make_pipeline(sv.PoolProjection(POOL, **options), sv.DirectDistance())
        return cross_val_score(model, X, y, cv=sv.ClassDisjointKFold(2), error_score="raise")

    with pytest.raises(PoolLeakError):
        scores()
    assert scores(held_out=X).mean() == pytest.approx(0.5, abs=0.05)
    assert scores(exclude_copies=False).mean() > 0.6  # The user has said that this is meant.


def test_a_projection_can_be_fitted_on_its_own_pool_and_map_it():
    pool = sv.BackgroundPool.from_features(X, y)
    with pytest.warns(UserWarning, match="little but copies"):
        rows = (projection := sv.PoolProjection(pool)).fit_transform(X)
    np.testing.assert_allclose(pool.map_features(projection).take(np.arange(120)), rows, atol=1e-5)


def test_the_folds_of_a_combination_leave_the_training_images_out():
    model = sv.CombinedDistance([("projected", LEARN_FROM_THE_POOL["pipeline"])]).fit(X, y)
    assert model.operating_point_.true_positive_rate == pytest.approx(0.5, abs=0.07)


def test_the_remedy_that_the_error_names_works():
    model = sv.SemanticDistance(POOL, pool_weight=1).set_params(projection__held_out=X)
    scores = cross_val_score(model, X, y, cv=sv.ClassDisjointKFold(2), error_score="raise")
    assert scores.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("k", [1, 5, "auto"])
def test_a_look_up_does_not_leak(k):
    scores = cross_val_score(
        sv.ImageNetDistance(POOL, n_neighbors=k), X, y, cv=sv.ClassDisjointKFold(2)
    )
    assert scores.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:The pool holds little but copies")
def test_a_pool_of_nothing_but_the_scored_images_gives_no_score():
    pool = sv.BackgroundPool.from_features(X, y)
    result = sv.experiments.evaluate_pairs(X, y, background=pool, methods=["best"], draws=1)
    assert not result.methods and "copies of the scored images" in result.absent["best"]


def test_a_few_leaked_images_are_named_and_left_out():
    model = sv.SemanticDistance(POOL).fit(X[y < 6], y[y < 6])
    new, labels = np.random.default_rng(1).normal(size=(40, 200)), np.arange(40) % 4
    with pytest.warns(UserWarning, match="2 of these 42 images: image 40, image 41"):
        score = model.score(np.vstack([new, X[y == 7][:2]]), [*labels, 0, 0])
    assert score == pytest.approx(model.score(new, labels))


def test_recompressed_photos_count_once(tmp_path):
    images, paths = photos.objects(34)[0], []
    for number, image in enumerate(images):
        picture = Image.fromarray(sv.images.read_image(image, size=160))
        for size in (160, 120):
            paths.append(tmp_path / f"{number}-{size}.jpg")
            picture.resize((size, size)).save(paths[-1], quality=80)
    labels = np.repeat(np.random.default_rng(0).permutation(len(images)) % 20, 2)
    model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance()).fit(paths, labels)
    assert model.score(paths, labels) == pytest.approx(
        model.score(paths[::2], labels[::2]), abs=0.02
    )
    result = sv.experiments.evaluate_pairs(paths, labels, methods=["gist"])
    assert result.methods["gist"].auc < 0.57 and "as copies of others" in result.notes[-1]


def test_rows_choose_the_images_whose_pixels_are_compared():
    pictures = [sv.images.read_image(path, size=96) for path in photos.FIRST + photos.SECOND]
    images = sv.images.image_array([*pictures, pictures[0][:, ::-1], pictures[1][9:, 9:]])
    rows = np.random.default_rng(0).normal(size=(10, 50))
    rows[8:], rows[3] = rows[:2] + 0.4 * rows[8:], rows[2]  # Rows 2 and 3 are other pictures.
    labels = ClassLabels(np.zeros(10, int))
    assert np.flatnonzero(are_repeats(rows, labels)).tolist() == [3]
    assert np.flatnonzero(are_repeats(rows, labels, None, images)).tolist() == [8, 9]

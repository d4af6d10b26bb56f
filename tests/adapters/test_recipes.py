"""The manual's three recipes, from image files to answers."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from PIL import Image
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sklearn_semvis as sv
from sklearn_semvis.images import read_image
from tests.distances.synthetic import pairs_of


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Six files from each of eight classes, their names, and a pool."""
    sample, folder = sv.datasets.load_fashion_sample(), tmp_path_factory.mktemp("photos")
    chosen = [
        i for c in np.unique(sample.target)[:8] for i in np.flatnonzero(sample.target == c)[:6]
    ]
    paths = np.array([str(folder / f"{i}.png") for i in chosen], dtype=object)
    for i, path in zip(chosen, paths, strict=True):
        Image.fromarray(read_image(sample.images[i])).save(path)
    pool = sv.BackgroundPool.build(
        sample.background_images[:600],
        sample.background_target[:600],
        extractor=sv.GISTTransformer(),
    )
    return paths, sample.target[chosen], pool


@pytest.fixture(params=["images", "pipeline", "combined with routing"])
def model(request, photos):
    pool = photos[2]
    if request.param == "images":
        yield sv.ImageNetDistance(pool)
    elif request.param == "pipeline":
        yield make_pipeline(pool.extractor, sv.ImageNetDistance(pool))
    else:
        learned = make_pipeline(sv.GISTTransformer(), sv.MaxMarginDistance())
        with sklearn.config_context(enable_metadata_routing=True):
            yield sv.CombinedDistance([("learned", learned), ("lookup", sv.ImageNetDistance(pool))])


def test_same_category(model, photos):
    paths, names, _ = photos
    (k,) = (name for name in model.get_params() if name.endswith("n_neighbors"))
    search = GridSearchCV(model, {k: [5, 25]}, cv=sv.ClassDisjointKFold(2), error_score="raise")
    assert search.fit(pd.Series(paths), pd.Series(names)).best_score_ > 0.8
    pairs, same = pairs_of(paths, names)
    assert np.mean(sv.same_category(search, pairs[:, 0], pairs[:, 1]) == same) > 0.7


@pytest.mark.parametrize("cv", [2, sv.ImageDisjointKFold(2)], ids=["stock", "disjoint"])
def test_labelled_pairs(model, photos, cv):
    pairs, same = pairs_of(*photos[:2])
    scores = cross_val_score(sv.PairClassifier(model), pairs, same, scoring="roc_auc", cv=cv)
    assert scores.mean() > 0.8


def test_kernel(model, photos):
    svm = make_pipeline(sv.DistanceTransformer(model, output="kernel"), SVC(kernel="precomputed"))
    assert cross_val_score(svm, *photos[:2], cv=2).mean() > 0.5  # Chance is an eighth.


def test_sample_weights_are_routed_past_the_kernel(photos):
    paths, names, pool = photos
    weights = np.where(names == names[0], 1000.0, 0.001)
    with sklearn.config_context(enable_metadata_routing=True):
        svc = SVC(kernel="precomputed").set_fit_request(sample_weight=True)
        svm = make_pipeline(sv.DistanceTransformer(sv.ImageNetDistance(pool), "kernel"), svc)
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        scores = cross_validate(
            svm, paths, names, cv=2, scoring=scorer, params={"sample_weight": weights}
        )
    # The heavy class is then the only answer, and all but the only one that is scored.
    np.testing.assert_allclose(scores["test_score"], 1000 / (1000 + 7 * 0.001), rtol=1e-9)


def test_every_form_of_image_pairs(photos):
    pairs, same = (part[::7] for part in pairs_of(*photos[:2]))
    classifier = sv.PairClassifier(make_pipeline(sv.GISTTransformer(), sv.MaxMarginDistance()))
    expected = clone(classifier).fit(pairs, same).decision_function(pairs)
    pixels = np.array([[read_image(path) for path in pair] for pair in pairs])
    for form in (
        pairs.astype(str),
        list(map(tuple, pairs)),
        pd.DataFrame(pairs, columns=["left", "right"]),
        pixels,
        [tuple(map(Image.fromarray, pair)) for pair in pixels],
    ):
        decision = classifier.fit(form, pd.Series(same)).decision_function(form)
        np.testing.assert_allclose(decision, expected, atol=1e-3)
    classifier.set_params(model__gisttransformer__image_shape=pixels.shape[2:])
    flat = pixels.reshape(len(pairs), 2, -1)
    np.testing.assert_allclose(
        classifier.fit(flat, same).decision_function(flat), expected, atol=1e-3
    )


@pytest.mark.filterwarnings("error")
def test_a_frozen_pipeline_keeps_its_column_names(photos):
    paths = photos[0]
    model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance()).set_output(transform="pandas")
    distances = sv.DistanceTransformer(FrozenEstimator(model.fit(paths))).fit_transform(paths)
    np.testing.assert_array_equal(distances, sv.image_distances(model, paths))

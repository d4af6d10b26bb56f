import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_semvis as sv
from sklearn_semvis.distances._calibration._two_images import log_ratios
from sklearn_semvis.model_selection import ClassLabels
from tests.photos import FIRST, SECOND


def classes(seed, n_classes=60):
    rng, y = np.random.default_rng(seed), np.arange(10 * n_classes) // 10
    return rng.normal(size=(n_classes, 12))[y] + 0.7 * rng.normal(size=(len(y), 12)), y


def balanced(X, y, n_pairs):
    pairs = ClassLabels(y).pairs(n_pairs, np.random.default_rng(0))
    return X[pairs.left], X[pairs.right], pairs.same


def test_probabilities_and_verdicts_hold_on_unseen_classes():
    model = make_pipeline(StandardScaler(), sv.WhitenedDistance()).fit(*classes(0))
    first, second, same = balanced(*classes(1), 4000)
    result = sv.compare(first, second, model)
    rows = model[0].transform(first), model[0].transform(second)
    assert_array_equal(result.distance, model[-1].paired_distances(*rows))
    assert set(result.verdict) == {"same", "different", "unsure"}
    assert (
        same[result.verdict == "same"].mean()
        > 0.9
        > 0.1
        > same[result.verdict == "different"].mean()
    )

    display = sv.plotting.ReliabilityDisplay(same, result.probability)
    assert_allclose(
        (display.real, display.stated), calibration_curve(same, result.probability, n_bins=10)
    )
    assert display.calibration_error == pytest.approx(
        display.shares @ abs(display.real - display.stated)
    )
    assert display.calibration_error < 0.05


def test_the_prior_multiplies_the_odds_and_confidence_sets_the_doubt():
    model, (first, second, _) = sv.WhitenedDistance().fit(*classes(0)), balanced(*classes(1), 200)
    even, rare = (sv.compare(first, second, model, prior=p).probability for p in (0.5, 0.1))
    assert_allclose(9 * rare / (1 - rare), even / (1 - even), rtol=1e-6)
    assert "unsure" not in sv.compare(first, second, model, confidence=0.5).verdict
    for name, value in ("prior", 0), ("prior", 1.5), ("confidence", 0.2):
        with pytest.raises(ValueError, match=name):
            sv.compare(first, second, model, **{name: value})


def test_same_keeps_to_the_false_positive_rate():
    model = sv.WhitenedDistance(false_positive_rate=0.001).fit(*classes(0))
    first, second, _ = balanced(*classes(1), 1000)
    result = sv.compare(first, second, model)
    assert_array_equal(result.verdict == "same", model.predict_pairs(first, second))
    assert (result.probability[result.verdict == "unsure"] > 0.9).any()


def test_without_labels_the_threshold_answers_and_with_too_little_nothing_does():
    (X, y), (first, second, _) = classes(0), balanced(*classes(1), 200)
    result = sv.compare(first, second, model := sv.WhitenedDistance().fit(X))
    assert np.isnan(result.probability).all()
    assert_array_equal(
        result.verdict, np.where(model.predict_pairs(first, second), "same", "different")
    )
    with pytest.raises(ValueError, match="Fit it with y"):
        sv.compare(first, second, sv.WhitenedDistance().fit(X[:20], y[:20]))


def test_a_methods_name_is_no_model():
    with pytest.raises(TypeError, match="but got 'gist'"):
        sv.compare(FIRST[:1], SECOND[:1], "gist")


def test_two_images_alone(dinov2):
    cat, rocket, dot = FIRST[1], SECOND[2], np.zeros((1, 1), np.uint8)
    mirrored = sv.images.read_image(cat)[:, ::-1]
    first, second = [cat, cat, dot], [mirrored, rocket, dot]
    result = sv.compare(first, second)
    assert result.verdict.tolist() == ["same", "different", "same"]
    assert_allclose(sv.compare(second, first).probability, result.probability)
    assert_allclose(sv.compare([cat], [rocket]).probability, result.probability[1], rtol=1e-3)
    with pytest.raises(ValueError, match="do not pair up"):
        sv.compare([cat], second)


def test_a_small_distance_proves_little_where_the_corners_are_alike_too():
    assert (log_ratios(np.linspace(0.04, 0.3, 20), np.full(20, 0.35)) < np.log(9)).all()


@pytest.mark.parametrize("name", ["caltech", "sketches", "characters"])
def test_two_images_alone_are_seldom_judged_wrongly(dinov2, data, name):
    found = sv.datasets.load_image_folder(
        data.caltech() if name == "caltech" else data.domains() / name
    )
    rows = np.concatenate([np.flatnonzero(found.target == c)[:4] for c in found.target_names[-10:]])
    first, second, same = balanced(found.images[rows], found.target[rows], 80)
    verdict = sv.compare(first, second).verdict
    assert np.mean(verdict == np.where(same, "different", "same")) < 0.04
    assert name != "caltech" or np.mean(verdict != "unsure") > 0.45


def test_similar_letters_are_not_one_picture(dinov2):
    def letter(text):
        draw = ImageDraw.Draw(picture := Image.new("RGB", (96, 96), "white"))
        draw.text((25, 5), text, "black", ImageFont.load_default(70))
        return picture

    result = sv.compare(list(map(letter, "hmgh")), list(map(letter, "nnph")))
    assert (result.verdict == "same").tolist() == [False, False, False, True]

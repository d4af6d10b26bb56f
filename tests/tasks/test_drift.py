import json
import pickle

import numpy as np
import pytest
from PIL import Image, ImageFilter
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_semvis as sv
from sklearn_semvis.cli import main
from sklearn_semvis.tasks import _drift
from tests.photos import FIRST, SECOND, crops

pytestmark = pytest.mark.filterwarnings("ignore:No image can be flagged")
CENTRES = np.random.default_rng(0).normal(size=(12, 30))
GIST = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())


def draw(seed, n_rows):
    rng = np.random.default_rng(seed)
    y = rng.integers(12, size=n_rows)
    return CENTRES[y] + rng.uniform(0.3, 1, (n_rows, 1)) * rng.normal(size=(n_rows, 30)), y


@pytest.fixture
def few_permutations(monkeypatch):
    monkeypatch.setattr(_drift, "_N_PERMUTATIONS", 199)


@pytest.fixture(scope="module")
def pictures():
    images = list(crops([*FIRST, *SECOND], 130, 48)[0])
    return [images[k] for k in np.random.default_rng(0).permutation(len(images))]


@parametrize_with_checks([sv.DriftDetector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_an_images_p_value_is_its_rank_once_it_has_joined_the_reference():
    reference, new = draw(1, 25)[0], draw(2, 10)[0]
    for row, p_value in zip(new, sv.DriftDetector().fit(reference).score_samples(new), strict=True):
        joined = np.vstack([row, reference])
        nearest = np.sort(np.linalg.norm(joined[:, None] - joined, axis=2))[:, 1]
        assert p_value == pytest.approx(np.mean(nearest >= nearest[0]))


def test_both_false_alarm_rates_hold_with_a_small_reference(few_permutations):
    results = [
        sv.DriftDetector(false_alarm_rate=0.1)
        .fit(draw(2 * seed, 29)[0])
        .test(draw(2 * seed + 1, 60)[0])
        for seed in range(1, 151)
    ]
    assert np.mean([result.flagged for result in results]) == pytest.approx(0.1, abs=0.015)
    assert np.mean([result.p_value <= 0.1 for result in results]) == pytest.approx(0.1, abs=0.05)
    assert all(bool(result.changes) == (result.p_value <= 0.1) for result in results)


@pytest.mark.parametrize(
    "model",
    [
        sv.WhitenedDistance(),
        sv.LMNN(alpha=0),
        make_pipeline(PCA(25, whiten=True), sv.DirectDistance("l2")),
        FrozenEstimator(sv.WhitenedDistance().fit(*draw(1, 300))),
    ],
    ids=["whitened", "lmnn", "pca", "frozen"],
)
def test_a_model_that_learns_from_the_reference_raises_no_false_alarms(model, few_permutations):
    detector, new = sv.DriftDetector(model).fit(*draw(1, 300)), draw(2, 300)[0]
    result = pickle.loads(pickle.dumps(detector)).test(new)
    assert result.flagged.mean() < 0.1 and result.p_value > 0.05
    assert (detector.predict(3 * new[:20] + 2) == -1).all()


def test_a_tenth_of_a_batch_is_enough_whether_it_lies_outside_or_within():
    detector, new = sv.DriftDetector().fit(draw(1, 300)[0]), draw(2, 100)[0]
    rng = np.random.default_rng(3)
    for others in 2 * rng.normal(size=(10, 30)), 0.3 * rng.normal(size=(10, 30)):
        result = detector.test(np.vstack([others, new[10:]]))
        assert result.p_value < 0.01 and result.changes == ["different in content"]
    assert result.novelty[:10].max() < result.novelty[10:].max()  # No one of them stands out.


def test_copies_are_no_drift(few_permutations):
    reference, new = draw(1, 100)[0], draw(2, 100)[0]
    detector = sv.DriftDetector().fit(np.vstack([reference, reference + 1e-3]))
    assert len(detector.references_) == 100
    assert detector.test(np.vstack([new, new + 1e-3])).p_value > 0.05
    assert detector.test(reference).p_value > 0.05
    assert detector.test(reference[[0] * 30]).p_value == detector.test(reference[:1]).p_value
    with pytest.raises(ValueError, match="copies of one image"):
        detector.fit(reference[[0] * 30])


def test_blur_and_darkness_are_named(pictures):
    detector = sv.DriftDetector(GIST).fit(pictures[:80])
    assert detector.test(pictures[80:]).p_value > 0.05
    blurred = [
        Image.fromarray(image).filter(ImageFilter.GaussianBlur(1)) for image in pictures[80:]
    ]
    assert "less sharp" in detector.test(blurred).changes
    assert "darker" in detector.test([image // 2 for image in pictures[80:]]).changes


def test_a_networks_rows_stand_for_its_images(tiny_dinov2, pictures):
    detector = sv.DriftDetector(sv.DeepDistance(model=tiny_dinov2, n_patches=36))
    rows = detector.fit(pictures[:30]).model_.descriptor().transform(pictures[:40])
    nearest = detector.test(pictures[30:40]).nearest
    assert (detector.test(rows[30:]).nearest == nearest).all()
    assert (clone(detector).fit(rows[:30]).test(rows[30:]).nearest == nearest).all()


def test_too_little_is_named():
    with pytest.warns(UserWarning, match="takes 19 reference images, and there are 10"):
        sv.DriftDetector().fit(draw(1, 10)[0])
    with pytest.raises(ValueError, match="false_alarm_rate"):
        sv.DriftDetector(false_alarm_rate=5).fit(draw(1, 10)[0])


def test_the_command(pictures, tmp_path, capsys):
    for number, image in enumerate([*pictures[:60], np.uint8(255 * np.eye(48))]):
        (folder := tmp_path / ("old" if number < 50 else "new")).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}&.png")
    (tmp_path / "new/0 broken.png").write_bytes(b"\x89PNG")
    command = ["drift", str(tmp_path / "old"), str(tmp_path / "new"), "--method", "gist"]
    assert main([*command, "--report", str(page := tmp_path / "drift.html")]) == 0
    out, err = capsys.readouterr()
    assert "of 11 images" in out and "60&.png" in out and "broken.png" in err
    assert page.read_text().count("<img") == 22 and "60&amp;.png" in page.read_text()
    assert main([*command, "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["images"][0]
    assert first["image"].endswith("60&.png") and first["flagged"] and "old" in first["nearest"]

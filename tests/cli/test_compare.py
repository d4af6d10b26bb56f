import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import sklearn_semvis as sv
from tests.cli.test_evaluate import write_folder
from tests.photos import FIRST, SECOND

CAT, ROCKET = FIRST[1], SECOND[2]


@pytest.fixture(scope="module")
def clothes():
    data = sv.datasets.load_fashion_sample()
    return data.images[:60], [label.replace("/", " ") for label in data.target[:60]]


def test_a_verdict_needs_no_other_argument(semvis, dinov2, tmp_path):
    pytest.importorskip("matplotlib")
    text = semvis("compare", CAT, ROCKET, "--prior", 0.2, "--plot", tmp_path / "pair.png").out
    assert f"Distance: {sv.compare([CAT], [ROCKET]).distance[0]:.4g}\nVerdict: different" in text
    assert "if 20% of such pairs are" in text
    assert Image.open(tmp_path / "pair.png").width > 500


def test_two_networks_give_a_verdict_and_a_plot_too(
    semvis, dinov2, tiny_dinov2, tmp_path, monkeypatch
):
    pytest.importorskip("matplotlib")
    models = ["facebook/dinov2-small", str(tiny_dinov2)]
    monkeypatch.setattr("sklearn_semvis.recipes._methods._FUSED_MODELS", models)
    options = "--method", "deep-fused", "--json", "--plot", tmp_path / "pair.png"
    answer = json.loads(semvis("compare", CAT, ROCKET, *options).out)
    fused = sv.DeepDistance(model=models).fit([CAT, ROCKET])
    assert answer["distance"] == pytest.approx(fused.paired_distances([CAT], [ROCKET])[0], 1e-4)
    assert answer["verdict"] == "different" and "DINOv2-small" in answer["notes"][0]
    assert Image.open(tmp_path / "pair.png").width > 500


def test_two_images_alone_need_no_scikit_learn(dinov2):
    code = "import sys, sklearn_semvis.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "compare", CAT, ROCKET]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "Verdict:" in words and not {"sklearn", "scipy", "numba"} & set(words)


def test_a_plot_never_replaces_a_photo(semvis, tmp_path):
    pytest.importorskip("matplotlib")
    photos = [tmp_path / name for name in ("a.png", "c.jpg")]
    for photo in photos:
        Image.open(CAT).save(photo)
        before = photo.read_bytes()
        said = semvis("compare", photos[0], ROCKET, "--plot", photo, status=1).err
        assert "would overwrite" in said and photo.read_bytes() == before
    assert ".png" in semvis("compare", CAT, ROCKET, "--plot", tmp_path / "plot", status=1).err


def test_examples_with_and_without_labels(semvis, dinov2, clothes, tmp_path):
    folder = write_folder(tmp_path / "labelled", *clothes)
    flat = write_folder(tmp_path, clothes[0], ["flat"] * 60) + "/flat"
    (tmp_path / "flat/broken.png").write_bytes(b"\x89PNG")
    data = sv.datasets.load_image_folder(folder)
    a, b = data.images[[0, -1]]
    expected = sv.compare([a], [b], sv.DeepDistance().fit(data.images, data.target))
    assert (
        f"Distance: {expected.distance[0]:.4g}\n"
        in semvis("compare", a, b, "--examples", folder).out
    )
    out, err = semvis("compare", a, a, "--examples", flat)
    assert "Verdict: same category\nThe threshold" in out
    assert "broken.png" in err


@pytest.mark.parametrize("method", ["best", "gist"])
def test_images_unlike_the_pools_get_no_verdict_and_no_categories(
    semvis, clothes, tmp_path, method
):
    folder = write_folder(tmp_path, *clothes)
    text = semvis("compare", CAT, ROCKET, "--background", folder, "--method", method).out
    assert "No verdict: these images are unlike the pool's" in text
    assert "Neighbours of A" not in text


def test_matching_regions_follow_a_mirror(dinov2):
    pytest.importorskip("matplotlib")
    display, pixels = sv.plotting.MatchingRegionsDisplay, sv.images.read_image(FIRST[0])
    here, there = display.from_estimator(None, pixels, pixels[:, ::-1]).matches.transpose(1, 0, 2)
    assert len(here) == 6
    assert np.median(abs(here - abs([1, 0] - there))) < 0.03
    assert not len(display.from_estimator(None, CAT, ROCKET).matches)
    with pytest.raises(ValueError, match="Only a DeepDistance"):
        display.from_estimator(sv.DirectDistance(), CAT, CAT)


def test_no_match_is_marked_on_a_plain_margin():
    pytest.importorskip("matplotlib")
    rng, pixels = np.random.default_rng(0), np.full((100, 200), 255, np.uint8)
    pixels[50:, 100:] = rng.integers(256, size=(50, 100))
    tokens = rng.normal(size=(10, 20, 32))
    matches = sv.plotting.MatchingRegionsDisplay([pixels] * 2, [tokens] * 2).matches
    assert len(matches) == 6 and matches.min() > 0.4


def test_a_pools_verdict_follows_its_probability(semvis, clothes, tmp_path):
    folder = write_folder(tmp_path, *clothes)
    a, b = sv.datasets.load_image_folder(folder).images[:2]
    command = "compare", a, b, "--background", folder, "--method", "imagenet-ch", "--json"
    low, high = (json.loads(semvis(*command, "--prior", p).out) for p in (0.0001, 0.9999))
    assert (low["verdict"], high["verdict"]) == ("different", "same")
    assert low["probability"] < 0.1 and high["probability"] > 0.9
    assert low["reasons"]["together"][0]["a"] > 0


def test_too_few_examples_get_advice_for_the_shell(semvis, dinov2, clothes, tmp_path):
    folder = write_folder(tmp_path, clothes[0][:4], list("aabb"))
    said = semvis("compare", CAT, ROCKET, "--examples", folder, status=1).err
    assert "Give --examples" in said and "4 or more classes" in said and "50 images" in said

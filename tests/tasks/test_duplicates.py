from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import sklearn_semvis as sv
from tests.photos import FIRST, SECOND
from tests.tasks.edits import EDITS, planted


@pytest.fixture(scope="module")
def photos():
    pictures = [Image.open(path).convert("RGB") for path in FIRST + SECOND]
    return [p.resize((300, 300 * p.height // p.width)) for p in pictures]


def test_quarter_turns_are_copies(photos):
    turned = [photos[n].rotate(90 * n, expand=True) for n in (1, 2, 3)]
    assert sv.find_duplicates(photos + turned).tolist() == [[1, 8], [2, 9], [3, 10]]


@pytest.mark.parametrize("edit", EDITS)
def test_each_kind_of_copy_is_found(photos, edit):
    rng = np.random.default_rng(0)
    pairs = sv.find_duplicates(photos + [edit(photo, rng) for photo in photos])
    assert_array_equal(pairs, np.arange(16).reshape(2, 8).T)


@pytest.mark.parametrize("domain", ["characters", "birds"])
def test_images_of_one_class_are_no_copies(data, domain):
    images = sv.datasets.load_image_folder(data.domains() / domain).images[:150]
    copies, sources = planted(images, 3, seed=0)
    found = set(map(tuple, sv.find_duplicates([*images, *copies], n_jobs=2).tolist()))
    real = set(zip(sources.tolist(), range(150, 171), strict=True))
    assert found <= real and len(found) >= 18


def test_copies_pair_with_each_other_unless_they_are_very_many(photos):
    images = [photos[0], photos[1], photos[0].resize((150, 150)), photos[0].convert("L")]
    assert sv.find_duplicates(images).tolist() == [list(p) for p in combinations([0, 2, 3], 2)]
    many = sv.find_duplicates([photos[0].resize((20, 20))] * 120)
    assert many.tolist() == [[0, other] for other in range(1, 120)]


def test_odd_images(photos, tmp_path):
    black, white = np.zeros((30, 30), np.uint8), np.full((30, 30), 255, np.uint8)
    noise = np.random.default_rng(0).integers(256, size=(3, 2000), dtype=np.uint8)
    for images in [photos[0]], [black, white], [noise, noise.T, black[:1, :1], photos[0]]:
        pairs = sv.find_duplicates(images)
        assert pairs.shape == (0, 2) and pairs.dtype.kind == "i"
    with pytest.raises(sv.images.UnreadableImageError, match="gone"):
        sv.find_duplicates([photos[0], tmp_path / "gone.jpg"])

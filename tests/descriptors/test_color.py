import numpy as np
import pytest

from sklearn_semvis import ColorHistTransformer
from tests.descriptors import reference
from tests.images.forms import picture

LEVELS = np.arange(0, 256, 5, dtype=np.uint8)
COLOUR_CUBE = np.stack(np.meshgrid(LEVELS, LEVELS, LEVELS), axis=-1).reshape(52, -1, 3)
GREYS = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(16, 16, 3)


@pytest.mark.parametrize("color_space", ["lab", "rgb", "hsv"])
@pytest.mark.parametrize("bins", [1, 5, 8, 64])
def test_matches_scikit_image(color_space, bins):
    images = [COLOUR_CUBE, GREYS, picture(201, 203), picture(1, 1)]
    rows = ColorHistTransformer(bins, color_space).transform(images)
    expected = [reference.color_histogram(image, bins, color_space) for image in images]
    # In LAB, float32 may put a pixel that all but touches an edge on its other side.
    assert np.abs(rows - expected).sum(axis=1).max() < (1e-3 if color_space == "lab" else 1e-6)
    assert rows.sum(axis=1) == pytest.approx(1, abs=1e-6)


def test_faint_colour_noise_leaves_grey_in_its_bin():
    noisy = 100 + np.random.default_rng(0).integers(-2, 3, (30, 30, 3))
    assert ColorHistTransformer().transform([noisy]).max() == 1


@pytest.mark.parametrize("parameters", [{"bins": 0}, {"bins": 65}, {"color_space": "xyz"}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        ColorHistTransformer(**parameters).transform([GREYS])

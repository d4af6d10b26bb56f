import numpy as np
import pytest
from skimage.metrics import structural_similarity

from sklearn_semvis.datasets import load_fashion_sample
from sklearn_semvis.experiments import pairwise_ssim


def reference(X, Y):
    axis = -1 if X.ndim == 4 else None
    return np.array([[structural_similarity(x, y, channel_axis=axis) for y in Y] for x in X])


def noise(*shape, low=0, seed=0):
    return np.random.default_rng(seed).integers(low, 256, shape, dtype=np.uint8)


def test_equals_scikit_image_on_photographs():
    images = np.stack(np.split(load_fashion_sample().images[:135], 3), axis=-1)
    found = pairwise_ssim(images[:5], images)
    np.testing.assert_allclose(found, reference(images[:5], images), atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [(7, 7), (7, 40, 1), (33, 9, 3), (12, 12, 4), (200, 190)])
def test_equals_scikit_image_at_any_shape(shape):
    X, Y = noise(3, *shape), noise(2, *shape, seed=1)
    found = pairwise_ssim(np.asfortranarray(X), Y)
    np.testing.assert_allclose(found, reference(X, Y), atol=1e-5, rtol=0)


def test_flat_bright_images_lose_no_digits():
    flat = np.array([np.full((16, 16), value, np.uint8) for value in (0, 1, 127, 253, 254, 255)])
    X = np.concatenate([flat, noise(4, 16, 16, low=254)])
    np.testing.assert_allclose(pairwise_ssim(X), reference(X, X), atol=1e-6, rtol=0)


@pytest.mark.parametrize("shape", [(70, 8, 8, 3), (70, 190, 190)])  # One band of X, and several.
def test_result_ignores_threads_and_order(shape):
    X = noise(*shape)
    found = pairwise_ssim(X, n_jobs=2)
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_allclose(found[::-1], pairwise_ssim(X[::-1], X), atol=1e-6)
    np.testing.assert_allclose(found.diagonal(), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (np.zeros((2, 8, 8)), None, "uint8"),
        (noise(2, 6, 8), None, "at least 7 x 7"),
        (noise(8, 8), None, "stack"),
        (noise(2, 8, 8), noise(2, 9, 8), "Resize"),
    ],
)
def test_bad_input(X, Y, message):
    with pytest.raises(ValueError, match=message):
        pairwise_ssim(X, Y)

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import sparse
from sklearn.utils import Bunch

from sklearn_semvis.images import are_images, check_images, read_image
from tests.images.forms import picture

STACK = np.stack([picture(12, 10, seed) for seed in range(3)])
ROWS = STACK.reshape(3, -1)
PATHS = ["a.jpg", "b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    "X",
    [
        PATHS,
        tuple(PATHS),
        np.array(PATHS),
        np.array(PATHS, object)[:, None],
        pd.Series(PATHS, index=[2, 0, 7]),
        pd.Series(PATHS, dtype="category"),
        pd.DataFrame({"file": PATHS}, index=list("xyz")),
    ],
)
def test_columns_of_paths_are_indexed_by_position(X):
    assert are_images(X)
    assert [check_images(X)[i] for i in range(3)] == PATHS


@pytest.mark.parametrize(
    "X",
    [
        STACK,
        list(STACK),
        STACK.tolist(),
        np.array(list(STACK), dtype=object),
        pd.Series(list(STACK), index=[5, 5, 1]),
        [Image.fromarray(image) for image in STACK],
    ],
)
def test_collections_of_pixels(X):
    assert are_images(X)
    assert_array_equal([read_image(image) for image in check_images(X)], STACK)


@pytest.mark.parametrize(
    "X", [ROWS, ROWS / 255, list(ROWS), ROWS.tolist(), ROWS.astype(object), pd.DataFrame(ROWS)]
)
def test_flattened_rows_need_their_shape(X):
    assert not are_images(X)
    assert_array_equal([read_image(image) for image in check_images(X, (12, 10, 3))], STACK)
    with pytest.raises(ValueError, match="set image_shape"):
        check_images(X)


@pytest.mark.parametrize("X", [sparse.csr_array(ROWS), np.zeros(5), [1.0, 2.0], [], None, {"a": 1}])
def test_other_things_are_not_images(X):
    assert not are_images(X)
    with pytest.raises(ValueError, match="image"):
        check_images(X)


@pytest.mark.parametrize(
    "X", ["a.jpg", Path("a.jpg"), Image.fromarray(STACK[0]), STACK[0], STACK[0, ..., 0], ROWS[0]]
)
def test_one_image_in_place_of_a_list(X):
    with pytest.raises(ValueError, match="single image in a list"):
        check_images(X)


@pytest.mark.parametrize(
    ("X", "image_shape", "message"),
    [
        (np.moveaxis(STACK, -1, 1), None, "channels-first"),
        (ROWS, (3, 12, 10), "channels-first"),
        (ROWS, (12, 10), "holds 120 values, but each row has 360"),
        (ROWS, 360, "image_shape must be"),
        (np.array([PATHS[:2]] * 3), None, "PairClassifier"),
        (pd.Series(["a.jpg", None]), None, "Item 1 .* missing values"),
        (Bunch(images=PATHS), None, r"\.images"),
        (set(PATHS), None, "got a set"),
    ],
)
def test_mistakes_are_named(X, image_shape, message):
    with pytest.raises(ValueError, match=message):
        check_images(X, image_shape)


def test_one_image_as_nested_lists_is_not_taken_for_many():
    image = np.ones((20, 30, 3)).tolist()
    assert [item.shape for item in check_images([image])] == [(20, 30, 3)]
    with pytest.raises(ValueError, match="one image"):
        check_images(image)

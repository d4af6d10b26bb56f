"""What every image transformer promises about images."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import get_tags

from sklearn_semvis import descriptors
from tests.images.forms import lossless_forms, picture, save

NAMES = sorted(
    {name for name in descriptors.__all__ if name.endswith("Transformer")} - {"ImageTransformer"}
)
SMALL = {
    "BoVWTransformer": {"n_words": 16, "random_state": 0},
    "FisherVectorTransformer": {"n_words": 4, "image_size": 32, "random_state": 0},
}
IMAGES = [picture(40 + 3 * seed, 70 - 2 * seed, seed) for seed in range(9)]


@pytest.fixture(scope="module", params=NAMES)
def fitted(request, tiny_dinov2):
    if request.param == "FusedTransformer":
        networks = [descriptors.LayerTransformer(tiny_dinov2, n_patches=n) for n in (36, 64)]
        return descriptors.FusedTransformer(networks).fit(IMAGES)
    transformer = getattr(descriptors, request.param)(**SMALL.get(request.param, {}))
    if hasattr(transformer, "model"):
        transformer.set_params(model=tiny_dinov2)
    return transformer.fit(IMAGES)


@pytest.fixture(scope="module")
def rows(fitted):
    return fitted.transform(IMAGES)


def test_one_distinct_float32_row_for_each_image(rows):
    assert rows.dtype == np.float32 and np.isfinite(rows).all()
    assert len(np.unique(rows, axis=0)) == len(IMAGES)


def test_clone_pickle_and_freezing(fitted, rows):
    assert_array_equal(clone(fitted).fit_transform(IMAGES), rows)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(IMAGES), rows)
    assert_array_equal(FrozenEstimator(fitted).fit(IMAGES[:2], None).transform(IMAGES), rows)


def test_fitting_is_needed_only_where_tagged(fitted, rows):
    pipeline = make_pipeline(clone(fitted))
    if get_tags(fitted).requires_fit:
        with pytest.raises(NotFittedError):
            clone(fitted).transform(IMAGES)
    else:
        assert_array_equal(pipeline.transform(IMAGES), rows)
    assert_array_equal(pipeline.fit(IMAGES).transform(IMAGES), rows)


def test_feature_names_and_pandas(fitted, rows):
    column = pd.Series(IMAGES, index=[8, 3, 3, 0, 7, 1, 2, 9, 5])
    transformer = clone(fitted).set_output(transform="pandas")
    # The index is set by scikit-learn, whose version 1.6 takes it from data frames alone.
    series_index = range(len(column)) if sklearn.__version__.startswith("1.6.") else column.index
    for table, index in [
        (transformer.fit_transform(column), series_index),
        (transformer.transform(column.to_frame("image")), column.index),
    ]:
        assert_array_equal(table, rows)
        assert_array_equal(table.index, index)
        assert_array_equal(table.columns, fitted.get_feature_names_out())
        assert table.columns.is_unique
    union = make_union(clone(fitted), clone(fitted)).fit(column)
    assert len(union.get_feature_names_out()) == 2 * rows.shape[1]


def test_rows_do_not_depend_on_batches_order_or_threads(fitted, rows):
    assert_allclose(np.vstack([fitted.transform([image]) for image in IMAGES]), rows, atol=1e-6)
    assert_allclose(fitted.transform(IMAGES[::-1])[::-1], rows, atol=1e-6)
    assert_allclose(clone(fitted).set_params(n_jobs=2).fit_transform(IMAGES), rows, atol=1e-6)


def test_every_form_of_a_picture_gives_one_row(fitted, tmp_path):
    images, plain = zip(*lossless_forms(tmp_path).values(), strict=True)
    assert_allclose(fitted.transform(images), fitted.transform(plain), atol=1e-6)


def test_stacks_flattened_rows_and_iterators(fitted, rows):
    stack = np.stack([image[:40, :50] for image in IMAGES])
    expected = clone(fitted).fit_transform(list(stack))
    flat = clone(fitted).set_params(image_shape=(40, 50, 3))
    assert_array_equal(clone(fitted).fit_transform(stack), expected)
    assert_array_equal(flat.fit_transform(stack.reshape(9, -1) / 255), expected)
    assert_array_equal(clone(fitted).fit_transform(iter(IMAGES)), rows)


def test_blank_and_tiny_images_give_finite_rows(fitted):
    assert np.isfinite(fitted.transform([np.zeros((50, 50)), picture(1, 1), picture(2, 90)])).all()


def test_bad_input_is_named(fitted, tmp_path):
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(OSError, match=r"empty\.jpg"):
        fitted.transform([save(IMAGES[0], tmp_path / "good.png"), tmp_path / "empty.jpg"])
    with pytest.raises(ValueError, match="single image"):
        fitted.transform(IMAGES[0])
    with pytest.raises(ValueError, match="NaN"):
        fitted.transform([np.full((9, 9), np.nan)])


def test_progress_goes_to_standard_error(fitted, capsys):
    clone(fitted).set_params(verbose=True).fit_transform([image[1:] for image in IMAGES])
    out, err = capsys.readouterr()
    assert not out and "%" in err

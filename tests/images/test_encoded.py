"""Image files in memory give what the same files on disk give, at every entry point."""

import io
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.images import Crop, UnreadableImageError, image_key, read_image
from tests.pool.helpers import Thumbnail, pictures, rows_of

from .forms import save


class OneWayStream(io.BytesIO):
    def seekable(self):
        return False


def just_written(content):
    file = io.BytesIO()
    file.write(content)
    return file


def records(paths):
    return [{"bytes": path.read_bytes(), "path": path.name} for path in paths]


def each(convert):
    return lambda paths: [convert(path.read_bytes()) for path in paths]


FORMS = {
    "bytes": each(bytes),
    "bytearray": each(bytearray),
    "file objects": each(just_written),
    "streams": each(OneWayStream),
    "records": records,
    "records of paths": lambda paths: [{"bytes": None, "path": str(path)} for path in paths],
    "pandas column": lambda paths: pd.Series(records(paths), index=range(len(paths), 0, -1)),
    "Arrow column": lambda paths: pytest.importorskip("pyarrow").chunked_array([records(paths)]),
    "NumPy bytes": lambda paths: np.array(each(bytes)(paths)),
}
IMAGES, LABELS = pictures(16)
IMAGES[:, 0, -1] = 0  # The BMP files then end in zeros, which NumPy's bytes would lose.


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return [save(image, folder / f"{number}.bmp") for number, image in enumerate(IMAGES)]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_descriptors_distances_and_pools(paths, tmp_path, form):
    X, colours = form(paths), sv.ColorHistTransformer()
    expected = colours.transform(paths)
    assert_array_equal(colours.fit(X).transform(X), expected)

    in_memory = sv.BackgroundPool.build(X, LABELS, extractor=colours)
    sv.BackgroundPool.build(X, LABELS, extractor=colours, path=tmp_path / "pool")
    os.rename(tmp_path / "pool", tmp_path / "moved")
    for pool in pickle.loads(pickle.dumps(in_memory)), sv.BackgroundPool.open(tmp_path / "moved"):
        assert_array_equal(rows_of(pool), expected)
        assert list(map(image_key, pool.images)) == list(map(image_key, paths))
        assert_array_equal(rows_of(pool.with_extractor(Thumbnail())), Thumbnail().transform(paths))
    assert_array_equal(pool.kneighbors(X, 3)[0], pool.kneighbors(paths, 3)[0])
    model = sv.ImageNetDistance(pool, n_neighbors=3).fit(X, LABELS)
    assert_array_equal(model.pairwise_distances(X), model.pairwise_distances(paths))


@pytest.mark.parametrize("form", list(FORMS)[:6])
def test_single_images_pairs_and_plots(paths, form):
    X = FORMS[form](paths)
    assert image_key(X[0]) == image_key(paths[0]) != image_key(X[1])
    assert_array_equal(read_image(Crop(X[0], (0, 0, 5, 4))), IMAGES[0, :4, :5])
    with pytest.raises(ValueError, match="single image in a list"):
        sv.GISTTransformer().transform(X[0])

    def scores(images):
        pairs = [(images[0], other) for other in images[1:]]
        model = sv.PairClassifier(make_pipeline(sv.ColorHistTransformer(), sv.DirectDistance()))
        return model.fit(pairs, LABELS[1:] == LABELS[0]).decision_function(pairs)

    assert_array_equal(scores(X), scores(paths))
    pool = sv.BackgroundPool.build(X[2:], LABELS[2:], extractor=sv.ColorHistTransformer())
    model = sv.ImageNetDistance(pool, n_neighbors=3).fit(X, LABELS)
    display = sv.plotting.SharedNeighborsDisplay.from_estimator(model, X[0], X[1])
    assert any(np.array_equal(shown.get_array(), IMAGES[0]) for shown in display.ax_.images)
    pytest.importorskip("matplotlib.pyplot").close(display.figure_)


def test_a_file_object_is_left_as_it_was(paths):
    with open(paths[0], "rb") as file:
        file.seek(7)
        assert_array_equal(read_image(file), IMAGES[0])
        assert file.tell() == 7
    with pytest.raises(ValueError, match=r"0\.bmp.* is closed"):
        read_image(file)
    with open(paths[0]) as text, pytest.raises(ValueError, match="mode 'rb'"):
        read_image(text)


def test_bad_records_are_named(paths):
    bad = {"bytes": b"<html>", "path": "cat.jpg"}
    with pytest.raises(UnreadableImageError, match=r"cat\.jpg.*not an image"):
        read_image(bad)
    with pytest.raises(ValueError, match=r"Item 0 .*missing values"):
        sv.GISTTransformer().transform([{"bytes": None, "path": None}])
    with pytest.warns(UserWarning, match="Skipped 2 of 3"):
        images = [bad, b"", Path(paths[0]).read_bytes()]
        pool = sv.BackgroundPool.build(images, list("abc"), extractor=sv.ColorHistTransformer())
    assert [skipped.image for skipped in pool.skipped] == ["cat.jpg", "image 1"]

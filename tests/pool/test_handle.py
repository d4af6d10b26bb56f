import copy
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics.pairwise import additive_chi2_kernel

from sklearn_semvis import BackgroundPool, ColorHistTransformer, GISTTransformer
from sklearn_semvis.images import Crop
from sklearn_semvis.pool import _features

from .helpers import files_of, pictures, rows_of, save

X = np.random.default_rng(0).random((50, 6), np.float32)
Y = np.arange(50) % 7


@pytest.fixture(params=["memory", "disk"])
def path(request, tmp_path):
    return tmp_path / "pool" if request.param == "disk" else None


def test_neighbours_across_shards_match_scikit_learn(path):
    pool = BackgroundPool.from_features(X, Y, path=path, shard_size=16)
    queries = np.random.default_rng(1).random((5, 6))
    distances, indices = pool.kneighbors(queries, 20)
    expected = -additive_chi2_kernel(queries, X)
    assert_array_equal(indices, expected.argsort()[:, :20])
    assert_allclose(distances, np.sort(expected)[:, :20], rtol=1e-4)
    assert [shard.stop for shard in pool.shards] == [16, 32, 48, 50]


@pytest.mark.parametrize("rows", [[49, 0, 17, 0, -1], [[1, 40], [3, 2]], 33, Y == 2, slice(9, 40)])
def test_take_indexes_like_numpy(path, rows):
    pool = BackgroundPool.from_features(X, Y, path=path, shard_size=16)
    assert_array_equal(pool.take(rows), X[rows])
    with pytest.raises(IndexError):
        pool.take([50])


def test_a_pool_is_shared_and_cannot_be_changed(path):
    features, labels = X.copy(), Y.copy()
    pool = BackgroundPool.from_features(features, labels, path=path)
    features[:], labels[:] = 0, 0
    assert clone(pool) is copy.deepcopy(pool) is pool
    for handle in (pool, pickle.loads(pickle.dumps(pool))):
        assert handle == pool
        assert_array_equal(rows_of(handle), X)
        assert_array_equal(handle.labels, Y)
        for array in (handle.shards[0].read(), handle.labels, handle.codes, handle.classes):
            assert not array.flags.writeable


def test_the_fingerprint_covers_features_labels_and_metric(path):
    variants = [(X, Y, "auto"), (X[::-1], Y, "auto"), (X, Y + 1, "auto"), (X, Y, "l1")]
    pools = {
        BackgroundPool.from_features(x, y, metric=metric, path=path and path / str(number))
        for number, (x, y, metric) in enumerate(variants)
    }
    assert len(pools) == 4


@pytest.mark.parametrize(
    "labels",
    [
        [10, 9, 10],
        ["10", "9", "é/猫"],
        [0.5, 2.0, 0.5],
        [True, False, True],
        [2**62, -1, 2**62 + 1],
    ],
)
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_labels_keep_their_type(tmp_path, labels, container):
    BackgroundPool.from_features(X[:3], container(labels), path=tmp_path, shard_size=2)
    pool = BackgroundPool.open(tmp_path)
    assert repr(pool.labels.tolist()) == repr(labels)
    assert pool.classes.tolist() == sorted(set(labels))
    assert pool.class_counts.tolist() == [labels.count(label) for label in pool.classes]


def batches(array):
    return (array[start : start + 11] for start in range(0, 50, 11))


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (np.asfortranarray(X, dtype=float), Y),
        lambda: (X.tolist(), Y.tolist()),
        lambda: (pd.DataFrame(X), pd.Series(Y)),
        lambda: (csr_array(X), Y),
        lambda: (batches(X), Y),
        lambda: (batches(X), batches(Y)),
        lambda: (list(batches(X)), list(batches(Y))),
        lambda: ([X[:0], X], Y),
        lambda: (zip(batches(X), batches(Y), strict=True),),
    ],
)
def test_every_form_of_features_gives_the_same_pool(arguments):
    pool = BackgroundPool.from_features(*arguments(), shard_size=16)
    assert pool == BackgroundPool.from_features(X, Y, shard_size=16)


def test_auto_metric_looks_at_every_shard(path):
    signed = np.vstack([X[1:], -X[:1]])
    assert BackgroundPool.from_features(signed, Y, path=path, shard_size=16).metric == "cosine"


@pytest.mark.parametrize(
    ("features", "labels", "metric", "message"),
    [
        (np.where(X > 0.9, np.nan, X), Y, "auto", "NaN"),
        (X.astype(float) * 1e300, Y, "auto", "infinit"),
        (-X, Y, "chi2", "negative"),
        (X, Y, "hamming", "metric must be"),
        (X, Y[1:], "auto", "50 images but 49 labels"),
        ([X, X], Y, "auto", "one row for each"),
        ([X[:20]], Y, "auto", "one row for each"),
        ([X[:25], X[25:, :3]], Y, "auto", "3 features"),
        (X[:2], [1, "a"], "auto", "all numbers or all strings"),
        (X[:2], ["a", None], "auto", "none missing"),
        (X[:2], [1, np.nan], "auto", "none missing"),
        (X[:3], "cat", "auto", "one category for each"),
        (X, None, "auto", "needs labels"),
        (X[:0], Y[:0], "auto", "at least one"),
        (["a.jpg", "b.jpg"], [0, 1], "auto", "BackgroundPool.build"),
    ],
)
def test_bad_features_are_refused_and_leave_the_path_usable(
    path, features, labels, metric, message
):
    with pytest.raises(ValueError, match=message):
        BackgroundPool.from_features(features, labels, metric=metric, path=path)
    assert len(BackgroundPool.from_features(X, Y, path=path)) == 50


@pytest.mark.parametrize(
    ("queries", "k", "message"),
    [
        (X[:, :5], 1, "5 features, but the pool has 6.*pool.extractor"),
        (X * np.nan, 1, "NaN"),
        (-X, 1, "negative"),
        (["a.jpg"], 1, "got images"),
        (X, 0, "n_neighbors"),
        (X, 51, "pool's size, 50"),
        (X, 2.5, "n_neighbors"),
    ],
)
def test_bad_queries_are_refused(queries, k, message):
    with pytest.raises(ValueError, match=message):
        BackgroundPool.from_features(X, Y).kneighbors(queries, k)


def test_images_of_every_kind_are_recorded(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, _ = save("images", 2)
    arrays, _ = pictures(4)
    images = [files[0], Crop(files[1], (2, 2, 12, 14)), Image.fromarray(arrays[0]), arrays[1]]
    images += [arrays[2, ..., 0] / 255, Crop(arrays[3], (0, 0, 8, 8))]
    expected = ColorHistTransformer().transform(images)
    pool = BackgroundPool.build(images, range(6), extractor=GISTTransformer(), path=path)
    arrays[:] = 0
    monkeypatch.chdir("/")
    pool = pickle.loads(pickle.dumps(pool))
    assert_array_equal(rows_of(pool.with_extractor(ColorHistTransformer())), expected)
    assert pool.images[0] == str(tmp_path / files[0])


def test_flattened_images(path):
    images, labels = pictures(8)
    flat, extractor = images.reshape(8, -1), ColorHistTransformer(image_shape=(16, 16, 3))
    pool = BackgroundPool.build(flat[:5], labels[:5], extractor=extractor, path=path)
    pool = pool.add(flat[5:], labels[5:])
    assert_array_equal(rows_of(pool), ColorHistTransformer().transform(images))
    assert_array_equal(pool.kneighbors(images, 1)[1].ravel(), range(8))


def test_add_leaves_old_handles_and_saved_models_alone(path):
    images, labels = pictures(12)
    old = BackgroundPool.build(images[:8], labels[:8], extractor=ColorHistTransformer(), path=path)
    saved = pickle.dumps(old)
    new = old.add(images[8:], ["a longer name"] * 4)
    assert len(old) == len(pickle.loads(saved)) == 8
    assert new.labels.tolist() == [*labels[:8], *["a longer name"] * 4]
    assert_array_equal(rows_of(new), old.extractor.transform(images))
    assert_array_equal(new.images[9], images[9])
    assert new.add(rows_of(old), labels[:8]).images is None


def test_add_writes_only_new_shards(tmp_path):
    old = BackgroundPool.from_features(X[:30], Y[:30], path=tmp_path)
    before = {file: file.stat().st_ctime_ns for file in (tmp_path / "shards").iterdir()}
    new = old.add(X[30:], Y[30:])
    assert before == {file: file.stat().st_ctime_ns for file in before}
    assert len(list((tmp_path / "shards").iterdir())) == 4
    assert BackgroundPool.open(tmp_path) == new


def test_additions_from_one_handle_are_all_kept_once(tmp_path):
    base = BackgroundPool.from_features(X[:30], Y[:30], path=tmp_path)
    first, second = base.add(X[30:40], Y[30:40]), base.add(X[40:], Y[40:])
    assert base.add(X[30:40], Y[30:40]) == first
    assert_array_equal(rows_of(pickle.loads(pickle.dumps(second)))[30:], X[40:])
    assert_array_equal(rows_of(BackgroundPool.open(tmp_path)), X)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (X[:, :3], Y, "3 features"),
        (-X, Y, "negative"),
        (X, Y.astype(str), "all numbers or all strings"),
        (["a.jpg"], [1], "no extractor"),
    ],
)
def test_a_bad_addition_changes_nothing(tmp_path, features, labels, message):
    pool = BackgroundPool.from_features(X, Y, path=tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(ValueError, match=message):
        pool.add(features, labels)
    assert files_of(tmp_path) == before


def test_a_pool_on_disk_pickles_as_a_reference(tmp_path):
    images, labels = pictures(40)
    pool = BackgroundPool.build(images, labels, extractor=GISTTransformer(), path=tmp_path / "a")
    saved = pickle.dumps(pool)
    assert len(saved) < 1000
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert repr(pickle.loads(saved)) == f"<BackgroundPool at {tmp_path / 'a'}>"
    with pytest.raises(FileNotFoundError, match=r"a/manifest.json is missing. Move it back"):
        len(pickle.loads(saved))
    BackgroundPool.from_features(X, Y, path=tmp_path / "a")
    with pytest.raises(ValueError, match="has been replaced"):
        len(pickle.loads(saved))
    shutil.rmtree(tmp_path / "a")
    (tmp_path / "a").symlink_to(tmp_path / "b")
    assert_array_equal(pickle.loads(saved).labels, labels)


def test_an_addition_of_nothing_is_refused(path):
    pool = BackgroundPool.build(*pictures(4), extractor=ColorHistTransformer(), path=path)
    before = path and files_of(path)
    with pytest.raises(ValueError, match=r"None of the images.*nowhere\.png"):
        pool.add(["nowhere.png"], ["a"])
    assert before == (path and files_of(path))


def test_a_failed_addition_takes_back_its_shards_but_not_the_pools(tmp_path, monkeypatch):
    monkeypatch.setattr(_features, "SHARD_BYTES", X[:10].nbytes)
    pool = BackgroundPool.from_features(X[:10], Y[:10], path=tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(ValueError, match="negative"):
        pool.add(np.vstack([X[:40], -X[40:]]), Y)
    assert files_of(tmp_path) == before


def test_an_old_handle_cannot_add_to_the_pool_that_replaced_it(tmp_path):
    old = BackgroundPool.from_features(X, Y, path=tmp_path / "pool")
    shutil.move(old.path, tmp_path / "moved")
    BackgroundPool.from_features(X, Y, path=old.path, metric="l1")
    before = files_of(old.path)
    with pytest.raises(ValueError, match="has been replaced"):
        old.add(X[:2], Y[:2])
    assert files_of(old.path) == before


def test_a_handle_leaves_room_to_move_its_pool_back(tmp_path):
    pool = BackgroundPool.from_features(X, Y, path=tmp_path / "pool")
    shutil.move(pool.path, tmp_path / "moved")
    assert pool.cached("key", lambda: {"x": Y})["x"].tolist() == Y.tolist()
    assert not pool.path.exists()


def test_labels_in_bytes_are_strings(path):
    pool = BackgroundPool.from_features(X[:1], ["a"], path=path).add(X[:1], ["é".encode()])
    assert pool.labels.tolist() == ["a", "é"]


def test_a_pools_size_grows_in_proportion_to_its_additions(tmp_path):
    pool = BackgroundPool.from_features(X[:1], Y[:1], path=tmp_path)
    saved, sizes = [], []
    for row in range(1, 41):
        saved.append(pickle.dumps(pool := pool.add(X[row, None], Y[row, None])))
        sizes.append(sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()))
    assert sizes[39] < 2.05 * sizes[19]
    for count, state in enumerate(saved, 2):
        assert_array_equal(rows_of(pickle.loads(state)), X[:count])


def test_images_take_the_indices_of_a_search(path):
    images, labels = pictures(8)
    pool = BackgroundPool.build(images, labels, extractor=ColorHistTransformer(), path=path)
    indices = pool.kneighbors(images[:3], 2)[1]
    assert_array_equal(pool.images[indices], images[indices])


def test_an_image_that_is_there_already_is_left_out(path, tmp_path):
    files, labels = save(tmp_path / "images", 6)
    arrays = pictures(2, 1)[0]
    pool = BackgroundPool.build(
        [*files[:4], arrays[0]], labels[:5], extractor=GISTTransformer(), path=path
    )
    renamed = shutil.copy(files[1], tmp_path / "renamed.png")
    with pytest.warns(UserWarning, match=r"Left out 3 of 5 .*renamed\.png"):
        larger = pool.add([files[4], renamed, arrays[0], arrays[1], files[4]], list("vwxyz"))
    assert larger.labels[5:].tolist() == ["v", "y"]
    with pytest.warns(UserWarning, match="Left out 1 of 1"):
        assert larger.add(files[4:5], ["v"]) is larger

import os
import pickle
import shutil
import threading

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler

import sklearn_semvis as sv
from sklearn_semvis import BackgroundPool, BoVWTransformer, ColorHistTransformer, GISTTransformer
from sklearn_semvis._utils import cache_home
from sklearn_semvis.images import ArchiveMember, Crop
from sklearn_semvis.pool._extractors import PROBE_SIZE

from .helpers import Thumbnail, logged, pictures, rows_of, save

IMAGES, LABELS = pictures(40)


@pytest.fixture(params=["memory", "disk"])
def pool(request, tmp_path):
    path = tmp_path / "pool" if request.param == "disk" else None
    return BackgroundPool.build(IMAGES, LABELS, extractor=ColorHistTransformer(), path=path)


def words():
    return BoVWTransformer(8, image_size=32, max_descriptors=400)


@pytest.mark.parametrize(
    "extractor",
    [GISTTransformer(orientations=(4, 2), n_blocks=np.int64(2)), ColorHistTransformer(4), words()],
)
def test_built_in_extractors_come_back_frozen_without_pickle(tmp_path, monkeypatch, extractor):
    built = BackgroundPool.build(IMAGES, LABELS, extractor=extractor, path=tmp_path)
    monkeypatch.setattr(pickle, "load", None)
    monkeypatch.setattr(pickle, "loads", None)
    pool = BackgroundPool.open(tmp_path)
    assert pool.extractor.estimator.get_params() == extractor.get_params()
    refitted = clone(pool.extractor).fit(IMAGES[:3])
    assert_allclose(refitted.transform(IMAGES), rows_of(built), atol=1e-6)
    assert pool.with_extractor(clone(extractor).set_params(n_jobs=2, verbose=True)) is pool
    assert pool.with_extractor(built.extractor) is pool


def test_an_extractor_seeded_by_a_generator_is_stored_too(tmp_path):
    extractor = words().set_params(random_state=np.random.RandomState(0))
    built = BackgroundPool.build(IMAGES, LABELS, extractor=extractor, path=tmp_path)
    assert_array_equal(BackgroundPool.open(tmp_path).extractor.transform(IMAGES), rows_of(built))


def test_another_fit_is_another_extractor():
    pool = BackgroundPool.build(IMAGES, LABELS, extractor=words())
    other = words().fit(IMAGES[:10])
    assert_array_equal(rows_of(pool.with_extractor(other)), other.transform(IMAGES))


def test_the_callers_extractor_is_not_aliased():
    extractor = ColorHistTransformer(bins=4)
    pool = BackgroundPool.build(IMAGES, LABELS, extractor=extractor)
    extractor.set_params(bins=2)
    assert pool.extractor.transform(IMAGES).shape[1] == 64


def test_a_users_extractor_is_passed_to_open(tmp_path):
    extractor = make_pipeline(Thumbnail(), PCA(3, svd_solver="full"))
    built = BackgroundPool.build(IMAGES, LABELS, extractor=extractor, path=tmp_path)
    assert BackgroundPool.open(tmp_path).extractor is None
    for pool in (pickle.loads(pickle.dumps(built)), built.open(tmp_path, extractor=extractor)):
        assert_allclose(pool.extractor.transform(IMAGES), rows_of(built), atol=1e-2)
    with pytest.raises(ValueError, match="built with another extractor"):
        BackgroundPool.open(tmp_path, extractor=extractor.set_params(thumbnail__size=2))


def test_with_extractor_describes_the_images_once(pool, tmp_path):
    extractor = Thumbnail(log=str(tmp_path / "log"))
    derived = pool.with_extractor(extractor)
    count = len(logged(extractor.log))
    assert clone(pool).with_extractor(clone(extractor)) is derived
    assert len(logged(extractor.log)) == count + PROBE_SIZE < 2 * len(pool)
    assert_array_equal(rows_of(derived), Thumbnail().transform(IMAGES))
    assert_array_equal(derived.labels, LABELS)
    assert derived.with_extractor(ColorHistTransformer()) is pool


def test_processes_share_one_fit_and_one_description(pool, tmp_path):
    def work(pool, extractor):
        return pool.with_extractor(extractor).fingerprint

    own = Thumbnail(log=str(tmp_path / "log"))
    found = Parallel(2)(delayed(work)(pool, e) for e in [own, own, words(), words()])
    assert found[0] == found[1] == work(pool, own)
    assert found[2] == found[3] == work(pool, words())
    assert len(logged(own.log)) < 2 * len(pool)


def test_changed_code_is_not_served_from_the_cache(pool):
    for scale in (1, 2):

        class Mine(Thumbnail):
            def transform(self, X, scale=scale):
                return scale * Thumbnail().transform(X)

        function = FunctionTransformer(lambda X, scale=scale: scale * Thumbnail().transform(X))
        for extractor in (Mine(), function):
            rows = rows_of(pool.with_extractor(extractor))
            assert_array_equal(rows, scale * Thumbnail().transform(IMAGES))


def test_map_features(pool):
    pca = PCA(3).fit(rows_of(pool))
    mapped = pool.map_features(pca, metric="l2")
    assert pool.map_features(pickle.loads(pickle.dumps(pca)), metric="l2") is mapped
    mapped = pickle.loads(pickle.dumps(mapped))
    assert mapped.metric == "l2"
    assert_allclose(rows_of(mapped), pca.transform(rows_of(pool)), atol=1e-6)
    assert_allclose(mapped.extractor.transform(mapped.images), rows_of(mapped), atol=1e-6)
    with pytest.raises(ValueError, match="not fitted"):
        pool.map_features(PCA())


def test_the_cache_may_be_deleted_or_damaged(tmp_path):
    pool = BackgroundPool.build(IMAGES, LABELS, extractor=ColorHistTransformer(), path=tmp_path)
    derived = pool.with_extractor(words())
    saved, expected = pickle.dumps(derived), rows_of(derived)
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(rows_of(pickle.loads(saved)), expected)
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(rows_of(derived), expected)
    for file in (tmp_path / "cache").rglob("*.npy"):
        os.truncate(file, 100)
    assert_array_equal(rows_of(pickle.loads(saved)), expected)


def test_cached_arrays_are_computed_again_only_when_damaged(tmp_path):
    pool = BackgroundPool.from_features([[1.0]], [0], path=tmp_path / "pool")

    def get(value, pool=pool):
        return pool.cached("a/../key", lambda: {"x": np.full(10**5, value)})["x"][-1]

    assert (get(1), get(2)) == (1, 1)
    assert get(2, BackgroundPool.open(shutil.copytree(pool.path, tmp_path / "copy"))) == 1
    file = next(pool.path.rglob("0.npy"))
    os.truncate(file, 1000)
    assert (get(3), get(4)) == (3, 3)
    np.save(file, np.full(10**5, 9))
    os.utime(file, (0, 0))
    assert get(5) == 5


def test_a_pool_that_cannot_be_written_to_caches_elsewhere(tmp_path):
    pool = BackgroundPool.build(IMAGES, LABELS, extractor=ColorHistTransformer(), path=tmp_path)
    (tmp_path / "cache").touch()  # Unlike permissions, this stops root too.
    assert pool.with_extractor(GISTTransformer()).path.is_relative_to(cache_home())


def test_with_extractor_needs_every_image(tmp_path):
    files, labels = save(tmp_path, 8)
    pool = BackgroundPool.build(files, labels, extractor=ColorHistTransformer())
    os.unlink(files[6])
    with pytest.raises(ValueError, match=r"0006\.png"):
        pool.with_extractor(GISTTransformer())
    with pytest.raises(ValueError, match="without their images"):
        BackgroundPool.from_features(rows_of(pool), labels).with_extractor(GISTTransformer())


def test_a_search_over_processes_equals_one_in_this_process(pool):
    model = make_pipeline(pool.extractor, sv.ImageNetDistance(pool))
    grid, cv = {"imagenetdistance__n_neighbors": [3, 9]}, sv.ClassDisjointKFold(2)
    here, there = (
        GridSearchCV(model, grid, cv=cv, n_jobs=n_jobs, error_score="raise").fit(*pictures(24, 1))
        for n_jobs in (1, 2)
    )
    assert_allclose(here.cv_results_["mean_test_score"], there.cv_results_["mean_test_score"])


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda file: Crop(file, (0, 0, 8, 8)),
        lambda file: ArchiveMember(file, 0, file.stat().st_size, "member"),
    ],
)
def test_an_image_that_has_changed_is_not_described_under_the_old_label(tmp_path, on_disk, form):
    files = [tmp_path / f"{number}.bmp" for number in range(8)]  # All of one size.
    for file, image in zip(files, IMAGES, strict=False):
        Image.fromarray(image).save(file)
    images, extractor = list(map(form, files)), GISTTransformer()
    path = tmp_path / "pool" if on_disk else None
    with pytest.warns(UserWarning, match="Skipped 1"):
        pool = BackgroundPool.build(
            ["nowhere.png", *images], LABELS[:9], extractor=Thumbnail(), path=path, shard_size=4
        )
    original = files[5].read_bytes()
    shutil.copy(files[6], files[5])
    with pytest.raises(ValueError, match=r"5\.bmp.* has changed.*put this one back"):
        pool.with_extractor(extractor)
    with pytest.raises(ValueError, match=r"5\.bmp.* has changed"):
        sv.PoolProjection(pool, extractor=extractor).fit(IMAGES[20:])
    files[5].write_bytes(original)  # Its times are new, as in a copied folder.
    assert_array_equal(rows_of(pool.with_extractor(extractor)), extractor.transform(images))


def test_a_users_extractor_may_count_on_a_stack(tmp_path):
    flatten = make_pipeline(FunctionTransformer(lambda X: X.reshape(len(X), -1)), MaxAbsScaler())
    BackgroundPool.build(IMAGES, LABELS, extractor=flatten, path=tmp_path)
    pool = BackgroundPool.open(tmp_path, extractor=flatten)
    assert_allclose(rows_of(pool), flatten.fit_transform(IMAGES), atol=1e-6)
    means = pool.with_extractor(FunctionTransformer(lambda X: X.mean(axis=(1, 2))))
    assert_allclose(rows_of(means), IMAGES.mean(axis=(1, 2)), rtol=1e-6)


def test_private_state_is_part_of_a_transformers_key(pool):
    rows = rows_of(pool)
    for fitted_on in (rows[:5], rows[5:10]):
        transformer = sv.DistanceTransformer(sv.DirectDistance()).fit(fitted_on)
        assert_allclose(rows_of(pool.map_features(transformer)), transformer.transform(rows))


def test_an_edited_function_is_not_served_from_the_cache(pool):
    """The edits leave the first rows alone, and the name too."""
    rows = rows_of(pool)
    for body, scale in [("X * SCALE", 2), ("X * SCALE", 3), ("X + SCALE", 3)]:
        module = {"__name__": "users_module", "np": np, "SCALE": scale, "FIRST": rows[:4]}
        exec(f"def helper(X): return {body}", module)
        exec("def edit(X): return X if np.array_equal(X, FIRST) else helper(X)", module)
        mapped = pool.map_features(FunctionTransformer(module["edit"]))
        assert_allclose(rows_of(mapped)[4:], module["edit"](rows)[4:])


def test_a_function_that_reads_a_file_is_not_served_stale_rows(pool, tmp_path):
    transformer = FunctionTransformer(lambda X: X * float((tmp_path / "scale").read_text()))
    for scale in (2, 3):
        (tmp_path / "scale").write_text(str(scale))
        assert_allclose(rows_of(pool.map_features(transformer)), scale * rows_of(pool))


def test_what_has_no_key_is_not_cached(pool):
    lock, scale = threading.Lock(), [1]
    transformer = FunctionTransformer(lambda X: X * scale[0] * bool(lock))
    for scale[0] in (2, 3):
        mapped = pool.map_features(transformer)
        assert mapped.path is None
        assert_allclose(rows_of(mapped), scale[0] * rows_of(pool))


def test_a_pool_of_features_opens_with_the_extractor_that_made_them(tmp_path):
    extractor = ColorHistTransformer()
    BackgroundPool.from_features(extractor.transform(IMAGES), LABELS, path=tmp_path)
    pool = BackgroundPool.open(tmp_path, extractor=extractor)
    assert_array_equal(pool.kneighbors(IMAGES[:5], 1)[1].ravel(), range(5))

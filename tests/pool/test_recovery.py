"""Pools whose files are damaged, restored or evicted while a handle is open."""

import errno
import gc
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from sklearn_semvis import BackgroundPool, ColorHistTransformer, GISTTransformer
from sklearn_semvis.pool import DamagedPoolError
from sklearn_semvis.recipes import as_pool
from sklearn_semvis.store import _writing

from .helpers import Thumbnail, pictures, rows_of, save
from .test_format import flip_a_bit, rewrite

IMAGES, LABELS = pictures(12)


@pytest.fixture
def pool(tmp_path):
    extractor = ColorHistTransformer()
    return BackgroundPool.build(IMAGES, LABELS, extractor=extractor, path=tmp_path / "pool")


def test_a_shard_that_is_restored_from_a_copy_is_read_anew(pool, tmp_path):
    expected, file = rows_of(pool), next(pool.path.glob("shards/*.npy"))
    copy = shutil.copy(file, tmp_path)
    flip_a_bit(file)
    with pytest.raises(DamagedPoolError, match="Restore it from a copy"):
        rows_of(pool)
    os.replace(copy, file)
    assert_array_equal(rows_of(pool), expected)


@pytest.mark.parametrize("damage", [flip_a_bit, os.unlink])
@pytest.mark.parametrize(
    "derive",
    [
        lambda pool: pool.with_extractor(GISTTransformer()),
        lambda pool: pool.map_features(FunctionTransformer(np.sqrt)),
    ],
)
def test_a_cached_pool_is_made_again_under_an_open_handle(pool, derive, damage):
    derived = derive(pool)
    rows = rows_of(derived)
    uses = rows_of, lambda p: p.kneighbors(rows, 3), lambda _: rows_of(derive(pool))
    for use, expected in zip(uses, [rows, derived.kneighbors(rows, 3), rows], strict=True):
        damage(next(derived.path.glob("shards/*.npy")))
        assert_array_equal(use(derived), expected)


def test_an_extractor_that_reads_a_file_is_not_served_stale_rows(pool, tmp_path):
    file = tmp_path / "scale"
    extractor = FunctionTransformer(lambda X: Thumbnail().transform(X) * float(file.read_text()))
    for scale in (2, 3):
        file.write_text(str(scale))
        rows = rows_of(pool.with_extractor(extractor))
        assert_array_equal(rows, scale * Thumbnail().transform(IMAGES))


def test_an_addition_keeps_the_manifest_keys_of_a_later_release(pool):
    rewrite(pool, lambda manifest: manifest.update(licence="CC0"))
    old = BackgroundPool.open(pool.path)
    old.add(IMAGES[:2], LABELS[:2])
    assert json.loads((pool.path / "manifest.json").read_text())["licence"] == "CC0"
    assert len(pickle.loads(pickle.dumps(old))) == len(IMAGES)


def test_a_folders_pool_never_keeps_the_row_of_a_passing_picture(tmp_path, monkeypatch):
    files, read = save(tmp_path, 8, seed=2)[0], _writing.read_once
    original = Path(files[0]).read_bytes()
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=r"0000\.png.* changed"):
        patch.setattr(_writing, "read_once", lambda i: shutil.copy(files[1], files[0]) and read(i))
        as_pool(tmp_path)
    Path(files[0]).write_bytes(original)
    pool = as_pool(tmp_path)
    assert_array_equal(rows_of(pool), GISTTransformer().transform(pool.images))


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(_writing, "FileLock", refuse)
    with pytest.raises(OSError, match="has no locks"):
        BackgroundPool.from_features([[1.0]], [0], path=tmp_path)


def test_a_folder_is_updated_from_its_latest_pool_however_many_are_pinned(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "home"))
    folder, counts, describe = tmp_path / "background", [], GISTTransformer._describe
    save(folder, 8, seed=1)
    monkeypatch.setattr(
        GISTTransformer, "_describe", lambda self, X: counts.append(len(X)) or describe(self, X)
    )
    for number, image in enumerate(IMAGES[:6]):
        Image.fromarray(image).save(folder / "a" / f"new{number}.png")
        counts.clear()
        pool = as_pool(folder)
        assert sum(counts) == (1 if number else 9)
        if number < 4:
            pickle.dumps(sv.ImageNetDistance(pool).fit(rows_of(pool)))
        del pool
        gc.collect()
    assert len(list(tmp_path.glob("home/results/pool-*/"))) == 5

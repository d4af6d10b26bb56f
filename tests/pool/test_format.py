"""Pools that are damaged, hostile, or from another release."""

import hashlib
import json
import os
import shutil
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_semvis import BackgroundPool, ColorHistTransformer
from sklearn_semvis._utils import MEMORY, _keys
from sklearn_semvis.images import ArchiveMember, Crop
from sklearn_semvis.pool import DamagedPoolError

from .helpers import pictures, rows_of


@pytest.fixture
def pool(tmp_path):
    extractor = ColorHistTransformer()
    return BackgroundPool.build(
        *pictures(16), extractor=extractor, path=tmp_path / "p", shard_size=8
    )


def flip_a_bit(file):
    """Change the content, but not the size or the modification time."""
    status, content = file.stat(), bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    with file.open("r+b") as stream:
        stream.write(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def rewrite(pool, change):
    """Change the manifest, with a fingerprint computed as the format's page says."""
    path = pool.path / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["fingerprint"]
    change(manifest)
    text = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
    manifest["fingerprint"] = hashlib.sha256(text.encode()).hexdigest()[:32]
    path.write_text(json.dumps(manifest))


DAMAGE = {
    "missing": os.unlink,
    "truncated": lambda file: os.truncate(file, 9),
    "changed": flip_a_bit,
}


def test_a_folder_in_a_shards_place_is_named(pool):
    file = next(pool.path.glob("shards/*.npy"))
    file.unlink()
    file.mkdir()
    with pytest.raises(DamagedPoolError, match=f"{file.name} is missing"):
        BackgroundPool.open(pool.path)


def test_a_zipped_pool_opens_elsewhere_and_grows(pool, tmp_path):
    shutil.unpack_archive(shutil.make_archive(tmp_path / "p", "zip", pool.path), tmp_path / "q")
    copy = BackgroundPool.open(tmp_path / "q")
    assert copy == pool
    images, labels = pictures(4, 1)
    assert_array_equal(rows_of(copy.add(images, labels))[16:], pool.extractor.transform(images))
    assert len(BackgroundPool.open(pool.path)) == 16


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("pattern", ["shards/*.npy", "shards/*.npz", "extractor-*"])
def test_a_damaged_file_is_named(pool, pattern, fault):
    file = next(pool.path.glob(pattern))
    DAMAGE[fault](file)
    with pytest.raises(DamagedPoolError, match=f"{file.name} .*{fault}.*Restore it"):
        BackgroundPool.open(pool.path)


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_under_an_open_handle_is_noticed(pool, fault):
    queries = rows_of(pool)
    pool.kneighbors(queries, 3)
    file = next(pool.path.glob("shards/*.npy"))
    DAMAGE[fault](file)
    with pytest.raises(DamagedPoolError, match=file.name):
        pool.kneighbors(queries, 3)


def test_a_large_shard_is_hashed_again_only_once_touched(tmp_path, monkeypatch):
    BackgroundPool.from_features(np.ones((1100, 1024)), range(1100), path=tmp_path)
    time.sleep(0.03)  # Only then is the file's status trusted.
    BackgroundPool.open(tmp_path)
    MEMORY.clear()  # As in another process.
    _keys._CHECKSUMS.clear()
    hashed, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda f, n: hashed.append(f.name) or digest(f, n))
    BackgroundPool.open(tmp_path)
    assert {Path(name).suffix for name in hashed} == {".npz"}
    flip_a_bit(next(tmp_path.glob("shards/*.npy")))
    with pytest.raises(DamagedPoolError, match="changed"):
        BackgroundPool.open(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(pool):
    rewrite(pool, lambda manifest: manifest.update(format_version=2, shards="another layout"))
    with pytest.raises(ValueError, match=r"manifest.json has pool format version 2.*Upgrade"):
        BackgroundPool.open(pool.path)


@pytest.mark.parametrize("edit", [lambda text: text[:99], lambda text: text.replace("chi2", "l2")])
def test_a_damaged_manifest_is_named(pool, edit):
    path = pool.path / "manifest.json"
    path.write_text(edit(path.read_text()))
    with pytest.raises(DamagedPoolError, match=r"manifest\.json"):
        BackgroundPool.open(pool.path)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(shards=[]),
        lambda manifest: manifest.update(metric="eval"),
        lambda manifest: manifest["shards"][0].update(n_rows=10**12),
        lambda manifest: manifest["shards"][0].update(n_rows=-1),
        lambda manifest: manifest["shards"][0].update(features=None),
        lambda manifest: manifest["shards"][0].update(features=manifest["shards"][0]["records"]),
        lambda manifest: manifest["extractor"].update(state=manifest["shards"][0]["features"]),
        lambda manifest: manifest["extractor"].update(name="this"),
        lambda manifest: manifest["extractor"].update(name="this.s"),
        lambda manifest: manifest["extractor"].update(name="lazy_loader"),
        lambda manifest: manifest["extractor"]["parameters"].update(unknown=1),
        lambda manifest: manifest["extractor"]["scalars"].update(transform=1),
        lambda manifest: manifest["extractor"]["scalars"].update(__class__="this"),
    ],
)
def test_a_manifest_outside_the_format_is_refused(pool, change):
    rewrite(pool, change)
    with pytest.raises(DamagedPoolError):
        rows_of(BackgroundPool.open(pool.path))
    assert "this" not in sys.modules


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_files_outside_the_folder_are_not_read(pool, way):
    def point_outside(manifest):
        entry, outside = manifest["shards"][0]["features"], pool.path.parent / "outside.npy"
        (pool.path / entry["file"]).rename(outside)
        if way == "link":
            (pool.path / entry["file"]).symlink_to(outside)
        else:
            entry["file"] = "../outside.npy" if way == "relative" else str(outside)

    rewrite(pool, point_outside)
    with pytest.raises(DamagedPoolError, match="outside its folder"):
        BackgroundPool.open(pool.path)


@pytest.mark.parametrize("part", ["features", "records", "state"])
def test_pickled_arrays_are_not_loaded(pool, tmp_path, part):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    def plant(manifest):
        entry = (manifest["extractor"] if part == "state" else manifest["shards"][0])[part]
        file, trap = pool.path / entry["file"], np.array([Trap()])
        np.save(file, trap) if part == "features" else np.savez(file, classes=trap)
        entry.update(size=file.stat().st_size, sha256=hashlib.sha256(file.read_bytes()).hexdigest())

    rewrite(pool, plant)
    with pytest.raises(DamagedPoolError):
        opened = BackgroundPool.open(pool.path)
        rows_of(opened), opened.labels
    assert not (tmp_path / "sprung").exists()


def test_a_pool_of_format_1_opens(tmp_path):
    """Never write this fixture again: every release must open it as it is.

    It is `pictures(12)` under GISTTransformer(n_blocks=2): the first 8 and one missing file built
    in shards of 5, and the last 4 added.
    """
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "pool")
    pool = BackgroundPool.open(tmp_path / "pool")
    assert (len(pool), pool.n_features, pool.metric) == (12, 240, "chi2")
    assert pool.fingerprint == "8770dc0f3b82f3aa69207b04962d6e27"
    assert pool.labels.tolist() == list("abcd" * 3)
    assert [image for image, _ in pool.skipped] == ["/images/missing.png"]
    assert_allclose(pool.extractor.transform(pool.images), rows_of(pool), atol=1e-4)
    assert_array_equal(pool.kneighbors(pool.images, 1)[1].ravel(), range(12))
    assert pool.with_extractor(ColorHistTransformer()).n_features == 512


def test_a_pool_of_format_1_with_a_vocabulary_and_files_opens(tmp_path):
    """Nor this one. It is `pictures(6)` under 8 words, the first three of them from PPM files."""
    shutil.copytree(Path(__file__).parent / "format-1-words", tmp_path / "pool")
    pool, (images, _) = BackgroundPool.open(tmp_path / "pool"), pictures(6)
    files = [b"P6\n16 16\n255\n" + image.tobytes() for image in images[:3]]
    assert pool.labels.tolist() == [7, -1, 7, 2**40, -1, 7]
    assert pool.images[:3] == [
        "/tmp/images/0.ppm",
        Crop("/tmp/images/1.ppm", (0, 0, 16, 16)),
        ArchiveMember("/tmp/images/a.tar", 512, len(files[2]), "2.ppm"),
    ]
    assert_array_equal(pool.images[3:], images[3:])
    assert pool.images.checksums.tolist() == [*map(zlib.crc32, files), 0, 0, 0]
    # Rounding on another processor may move a descriptor or two to the next word.
    assert np.abs(pool.extractor.transform(images) - rows_of(pool)).sum(axis=1).mean() < 0.05


def test_a_pool_of_format_1_with_fisher_vectors_opens(tmp_path):
    """Nor this one. It is `pictures(4)` under 2 words."""
    shutil.copytree(Path(__file__).parent / "format-1-fisher", tmp_path / "pool")
    pool = BackgroundPool.open(tmp_path / "pool")
    assert_allclose(pool.extractor.transform(pictures(4)[0]), rows_of(pool), atol=0.01)

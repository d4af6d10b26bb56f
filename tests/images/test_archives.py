import io
import os
import tarfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from sklearn_semvis import BackgroundPool, ColorHistTransformer, GISTTransformer
from sklearn_semvis.images import holds_archives
from sklearn_semvis.pool import list_archives

from ..pool.helpers import rows_of, save


def tar(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def photos(tmp_path):
    return sorted(map(Path, save(tmp_path / "photos", 12)[0]))


def class_archives(photos):
    clutter = {"README": b"text", "._0000.png": b"resource fork"}
    return {
        f"{label}.tar": tar(
            {file.name: file.read_bytes() for file in photos[::-1] if file.parent.name == label}
            | clutter
        )
        for label in "dcba"
    }


@pytest.mark.parametrize("layout", ["one each", "nested", "class folders"])
def test_archives_give_the_pool_of_the_unpacked_images(photos, tmp_path, monkeypatch, layout):
    inner = class_archives(photos)
    folders = {f"./{'x' * 120}/{f.parent.name}/images/{f.name}": f.read_bytes() for f in photos}
    archives = {
        "one each": inner,
        "nested": {"all.tar": tar({f"train/{name}": content for name, content in inner.items()})},
        "class folders": {"all.tar": tar(folders)},
    }[layout]
    (tmp_path / "tars").mkdir()
    for name, content in archives.items():
        (tmp_path / "tars" / name).write_bytes(content)
    assert holds_archives(tmp_path / "tars") and not holds_archives(tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    data = list_archives("tars")
    BackgroundPool.build(data.images, data.target, extractor=ColorHistTransformer(), path="pool")
    monkeypatch.chdir("/")
    pool = BackgroundPool.open(tmp_path / "pool")
    assert pool.labels.tolist() == [file.parent.name for file in photos]
    assert_array_equal(rows_of(pool), ColorHistTransformer().transform(photos))
    gist = GISTTransformer()
    assert_array_equal(rows_of(pool.with_extractor(gist)), gist.transform(photos))


def test_hard_links_are_images_too(photos, tmp_path):
    os.link(photos[0], photos[0].with_name("twin.png"))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(photos[0].parent, ".")
    rows = ColorHistTransformer().transform(list_archives(tmp_path / "a.tar").images)
    assert_array_equal(rows[0], rows[3])


def test_an_unreadable_member_is_named(photos, tmp_path):
    (tmp_path / "a.tar").write_bytes(tar({"bad.jpg": b"no", "good.png": photos[0].read_bytes()}))
    data = list_archives(tmp_path)
    with pytest.warns(UserWarning, match="Skipped 1 of 2"):
        pool = BackgroundPool.build(data.images, data.target, extractor=ColorHistTransformer())
    assert pool.skipped[0].image == f"{tmp_path}/a.tar/bad.jpg"


TWO = tar({"1.jpg": b"x" * 600, "2.jpg": b"y" * 600})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tar", TWO[:900], "a.tar is truncated"),
        ("a.tar", TWO[:1536], "a.tar is truncated"),  # Exactly between two members.
        ("all.tar", tar({"a.tar": TWO[:1536], "b.tar": TWO}), "all.tar/a.tar is truncated"),
        ("a.tar", b"not an archive", "not an uncompressed tar"),
        ("a.tar.gz", tar({"1.jpg": b"x"}, "w:gz"), "is compressed"),
        ("a.tar", tar({"notes.txt": b"x"}), "no images"),
        ("a.tar", tar({"train/a/1.jpg": b"x", "val/a/1.jpg": b"x"}), "splits"),
        ("a.tar", tar({"cat/1.jpg": b"x", "cover.jpg": b"x"}), "cover.jpg is in none"),
    ],
    ids=range(8),
)
def test_bad_archives_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        list_archives(tmp_path / name)

import io
import os
import random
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
        ("a.tar", tar({"x/train/a/1.jpg": b"x", "x/dev/a/1.jpg": b"x"}), "splits"),
        (
            "a.tar",
            tar({"21k_train/n1/1.jpg": b"", "21k_val/n1/1.jpg": b"", "few/n2/1.jpg": b""}),
            "splits",
        ),
        ("train.tar", tar({"cat.1.jpg": b"x", "dog.1.jpg": b"x"}), "no labels"),
        ("a.tar", tar({"ILSVRC2012_val_00000001.JPEG": b"x"}), "validation.*no labels"),
        ("shard-0.tar", tar({"1.jpg": b"x", "1.cls": b"7"}), r"labels in .*1\.cls"),
    ],
    ids=range(13),
)
def test_bad_archives_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        list_archives(tmp_path / name)


def listing(path):
    data = list_archives(path)
    return sorted(zip(data.target.tolist(), (image.read() for image in data.images), strict=True))


def random_archive(rng):
    """An archive in some layout and dialect, and each image's label and bytes."""
    layout = rng.choice(["folders", "nested", "flat"])
    names = ["cat", "train", "猫 a", "x" * 110, "n01440764"]
    labels = (
        ["n01440764", "n02084071"] if layout == "flat" else rng.sample(names, rng.randint(2, 4))
    )
    root, inner = rng.choice(["", "./", "data/v1/"]), rng.choice(["", "images/"])
    members, expected = [], []
    for label in labels:
        files = {f"{label}_{n}.JPG": rng.randbytes(rng.choice([0, 9, 512, 700])) for n in range(2)}
        expected += [(label, content) for content in files.values()]
        if layout == "nested":
            members.append((f"{root}{label}.tar", tar(files)))
        else:
            folder = root if layout == "flat" else f"{root}{label}/{inner}"
            members += [(folder + name, content) for name, content in files.items()]
    members += [(f"{root}README", b"notes"), ("__MACOSX/a/1.jpg", b""), (f"{root}._1.jpg", b"")]
    rng.shuffle(members)
    members.insert(0, (members[-1][0], b"an older version"))
    dialect = rng.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=dialect) as archive:
        for number, (name, content) in enumerate(members):
            kind = rng.choice([tarfile.REGTYPE] * 4 + [tarfile.LNKTYPE, tarfile.SYMTYPE])
            member = tarfile.TarInfo(name if kind == tarfile.REGTYPE else f"blobs/{number}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
            if kind != tarfile.REGTYPE:
                link, folder = tarfile.TarInfo(name), os.path.dirname(name)
                start = folder if kind == tarfile.SYMTYPE else ""
                link.type, link.linkname = kind, os.path.relpath(member.name, start or ".")
                archive.addfile(link)
    return file.getvalue(), sorted(expected)


def test_any_archive_gives_its_labels_or_a_clear_error(tmp_path):
    rng, path, n_refused = random.Random(0), tmp_path / "all.tar", 0
    for _ in range(200):
        content, expected = random_archive(rng)
        path.write_bytes(content)
        assert listing(path) == expected
        # A tar has checksums for its headers alone, so only those and its length are damaged.
        headers = [at for at in range(0, len(content), 512) if content[at + 257 :][:5] == b"ustar"]
        at = rng.choice(headers) + rng.randrange(512)
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in content[: rng.randrange(len(content))], flipped:
            path.write_bytes(damaged)
            try:
                assert listing(path) == expected
            except ValueError as error:
                assert "all.tar" in str(error)
                n_refused += 1
    assert n_refused > 200

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sklearn_semvis.datasets import load_image_folder


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(root / name, format="PNG")


def listed(root):
    return [Path(image).relative_to(root).as_posix() for image in load_image_folder(root).images]


def test_clutter_is_left_out_and_every_image_is_kept(tmp_path):
    images = ["cat/A.JPG", "cat/deep/er/b.png", "cat/no extension", "cat/z.dat", "貓/é.webp"]
    clutter = ["cat/._A.JPG", "cat/.thumbs/a.png", "__MACOSX/cat/a.jpg", "cat/@eaDir/a.jpg"]
    write(tmp_path, *images, *clutter, ".git/a.png")
    (tmp_path / "empty").mkdir()
    (tmp_path / "README").write_text("notes")
    (tmp_path / "cat/notes.txt").write_text("BMW, not a bitmap")
    (tmp_path / "cat/Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    os.mkfifo(tmp_path / "cat/pipe")

    assert listed(tmp_path) == images
    data = load_image_folder(tmp_path)
    assert data.target.tolist() == ["cat"] * 4 + ["貓"]
    assert data.target_names.tolist() == ["cat", "貓"]
    assert data.images.dtype == object


def test_images_that_cannot_be_read_are_still_listed(tmp_path):
    write(tmp_path, "a/1.png")
    (tmp_path / "a/2.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    (tmp_path / "a/3.jpg").touch()
    (tmp_path / "a/4.jpg").symlink_to(tmp_path / "gone.jpg")
    assert listed(tmp_path) == ["a/1.png", "a/2.HEIC", "a/3.jpg", "a/4.jpg"]


def test_a_raw_file_is_listed_only_without_its_jpeg(tmp_path):
    write(tmp_path, "a/1.JPG")
    for name in "1.dng", "2.NEF", "bands.gtiff":
        (tmp_path / "a" / name).write_bytes(b"II*\0")
    assert listed(tmp_path) == ["a/1.JPG", "a/2.NEF", "a/bands.gtiff"]


def test_links_are_followed_but_never_in_circles(tmp_path):
    write(tmp_path, "root/a/1.png", "root/b/2.png", "far/3.png", "farther/4.png")
    root = tmp_path / "root"
    links = {
        "c": "../far",
        "loop": ".",
        "a/more": "../../farther",
        "a/more again": "../../farther",
        "a/other class": "../b",
        "a/up": "../..",
        "b/here": ".",
        "b/itself": "itself",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert listed(root) == ["a/1.png", "a/more/4.png", "b/2.png", "c/3.png"]


def test_paths_outlive_a_change_of_directory(tmp_path, monkeypatch):
    write(tmp_path, "photos/a/1.png")
    monkeypatch.chdir(tmp_path)
    assert load_image_folder("photos").images.tolist() == [str(tmp_path / "photos/a/1.png")]


def test_images_with_no_class_are_reported(tmp_path):
    write(tmp_path, "a/1.png", "stray.png")
    with pytest.warns(UserWarning, match="stray.png"):
        assert listed(tmp_path) == ["a/1.png"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no images"),
        (["1.png"], "no class folders"),
        (["train/a/1.png", "test/a/2.png"], "splits.*such as .*train"),
        (["train/a/1.png", "val/a/2.png", "unlabelled/3.png"], "splits.*such as .*train"),
        (["set_train/a/1.png", "Test2017/a/2.png"], "splits.*such as .*set_train"),
        (["train/a/1.png", "dev/a/2.png"], r"splits \(train, dev\)"),
        (["train2017/1.png", "val2017/2.png"], "splits"),
        (["fold1/a/1.png", "fold2/a/2.png"], "splits"),
        (["train/a/1.png", "train/b/1.png", "novel/c/1.png", "novel/d/1.png"], "splits"),
        (["train/a/1.png", "train/b/1.png", "to predict/1.png"], "splits"),
    ],
)
def test_folders_of_another_shape_are_refused(tmp_path, names, message):
    write(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        load_image_folder(tmp_path)


def test_train_can_be_a_class(tmp_path):
    write(tmp_path, "train/day/1.png", "bus/day/1.png", "test tube/1.png")
    assert load_image_folder(tmp_path).target.tolist() == ["bus", "test tube", "train"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("classes", "subfolders"),
    [
        (["bus", "car", "train"], ["day", "night"]),
        (["freight_train", "steam_train"], ["images"]),
        (["part1", "part2"], [""]),
    ],
)
def test_classes_that_resemble_splits(tmp_path, classes, subfolders):
    write(tmp_path, *(f"{name}/{inner}/1.png" for name in classes for inner in subfolders))
    assert load_image_folder(tmp_path).target_names.tolist() == classes


def test_folders_that_may_be_splits_get_a_warning(tmp_path):
    write(tmp_path, "2019/cat/1.png", "2019/dog/1.png", "2020/cat/1.png", "2020/dog/1.png")
    with pytest.warns(UserWarning, match="same subfolders"):
        assert load_image_folder(tmp_path).target_names.tolist() == ["2019", "2020"]


def test_paths_that_are_not_folders(tmp_path):
    write(tmp_path, "1.png")
    with pytest.raises(FileNotFoundError, match="missing"):
        load_image_folder(tmp_path / "missing")
    with pytest.raises(NotADirectoryError, match=r"1\.png"):
        load_image_folder(tmp_path / "1.png")


def test_real_folders(data):
    for folder, shape in [
        (data.caltech(), (102, 20)),
        (data.tiny_imagenet() / "train", (200, 100)),
    ]:
        counts = np.unique(load_image_folder(folder).target, return_counts=True)[1]
        assert counts.tolist() == [shape[1]] * shape[0]

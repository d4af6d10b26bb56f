"""Folders and tables as people keep them give the clean result, or a message with the cause."""

import json
from pathlib import Path

import pandas as pd
import pytest

import sklearn_semvis as sv
from sklearn_semvis.datasets import (
    drop_unreadable,
    load_dataset,
    load_image_folder,
    load_image_table,
    load_splits,
    walk_files,
)
from sklearn_semvis.images import Crop
from tests.datasets.test_folder import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fill(root, *folders, n=2):
    write(root, *(f"{folder}/{i}.png" for folder in folders for i in range(n)))


def table(root, text, name="labels.csv"):
    write(root, *(f"{letter}.png" for letter in "abcde"))
    (root / name).write_text(text, "utf-8")
    return root / name


def test_a_flat_folder_has_no_labels(tmp_path):
    fill(tmp_path, ".")
    for data in load_dataset(tmp_path), load_splits(tmp_path):
        assert (data.target.tolist(), data.target_names.tolist()) == (["", ""], [])
    with pytest.raises(ValueError, match="no class folders"):
        load_dataset(tmp_path, labelled=True)


@pytest.mark.parametrize(
    "folders",
    [
        [".", "2019/05", "2020/11"],
        ["2019/05", "2020/11"],
        ["2019-05-03 Rome", "20200101"],
        ["2019-07 Paris", "2020-01-03 Ski", "2021 Wedding"],
        ["2019", "2020", "Screenshots"],
        ["DCIM/100CANON", "DCIM/101CANON"],
        ["Photos from 2019", "Photos from 2020"],
        [".", "Holiday", "Family/Kids"],
    ],
)
@pytest.mark.parametrize("load", [load_dataset, load_splits])
def test_a_library_keeps_every_photo_and_has_no_labels(tmp_path, folders, load):
    fill(tmp_path, *folders, n=4)
    with pytest.warns(UserWarning, match="library with no labels.*level 1"):
        assert load(tmp_path).target.tolist() == [""] * 4 * len(folders)


@pytest.mark.parametrize("wrapper", [".", "pets"])
def test_each_class_may_hold_its_own_splits(tmp_path, wrapper):
    fill(tmp_path / wrapper, "cat/test", "cat/train", "dog/test", "dog/train", n=1)
    data = load_splits(tmp_path)
    assert data.splits.tolist() == ["train", "train", "test", "test"]
    assert data.target.tolist() == ["cat", "dog"] * 2


def test_a_class_called_train_within_a_group_is_no_split(tmp_path):
    fill(tmp_path, "rail/train", "rail/tram", "road/bus")
    with pytest.warns(UserWarning, match="innermost"):
        assert load_splits(tmp_path).splits is None


def test_a_blank_column_of_splits_is_none(tmp_path):
    assert load_splits(table(tmp_path, "path,label,split\na.png,x,\nb.png,y,\n")).splits is None


def test_a_librarys_folders_are_classes_on_request(tmp_path):
    fill(tmp_path, "1990", "2000", n=1)
    assert load_dataset(tmp_path, label_column="level 1").target.tolist() == ["1990", "2000"]


def test_classes_may_begin_with_a_year(tmp_path):
    fill(tmp_path, "2012 Audi A5", "2007_Ford_F150")
    assert len(load_dataset(tmp_path).target_names) == 2


def test_a_few_strays_leave_the_classes_as_they_are(tmp_path):
    fill(tmp_path, ".", "cat", "dog")
    assert load_splits(tmp_path).target.tolist() == ["", "", "cat", "cat", "dog", "dog"]
    with pytest.warns(UserWarning, match=r"2 image.*0\.png.*load_splits"):
        assert load_dataset(tmp_path).target.tolist() == ["cat", "cat", "dog", "dog"]
    assert load_dataset(tmp_path, labelled=False).target.tolist() == [""] * 6


GROCERY = ["Fruit/Apple/Gala", "Fruit/Apple/Jazz", "Fruit/Kiwi", "Packages/Juice", "Packages/Milk"]


@pytest.mark.parametrize("splits", [["."], ["download/train", "download/test"]])
def test_classes_at_the_second_and_third_level(tmp_path, splits):
    fill(tmp_path, *(f"{split}/{folder}" for split in splits for folder in GROCERY), n=1)
    with pytest.warns(UserWarning, match="5 innermost folders, and not the 2"):
        data = load_splits(tmp_path)
    assert data.target.tolist() == ["Gala", "Jazz", "Kiwi", "Juice", "Milk"] * len(splits)
    second = load_splits(tmp_path, label_column="Level 2").target_names
    assert second.tolist() == ["Apple", "Juice", "Kiwi", "Milk"]


def test_the_plain_loader_says_that_the_classes_may_be_deeper(tmp_path):
    fill(tmp_path, *GROCERY)
    with pytest.warns(UserWarning, match="5 subfolders.*level 3"):
        assert load_image_folder(tmp_path).target_names.tolist() == ["Fruit", "Packages"]


@pytest.mark.parametrize(
    ("folders", "second_level"),
    [
        (["Greek/c1", "Greek/c2", "Greek/c3", "Latin/c1"], ["Greek/c1", "Latin/c1", "c2", "c3"]),
        (["art/cat", "art/dog", "photo/cat", "photo/dog"], ["cat", "dog"]),
        (["ann/clip1", "ann/clip2", "bob/clip3"], ["clip1", "clip2", "clip3"]),
    ],
)
def test_where_the_level_is_in_doubt_it_is_the_first(tmp_path, folders, second_level):
    fill(tmp_path, *folders)
    with pytest.warns(UserWarning, match="subfolders.*level 2"):
        assert len(load_dataset(tmp_path).target_names) == 2
    assert load_dataset(tmp_path, label_column="level 2").target_names.tolist() == second_level


@pytest.mark.parametrize("wrapper", ["pets", "images", "archive/pets/JPEGImages"])
def test_a_lone_folder_round_the_classes_is_no_class(tmp_path, wrapper):
    fill(tmp_path / wrapper, "0", "1")
    assert load_dataset(tmp_path).target_names.tolist() == ["0", "1"]


@pytest.mark.parametrize(
    "name", ["@Recycle", "#recycle", "#snapshot", "@Recently-Snapshot", "~snapshot", "$Recycle.Bin"]
)
def test_a_file_servers_bin_and_snapshots_are_left_out(tmp_path, name):
    fill(tmp_path, "recycle", "snapshot", f"{name}/recycle", f"snapshot/{name}", n=1)
    assert load_dataset(tmp_path).target.tolist() == ["recycle", "snapshot"]
    assert len(list(walk_files(tmp_path))) == 2


@pytest.mark.parametrize(
    "layout",
    ["images/{}", "{}/images", "set/images/{}", "images/{0} masks/{0}", "{0}/img {0}/masks"],
)
def test_yolos_splits(tmp_path, layout):
    fill(tmp_path, *layout.format("val").split(), *layout.format("train").split())
    data = load_splits(tmp_path)
    assert data.splits.tolist() == ["train", "train", "val", "val"]
    assert data.target.tolist() == [""] * 4
    assert not any("masks" in Path(image).parts for image in data.images)
    for load in load_dataset, load_image_folder:
        with pytest.raises(ValueError, match=r"splits \(train, val\).*such as .*/train,"):
            load(tmp_path)


def test_masks_and_images_can_be_classes(tmp_path):
    fill(tmp_path, "hats/images", "masks/images", "images", n=1)
    assert load_dataset(tmp_path).target.tolist() == ["hats", "images", "masks"]


def test_two_splits_that_link_to_one_class_both_have_it(tmp_path):
    fill(tmp_path, "all/cat", "set/train/dog", "set/test/dog", n=1)
    for split in "train", "test":
        (tmp_path / "set" / split / "cat").symlink_to(tmp_path / "all/cat")
    assert load_splits(tmp_path / "set").target.tolist() == ["cat", "dog"] * 2


def save_metadata(folder, kind, **columns):
    frame, file = pd.DataFrame(columns), folder / f"metadata.{kind}"
    if kind == "jsonl":
        file.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    else:
        getattr(frame, f"to_{kind}")(file)


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_hugging_faces_metadata(tmp_path, kind):
    fill(tmp_path, "train", "test")
    save_metadata(tmp_path / "train", kind, file_name=["1.png", "./0.png"], label=["dog", "cat"])
    assert load_dataset(tmp_path / "train").target.tolist() == ["cat", "dog"]
    assert load_dataset(tmp_path / f"train/metadata.{kind}").target.tolist() == ["dog", "cat"]
    data = load_splits(tmp_path)
    assert data.target.tolist() == ["cat", "dog", "", ""]
    assert data.splits.tolist() == ["train", "train", "test", "test"]


def test_a_splits_own_metadata_may_name_it(tmp_path):
    fill(folder := tmp_path / "train", ".")
    save_metadata(folder, "csv", file_name=["0.png", "1.png"], label=[3, 4], split="train")
    assert load_dataset(folder).target.tolist() == ["3", "4"]


def test_metadata_without_labels_leaves_them_to_the_folders(tmp_path):
    fill(tmp_path, "cat", "dog", n=1)
    save_metadata(tmp_path, "jsonl", file_name=["cat/0.png", "dog/0.png"], text=["Tom", "Rex"])
    assert load_dataset(tmp_path).target.tolist() == ["cat", "dog"]
    (tmp_path / "metadata.jsonl").write_text('{"file_name": "cat/0.png"}\n[1]\n')
    with pytest.warns(UserWarning, match="line 2 is not a JSON object"):
        assert load_dataset(tmp_path).target.tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("xmin,ymin,xmax,ymax", "0,1,2,3", "1,1,4,4.2"),
        ("bbox_x,bbox_y,bbox_width,bbox_height", "0,1,2,2", "1,1,3,3"),
        ("width,height,X1,Y1,X2,Y2", "4,4,-1,1,2,3", "4,4,1,1,4,4"),
    ],
)
def test_a_row_for_each_box_gives_crops(tmp_path, header, first, second):
    a, b = str(tmp_path / "a.png"), str(tmp_path / "b.png")
    rows = f"file,class,{header}\na.png,cat,{first}\na.png,dog,{second}\nb.png,cat\n"
    for load in load_dataset, load_splits, load_image_table:
        data = load(table(tmp_path, rows))
        assert data.images.tolist() == [Crop(a, (0, 1, 2, 3)), Crop(a, (1, 1, 4, 4)), b]
        assert data.boxes is None  # The crops must not be cut again.
    assert (
        load_image_table(tmp_path / "labels.csv", labelled=False).images.tolist()
        == data.images.tolist()
    )
    data = load_dataset(table(tmp_path, f"file,class,{header}\na.png,cat,{first}\n"))
    assert (data.images.tolist(), data.boxes.tolist()) == ([a], [[0, 1, 2, 3]])


def test_rows_of_one_file_without_boxes_in_pixels_are_reported(tmp_path):
    text = "file,label,x,y,w,h\na.png,cat,0,0,0.5,0.5\na.png,dog,0.5,0.5,0.5,0.5\n"
    with pytest.warns(UserWarning, match=r"a\.png 2 times.*in pixels"):
        load_dataset(table(tmp_path, text))


@pytest.mark.parametrize(
    ("header", "cells", "are_splits"),
    [
        ("path,split", ["train", "train", "test", "test"], True),
        ("path,Subset", "1122", True),
        ("path,usage", ["Training", "Training", "Test", "Test"], True),
        (None, ["train", "train", "val", "val"], True),
        ("path,Unnamed: 0", "0123", False),
        (None, "3012", False),
        ("path,caption", "wxyz", False),
        ("image,mask", ["e.png"] * 4, False),
    ],
)
def test_a_second_column_that_holds_no_classes(tmp_path, header, cells, are_splits):
    rows = [f"{name}.png,{cell}" for name, cell in zip("abcd", cells, strict=True)]
    file = table(tmp_path, "\n".join(filter(None, [header, *rows])))
    data = load_splits(file)
    assert data.target.tolist() == [""] * 4
    assert data.splits.tolist() == list(cells) if are_splits else data.splits is None
    for load in load_dataset, load_image_table:
        with pytest.raises(ValueError, match="no column 'label'"):
            load(file)


@pytest.mark.parametrize(
    ("usual", "other"),
    [("train", "Train"), ("1", "1.0"), ("sea lion", "sea\xa0lion"), ("cat", "cat\u200b")],
)
def test_one_name_in_two_spellings(tmp_path, usual, other):
    cells = zip("abcd", [other, usual, usual, "val"], strict=True)
    file = table(tmp_path, "path,label,split\n" + "".join(f"{n}.png,{c},{c}\n" for n, c in cells))
    with pytest.warns(UserWarning, match=f"as '{usual}'"):
        data = load_splits(file)
    assert data.target.tolist() == data.splits.tolist() == [usual] * 3 + ["val"]
    assert data.columns["label"][0] == other


@pytest.mark.parametrize("name", ["path", None])
def test_pandas_row_numbers_are_no_classes(tmp_path, name):
    file = table(
        tmp_path, pd.Series([f"{n}.png" for n in "abcd"], [7, 2, 5, 0], name=name).to_csv()
    )
    assert load_splits(file).target.tolist() == [""] * 4


def test_letters_codes_and_decimals_stay_distinct(tmp_path):
    for labels in ["a", "A", "007", "7", "07"], ["1.1", "1.10", "1", "10", "1,000"]:
        rows = [f"{name}.png;{label}\n" for name, label in zip("abcde", labels, strict=True)]
        assert load_dataset(table(tmp_path, "path;y\n" + "".join(rows))).target.tolist() == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image1,image2,label\na.png,b.png,same\n", "two columns of images, 'image1' and 'image2'"),
        ("a.png,b.png\n", "two columns of images"),
        ("path,label\n", "no rows"),
        ("path\n", "no rows"),
        ("path,label,x,y,w,h\na.png,cat,0,0,wide,2\n", "line 2: .* is no box"),
        ("path;label;x;y;w;h\na.png;cat;0;0;1,200;2\n", "line 2: .* is no box"),
        ("path,label,x,y,w,h\na.png,cat,0,0,inf,2\n", "line 2: .* is no box"),
    ],
)
@pytest.mark.parametrize("load", [load_dataset, load_splits, load_image_table])
def test_unclear_tables_name_the_cause(tmp_path, load, text, message):
    with pytest.raises(ValueError, match=message):
        load(table(tmp_path, text))


def test_the_other_columns_stay_with_their_images(tmp_path):
    (tmp_path / "bad.png").touch()
    text = "file,path,label,shop\nbad.png,./bad.png,cat,x\nb.png,./b.png,dog,007\n"
    data = drop_unreadable(load_dataset(table(tmp_path, text)))
    columns = {name: cells.tolist() for name, cells in data.columns.items()}
    assert columns == {"file": ["b.png"], "label": ["dog"], "shop": ["007"]}


def places(root):
    data = load_splits(root)
    return set(zip(data.splits.tolist(), data.target.tolist(), strict=True))


def test_splits_that_were_each_unpacked_into_a_folder_of_their_own_name(tmp_path):
    splits, classes = ("seg_train", "seg_test"), ("sea", "street")
    fill(tmp_path, "seg_pred/seg_pred", *(f"{s}/{s}/{c}" for s in splits for c in classes))
    assert places(tmp_path) == {("seg_pred", ""), *((s, c) for s in splits for c in classes)}


def test_other_pictures_beside_yolos_make_no_classes(tmp_path):
    fill(tmp_path, "images/train", "images/val", "samples")
    with pytest.warns(UserWarning, match="samples are in no split"):
        assert places(tmp_path) == {("train", ""), ("val", "")}


@pytest.mark.parametrize(
    ("name", "label"),
    [(name, name) for name in ("panda", "ball", "data_center", "test_tube")]
    + [(name, "") for name in ("unknown", "all_classes", "testing", "no_label", "to predict")]
    + [("Cat", "cat")],
)
def test_a_lone_folder_in_a_test_split_is_a_class_unless_it_is_a_placeholder(tmp_path, name, label):
    fill(tmp_path, "train/cat", "train/dog", f"test/{name}")
    assert places(tmp_path) == {("train", "cat"), ("train", "dog"), ("test", label)}


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("is_train", "1 0 1"),
        ("is_test", "True False False"),
        ("Usage", "Training PublicTest PrivateTest"),
        ("set", "train train train"),
        ("URL", "a/1 a/2 a/3"),
    ],
)
def test_an_only_other_column_of_splits_or_addresses_is_no_class(tmp_path, heading, cells):
    rows = (f"{name}.png,{cell}" for name, cell in zip("abc", cells.split(), strict=True))
    file = table(tmp_path, "\n".join([f"path,{heading}", *rows]))
    assert load_splits(file).target.tolist() == [""] * 3


def test_a_box_may_have_an_exponent(tmp_path):
    file = table(tmp_path, "path,label,x1,y1,x2,y2\na.png,x,0,1e+00,1.2E+02,5.0e+01\n")
    assert load_image_table(file).boxes.tolist() == [[0, 1, 120, 50]]


@pytest.mark.parametrize(
    ("cells", "dtype"), [(["x", None, "y"], "category"), ([2**60 + 1, None, 2**60 + 2], "Int64")]
)
def test_a_missing_value_in_a_parquet_column_changes_no_label(tmp_path, cells, dtype):
    parquet = pytest.importorskip("pyarrow.parquet")
    file = table(tmp_path, "", "t.parquet")
    labels = pd.Series(cells, dtype=dtype)
    pd.DataFrame({"path": ["a.png", "b.png", "c.png"], "label": labels}).to_parquet(file)
    data = load_image_table(file, labelled=None)
    assert data.target.tolist() == [str(cell or "") for cell in cells]
    assert data.columns["label"].tolist() == cells

    rows, column = [[1.0, 0.0], [1.0, 0.1], [0.0, 1.0]], parquet.read_table(file)["label"]
    with pytest.raises(ValueError, match="none missing"):
        sv.audit(rows, column)
    assert sv.FewShotClassifier().fit(rows, column).predict(rows[1:2]).tolist() == cells[:1]

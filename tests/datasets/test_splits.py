import pytest
from PIL import Image

from sklearn_semvis.datasets import load_splits


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / name)


@pytest.mark.parametrize("unlabelled", ["test/e.png", "test/images/e.png"])
def test_every_split_is_read(tmp_path, unlabelled):
    names = ["train/cat/a.png", "train/dog/b.png", unlabelled, "val/cat/c.png", "val/dog/d.png"]
    write(tmp_path, *names)
    data = load_splits(tmp_path)
    assert list(data.images) == [str(tmp_path / name) for name in names]
    assert data.target.tolist() == ["cat", "dog", "", "cat", "dog"]
    assert data.splits.tolist() == ["train", "train", "test", "val", "val"]


def test_a_class_named_train_is_no_split(tmp_path):
    write(tmp_path, "bus/a.png", "train/b.png")
    data = load_splits(tmp_path)
    assert data.target.tolist() == ["bus", "train"] and data.splits is None


def test_a_tables_splits(tmp_path):
    write(tmp_path, "a.png", "b.png")
    table = tmp_path / "labels.csv"
    table.write_text("image,label,split\na.png,cat,train\nb.png,dog,test\n")
    data = load_splits(table)
    assert (data.target.tolist(), data.splits.tolist()) == (["cat", "dog"], ["train", "test"])
    table.write_text("image,label\na.png,cat\nb.png,dog\n")
    assert load_splits(table).splits is None


def test_rows_with_no_label_keep_their_splits(tmp_path):
    write(tmp_path, "a.png", "b.png")
    table = tmp_path / "labels.csv"
    table.write_text("image,label,split\na.png,cat,train\n,,\nb.png,,test\n")
    data = load_splits(table)
    assert (data.target.tolist(), data.splits.tolist()) == (["cat", ""], ["train", "test"])
    table.write_text("image,label,split\na.png,cat,\nb.png,,test\n")
    with pytest.warns(UserWarning, match="lack a split"):
        assert load_splits(table).splits is None


def test_a_flat_folder_has_no_labels(tmp_path):
    with pytest.raises(ValueError, match="no images"):
        load_splits(tmp_path)
    write(tmp_path, "a.png", "b.png")
    assert load_splits(tmp_path).target.tolist() == ["", ""]

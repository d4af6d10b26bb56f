import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_semvis.datasets import load_cifar100, load_dataset, load_imagenet, load_tiny_imagenet
from tests.images.forms import STORED, save

DOG, CAR = "n02084071", "n02958343"
NONE = [np.nan] * 4


def photo(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 20)).save(file, format="JPEG")


def annotate(file, *objects, size=(40, 20)):
    file.parent.mkdir(parents=True, exist_ok=True)
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    body = "".join(
        f"<object><name>{name}</name><bndbox>{box.format(*corners)}</bndbox></object>"
        for name, corners in objects
    )
    shape = "<size><width>{}</width><height>{}</height></size>".format(*size)
    file.write_text(f"<annotation>{shape}{body}</annotation>")


@pytest.mark.parametrize(
    ("images", "xml", "start"),
    [
        ("ILSVRC/Data/CLS-LOC/train", "ILSVRC/Annotations/CLS-LOC/train", "."),
        ("ILSVRC/Data/CLS-LOC/train", "ILSVRC/Annotations/CLS-LOC/train", "ILSVRC"),
        ("Data/CLS-LOC/train", "Annotations/CLS-LOC/train", "Data/CLS-LOC/train"),
        ("train", "Annotation", "."),
        ("train", "Annotations/train", "train"),
        (".", "Annotation", "."),
        (".", ".", "."),
    ],
)
def test_imagenet_boxes(tmp_path, images, xml, start):
    for number in range(5):
        photo(tmp_path / images / DOG / f"{number}.JPEG")
    xml = tmp_path / xml / DOG
    annotate(xml / "0.xml", (DOG, (0, 0, 3, 3)), (CAR, (0, 0, 39, 19)), (DOG, (5, 2, 14, 11)))
    annotate(xml / "1.xml", (DOG, (20, 10, 59, 29)), size=(80, 40))
    annotate(xml / "2.xml", (DOG, (-5, 3, 90, 90)))
    annotate(xml / "3.xml", (DOG, (50, 0, 60, 10)))

    with pytest.warns(UserWarning, match=r"1 box.*outside.*3\.JPEG"):
        data = load_dataset(tmp_path / start)
    assert data.target.tolist() == [DOG] * 5
    assert_array_equal(data.boxes, [[5, 2, 15, 12], [10, 5, 30, 15], [0, 3, 40, 20], NONE, NONE])
    assert load_dataset(tmp_path / start, boxes=False).boxes is None


@pytest.mark.parametrize(
    ("orientation", "drawn_upright"), [*((n, False) for n in STORED), (6, True), (7, True)]
)
def test_a_box_follows_its_images_rotation(tmp_path, orientation, drawn_upright):
    upright = np.zeros((20, 40), np.uint8)
    upright[2:8, 5:15] = 255
    (tmp_path / DOG).mkdir()
    save(upright, tmp_path / DOG / "a.png", orientation)
    seen = upright if drawn_upright else STORED[orientation](upright)
    y, x = np.nonzero(seen)
    corners = x.min(), y.min(), x.max(), y.max()
    annotate(tmp_path / DOG / "a.xml", (DOG, corners), size=seen.shape[::-1])
    (tmp_path / DOG / "broken.png").touch()
    annotate(tmp_path / DOG / "broken.xml", (DOG, corners))
    assert_array_equal(load_dataset(tmp_path).boxes, [[5, 2, 15, 8], NONE])


def test_imagenet_validation_images_take_their_class_from_the_xml(tmp_path):
    for name, wnid in [("a", DOG), ("b", CAR)]:
        photo(tmp_path / f"Data/CLS-LOC/val/{name}.JPEG")
        annotate(tmp_path / f"Annotations/CLS-LOC/val/{name}.xml", (wnid, (0, 0, 9, 9)))
    assert load_imagenet(tmp_path, split="val").target.tolist() == [DOG, CAR]
    assert load_dataset(tmp_path / "Data/CLS-LOC/val").target.tolist() == [DOG, CAR]
    with pytest.raises(FileNotFoundError, match="no split named 'test'"):
        load_imagenet(tmp_path, split="test")

    photo(tmp_path / "Data/CLS-LOC/val/c.JPEG")
    with pytest.raises(ValueError, match=r"c\.JPEG has no class"):
        load_imagenet(tmp_path, split="val")
    (tmp_path / "Annotations/CLS-LOC/val/c.xml").write_text("<annotation>")
    with pytest.raises(ValueError, match=r"c\.xml is not a valid"):
        load_imagenet(tmp_path, split="val")


def test_tiny_imagenet(tmp_path):
    for name in [f"train/{DOG}/images/a", f"train/{DOG}/images/b", f"train/{CAR}/images/c"]:
        photo(tmp_path / f"{name}.JPEG")
    photo(tmp_path / "val/images/d.JPEG")
    (tmp_path / f"train/{DOG}/{DOG}_boxes.txt").write_text("b.JPEG\t14\t2\t54\t49\n")
    (tmp_path / f"train/{CAR}/{CAR}_boxes.txt").write_text("c.JPEG\t0\t10\t63\t70\n")
    (tmp_path / "val/val_annotations.txt").write_text(f"d.JPEG\t{CAR}\t0\t32\t44\t62\n")
    train, val = load_dataset(tmp_path), load_dataset(tmp_path / "val")
    assert train.target.tolist() == [DOG, DOG, CAR]
    assert_array_equal(train.boxes, [NONE, [14, 2, 55, 50], [0, 10, 64, 64]])
    assert (val.target.tolist(), val.boxes.tolist()) == ([CAR], [[0, 32, 45, 63]])


def test_the_real_tiny_imagenet(data):
    root = data.tiny_imagenet()
    train, val = load_dataset(root), load_dataset(root / "val")
    assert (len(train.images), len(train.target_names), len(val.images)) == (20000, 200, 400)
    assert train.images[0].endswith("n01443537_0.JPEG")
    assert_array_equal(train.boxes[:2], [[0, 10, 64, 59], [14, 2, 55, 50]])
    assert (val.target[0], val.boxes[0].tolist()) == ("n03444034", [0, 32, 45, 63])


def test_tiny_imagenet_with_a_broken_line(tmp_path):
    photo(tmp_path / f"train/{DOG}/images/a.JPEG")
    (tmp_path / f"train/{DOG}/{DOG}_boxes.txt").write_text("\na.JPEG\t0\t0\t5\n")
    with pytest.raises(ValueError, match=r"Line 2 of .*_boxes\.txt"):
        load_tiny_imagenet(tmp_path)


def test_cifar100(tmp_path):
    folder = tmp_path / "cifar-100-binary"
    folder.mkdir()
    planes = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32), dtype=np.uint8)
    records = bytes([1, 0]), planes[0].tobytes(), bytes([0, 1]), planes[1].tobytes()
    (folder / "test.bin").write_bytes(b"".join(records))
    (folder / "fine_label_names.txt").write_text("rose\nshark\n")
    (folder / "coarse_label_names.txt").write_text("fish\nflowers\n")
    cifar = load_dataset(tmp_path)
    assert_array_equal(cifar.images, np.moveaxis(planes, 1, -1))
    assert cifar.target.tolist() == ["rose", "shark"]
    assert cifar.coarse_target.tolist() == ["flowers", "fish"]
    assert len(cifar.synsets) == 100


def test_the_real_cifar100(data):
    cifar = load_dataset(data.cifar100().parent)
    record = (data.cifar100() / "test.bin").read_bytes()[3074 : 2 * 3074]
    assert cifar.images.shape == (10000, 32, 32, 3)
    assert cifar.images[1, 3, 5, 2] == record[2 + 2 * 1024 + 3 * 32 + 5]
    assert set(cifar.coarse_target[cifar.target == "shark"]) == {"fish"}
    assert sorted(cifar.synsets) == cifar.target_names.tolist()


def test_cifar100_truncated_or_pickled(tmp_path):
    (tmp_path / "meta").touch()
    (tmp_path / "test").touch()
    with pytest.raises(ValueError, match="binary version"):
        load_dataset(tmp_path)
    (tmp_path / "test.bin").write_bytes(bytes(4000))
    with pytest.raises(ValueError, match="truncated"):
        load_cifar100(tmp_path)


def test_other_folders_are_class_folders(tmp_path):
    for name in ["train", "bus", "val"]:
        photo(tmp_path / name / "1.jpg")
    assert load_dataset(tmp_path).target.tolist() == ["bus", "train", "val"]

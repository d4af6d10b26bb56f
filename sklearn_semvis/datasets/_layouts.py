"""Recognition of a data set by the files in its folder."""

import os
from pathlib import Path

from sklearn.utils import Bunch

from . import _cifar, _tiny_imagenet
from ._folder import existing_folder, load_image_folder
from ._imagenet import has_wnid_folders, load_imagenet, split_folder
from ._table import is_table, load_image_table

# The folders that the official archives unpack to.
_WRAPPERS = ("caltech-101", "101_ObjectCategories", "tiny-imagenet-200", "cifar-100-binary")


def load_dataset(
    path: str | os.PathLike[str], *, boxes: bool = True, label_column: str | None = None
) -> Bunch:
    """Read labelled images, whichever common layout they have.

    It recognises a CSV or Parquet table, CIFAR-100 (the test images where present), Tiny ImageNet
    and ImageNet (the training images, unless ``path`` is another split's folder). Anything else is
    read as class folders.

    Parameters
    ----------
    path : str or path-like
        The data set's folder, as its archive unpacks, or a table for :func:`load_image_table`.
    boxes : bool, default=True
        Whether to give bounding boxes. ImageNet's take minutes to read.
    label_column : str, optional
        A table's column of classes.

    Returns
    -------
    Bunch
        images : ndarray
            Paths, or else the files in a Parquet table or CIFAR-100's pixels.
        target : ndarray of str
            The class name of each image.
        target_names : ndarray of str
            The classes, sorted.
        boxes : ndarray of shape (n_images, 4) or None
            Left, top, right and bottom in pixels, the last two exclusive. A row is NaN where an
            image has no box.
        synsets : dict or None
            Class names to WordNet 3.0 ids, where the data set's names need and have them.
    """
    if is_table(path):
        return load_image_table(path, label_column=label_column)
    folder = unwrapped(existing_folder(path))
    for split in _cifar.SPLITS:
        if (folder / f"{split}.bin").is_file():
            return _cifar.load_cifar100(folder, split=split)
    if (folder / "meta").is_file() and (folder / "test").is_file():
        raise ValueError(
            f"{folder} is CIFAR-100's Python version, whose pickles can run code when read. Use "
            "the binary version, which sklearn_semvis.datasets.fetch_cifar100() downloads."
        )
    if tiny := _tiny_imagenet_split(folder):
        data = _tiny_imagenet.load_tiny_imagenet(tiny.parent, split=tiny.name)
        data.boxes = data.boxes if boxes else None
        return data
    train = split_folder(folder, "train")
    if has_wnid_folders(folder) or folder.parent.name == "CLS-LOC":
        return load_imagenet(folder, split=folder.name, boxes=boxes)
    if train and has_wnid_folders(train):
        return load_imagenet(folder, boxes=boxes)
    return load_image_folder(folder)


def unwrapped(folder: Path) -> Path:
    """The data set's own folder, where ``folder`` is the one that it was unpacked into."""
    inside = [folder / name for name in _WRAPPERS if (folder / name).is_dir()]
    if len(inside) > 1:
        raise ValueError(f"{folder} holds several data sets. Pass one, such as {inside[0]}.")
    return unwrapped(inside[0]) if inside else folder


def _tiny_imagenet_split(folder: Path) -> Path | None:
    if folder.name == "val" and (folder / "val_annotations.txt").is_file():
        return folder
    train = folder if folder.name == "train" else folder / "train"
    box_files = (wnid / f"{wnid.name}_boxes.txt" for wnid in train.glob("n*"))
    return train if any(map(os.path.isfile, box_files)) else None

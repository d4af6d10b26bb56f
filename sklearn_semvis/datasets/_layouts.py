"""Recognition of a data set by the files in its folder."""

import os
import warnings
from pathlib import Path

from sklearn.utils import Bunch

from . import _cifar
from ._bunch import labelled_images
from ._folder import one_split, read_folder, some_images
from ._imagenet import has_wnid_folders, load_imagenet, load_tiny_imagenet, split_folder
from ._table import load_image_table
from ._walk import existing_folder, is_table

# The folders that the official archives unpack to.
_WRAPPERS = ("caltech-101", "101_ObjectCategories", "tiny-imagenet-200", "cifar-100-binary")


def load_dataset(
    path: str | os.PathLike[str],
    *,
    boxes: bool = True,
    label_column: str | None = None,
    labelled: bool | None = None,
) -> Bunch:
    """Read images and their labels, whichever common layout they have.

    It recognises a table, CIFAR-100 (the test images where present), Tiny ImageNet and ImageNet
    (the training images, unless ``path`` is another split's folder). Any other folder is labelled
    by Hugging Face's ``metadata.jsonl`` or ``.csv``, or by class folders at any level. A flat
    folder has no labels, and nor has a library, whose folders are dated or have many images beside.

    Parameters
    ----------
    path : str or path-like
        The data set's folder, as its archive unpacks, or a table for :func:`load_image_table`.
    boxes : bool, default=True
        Whether to give bounding boxes. ImageNet's take minutes to read.
    label_column : str, optional
        A table's column of classes, or a folder's level of classes, such as ``"level 2"``.
    labelled : bool, optional
        True refuses a folder that has no labels, and False reads none from a folder or a table.

    Returns
    -------
    Bunch
        images : ndarray
            Paths, or else the files in a Parquet table or CIFAR-100's pixels.
        target : ndarray of str
            The class name of each image, or "" throughout if there are no labels.
        target_names : ndarray of str
            The classes, sorted.
        boxes : ndarray of shape (n_images, 4) or None
            Left, top, right and bottom in pixels, the last two exclusive. A row is NaN where an
            image has no box.
        synsets : dict or None
            Class names to WordNet 3.0 ids, where the data set's names need and have them.
        splits : ndarray of str or None
            Each image's split, from a table.
        columns : dict of ndarray or None
            A table's other columns by heading, with the cells as they are.
    """
    if is_table(path):
        return load_image_table(path, label_column=label_column, labelled=labelled is not False)
    root = unwrapped(existing_folder(path))
    if labelled is False:
        return labelled_images(files := some_images(root), [""] * len(files))
    if known := _known_layout(root, boxes):
        return known
    data = read_folder(root, label_column, labelled=bool(labelled))
    return one_split(data, root, labelled=bool(labelled))


def load_splits(path: str | os.PathLike[str], *, label_column: str | None = None) -> Bunch:
    """Read labelled images as :func:`load_dataset` does, but from every split.

    Parameters
    ----------
    path : str or path-like
        A folder of splits such as ``train`` and ``test``, or of classes that each hold those, a
        table with a column ``split``, or anything else that :func:`load_dataset` reads.
    label_column : str, optional
        As for :func:`load_dataset`.

    Returns
    -------
    Bunch
        ``images``, ``target`` and ``splits``, which names each image's split, or is None. The
        ``target`` is "" for an image with no label.
    """
    if is_table(path):
        data = load_image_table(path, label_column=label_column, labelled=None)
    else:
        root = unwrapped(existing_folder(path))
        known = None if split_folder(root, "train") else _known_layout(root, boxes=False)
        data = known or read_folder(root, label_column, inner_splits=True)
    if data.splits is not None and "" in data.splits:
        warnings.warn(f"Some rows of {path} lack a split, so none is used.", stacklevel=2)
        data.splits = None
    return data


def _known_layout(folder: Path, boxes: bool) -> Bunch | None:
    for split in _cifar.SPLITS:
        if (folder / f"{split}.bin").is_file():
            return _cifar.load_cifar100(folder, split=split)
    if (folder / "meta").is_file() and (folder / "test").is_file():
        raise ValueError(
            f"{folder} is CIFAR-100's Python version, whose pickles can run code when read. Use "
            "the binary version, which sklearn_semvis.datasets.fetch_cifar100() downloads."
        )
    if tiny := _tiny_imagenet_split(folder):
        data = load_tiny_imagenet(tiny.parent, split=tiny.name)
        data.boxes = data.boxes if boxes else None
        return data
    train = split_folder(folder, "train")
    if has_wnid_folders(folder) or folder.parent.name == "CLS-LOC":
        return load_imagenet(folder, split=folder.name, boxes=boxes)
    return load_imagenet(folder, boxes=boxes) if train and has_wnid_folders(train) else None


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

"""ImageNet and Tiny ImageNet as they are distributed, with their boxes."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL.Image import DecompressionBombError
from sklearn.utils import Bunch

from .._utils import check_choice
from ..images import stored_shape, upright_box
from ._bunch import clip_boxes, labelled_images
from ._folder import load_image_folder
from ._walk import existing_folder, list_images, walk_files

WNID = re.compile(r"n\d{8}")
# Where a split's images and its annotations lie below the root, in each common layout.
_IMAGE_FOLDERS = ("ILSVRC/Data/CLS-LOC/{}", "Data/CLS-LOC/{}", "{}", "ILSVRC2012_img_{}")
_ANNOTATION_FOLDERS = (
    "ILSVRC/Annotations/CLS-LOC/{}",
    "Annotations/CLS-LOC/{}",
    "Annotations/{}",
    "Annotation/{}",
    "ILSVRC2012_bbox_{}_v2",
    "Annotations",
    "Annotation",
)

TINY_SPLITS = ("train", "val")
_TINY_SIZE = (64, 64)


class _Annotation(NamedTuple):
    wnid: str
    box: tuple[float, ...]
    size: tuple[float, float]


def load_imagenet(
    path: str | os.PathLike[str],
    *,
    split: str = "train",
    annotations: str | os.PathLike[str] | None = None,
    boxes: bool = True,
) -> Bunch:
    """Read an unpacked ImageNet, with its XML boxes.

    An image with several objects gets the largest box of its own class. Boxes that were drawn
    on a resized copy are scaled to the file's size, and all are turned upright with it and clipped.
    A box that is then empty counts as none, with a warning.

    Parameters
    ----------
    path : str or path-like
        A folder of WordNet id folders, or one that holds it as ``<split>`` or
        ``ILSVRC/Data/CLS-LOC/<split>``.
    split : str, default="train"
        Where a split has no class folders, as ``"val"`` is shipped, the XML files give the classes.
    annotations : str or path-like, optional
        The folder of XML files. By default ``Annotations`` or ``Annotation`` beside the images'
        folder or inside it, or else the images' own folders.
    boxes : bool, default=True
        False saves reading an XML file and an image header for each box.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`. The classes are WordNet ids.
    """
    root = existing_folder(path)
    folder = split_folder(root, split)
    if folder is None:
        if split not in ("train", root.name):
            raise FileNotFoundError(f"{root} holds no split named {split!r}.")
        folder, split = root, root.name
    xml_folder = existing_folder(annotations) if annotations else _find_xml(root, folder, split)

    in_classes = has_wnid_folders(folder)
    files = _xml_files(xml_folder) if boxes or not in_classes else {}
    if in_classes:
        listing = load_image_folder(folder)
        images, target = listing.images, listing.target
    else:
        images = list_images(folder)
        if not images:
            raise ValueError(f"{folder} holds no images. Unpack ImageNet's archives first.")
        target = [_class_of(image, files) for image in images]
    found = _read_boxes(images, target, files) if boxes and files else None
    return labelled_images(images, target, boxes=found)


def split_folder(root: Path, split: str) -> Path | None:
    """The folder of one split's images, if ``root`` is above it."""
    folders = (root / pattern.format(split) for pattern in _IMAGE_FOLDERS)
    return next((folder for folder in folders if folder.is_dir()), None)


def has_wnid_folders(folder: Path) -> bool:
    """Whether any subfolder is named by a WordNet id."""
    with os.scandir(folder) as entries:
        return any(WNID.fullmatch(entry.name) and entry.is_dir() for entry in entries)


def _find_xml(root: Path, folder: Path, split: str) -> Path:
    bases = [root, folder.parent]
    if folder.parent.parts[-2:] == ("Data", "CLS-LOC"):
        bases.append(folder.parents[2])
    folders = (base / pattern.format(split) for base in bases for pattern in _ANNOTATION_FOLDERS)
    return next((candidate for candidate in folders if candidate.is_dir()), folder)


def _xml_files(folder: Path) -> dict[tuple[str, str], str]:
    """XML files by their WordNet id folder (empty where they are in none) and their stem."""
    files = {}
    for file in walk_files(folder):
        if file.name.lower().endswith(".xml"):
            parent = os.path.basename(os.path.dirname(file))
            files[parent if WNID.fullmatch(parent) else "", file.name[:-4]] = file.path
    return files


def _xml_of(image: str, wnid: str, files: dict[tuple[str, str], str]) -> str | None:
    stem = os.path.splitext(os.path.basename(image))[0]
    return files.get((wnid, stem)) or files.get(("", stem))


def _class_of(image: str, files: dict[tuple[str, str], str]) -> str:
    file = _xml_of(image, "", files)
    if file is None or not (objects := _parse(file)):
        raise ValueError(
            f"{image} has no class: it is in no WordNet id folder, and no XML file names its "
            "object. Pass the folder of XML files as `annotations`."
        )
    return objects[0].wnid


def _read_boxes(
    images: list[str], target: list[str], files: dict[tuple[str, str], str]
) -> np.ndarray | None:
    boxes = np.full((len(images), 4), np.nan)
    sizes = np.zeros((len(images), 2))
    for row, (image, wnid) in enumerate(zip(images, target, strict=True)):
        if (file := _xml_of(image, wnid, files)) is None:
            continue
        # Some files name the object by a word, so only a different WordNet id excludes it.
        own = [o for o in _parse(file) if o.wnid == wnid or not WNID.fullmatch(o.wnid)]
        if not own:
            continue
        largest = max(own, key=lambda o: max(o.box[2] - o.box[0], 0) * (o.box[3] - o.box[1]))
        try:
            stored, orientation = stored_shape(image)
        except (OSError, ValueError, DecompressionBombError):
            continue  # The image stays listed, and reading it names the cause.
        sizes[row] = upright_box((0, 0, *stored), stored, orientation)[2:]
        boxes[row] = _on_upright_image(largest, stored, tuple(sizes[row]), orientation)
    return clip_boxes(boxes, sizes, images) if sizes.any() else None


def _on_upright_image(
    annotation: _Annotation, stored: tuple[float, ...], upright: tuple[float, ...], orientation: int
) -> tuple[float, ...]:
    """The box in pixels of the upright image.

    ImageNet's boxes were drawn on the stored pixels. One that was drawn on the upright image shows
    it by a portrait size for a landscape file, or the reverse.
    """
    width, height = annotation.size if min(annotation.size) > 0 else stored
    if (width - height) * (stored[0] - stored[1]) < 0 and upright != stored:
        stored, orientation = upright, 1
    box = np.multiply(annotation.box, (stored[0] / width, stored[1] / height) * 2)
    return upright_box(tuple(box), (stored[0], stored[1]), orientation)


def _parse(file: str) -> list[_Annotation]:
    try:
        tree = ElementTree.parse(file)
        size = float(tree.findtext("size/width") or 0), float(tree.findtext("size/height") or 0)
        objects = []
        for node in tree.iterfind("object"):
            left, top, right, bottom = (
                float(node.findtext(f"bndbox/{tag}", ""))
                for tag in ("xmin", "ymin", "xmax", "ymax")
            )
            # ImageNet counts pixels from 0, and gives the last one inside the box.
            box = (left, top, right + 1, bottom + 1)
            objects.append(_Annotation(node.findtext("name", "").strip(), box, size))
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(
            f"{file} is not a valid box annotation ({error}). Repair or remove it."
        ) from error
    return objects


def load_tiny_imagenet(path: str | os.PathLike[str], *, split: str = "train") -> Bunch:
    """Read an unpacked ``tiny-imagenet-200`` folder, with its boxes.

    Parameters
    ----------
    path : str or path-like
        The folder that holds ``train`` and ``val``.
    split : {"train", "val"}, default="train"
        The test split has no public labels.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`. The classes are WordNet ids.
    """
    check_choice(split, "split", TINY_SPLITS)
    folder = existing_folder(existing_folder(path) / split)
    if split == "train":
        listing = load_image_folder(folder)
        images, target = listing.images, listing.target
        records = _read_records(sorted(folder.glob("*/[!.]*_boxes.txt")), n_fields=5)
    else:
        images = list_images(folder)
        records = _read_records([folder / "val_annotations.txt"], n_fields=6)
        for image in images:
            if os.path.basename(image) not in records:
                raise ValueError(f"{image} has no class: add it to val_annotations.txt.")
        target = [records[os.path.basename(image)][0] for image in images]

    absent = ["nan"] * 4
    corners = [records.get(os.path.basename(image), absent)[-4:] for image in images]
    # The files give the last pixel inside the box.
    boxes = np.array(corners, dtype=float).reshape(-1, 4) + np.array([0, 0, 1, 1])
    return labelled_images(images, target, boxes=clip_boxes(boxes, _TINY_SIZE, images))


def _read_records(files: list[Path], *, n_fields: int) -> dict[str, list[str]]:
    """The fields after each line's file name, under that name."""
    records = {}
    for file in files:
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
            if not (fields := line.split()):
                continue
            if len(fields) != n_fields or not all(f.lstrip("-").isdecimal() for f in fields[-4:]):
                raise ValueError(
                    f"Line {number} of {file} should have {n_fields} fields that end in a box's "
                    f"four coordinates, but is {line[:80]!r}."
                )
            records[fields[0]] = fields[1:]
    return records

"""Tiny ImageNet in its official layout."""

import os
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from .._utils import check_choice
from ._bunch import clip_boxes, labelled_images
from ._folder import load_image_folder
from ._walk import existing_folder, list_images

SPLITS = ("train", "val")
_SIZE = (64, 64)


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
    check_choice(split, "split", SPLITS)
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
    return labelled_images(images, target, boxes=clip_boxes(boxes, _SIZE, images))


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

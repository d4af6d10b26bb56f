"""A data set with all of its splits, such as train/, val/ and test/."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from ..images import SplitFoldersError
from ._bunch import labelled_images
from ._folder import existing_folder, list_images, load_image_folder
from ._layouts import load_dataset, unwrapped
from ._table import is_table, read_image_table


def load_splits(path: str | os.PathLike[str], *, label_column: str | None = None) -> Bunch:
    """Read labelled images as :func:`load_dataset` does, but from every split.

    Parameters
    ----------
    path : str or path-like
        A folder of splits such as ``train`` and ``test``, a table with a column ``split``, or
        anything else that :func:`load_dataset` reads.
    label_column : str, optional
        A table's column of classes.

    Returns
    -------
    Bunch
        ``images``, ``target`` and ``splits``, which names each image's split, or is None. The
        ``target`` is "" for a row with no label, and in a split or folder with no class folders.
    """
    if is_table(path):
        data = read_image_table(path, label_column, labelled=True, keep_unlabelled=True)
        return Bunch(**data, splits=_split_column(path))
    root = unwrapped(existing_folder(path))
    if not (names := _split_folders(root)):
        return Bunch(**_load_unsplit(root), splits=None)
    parts = [_load_split(root / name) for name in names]
    for part in parts[1:]:  # A lone folder such as test/images names no class.
        if len(part.target_names) == 1 and part.target_names[0] not in parts[0].target_names:
            part.target[:] = ""
    return labelled_images(
        np.concatenate([part.images for part in parts]),
        np.concatenate([part.target for part in parts]),
        splits=np.repeat(names, [len(part.images) for part in parts]),
    )


def _split_folders(root: Path) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            load_image_folder(root)
    except ValueError as error:  # Any other fault is for the loader of the layout to name.
        return error.folders if isinstance(error, SplitFoldersError) else []
    return []


def _load_flat(folder: Path) -> Bunch | None:
    """The images with no labels, or None if some are in subfolders."""
    images = list_images(folder)
    is_flat = all(Path(image).parent == folder for image in images)
    return labelled_images(images, [""] * len(images)) if is_flat else None


def _load_unsplit(folder: Path) -> Bunch:
    try:
        return load_dataset(folder, boxes=False)  # First, since some known layouts are flat.
    except ValueError:
        if (flat := _load_flat(folder)) is None or not len(flat.images):
            raise
        return flat


def _load_split(folder: Path) -> Bunch:
    if (flat := _load_flat(folder)) is not None:
        return flat
    # A split may well lack the files by which a known layout is read.
    is_annotated = (folder / "val_annotations.txt").is_file()
    return load_dataset(folder, boxes=False) if is_annotated else load_image_folder(folder)


def _split_column(table: str | os.PathLike[str]) -> np.ndarray | None:
    splits = None
    with suppress(ValueError):  # It has no such column.
        splits = read_image_table(table, "split", labelled=True, keep_unlabelled=True).target
    if splits is not None and "" in splits:
        warnings.warn(
            f"Some rows of {table} lack a split, so its splits are not used.",
            stacklevel=3,
        )
        return None
    return splits

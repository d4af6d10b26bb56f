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
from ._table import is_table, load_image_table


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
        ``images``, ``target`` and ``splits``, which names each image's split, or is None. In a
        split that has no class folders, the ``target`` is "".
    """
    if is_table(path):
        data = load_image_table(path, label_column=label_column)
        return Bunch(**data, splits=_split_column(path, len(data.images)))
    root = unwrapped(existing_folder(path))
    if not (names := _split_folders(root)):
        return Bunch(**load_dataset(path, boxes=False), splits=None)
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


def _load_split(folder: Path) -> Bunch:
    images = list_images(folder)
    if all(Path(image).parent == folder for image in images):
        return labelled_images(images, [""] * len(images))
    # A split may well lack the files by which a known layout is read.
    is_annotated = (folder / "val_annotations.txt").is_file()
    return load_dataset(folder, boxes=False) if is_annotated else load_image_folder(folder)


def _split_column(table: str | os.PathLike[str], n_images: int) -> np.ndarray | None:
    splits = None
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # It has no such column.
        splits = load_image_table(table, label_column="split").target
    if splits is not None and len(splits) != n_images:
        warnings.warn(
            f"Some rows of {table} lack a label or a split, so its splits are not used.",
            stacklevel=3,
        )
        return None
    return splits

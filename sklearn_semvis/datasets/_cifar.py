"""CIFAR-100 in its official binary layout."""

import os
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from .._utils import check_choice
from ._bunch import labelled_images, shipped_synsets
from ._walk import existing_folder

SPLITS = ("test", "train")
_RECORD = np.dtype([("coarse", "u1"), ("fine", "u1"), ("pixels", "u1", (3, 32, 32))])


def load_cifar100(path: str | os.PathLike[str], *, split: str = "test") -> Bunch:
    """Read an unpacked ``cifar-100-binary`` folder.

    Parameters
    ----------
    path : str or path-like
        The folder that holds ``test.bin`` or ``train.bin``, and the label names.
    split : {"test", "train"}, default="test"
        Brust and Denzler study the test images.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`, with ``images`` a uint8 array of shape (n, 32, 32, 3), and
        with ``coarse_target``, the superclass of each. The ``synsets`` are model-labelled.
    """
    check_choice(split, "split", SPLITS)
    folder = existing_folder(path)
    file = folder / f"{split}.bin"
    if not file.is_file():
        raise FileNotFoundError(
            f"{folder} has no {file.name}. Give CIFAR-100's binary version, cifar-100-binary."
        )
    size = file.stat().st_size
    if size == 0 or size % _RECORD.itemsize:
        raise ValueError(
            f"{file} is truncated, or is not CIFAR-100: its {size:,} bytes are not whole records "
            f"of {_RECORD.itemsize:,}. Unpack or download it again."
        )
    records = np.fromfile(file, dtype=_RECORD)
    return labelled_images(
        np.ascontiguousarray(records["pixels"].transpose(0, 2, 3, 1)),
        _names(records["fine"], folder / "fine_label_names.txt"),
        synsets=shipped_synsets("cifar100-synsets.csv"),
        coarse_target=_names(records["coarse"], folder / "coarse_label_names.txt"),
    )


def _names(codes: np.ndarray, file: Path) -> np.ndarray:
    names = np.array(file.read_text("utf-8").split())
    if codes.max() >= len(names):
        raise ValueError(
            f"{file} has {len(names)} names, but the images use label {codes.max()}. "
            "Unpack or download CIFAR-100 again."
        )
    return names[codes]

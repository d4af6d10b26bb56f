"""What every loader shares: the record that it returns, its splits and its synsets."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

PACKAGE_DATA = Path(__file__).parent / "data"


def labelled_images(
    images: Sequence[str] | np.ndarray,
    target: Sequence[str] | np.ndarray,
    *,
    target_names: Sequence[str] | None = None,
    boxes: np.ndarray | None = None,
    synsets: Mapping[str, str] | None = None,
    **extra: Any,
) -> Bunch:
    """A loader's result. Its fields are arrays, so that one mask or index selects from each."""
    labels = np.asarray(target, dtype=str)
    return Bunch(
        images=images if isinstance(images, np.ndarray) else np.array(images, dtype=object),
        target=labels,
        target_names=np.unique(labels if target_names is None else target_names),
        boxes=boxes,
        synsets=synsets,
        **extra,
    )


def shipped_synsets(name: str) -> dict[str, str]:
    """Class names to WordNet 3.0 ids, from a table in the package."""
    with open(PACKAGE_DATA / name, encoding="utf-8", newline="") as file:
        return {row["label"]: row["wnid"] for row in csv.DictReader(file)}

"""The record that every loader returns, its boxes, and the leaving out of some of its images."""

import csv
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._utils import map_in_batches
from ..images import Crop, ImageLike, UnreadableImageError, read_image

PACKAGE_DATA = Path(__file__).parent / "data"
_PER_IMAGE_FIELDS = ("images", "target", "boxes", "splits", "coarse_target")


def labelled_images(
    images: Sequence[object] | np.ndarray, target: ArrayLike, **fields: object
) -> Bunch:
    """A loader's result. Its fields are arrays, so that one mask or index selects from each."""
    labels = np.asarray(target, dtype=str)
    return Bunch(
        images=images if isinstance(images, np.ndarray) else np.array(images, dtype=object),
        target=labels,
        target_names=_classes(labels),
        **dict.fromkeys(["boxes", "synsets", "splits", "columns"]) | fields,
    )


def _classes(labels: np.ndarray) -> np.ndarray:
    return np.array(sorted(set(labels.tolist()) - {""}), labels.dtype)


def select(data: Bunch, rows: np.ndarray) -> Bunch:
    """The data set with only these of its images."""
    kept = {name: data[name][rows] for name in _PER_IMAGE_FIELDS if data.get(name) is not None}
    if "target" in kept:
        kept["target_names"] = _classes(kept["target"])
    if data.get("columns"):
        kept["columns"] = {name: column[rows] for name, column in data.columns.items()}
    return Bunch(**dict(data) | kept)


def shipped_synsets(name: str) -> dict[str, str]:
    """Class names to WordNet 3.0 ids, from a table in the package."""
    with open(PACKAGE_DATA / name, encoding="utf-8", newline="") as file:
        return {row["label"]: row["wnid"] for row in csv.DictReader(file)}


def as_crops(images: Iterable[ImageLike], boxes: np.ndarray | None) -> list[ImageLike]:
    """Each image that has one of a data set's ``boxes`` as a crop, and the others as they are."""
    if boxes is None:
        return list(images)
    return [
        image if np.isnan(box).any() else Crop(image, tuple(box.astype(int).tolist()))
        for image, box in zip(images, boxes, strict=True)
    ]


def clip_boxes(boxes: np.ndarray, sizes: ArrayLike, images: Sequence[str]) -> np.ndarray:
    """Round and clip each box to its image's (width, height). An empty box becomes NaN.

    ``boxes`` holds (left, top, right, bottom), the last two exclusive, or NaN for no box.
    """
    clipped = np.clip(np.rint(boxes), 0, np.tile(sizes, 2))
    usable = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    lost = np.flatnonzero(~usable & ~np.isnan(boxes).all(axis=1))
    if len(lost):
        warnings.warn(
            f"{len(lost)} box(es) are empty or outside their image, such as that of "
            f"{images[lost[0]]}. These images count as having no box.",
            stacklevel=3,
        )
    return np.where(usable[:, None], clipped, np.nan)


def drop_unreadable(data: Bunch, *, n_jobs: int | None = None, verbose: bool = False) -> Bunch:
    """Decode every image of a data set, and leave out those that cannot be read.

    Parameters
    ----------
    data : Bunch
        As from :func:`load_dataset`.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    Bunch
        The readable part of ``data``. Its ``skipped`` lists why each other image is not.
    """
    title = "Checking the images" if verbose else None
    failures = map_in_batches(_failure, data.images, n_jobs=n_jobs, progress=title)
    if all(failures):
        raise UnreadableImageError(f"None of the images could be read. The first: {failures[0]}")
    readable = select(data, np.array([not failure for failure in failures]))
    return Bunch(**readable | {"skipped": list(filter(None, failures))})


def _failure(image: ImageLike) -> str:
    try:
        read_image(image, max_side=32)  # A JPEG is quicker to decode small.
    except UnreadableImageError as error:
        return str(error)
    return ""

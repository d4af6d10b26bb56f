"""The table with a row for each image, which a user edits and ``semvis export`` reads."""

from collections.abc import Iterable, Mapping, Sequence

import sklearn_semvis as sv

from .._utils import write_csv

_BOX = ("xmin", "ymin", "xmax", "ymax")


def write_sheet(
    path: str,
    images: Sequence["sv.images.ImageLike"],
    columns: Mapping[str, Sequence[str | float | None]],
    order: Iterable[int] | None = None,
) -> None:
    """Write each image's name, its cell of each column, and its box if any image is a crop."""
    names = [sv.images.image_name(image, row) for row, image in enumerate(images)]
    table = {"image": names, **columns}
    if any(boxes := list(map(_box, images))):
        table |= {side: [box and box[i] for box in boxes] for i, side in enumerate(_BOX)}
    rows = list(zip(*table.values(), strict=True))
    write_csv(path, [list(table), *(rows if order is None else (rows[row] for row in order))])


def _box(image: "sv.images.ImageLike") -> tuple[int, int, int, int] | None:
    inner = image.image if isinstance(image, sv.images.Raster) else image
    return inner.box if isinstance(inner, sv.images.Crop) else None

"""Running any extractor on the readable images of a batch, and naming the unreadable ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ..images import UnreadableImageError, read_image
from ._base import ImageTransformer
from ._describe import as_rows

Result = TypeVar("Result")


def as_input(extractor: Any, images: Sequence[Any]) -> Any:
    """Arrays of one shape as a stack, which is what a user's own extractor may count on."""
    kinds = {(i.shape, i.dtype) if isinstance(i, np.ndarray) else None for i in images}
    as_list = isinstance(extractor, ImageTransformer) or len(kinds) != 1 or None in kinds
    return images if as_list else np.stack(images)


def on_readable(
    function: Callable[[list[int]], Result], images: Sequence[Any]
) -> tuple[Result | None, dict[int, str]]:
    """Call ``function`` on the positions of the readable images, and say why the others are not.

    If all are readable, as they usually are, each is decoded only once.
    """
    failures: dict[int, str] = {}
    try:
        return function(list(range(len(images)))), failures
    except Exception:  # A user's own extractor may fail on a bad file in any way.
        for position, image in enumerate(images):
            try:
                read_image(image)
            except UnreadableImageError as error:
                failures[position] = str(error)
                with suppress(Exception):  # It may also read formats that Pillow does not.
                    function([position])
                    del failures[position]
        if not failures:
            raise
    kept = [position for position in range(len(images)) if position not in failures]
    return function(kept) if kept else None, failures


def describe_readable(
    extractor: Any, images: Sequence[Any], known: dict[int, np.ndarray]
) -> tuple[np.ndarray | None, dict[int, str]]:
    """The readable images' rows, and the failures. ``known`` holds rows by position."""

    def describe(positions: list[int]) -> np.ndarray:
        rows = dict(known)
        if new := [position for position in positions if position not in known]:
            output = extractor.transform(as_input(extractor, [images[i] for i in new]))
            rows.update(zip(new, as_rows(output, len(new)), strict=True))
        return np.array([rows[position] for position in positions])

    return on_readable(describe, images)

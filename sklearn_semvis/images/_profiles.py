"""Embedded colour profiles: converting a picture's colours to sRGB."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

Conversion = Callable[[Image.Image], Image.Image]

# The many profiles that stand for sRGB differ from one another by up to this many levels.
_SRGB_TOLERANCE = 2


@lru_cache(maxsize=32)
def srgb_conversion(profile: bytes, mode: str) -> Conversion | None:
    """The conversion of a picture in mode L, RGB or CMYK, or None if it would change nothing.

    Like image viewers, this ignores a profile that is damaged or is for another mode.
    """
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform.apply
    if mode == "L":
        probe = np.arange(256, dtype=np.uint8)[None]
    else:
        probe = np.indices((18, 18, 18), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * 15
    converted = np.asarray(transform.apply(Image.fromarray(probe)).convert(mode), int)
    if np.abs(converted - probe).max() <= _SRGB_TOLERANCE:
        return None
    return transform.apply if mode == "RGB" else lambda grey: grey.point(converted[0].tolist())

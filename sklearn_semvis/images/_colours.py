"""What a picture needs to look as in a viewer: its colours in sRGB, and a ground if it is clear."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

Conversion = Callable[[Image.Image], Image.Image]

# The many profiles that stand for sRGB differ from one another by up to this many levels.
_SRGB_TOLERANCE = 2
# A shape on a clear ground is put on black if under this share of it would show on white.
_LEAST_VISIBLE_SHARE = 0.01
_SHOWS_ON_WHITE = [255] * 232 + [0] * 24  # By luma.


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


def on_a_ground(picture: Image.Image, mode: str) -> Image.Image:
    """A transparent picture in mode L or RGB: on white, or on black if it is a white shape."""
    layer = picture if picture.mode == f"{mode}A" else picture.convert(f"{mode}A")
    ground = Image.new(mode, picture.size, "black" if _is_white_shape(layer) else "white")
    ground.paste(layer, mask=layer)
    return ground


def _is_white_shape(layer: Image.Image) -> bool:
    # The centre and a few more pixels settle it for most pictures, at next to no cost.
    sample = layer.resize((5, 5), Image.Resampling.NEAREST)
    if _visible_opacity(sample) > 5 * 255:
        return False
    opacity = np.dot(layer.getchannel("A").histogram(), np.arange(256))
    return _visible_opacity(layer) < _LEAST_VISIBLE_SHARE * opacity


def _visible_opacity(layer: Image.Image) -> int:
    """The summed opacity of the pixels that are dark enough to show on white."""
    shows = layer.convert("L").point(_SHOWS_ON_WHITE)
    return np.dot(layer.getchannel("A").histogram(shows), np.arange(256))

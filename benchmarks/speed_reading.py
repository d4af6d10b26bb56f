"""Reading one file to 128 x 128 pixels, beside plain Pillow, which honours no header."""

import tempfile
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from benchmarks._timing import race, speed_row
from sklearn_semvis.images import read_image
from tests.images.forms import picture

SIZE = 128
KINDS = [
    ("JPEG", 64, "jpg", {}),
    ("JPEG", 400, "jpg", {}),
    ("JPEG", 3000, "jpg", {}),
    ("JPEG with an sRGB profile", 400, "jpg", {"icc_profile": imagecodecs.cms_profile("srgb")}),
    ("JPEG in Adobe RGB", 400, "jpg", {"icc_profile": imagecodecs.cms_profile("adobergb")}),
    ("JPEG in Adobe RGB", 3000, "jpg", {"icc_profile": imagecodecs.cms_profile("adobergb")}),
    ("PNG", 64, "png", {}),
    ("PNG", 400, "png", {}),
    ("PNG with alpha", 400, "png", {}),
    ("TIFF", 400, "tif", {}),
]


def files(folder):
    for number, (name, side, suffix, options) in enumerate(KINDS):
        noise = np.random.default_rng(0).integers(0, 16, (side * 3 // 4, side, 1), np.uint8)
        image = Image.fromarray(picture(*noise.shape[:2]) // 16 * 15 + noise)
        if "alpha" in name:
            image.putalpha(Image.radial_gradient("L").resize(image.size).point(lambda v: 255 - v))
        image.save(path := Path(folder, f"{number}.{suffix}"), **options)
        yield f"{name}, {image.width} x {image.height}", path


def with_pillow(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC))


def run():
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files(folder):
            times = race(partial(read_image, path, size=SIZE), partial(with_pillow, path), 40)
            yield speed_row(name, "Pillow", *times)

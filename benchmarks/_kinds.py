"""Five more kinds of image, to which no script fits a constant, and ways to spoil an image."""

from functools import cache
from pathlib import Path
from string import ascii_letters, digits

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import sklearn_semvis as sv
from sklearn_semvis._utils import sample_per_class
from tests import real_data

from ._sets import SETS, load_set

UNTUNED = ("cifar", "documents", "fashion", "glyphs", "tiny")
FONTS = sorted(Path(matplotlib.get_data_path(), "fonts/ttf").glob("[DS][eT][jI][aX][VG]*.ttf"))
FONTS = [font for font in FONTS if "Display" not in font.name]


def load_kind(name):
    """The images of one of these or of the seven sets, and their classes as numbers."""
    if name in SETS:
        return load_set(name)[:2]
    if name in ("glyphs", "documents"):
        y = np.arange(48).repeat(12)
        draw = glyph if name == "glyphs" else document
        return sv.images.image_array(
            [draw(c, np.random.default_rng(n)) for n, c in enumerate(y)]
        ), y
    data = {
        "cifar": lambda: sv.datasets.load_cifar100(real_data.cifar100()),
        "tiny": lambda: sv.datasets.load_tiny_imagenet(real_data.tiny_imagenet()),
        "fashion": sv.datasets.load_fashion_sample,
    }[name]()
    images, target = data.images, data.target
    if name == "fashion":
        images, target = data.background_images, data.background_target
    codes = np.unique(target, return_inverse=True)[1]
    rows = sample_per_class(codes, 60 if name == "fashion" else 12, np.random.default_rng(0))
    rows = rows[np.isin(codes[rows], _kept_classes(codes.max() + 1))]
    images = [
        sv.images.Crop(images[row], tuple(data.boxes[row])) if name == "tiny" else images[row]
        for row in rows
    ]
    return sv.images.image_array(images), np.unique(codes[rows], return_inverse=True)[1]


@cache
def described(name):
    """The images, the rows that `DeepDistance` takes in their place, and the classes."""
    images, y = load_kind(name)
    return images, sv.DeepDistance().descriptor().transform(images), y


def some_classes(y, n_classes, seed):
    """A mask of the images of random classes, or None if under three others would be left."""
    chosen = np.random.default_rng([seed, n_classes]).permutation(y.max() + 1)[:n_classes]
    return np.isin(y, chosen) if n_classes + 3 <= y.max() + 1 else None


@cache
def whole_class(name, label):
    """All images of a class of CIFAR-100 (100) or Fashion-MNIST (270), and their rows."""
    if name == "fashion":
        data = sv.datasets.load_fashion_sample()
        images, target = data.background_images, data.background_target
    else:
        data = sv.datasets.load_cifar100(real_data.cifar100())
        images, target = data.images, data.target
    classes = np.unique(target)[_kept_classes(len(np.unique(target)))]
    images = sv.images.image_array(images[target == classes[label]])
    return images, sv.DeepDistance().descriptor().transform(images)


def uneven_classes(name, seed, as_rows, with_known=False):
    """A draw of one large class and up to nine of two images, and the images to measure on.

    The large one has all of its images, which for most sets are only 10 to 40.
    """
    (*forms, y), rng = described(name), np.random.default_rng(seed)
    large = seed % 2 if name in ("cifar", "fashion") else rng.integers(y.max() + 1)
    small = rng.permutation(np.setdiff1d(y, large))[: min(9, y.max() - 3)]
    X, rows = forms[as_rows], [rng.permutation(np.flatnonzero(y == c))[:2] for c in small]
    many = whole_class(name, large)[as_rows] if name in ("cifar", "fashion") else X[y == large]
    rows, new = np.hstack(rows), (y != large) & (with_known | ~np.isin(y, small))
    new[rows] = False
    yield np.concatenate([many, X[rows]]), np.r_[[large] * len(many), y[rows]], X[new], y[new]


def _kept_classes(n_classes):
    return np.sort(np.random.default_rng(0).permutation(n_classes)[:60])


def glyph(number, rng):
    """A letter or a digit, in some font, size and slant."""
    font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], int(rng.integers(56, 80)))
    picture = Image.new("L", (112, 112), 255)
    character = (digits + ascii_letters[::-1])[number]
    ImageDraw.Draw(picture).text(tuple(rng.uniform(48, 64, 2)), character, 0, font, "mm")
    return np.asarray(picture.rotate(rng.uniform(-12, 12), Image.BICUBIC, fillcolor=255))


def document(number, rng):
    """A scan of a form. Its class is its layout, which is filled with other words each time."""
    layout, picture = np.random.default_rng(1000 + number), Image.new("L", (300, 400), 255)
    draw, top = ImageDraw.Draw(picture), 12
    while top < 350:
        font = ImageFont.truetype(FONTS[layout.integers(len(FONTS))], int(layout.integers(7, 15)))
        left, right, height = layout.integers([10, 170, 25], [130, 290, 90]).tolist()
        if layout.random() < 0.4:
            draw.rectangle([left - 4, top, right, top + height], int(layout.integers(200, 300)), 0)
        for line in range(top + 2, top + height - font.size, font.size + 2):
            length = int(rng.uniform(0.3, 1.6) * (right - left) / font.size)
            draw.text(
                (left, line), "".join(rng.choice([*ascii_letters, *" " * 9], length)), 0, font
            )
        top += height + 8
    shift = tuple(rng.uniform(-8, 8, 2))
    scan = picture.rotate(rng.uniform(-2, 2), Image.BICUBIC, translate=shift, fillcolor=255)
    return np.uint8(np.asarray(scan) * rng.uniform(0.88, 1))


def blurred(image):
    """Out of focus, by one hundredth of the longer side and at least 0.8 of a pixel."""
    picture = Image.fromarray(sv.images.read_image(image))
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(max(0.8, max(picture.size) / 100))))


def darkened(image):
    return np.uint8(0.6 * sv.images.read_image(image))

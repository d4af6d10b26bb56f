"""Labelled photos for tests that must run anywhere: real ones if they are there, or else crops."""

from importlib.resources import files

import numpy as np
from PIL import Image

from sklearn_semvis.datasets import load_dataset, load_image_folder
from tests import real_data

# These come with scikit-image and scikit-learn. No crop of one list overlaps a crop of the other.
SKIMAGE, SKLEARN = files("skimage.data"), files("sklearn.datasets.images")
FIRST = [SKIMAGE / f"{name}.png" for name in ("astronaut", "chelsea", "coffee", "motorcycle_left")]
SECOND = [
    SKLEARN / "china.jpg",
    SKLEARN / "flower.jpg",
    SKIMAGE / "rocket.jpg",
    SKIMAGE / "ihc.png",
]


def objects(step):
    """Every ``step``-th of about 2,000 photos, and their classes."""
    if not real_data.DATA.is_dir():
        return crops(FIRST, 2040 // step, 200)
    caltech = load_dataset(real_data.caltech(), boxes=False)
    return caltech.images[::step], caltech.target[::step]


def thumbnails(step):
    """Every ``step``-th of 20,000 small photos from another source, and their classes."""
    if not real_data.DATA.is_dir():
        return crops(SECOND, 20_000 // step, 64)
    tiny = load_image_folder(real_data.tiny_imagenet() / "train")
    return tiny.images[::step], tiny.target[::step]


def crops(paths, n, size):
    """Turned squares from these photos. A class is a ninth of one photo."""
    photos = [Image.open(path).convert("RGB") for path in paths]
    rng, images, labels = np.random.default_rng(0), [], []
    for number in rng.integers(len(photos), size=n):
        photo, place = photos[number], rng.random(2)
        side = rng.integers(96, min(photo.size) * 2 // 3)
        corner = (place * (np.array(photo.size) - side)).astype(int)
        crop = photo.resize((size, size), box=(*corner, *corner + side))
        images.append(np.rot90(crop, rng.integers(4)))
        labels.append(f"{number} {(3 * place).astype(int)}")
    return np.stack(images), np.array(labels)

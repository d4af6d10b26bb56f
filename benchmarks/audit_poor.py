"""Dark, blown-out and blurred images: ten of each kind are added to each set, as JPEG files."""

import numpy as np
from PIL import ImageEnhance, ImageFilter

import sklearn_semvis as sv
from tests.copies.edits import planted

from ._sets import SETS, load_set

SPOILERS = [
    lambda picture, rng: ImageEnhance.Brightness(picture).enhance(rng.uniform(0.04, 0.15)),
    lambda picture, rng: ImageEnhance.Brightness(picture).enhance(rng.uniform(3, 6)),
    lambda picture, rng: picture.filter(
        ImageFilter.GaussianBlur(max(picture.size) * rng.uniform(0.015, 0.03))
    ),
]


def run():
    for name in SETS:
        images = load_set(name)[0]
        spoilt = planted(images, 10, 100, SPOILERS)[0]
        result = sv.audit([*spoilt, *images], [""] * (30 + len(images)), unlabelled="", n_jobs=-1)
        found = result.dark, result.blown_out, result.blurred
        yield {
            "Images": name,
            "Found of 10: dark, blown out, blurred": ", ".join(
                str(np.sum(rows[rows < 30] % 3 == kind)) for kind, rows in enumerate(found)
            ),
            "Others listed": f"{sum(np.sum(rows >= 30) for rows in found) / len(images):.1%}",
        }

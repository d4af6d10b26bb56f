"""The ways in which a picture is copied, each with seeded variations. Benchmarks use them too."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from sklearn_semvis.images import read_image


def jpeg(picture, quality):
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=int(quality))
    return buffer.getvalue()


def recompressed(picture, rng):
    return Image.open(io.BytesIO(jpeg(picture, rng.integers(15, 50))))


def shrunk(picture, rng):
    factor = max(rng.uniform(0.25, 0.6), min(0.75, 32 / min(picture.size)))
    size = round(picture.width * factor), round(picture.height * factor)
    return picture.resize(size, int(rng.choice([1, 2, 3])))


def mirrored(picture, rng):
    return ImageOps.mirror(picture)


def cropped(picture, rng):
    """By a quarter of both sides, of the area or of one side, and at any place."""
    kept = np.array([(0.75, 0.75), (0.75, 0.75), (0.866, 0.866), (0.75, 1), (1, 0.75)])
    kept = kept[rng.integers(5)]
    place = [(0.5, 0.5), rng.random(2), rng.integers(2, size=2)][rng.integers(3)]
    corner = place * (1 - kept) * picture.size
    return picture.crop(np.rint([*corner, *corner + kept * picture.size]).astype(int).tolist())


def turned(picture, rng):
    angle, resampling = rng.uniform(2, 8) * rng.choice([-1, 1]), int(rng.choice([0, 2, 3]))
    expand, fill = bool(rng.integers(2)), ["black", "white"][rng.integers(2)]
    return picture.rotate(angle, resampling, expand, fillcolor=fill)


def framed(picture, rng):
    width = round(rng.uniform(0.04, 0.16) * max(picture.size))
    fill = ["black", "white", tuple(rng.integers(256, size=3).tolist())][rng.integers(3)]
    return ImageOps.expand(picture, width, fill)


def recoloured(picture, rng):
    match rng.integers(5):
        case 0:
            return ImageEnhance.Contrast(picture.convert("L")).enhance(0.8).convert("RGB")
        case 1:
            return Image.merge("RGB", picture.split()[::-1])
        case 2:
            (hue, *rest), turn = picture.convert("HSV").split(), int(rng.integers(20, 128))
            return Image.merge("HSV", [hue.point(lambda h: (h + turn) % 256), *rest]).convert("RGB")
        case 3:
            picture = ImageEnhance.Color(picture).enhance(rng.uniform(0.3, 1.8))
            return ImageEnhance.Brightness(picture).enhance(rng.uniform(0.7, 1.35))
    gammas = rng.uniform(0.6, 1.6, 3)
    return Image.fromarray((255 * (np.asarray(picture) / 255) ** gammas).astype(np.uint8))


EDITS = [recompressed, shrunk, mirrored, cropped, turned, framed, recoloured]


def planted(images, per_edit, seed, edits=EDITS):
    """JPEG files of edited copies, the edits in turn, and the position of each one's source."""
    rng = np.random.default_rng(seed)
    sources = rng.permutation(len(images))[: per_edit * len(edits)]
    pictures = (Image.fromarray(read_image(images[source])) for source in sources)
    return [jpeg(edits[n % len(edits)](p, rng), 90) for n, p in enumerate(pictures)], sources

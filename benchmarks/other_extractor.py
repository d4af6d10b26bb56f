"""How often a pool refuses features, when it should and when it should not.

The pools are 2,000 Tiny ImageNet photos and 2,000 or fewer Fashion-MNIST images; a vocabulary is
fitted on its pool. Sound batches have 1, 3, 10 or 40 rows, of mixed classes or of one, from nine
domains. Foreign batches are Caltech photos (Fashion-MNIST queries for that pool), with shuffled
columns or under a vocabulary of another seed.
"""

from itertools import product

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from sklearn.base import clone
from sklearn.datasets import load_digits

from sklearn_semvis import BackgroundPool, BoVWTransformer, ColorHistTransformer, GISTTransformer
from sklearn_semvis.datasets import load_dataset, load_fashion_sample
from sklearn_semvis.images import read_image
from tests import real_data
from tests.pool.helpers import clip_art, drawings

EXTRACTORS = {
    "GIST": GISTTransformer(),
    "Colour": ColorHistTransformer(),
    "1,000 words": BoVWTransformer(1000, image_size=64, max_descriptors=20_000, random_state=7),
}
SIZES, DRAWS = (3, 10, 40), 100


def domains(fashion):
    caltech, digits = load_dataset(real_data.caltech(), boxes=False), load_digits()
    cifar = load_dataset(real_data.cifar100(), boxes=False)
    photos, labels = (
        [read_image(path, size=64) for path in caltech.images[-300:]],
        caltech.target[-300:],
    )
    grey = [Image.fromarray(photo).convert("L") for photo in photos]
    colors = np.random.default_rng(1).integers(0, 256, (50, 3), np.uint8)
    return {
        "photos": (photos, labels),
        "grey": (grey, labels),
        "edges": (
            [ImageOps.invert(image.filter(ImageFilter.FIND_EDGES)) for image in grey],
            labels,
        ),
        "cifar": (cifar.images[cifar.target < "bi"], cifar.target[cifar.target < "bi"]),
        "fashion": (fashion.images, fashion.target),
        "digits": (digits.images[-200:] / 16, digits.target[-200:]),
        "drawings": (drawings(100), np.zeros(100)),
        "clip art": (clip_art(100), np.zeros(100)),
        "blank": ([np.full((32, 32, 3), color) for color in colors], np.zeros(50)),
    }


def refused(pool, X):
    try:
        pool.check_features(X)
    except ValueError as error:
        return "pool.extractor" in str(error)
    return False


def run():
    rng, fashion = np.random.default_rng(0), load_fashion_sample()
    tiny, queries = load_dataset(real_data.tiny_imagenet(), boxes=False), domains(fashion)
    backgrounds = {
        "photos": (tiny.images[3::10], tiny.target[3::10]),
        "fashion": (fashion.background_images[:2000], fashion.background_target[:2000]),
    }
    for (name, extractor), kind in product(EXTRACTORS.items(), backgrounds):
        pool = BackgroundPool.build(*backgrounds[kind], extractor=extractor, n_jobs=-1)
        alarms = []
        for images, labels in queries.values():
            X = pool.extractor.transform(images)
            for size, one_class, _ in product((1, *SIZES), (False, True), range(10)):
                rows = X[labels == rng.choice(labels)] if one_class else X
                alarms.append(refused(pool, rng.choice(rows, size)))

        def caught(X, shuffle, pool=pool):
            batches = ((rng.choice(X, size) for _ in range(DRAWS)) for size in SIZES)
            counts = (
                sum(refused(pool, rng.permutation(b, axis=1) if shuffle else b) for b in some)
                for some in batches
            )
            return " / ".join(f"{count / DRAWS:.0%}" for count in counts)

        own, refitted = queries[kind][0], ""
        if isinstance(extractor, BoVWTransformer):
            other = clone(extractor).set_params(random_state=8).fit(backgrounds[kind][0])
            refitted = caught(other.transform(own), shuffle=False)
        yield {
            "Features": name,
            "Pool": kind,
            "Sound batches": f"{sum(alarms)} of {len(alarms)}",
            "Shuffled, 3 / 10 / 40 rows": caught(pool.extractor.transform(own), shuffle=True),
            "Refitted, 3 / 10 / 40 rows": refitted,
        }

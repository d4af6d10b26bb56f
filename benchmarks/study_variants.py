"""What moves the agreement among V1 to V5 on CIFAR-100, which the paper puts at 0.17.

Each row changes one thing in the first. All see the same 5 million pairs of the test images.
"""

import numpy as np

from sklearn_semvis import BoVWTransformer, ColorHistTransformer, GISTTransformer
from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import study
from sklearn_semvis.experiments._correlation import aggregate, agreement
from sklearn_semvis.experiments._study import _visual
from sklearn_semvis.images import read_image
from tests import real_data


def wrapped_mad(pixels, pairs):
    """What `abs(a - b).mean()` gives on uint8 arrays. It is not symmetric."""
    n_classes, total = pairs.codes.max() + 1, 0
    for batch in pairs.batches:
        rows = pixels[batch].reshape(len(batch), -1)
        error = (
            np.array([(row - rows).sum(axis=1, dtype=np.uint32) for row in rows]) / rows.shape[1]
        )
        total += (
            (1 / (1 + error))
            .reshape(n_classes, len(rows) // n_classes, n_classes, -1)
            .mean(axis=(1, 3))
        )
    return total / len(pairs.batches)


def run():
    cifar = load_dataset(real_data.cifar100())
    pixels, codes = cifar.images, np.unique(cifar.target, return_inverse=True)[1]
    pairs = _visual.Pairs.choose(codes, 5_000_000, np.random.default_rng(0))

    def of_pixels(measure, images=pixels, white=1):
        return pairs.class_means(_visual.Measure(measure, images, 1 / white, n_jobs=2))

    def of_features(features):
        options = {"mapping": cifar.synsets, "descriptors": (), "max_pairs": 1}
        return study(features, cifar.target, **options)

    gist = GISTTransformer(n_jobs=2).transform(pixels)
    default = of_features(gist)
    usual = {measure: of_pixels(measure) for measure in _visual.PIXEL_MEASURES}
    usual["gist"] = pairs.class_means(_visual.Measure("gist", gist, n_jobs=2))
    usual["confusion"] = default.visual["confusion"]

    def row(variant, **changed):
        visual = usual | changed
        low_level = aggregate({name: m for name, m in visual.items() if name != "confusion"})
        among = agreement(visual)
        links = {"V": aggregate(visual), "S": default.aggregates["S"], "V-": low_level}
        links = agreement(links | {"V5": visual["confusion"]}).matrix
        figures = {
            "Agreement": among.rho,
            "MSE with MAD": among.matrix[0, 1],
            "MSE with GIST": among.matrix[0, 3],
            "H1": links[0, 1],
            "H2": links[2, 3],
            "H3": links[1, 3],
        }
        return {"Variant": variant} | {name: f"{rho:.3f}" for name, rho in figures.items()}

    yield row(f"Defaults (classifier {default.accuracy:.0%} accurate)")
    wide = {measure: of_pixels(measure, white=255) for measure in ("mse", "mad")}
    yield row("Pixels from 0 to 255", **wide)
    grey = np.stack([read_image(image, grey=True) for image in pixels])
    yield row("Grey SSIM", ssim=of_pixels("ssim", grey))
    vlad = BoVWTransformer(24, encoding="vlad", random_state=0, n_jobs=2).fit_transform(pixels)
    colour = ColorHistTransformer(bins=6, n_jobs=2).transform(pixels)
    stronger = of_features(np.hstack([np.sqrt(gist), np.sqrt(colour), vlad]))
    variant = f"Classifier on GIST, colour and VLAD ({stronger.accuracy:.0%} accurate)"
    yield row(variant, confusion=stronger.visual["confusion"])
    yield row("MAD on uint8, which wraps around", mad=wrapped_mad(pixels, pairs))

"""Draw the README's picture, docs/overview.png, from real results on images that we may ship.

python -m scripts.readme_picture
"""

import io
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image
from skimage import data

import sklearn_semvis as sv

PICTURE = Path(__file__).parents[1] / "docs" / "overview.png"
TEXTS = "a sandal with a high heel", "a striped top", "a handbag with a long strap"
N_HITS = 6


def searches(images):
    """Each search's title, its query if that is an image, and its hits."""
    with tempfile.TemporaryDirectory() as folder:
        index = sv.ImageIndex.build(images, folder, text=True)
        query = images[0]
        found = [index.search([query], N_HITS + 1)[1][0, 1:], *index.search_text(TEXTS, N_HITS)[1]]
    hits = [images[[int(name.split()[-1]) for name in names]] for names in found]
    return zip([query, *TEXTS], hits, strict=True)


def draw_searches(figure, images):
    figure.suptitle("Search by image, or by words", fontweight="bold")
    rows = figure.subplots(1 + len(TEXTS), 1 + N_HITS, width_ratios=[2] + [1] * N_HITS)
    for (first, *others), (query, hits) in zip(rows, searches(images), strict=True):
        if isinstance(query, str):
            first.text(0.5, 0.5, textwrap.fill(f"“{query}”", 16), ha="center", va="center")
        else:
            first.imshow(query, cmap="gray_r", interpolation="nearest")
        for ax, hit in zip(others, hits, strict=True):
            ax.imshow(hit, cmap="gray_r", interpolation="nearest")


def draw_explanation(figure, a, b):
    figure.suptitle("Ask what two images share", fontweight="bold")
    why = sv.ImageNetDistance(classifier=sv.ImageNetClassifier()).fit([a, b]).explain(a, b)
    axes = figure.subplot_mosaic("AB;tt", height_ratios=[3, 2])
    for name, image in zip("AB", [a, b], strict=True):
        axes[name].imshow(image, cmap="gray_r")
        axes[name].set(title=name, anchor="N")
    axes["t"].text(0.5, 0.9, why.text.replace(". ", ".\n"), ha="center", va="top", linespacing=1.6)


def main():
    figure = plt.figure(figsize=(9, 3), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[3, 2], wspace=0.08)
    draw_searches(left, sv.datasets.load_fashion_sample().images)
    draw_explanation(right, data.chelsea(), ~data.horse())
    for ax in figure.axes:
        ax.set_axis_off()
    figure.savefig(drawn := io.BytesIO(), dpi=100)
    Image.open(drawn).convert("RGB").quantize(128).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()

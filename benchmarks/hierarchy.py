"""Deselaers and Ferrari's figures 3 to 5 and three conclusions, on the Tiny ImageNet sample.

The curves go to docs/measured/hierarchy.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sklearn_semvis import BoVWTransformer, ColorHistTransformer, GISTTransformer
from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import analyze_hierarchy
from sklearn_semvis.images import Crop
from sklearn_semvis.plotting import DistanceCurveDisplay, SemanticSpanDisplay, VisualScaleDisplay
from tests import real_data

FIGURE = Path(__file__).parents[1] / "docs" / "measured" / "hierarchy.png"
DESCRIPTORS = {
    "GIST": (GISTTransformer(n_jobs=-1), "sqeuclidean"),
    "Colour": (ColorHistTransformer(n_jobs=-1), "chi2"),
    "Words": (BoVWTransformer(random_state=0, n_jobs=-1), "chi2"),
}


def analyses():
    data = load_dataset(real_data.tiny_imagenet())
    boxed = np.flatnonzero(~np.isnan(data.boxes).any(axis=1))
    crops = [Crop(data.images[i], tuple(data.boxes[i].astype(int).tolist())) for i in boxed]
    views = {"full images": (data.images, data.target), "boxes": (crops, data.target[boxed])}
    for name, (extractor, metric) in DESCRIPTORS.items():
        extractor.fit(data.images)
        for view, (images, y) in views.items():
            yield (
                name,
                view,
                analyze_hierarchy(extractor.transform(images), y, metric=metric, n_jobs=-1),
            )


def draw(results):
    figure = Figure(figsize=(11, 10.5), layout="constrained")
    axes = figure.subplots(3, 2)
    gist = {f"GIST, {view}": result for (name, view), result in results.items() if name == "GIST"}
    VisualScaleDisplay(gist).plot(axes[0, 0])
    VisualScaleDisplay({"GIST": gist["GIST, full images"]}, depths=[3, 12]).plot(axes[0, 1])
    axes[0, 0].set_title("Figure 3e: scale by depth")
    axes[0, 1].set_title("Figure 3a-b: two depths, full images")
    for column, view in enumerate(["full images", "boxes"]):
        curves = {name: results[name, view] for name in DESCRIPTORS}
        DistanceCurveDisplay(curves, relative=True).plot(axes[1, column])
        SemanticSpanDisplay(curves["GIST"]).plot(axes[2, column])
        axes[1, column].set_title(f"Figure 4: {view}")
        axes[2, column].set_title(f"Figure 5: GIST, {view}")
    figure.savefig(FIGURE, dpi=90)


def verdict(conclusion, statistic):
    answer = {True: "Holds", False: "Not shown"}[conclusion["holds"]]
    return f"{answer}: {statistic.format(conclusion['statistic'])}, p = {conclusion['p_value']:.3f}"


def run():
    results = {(name, view): result for name, view, result in analyses()}
    draw(results)
    for (name, view), result in results.items():
        scale, distance, separability = result.conclusions
        spans = result.span_curve
        failing = spans["span"][spans["difference"] <= 0]
        yield {
            "Descriptor": f"{name}, {view}",
            "Scale falls with depth": verdict(scale, "ρ = {:.2f}"),
            "Visual distance grows": verdict(distance, "ρ = {:.2f}"),
            "Classes are separable": verdict(separability, "{:.0%} of spans"),
            "Not separable at spans": f"{failing[0]:.1f} to {failing[-1]:.1f}"
            if len(failing)
            else "",
        }

"""Figure 7 of Deselaers and Ferrari on the Caltech-101 sample: its table, and its two plots."""

from pathlib import Path

import matplotlib.pyplot as plt

import sklearn_semvis as sv
from benchmarks._protocol import evaluate, percent
from tests import real_data

PAPER = {
    "gist": "67.4 / 62.8",
    "gist-learned": "67.7 / 62.8",
    "gist-lmnn": "66.4 / 61.7",
    "imagenet-jc": "63.8 / 59.8",
    "imagenet-ch": "74.7 / 67.2",
    "combined": "75.7 / 68.7",
}


def run():
    default, paper = evaluate(real_data.caltech()), evaluate(real_data.caltech(), paper=True)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    shown = ["best", "combined", "bovw", "imagenet-ch", "gist", "imagenet-jc", "color"]
    sv.plotting.PairRocDisplay.from_result(default, methods=shown, ax=left)
    sv.plotting.NeighborsCurveDisplay.from_result(default, ax=right)
    figure.savefig(Path(__file__).parents[1] / "docs" / "measured" / "figure7.png", dpi=90)
    for name in paper.methods:
        row = {"Method": f"`{name}`", "In the paper": PAPER.get(name, "")}
        for title, result in {"Defaults": default, "`--paper`": paper}.items():
            method = result.methods[name]
            row[title] = f"{percent(method.auc)} / {percent(method.accuracy_at_eer)}"
        yield row

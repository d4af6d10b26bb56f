"""Each job on 100 photos as a whole process, with the real networks and no cached rows.

The photos are ten each of ten Caltech-101 classes. Drift compares them with 100 others. Converted
weights and compiled kernels are on disk, as they are after a first run.
"""

import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from ._network import cold
from ._sets import load_set
from ._timing import duration, race

SHELL = "import sys; from sklearn_semvis.cli import main; sys.exit(main())"
PYTHON = """
import sklearn_semvis as sv
data = sv.datasets.load_image_folder("photos")
X, y = data.images, data.target
"""
JOBS = {
    "Index": ("sv.ImageIndex.build(X, 'out')", "index photos out"),
    "Audit": ("sv.audit(X, y)", "audit photos"),
    "Group": ("sv.ImageClustering().fit(X)", "group photos"),
    "Label from names": (
        "sv.ZeroShotClassifier(sorted(set(y))).fit(X).predict(X)",
        "label photos --csv out.csv --classes {names}",
    ),
    "Label from two of each": (
        "y[[n % 10 > 1 for n in range(100)]] = ''; sv.FewShotClassifier().fit(X, y).predict(X)",
        "label photos --csv out.csv --labels few.csv",
    ),
    "Drift": (
        "sv.DriftDetector().fit(X).test(sv.datasets.load_image_folder('new').images)",
        "drift photos new",
    ),
    "Export with a split": (
        "sv.export_table('all.csv', 'out', split=[0.8, 0.2])",
        "export all.csv out --split 0.8,0.2",
    ),
}


def write_files():
    images, y, names = load_set("caltech")
    lines = []
    for label in range(10, 20):
        for number, image in enumerate(images[np.flatnonzero(y == label)]):
            folder = Path("photos" if number < 10 else "new", names[label])
            folder.mkdir(parents=True, exist_ok=True)
            copy = shutil.copy(image, folder)
            lines += [f"{copy},{names[label]}\n"] * (number < 10)
    Path("all.csv").write_text("".join(["image,label\n", *lines]))
    Path("few.csv").write_text("".join(["image,label\n", *lines[::10], *lines[1::10]]))
    return names[10:20]


def afresh(*command):
    shutil.rmtree("out", ignore_errors=True)
    Path("out.csv").unlink(missing_ok=True)
    cold(*command)


def run():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        names = ",".join(write_files())
        for job, (code, command) in JOBS.items():
            python = partial(afresh, PYTHON + code)
            shell = partial(afresh, SHELL, *command.format(names=names).split())
            times = map(duration, race(python, shell, repeats=2))
            yield {"100 photos": job, **dict(zip(("Python", "Shell"), times, strict=True))}

"""Planted copies, beside imagededup (pip install imagededup).

Up to 1,000 images of each set get 30 copies of each of seven kinds, saved as JPEG files. A pair
that was not planted counts as false, although some sets hold real copies. imagededup's perceptual
hash runs at its default threshold. Both start from the files, and may use every core.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import sklearn_semvis as sv
from tests.copies.edits import EDITS, planted

from . import _audit
from ._timing import duration, seconds

PER_EDIT = 30


def with_imagededup(folder):
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(image_dir=folder)
    pairs = {(int(Path(a).stem), int(Path(b).stem)) for a in found for b in found[a]}
    return np.array([pair for pair in pairs if pair[0] < pair[1]], int).reshape(-1, 2)


def scored(find, sources, n_images):
    """The recall of each edit, the number of false pairs, and the time."""
    results = []
    time = seconds(lambda: results.append(find()))
    pictures, (pairs,) = np.r_[np.arange(n_images), sources], results
    is_planted = pictures[pairs[:, 0]] == pictures[pairs[:, 1]]
    found = np.bincount((pairs[is_planted, 1] - n_images) % len(EDITS), minlength=len(EDITS))
    return found / PER_EDIT, np.sum(~is_planted), time


def measure(images):
    copies, sources = planted(images, PER_EDIT, seed=100)
    with tempfile.TemporaryDirectory() as folder:
        files = [shutil.copy(f, f"{folder}/{n}{Path(f).suffix}") for n, f in enumerate(images)]
        for content in copies:
            files.append(f"{folder}/{len(files)}.jpg")
            Path(files[-1]).write_bytes(content)
        finders = lambda: sv.find_duplicates(files, n_jobs=-1), lambda: with_imagededup(folder)
        return [scored(find, sources, len(images)) for find in finders]


def row(name, ours, theirs):
    worst = ours[0].argmin()
    return {
        "Images": name,
        "Recall": f"{ours[0].mean():.3f}",
        "Worst edit": f"{EDITS[worst].__name__}, {ours[0][worst]:.2f}",
        "False pairs": f"{ours[1]:,.0f}",
        "Time": duration(ours[2]),
        "imagededup: recall": f"{theirs[0].mean():.3f}",
        "Its false pairs": f"{theirs[1]:,.0f}",
        "Its time": duration(theirs[2]),
    }


def run():
    measured = []
    measure(_audit.labelled("sketches")[0])  # This loads the compiled code and the peer.
    for name in _audit.SETS:
        images = _audit.labelled(name)[0]
        measured.append(measure(images[1::2][:1000] if len(images) > 1000 else images))
        yield row(name, *measured[-1])
    means = [
        [np.mean(figure, axis=0) for figure in zip(*side, strict=True)]
        for side in zip(*measured, strict=True)
    ]
    yield row("**Mean**", *means)

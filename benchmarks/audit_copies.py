"""`near_duplicate_groups` on planted edits and marks, beside imagededup.

Up to 1,000 images of each set get 30 versions of each of seven edits, and in a second run of each
of six marks, saved as JPEG files. A pair that was not planted counts as false, although some sets
hold real copies, and the groceries many repeat shots. "Alone" is for the whole set, as it is.
"""

import tempfile

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY
from tests.copies.edits import EDITS, planted
from tests.copies.lookalikes import MARKS

from . import _audit
from ._sets import SETS, load_set
from ._timing import duration, seconds

PER_EDIT = 30


def scored(find, sources, n_images):
    """The recall, the number of false pairs, and the time."""
    MEMORY.clear()
    results = []
    time = seconds(lambda: results.append(find()))
    pictures, (pairs,) = np.r_[np.arange(n_images), sources], results
    is_planted = np.equal(*pictures[pairs].T)
    return is_planted.sum() / len(sources), np.sum(~is_planted), time


def measure(images, edits):
    copies, sources = planted(images, PER_EDIT, 100, edits)
    with tempfile.TemporaryDirectory() as folder:
        files = _audit.written([*images, *copies], folder)
        finders = [
            lambda: _audit.grouped_pairs(sv.near_duplicate_groups(files, n_jobs=-1)),
            *(lambda name=name: _audit.peer_pairs(name, folder) for name in _audit.peers()),
        ]
        return np.array([scored(find, sources, len(images)) for find in finders])


def row(name, alone, edits, marks):
    return {
        "Images": name,
        "Alone": f"{alone:.1%}",
        "Edits found: ours, hash, CNN": ", ".join(f"{share:.2f}" for share in edits[:, 0]),
        "Marks found": ", ".join(f"{share:.2f}" for share in marks[:, 0]),
        "False pairs": "; ".join(f"{count:,.0f}" for count in marks[:, 1]),
        "Time": ", ".join(map(duration, marks[:, 2])),
    }


def run():
    measured = []
    sv.near_duplicate_groups(load_set("scenes")[0][:50])  # This loads the compiled code.
    for name in SETS:
        images = load_set(name)[0]
        groups = sv.near_duplicate_groups(images, n_jobs=-1)
        some = images[1::2][:1000] if len(images) > 1000 else images
        alone = np.mean(np.bincount(groups)[groups] == 1)
        measured.append((alone, measure(some, EDITS), measure(some, MARKS)))
        yield row(name, *measured[-1])
    yield row("**Mean**", *(np.mean(figure, axis=0) for figure in zip(*measured, strict=True)))

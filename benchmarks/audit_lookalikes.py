"""Different pictures that look alike, with some true copies among them, beside imagededup.

Each kind has three sets of 40 pictures, of various sizes, type faces and JPEG qualities. Ten of
each set get a copy that is shrunk by up to half, and saved at a quality of 50 to 92.
"""

import tempfile

import numpy as np

import sklearn_semvis as sv
from tests.copies.lookalikes import TEMPLATES, lookalikes, pan

from . import _audit

SEEDS, N_PICTURES, N_SENT = range(100, 103), 40, 10
PICTURES = np.r_[:N_PICTURES, :N_SENT]


def measure(maker, seed):
    with tempfile.TemporaryDirectory() as folder:
        contents = lookalikes(maker, N_PICTURES, N_SENT, [seed, len(maker.__name__)])
        files = _audit.written(contents, folder)
        found = [sv.find_duplicates(files, n_jobs=-1)]
        found += [_audit.peer_pairs(name, folder) for name in _audit.peers()]
        groups = sv.near_duplicate_groups(files, n_jobs=-1)
    are_true = [np.equal(*PICTURES[pairs].T) for pairs in found]
    return are_true[0].sum(), len(set(groups[:N_PICTURES])), *(np.sum(~each) for each in are_true)


def run():
    for maker in *TEMPLATES, pan:
        n_true, n_groups, *false = np.sum([measure(maker, seed) for seed in SEEDS], axis=0)
        yield {
            "120 pictures": maker.__name__.replace("_", " "),
            "Copies found, of 30": n_true,
            "False copies: ours; hash; CNN": "; ".join(f"{count:,}" for count in false),
            "Groups": n_groups,
        }

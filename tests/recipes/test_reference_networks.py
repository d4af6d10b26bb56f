"""The methods that run a network still give the distances and neighbours that were recorded.

After a deliberate change to one, `python -m tests.recipes.test_reference_networks` records them
again. The network runs in float32, since processors round 8-bit sums differently.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sklearn_semvis as sv
from sklearn_semvis.recipes import make_method
from tests import networks, photos

REFERENCE = Path(__file__).with_name("reference-networks.npz")
CASES = [("deep", "classes"), ("deep-learned", "classes"), ("deep-learned", "unlabelled")]


def results(name, supervision, folder):
    images, labels = photos.crops(photos.FIRST, 36, 120)
    y = np.array([f"{label[0]} {label[3] == '0'}" for label in labels])
    X, y, queries = images[:30], y[:30], images[30:]
    with networks.without_int8():
        model = make_method(name).fit(X, y if supervision == "classes" else None)
        distances, names = sv.ImageIndex.build(X, folder, model=model).search(queries, 3)
        found = {
            "distances": sv.image_distances(model, queries, X),
            "index distances": distances,
            "index neighbours": names.astype(str),
        }
    return {f"{name} {supervision} {kind}": value for kind, value in found.items()}


@pytest.mark.parametrize(("name", "supervision"), CASES)
def test_results_equal_the_recorded_ones(name, supervision, dinov2, tmp_path):
    with np.load(REFERENCE) as recorded:
        for key, value in results(name, supervision, tmp_path).items():
            if key.endswith("neighbours"):
                np.testing.assert_array_equal(value, recorded[key])
            else:
                np.testing.assert_allclose(value, recorded[key], atol=2e-3, err_msg=key)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = [results(*case, os.path.join(scratch, str(n))) for n, case in enumerate(CASES)]
    np.savez_compressed(REFERENCE, **{k: v for each in found for k, v in each.items()})

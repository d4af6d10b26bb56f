"""Every named method still gives the distances, neighbours and thresholds that were recorded.

After a deliberate change to a method, `python -m tests.recipes.test_reference_results` records
them again. Those that run a network are in `test_reference_networks.py`.
"""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import sklearn_semvis as sv
from sklearn_semvis.recipes import DEFAULT_METHODS, make_method

REFERENCE = Path(__file__).with_name("reference-results.npz")
NEED_NO_LABELS = ("imagenet-jc", "imagenet-ch", "imagenet-soft", "best")
CASES = [
    *((name, "classes") for name in DEFAULT_METHODS),
    *((name, "unlabelled") for name in NEED_NO_LABELS),
    *((name, "pairs") for name in ("gist", "gist-learned", "imagenet-ch", "combined", "best")),
]


@cache
def stored_extractor(fixture):
    """A fitted vocabulary. One fitted here would differ from processor to processor."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(Path(__file__).parents[1] / "pool" / fixture, Path(scratch, "pool"))
        return sv.BackgroundPool.open(copy).extractor


@cache
def inputs():
    data = sv.datasets.load_fashion_sample()
    images, labels = data.background_images[:500], data.background_target[:500]
    return data, sv.BackgroundPool.build(images, labels, extractor=sv.GISTTransformer())


def make(name):
    data, pool = inputs()
    model = make_method(name, pool, mapping=data.synsets)
    words = stored_extractor("format-1-words")
    if name == "bovw":
        model.set_params(bovwtransformer=words)
    elif name == "combined":
        model.set_params(
            bovw__frozenextractor=words, bovw_ch__background=pool.with_extractor(words)
        )
    elif name == "best":
        model.set_params(extractor=stored_extractor("format-1-fisher"))
    return model


def results(name, supervision):
    data, model = inputs()[0], make(name)
    X, y, queries = data.images[:100], data.target[:100], data.images[100:120]
    if supervision == "pairs":
        pairs = np.column_stack(np.triu_indices(len(X), 1))[::7]
        classifier = sv.PairClassifier(model).fit(X[pairs], np.equal(*y[pairs].T))
        model = classifier.model_
    else:
        model.fit(X, y if supervision == "classes" else None)
    distance = model[-1] if hasattr(model, "steps") else model
    found = {"distances": sv.image_distances(model, queries), "threshold": distance.threshold_}
    if name.startswith("imagenet"):
        found["neighbours"] = distance.pool_.kneighbors(queries, 10)[1]
    return {f"{name} {supervision} {kind}": value for kind, value in found.items()}


@pytest.mark.parametrize(("name", "supervision"), CASES)
def test_results_equal_the_recorded_ones(name, supervision):
    # The learners stop at a tolerance, and a word count can move with another processor's rounding.
    exact = name in ("gist", "color", "imagenet-jc", "imagenet-ch", "best")
    with np.load(REFERENCE) as recorded:
        for key, value in results(name, supervision).items():
            if key.endswith("neighbours"):
                np.testing.assert_array_equal(value, recorded[key])
            else:
                error = np.linalg.norm(value - recorded[key]) / np.linalg.norm(recorded[key])
                assert error < (1e-3 if exact else 2e-2), key


if __name__ == "__main__":
    np.savez_compressed(REFERENCE, **{k: v for case in CASES for k, v in results(*case).items()})

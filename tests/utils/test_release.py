"""Pickles under the release that saved them, and under another."""

import copy
import pickle

import joblib
import pytest

import sklearn_semvis as sv
from sklearn_semvis._utils import _release

# As release 0.0.1 would have pickled an estimator, from a module that no longer exists.
SAVED = (
    b"csklearn_semvis._utils._release\nblank\n(csklearn_semvis._utils._release\ncheck_release\n"
    b"(V0.0.1\ntRcsklearn_semvis.distances._gone\nDistance\ntR."
)


def test_the_release_is_checked_before_a_missing_module_is_imported():
    with pytest.raises(pickle.UnpicklingError, match=r"sklearn-semvis 0\.0\.1.*Fit it again"):
        pickle.loads(SAVED)


def test_a_later_release_refuses_a_saved_model(tmp_path, monkeypatch):
    model = sv.GISTTransformer(n_blocks=2)
    joblib.dump(model, file := tmp_path / "model.joblib")
    assert vars(joblib.load(file)) == vars(copy.deepcopy(model)) == vars(model)
    monkeypatch.setattr(_release, "_VERSION", "9.0")
    monkeypatch.delattr("sklearn_semvis.descriptors._gist.GISTTransformer")
    with pytest.raises(pickle.UnpicklingError, match=f"load it with release {sv.__version__}"):
        joblib.load(file)

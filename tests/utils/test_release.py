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
    model = sv.ResNet32Classifier(n_epochs=2)
    joblib.dump(model, file := tmp_path / "model.joblib")
    assert vars(joblib.load(file)) == vars(copy.deepcopy(model)) == vars(model)
    monkeypatch.setattr(_release, "_VERSION", "9.0")
    monkeypatch.delattr("sklearn_semvis.experiments._resnet.ResNet32Classifier")
    with pytest.raises(pickle.UnpicklingError, match=f"load it with release {sv.__version__}"):
        joblib.load(file)


@pytest.mark.parametrize(
    "name",
    [
        "_bovw.BoVWTransformer",
        "_color.ColorHistTransformer",
        "_fisher.FisherVectorTransformer",
        "_frozen.FrozenExtractor",
        "_fused.FusedTransformer",
        "_gist.GISTTransformer",
        "_pretrained.EmbeddingTransformer",
        "_pretrained.LayerTransformer",
    ],
)
def test_a_descriptor_stays_where_pickles_look_for_it(name):
    """A stored pool opens in every release, and its user may have had to pickle its extractor."""
    module, kind = name.split(".")
    found = pickle.loads(f"csklearn_semvis.descriptors.{module}\n{kind}\n.".encode())
    assert found is getattr(sv.descriptors, kind)
    assert not issubclass(found, _release.ReleaseMixin)


def test_every_model_names_its_release():
    public = [getattr(sv, name) for name in sv.__all__]
    models = [each for each in public if isinstance(each, type) and hasattr(each, "fit")]
    unnamed = [model for model in models if not issubclass(model, _release.ReleaseMixin)]
    assert sv.DeepDistance in models
    assert [model for model in unnamed if not hasattr(sv.descriptors, model.__name__)] == []

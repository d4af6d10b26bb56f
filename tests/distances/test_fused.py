"""DeepDistance with several networks."""

import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.frozen import FrozenEstimator

import sklearn_semvis as sv
from sklearn_semvis.descriptors import FusedTransformer, LayerTransformer
from sklearn_semvis.images import _read
from sklearn_semvis.networks import Network
from sklearn_semvis.networks._patches import Preprocessing, View
from tests.distances.test_deep import IMAGES, y
from tests.distances.test_plain import assert_agree, restored
from tests.images.forms import picture
from tests.networks import save_siglip, save_timm_vit


@pytest.fixture(scope="module")
def models(tiny_dinov2, tmp_path_factory):
    return [str(tiny_dinov2), str(save_siglip(tmp_path_factory.mktemp("siglip")))]


@pytest.fixture(scope="module")
def fitted(models):
    return sv.DeepDistance(model=models).fit(IMAGES, y)


def test_its_rows_are_those_of_each_network_alone(models, fitted):
    alone = np.hstack([LayerTransformer(model).transform(IMAGES) for model in models])
    assert_array_equal(fitted.descriptor().transform(IMAGES), alone)
    assert len(fitted.descriptor().get_feature_names_out()) == alone.shape[1]
    from_rows = sv.DeepDistance(model=models).fit(alone, y)
    assert_allclose(from_rows.transform(IMAGES), fitted.transform(alone), atol=1e-6)
    assert fitted.weights_.shape == (14,) and fitted.precision_ == ["int8", "int8"]


def test_a_new_fit_of_the_descriptor_takes_its_new_networks(models):
    first, second = map(LayerTransformer, models)
    fused = FusedTransformer([first]).fit(IMAGES).set_params(networks=[second]).fit(IMAGES)
    assert_array_equal(fused.transform(IMAGES), second.transform(IMAGES))
    for wrong in [], models, first:
        with pytest.raises(ValueError, match="a list of LayerTransformer"):
            FusedTransformer(wrong).transform(IMAGES)


def test_a_list_of_one_network_is_that_network(models):
    one, listed = (sv.DeepDistance(model=m).fit(IMAGES, y) for m in (models[0], models[:1]))
    assert_array_equal(one.transform(IMAGES), listed.transform(IMAGES))
    with pytest.raises(ValueError, match="at least one network"):
        sv.DeepDistance(model=[]).fit(IMAGES)
    with pytest.raises(ValueError, match="another number of networks"):
        listed.set_params(model=models).transform(IMAGES)


@pytest.mark.parametrize("job", ["fit", "index"])
def test_an_image_is_decoded_once_and_passes_through_each_network_once(
    models, job, tmp_path, monkeypatch
):
    model = sv.DeepDistance(model=[models[1], save_timm_vit(tmp_path / "vit")]).fit(IMAGES[:3])
    paths = [tmp_path / f"{n}.png" for n in range(6)]
    for seed, path in enumerate(paths, start=100 * len(job)):
        Image.fromarray(picture(500, 640, seed)).save(path, compress_level=0)
    sides, runs, decoded, ran = [], [], _read._decode, Network.describe

    def decode(*arguments):
        sides.append((found := decoded(*arguments))[0].width)
        return found

    monkeypatch.setattr(_read, "_decode", decode)
    monkeypatch.setattr(Network, "describe", lambda s, X: runs.append(len(X)) or ran(s, X))
    if job == "fit":
        model.fit(paths).transform(paths)
    else:
        sv.ImageIndex.build(paths, tmp_path / "index", model=model)
    assert sides.count(640) == 6
    assert sum(runs) <= 2 * (6 + 3 * (job == "index"))  # An index also describes three patterns.


def test_the_published_networks_start_from_a_picture_of_one_size():
    dinov2 = View(14, None, sv.DeepDistance().n_patches, "layers")
    assert dinov2.max_side == View(16, Preprocessing(224), 0, "layers").max_side


def test_it_is_stored_and_pickled_whole(fitted):
    expected = fitted.pairwise_distances(IMAGES[:20], IMAGES)
    assert_agree(restored(fitted), expected, IMAGES)
    saved = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(saved.pairwise_distances(IMAGES[:20], IMAGES), expected)


def test_it_refuses_other_weights_in_any_network(tiny_dinov2, tmp_path):
    model = sv.DeepDistance(model=[tiny_dinov2, save_timm_vit(tmp_path / "a")]).fit(IMAGES)
    index = sv.ImageIndex.build(IMAGES, tmp_path / "index", model=model)
    expected = model.transform(IMAGES)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    save_timm_vit(tmp_path / "a", seed=1)
    for use in model.transform, index.search:
        with pytest.raises(ValueError, match="not those that this model was fitted with"):
            use(IMAGES[:1])
    moved = model.set_params(model=[tiny_dinov2, tmp_path / "b"])
    assert_array_equal(moved.transform(IMAGES), expected)


def test_every_job_takes_it(models, fitted, tmp_path):
    model = sv.DeepDistance(model=models)
    for each in model, FrozenEstimator(fitted):
        classifier = sv.FewShotClassifier(each).fit(IMAGES[::2], y[::2])
        assert classifier.score(IMAGES[1::2], y[1::2]) > 0.9
    assert list(sv.compare(IMAGES[:1] * 2, IMAGES[1::46], fitted).verdict) == ["same", "different"]
    names = sv.ImageIndex.build(IMAGES, tmp_path, model=model).search(IMAGES[7:8], 3)[1]
    assert set(names[0]) <= {f"image {n}" for n in range(6, 12)}
    result = sv.experiments.evaluate_pairs(IMAGES, y, methods={"fused": model}, per_class=6)
    assert result.methods["fused"].auc > 0.9
    assert sv.audit(IMAGES, np.where(np.arange(48) == 3, 7, y), model=model).wrong_labels[0] == 3

import json
import pickle
import shutil
from copy import copy

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis import copies
from sklearn_semvis._utils import content_key
from sklearn_semvis.cli import main
from sklearn_semvis.descriptors import LayerTransformer
from tests.images.forms import picture
from tests.networks import python, save_dinov2

y = np.arange(48) // 6
# A class shares a colour, at a corner of the RGB cube. Crops of one picture would count as copies.
COLOURS = 150 * (y[:, None] >> np.arange(3) & 1)
IMAGES = [(colour + 0.4 * picture(36, 40, i)).astype("u1") for i, colour in enumerate(COLOURS)]


@pytest.fixture
def model(tiny_dinov2):
    return sv.DeepDistance(model=tiny_dinov2, n_patches=64)


@pytest.fixture(scope="module")
def characters(dinov2, data):
    """Line drawings, which leave most to gain: 12 classes to fit on, and 8 to score."""
    folder = sv.datasets.load_image_folder(data.domains() / "characters")
    images, target = (a.reshape(80, 10)[:20, :5].ravel() for a in (folder.images, folder.target))
    return sv.DeepDistance().fit(images[:60], target[:60]), images, target


def test_it_has_under_half_the_error_of_the_plain_class_token(characters):
    fitted, images, target = characters
    plain = fitted.descriptor().transform(images[60:])[:, :384]
    error = 1 - sv.DirectDistance().fit(plain).score(plain, target[60:])
    assert 1 - fitted.score(images[60:], target[60:]) < error / 2
    assert 1 - sv.DeepDistance().fit(images[:60]).score(images[60:], target[60:]) < 0.7 * error


def test_it_pickles_small_and_holds_only_arrays_and_scalars(characters):
    fitted, images, _ = characters
    assert len(pickle.dumps(fitted)) < 3.5e6
    assert fitted.transform(images[:2]).shape == (2, 768)
    state = {k: v for k, v in vars(fitted).items() if k.endswith("_") and k != "operating_point_"}
    assert all(np.asarray(value).dtype.kind in "iufU" for value in state.values())


def test_a_processor_without_int8_gives_nearly_the_same_distances(characters, monkeypatch):
    fitted, images, _ = characters
    matrices = []
    for precision in ("int8", "float32"):
        rows = LayerTransformer(precision=precision).transform(images[60::5])
        matrices.append(fitted.pairwise_distances(rows))
    assert 0 < np.abs(np.subtract(*matrices)).mean() < 0.06


def test_images_flattened_images_and_its_own_rows_give_one_model(model):
    # Without their pixels, a few of this network's rows would pass for copies, and be left out.
    kept = ~copies.repeated_rows(model.descriptor().transform(IMAGES), y)
    images, labels = np.array(IMAGES)[kept], y[kept]
    expected = model.fit(images, labels).pairwise_distances(images)
    rows, flat = model.descriptor().transform(images), images.reshape(len(images), -1)
    assert_allclose(model.fit(rows, labels).pairwise_distances(iter(images)), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"set image_shape.*WhitenedDistance"):
        model.fit(flat, labels)
    model.set_params(image_shape=(36, 40, 3))
    assert_allclose(model.fit(flat, labels).pairwise_distances(flat), expected, atol=1e-6)


def test_it_refuses_other_weights_and_accepts_its_own_from_elsewhere(tmp_path):
    fitted = sv.DeepDistance(model=save_dinov2(tmp_path / "a")).fit(IMAGES, y)
    expected = fitted.transform(IMAGES)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    key = content_key(fitted)
    save_dinov2(tmp_path / "a", seed=1)
    with pytest.raises(ValueError, match=r"not those that this model was fitted with"):
        fitted.transform(IMAGES)
    assert content_key(fitted) != key
    assert_array_equal(fitted.set_params(model=tmp_path / "b").transform(IMAGES), expected)
    assert not np.allclose(
        fitted.set_params(model=tmp_path / "a").fit(IMAGES, y).transform(IMAGES), expected
    )


def test_it_works_in_the_adapters_and_in_a_combination(model):
    even, odd = (IMAGES[::2], y[::2]), (IMAGES[1::2], y[1::2])
    neighbours = KNeighborsClassifier(1, metric="precomputed")
    assert make_pipeline(sv.DistanceTransformer(model), neighbours).fit(*even).score(*odd) > 0.9
    pairs = [(IMAGES[i], IMAGES[j]) for i in range(48) for j in (i ^ 1, (i + 7) % 48)]
    same = np.arange(96) % 2 == 0
    assert sv.PairClassifier(model).fit(pairs[:48], same[:48]).score(pairs[48:], same[48:]) > 0.8
    colour = make_pipeline(sv.ColorHistTransformer(), sv.DirectDistance())
    assert sv.CombinedDistance([("deep", model), ("colour", colour)]).fit(*even).score(*odd) > 0.9


def test_a_search_on_worker_processes_runs_the_network_once_for_each_image(tiny_dinov2, tmp_path):
    script = """
import sys, joblib, numpy as np, sklearn_semvis as sv
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from tests.networks import count_runs

model, log = sys.argv[1:]
images, y = np.random.default_rng(0).random((24, 20, 20, 3)), np.arange(24) // 3
pipeline = make_pipeline(sv.EmbeddingTransformer(model, device="cpu"), sv.WhitenedDistance())
searches = [
    (pipeline, {"whiteneddistance__shrinkage": [1.0, 2.0]}),
    (sv.DeepDistance(model=model), {"false_positive_rate": [0.1, 0.2]}),
]
count_runs(log)
with joblib.parallel_config("loky", n_jobs=2, initializer=count_runs, initargs=[log]):
    for estimator, grid in searches:
        search = GridSearchCV(estimator, grid, cv=sv.ClassDisjointKFold(2), error_score="raise")
        search.fit(images, y)
        print(len(open(log).read()))
"""
    counts = python(script, tiny_dinov2, tmp_path / "log", SEMVIS_CACHE=tmp_path / "cache")
    assert counts.split() == ["24", "48"]


def test_a_saved_model_gives_its_rows_in_a_new_process_with_no_slow_import(model, tmp_path):
    script = """
import pickle, sys
model, image, expected = pickle.load(open(sys.argv[1], "rb"))
print(abs(model.transform([image]) - expected).max() < 1e-5)
print(*{"numba", "onnx", "torch", "transformers"} & set(sys.modules))
"""
    model.fit(IMAGES, y)
    # The first process converts the network. The second has a new image, so it must run it too.
    for image, printed in (IMAGES[0], ["True", "onnx"]), (IMAGES[1], ["True"]):
        (tmp_path / "model").write_bytes(pickle.dumps((model, image, model.transform([image]))))
        assert python(script, tmp_path / "model", SEMVIS_CACHE=tmp_path / "c").split() == printed


def test_on_dask(model):
    distributed = pytest.importorskip("distributed")
    images, cv = [image[::-1] for image in IMAGES], sv.ClassDisjointKFold(2)
    cluster = distributed.Client(
        n_workers=2, processes=False, dashboard_address=None, protocol="inproc"
    )
    with cluster, joblib.parallel_config(backend="dask"):
        search = GridSearchCV(model, {"n_patches": [36, 64]}, cv=cv, n_jobs=-1).fit(images, y)
    expected = cross_val_score(model, images, y, cv=cv).mean()
    assert search.cv_results_["mean_test_score"][1] == pytest.approx(expected, abs=1e-3)


def test_evaluate_knows_it_as_deep_learned(dinov2, tmp_path, capsys):
    for number, image in enumerate(IMAGES[::2]):
        (folder := tmp_path / str(number // 3)).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    assert not main(["evaluate", str(tmp_path), "--methods", "deep-learned", "--json"])
    assert json.loads(capsys.readouterr().out)["methods"]["deep-learned"]["auc"] > 0.9


def test_pools_and_pipelines_of_embeddings_refuse_other_weights(tmp_path):
    folder = save_dinov2(tmp_path / "model")
    embedding = sv.EmbeddingTransformer(folder, device="cpu")
    pool = sv.BackgroundPool.build(IMAGES, y, extractor=embedding, path=tmp_path / "pool")
    assert pool.with_extractor(embedding) is pool
    pipeline = make_pipeline(clone(embedding), sv.WhitenedDistance()).fit(IMAGES, y)

    save_dinov2(folder, seed=1)
    opened = sv.BackgroundPool.open(tmp_path / "pool")
    for use in (
        lambda: pool.kneighbors(IMAGES[:1], 1),
        lambda: opened.kneighbors(IMAGES[:1], 1),
        lambda: opened.add([np.eye(20)], y[:1]),
        lambda: pipeline.transform(IMAGES[:1]),
    ):
        with pytest.raises(ValueError, match="not those that this model was fitted with"):
            use()
    nearest = opened.with_extractor(embedding).kneighbors(IMAGES, 1)[1]
    assert nearest.ravel().tolist() == list(range(len(y)))


def test_a_fitted_model_keeps_its_precision_in_every_job(model, tmp_path):
    rows = model.set_params(precision="float32").fit(IMAGES, y).transform(IMAGES)
    assert_array_equal(model.set_params(precision=None).transform(IMAGES), rows)
    assert (model.precision_, clone(model).fit(IMAGES).precision_) == ("float32", "int8")
    distances = sv.ImageIndex.build(IMAGES, tmp_path, model=model).search(IMAGES[:1], 48)[0]
    assert_allclose(distances[0], np.sort(1 - rows @ rows[0]), atol=1e-4)
    classifier = sv.FewShotClassifier(FrozenEstimator(model)).fit(IMAGES, y)
    assert classifier.descriptor_.precision_ == "float32"


def test_every_job_runs_the_network_on_the_device_that_it_is_given(model):
    pytest.importorskip("torch")
    rows = model.set_params(precision="float32").fit(IMAGES, y).transform(IMAGES[:2])
    assert_allclose(copy(model).set_params(device="cpu").transform(IMAGES[:2]), rows, atol=1e-3)
    for job in (
        lambda: sv.compare(IMAGES[:1], IMAGES[1:2], model, device="no such"),
        lambda: sv.FewShotClassifier(model, device="no such").fit(IMAGES, y),
        lambda: (
            sv.recipes.make_method("deep-learned", device="no such")
            .set_params(model=model.model)
            .fit(IMAGES)
        ),
    ):
        with pytest.raises(ValueError, match="no such"):
            job()
    assert model.device is None

"""Searching with words, with examples, and among some of the images."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

import sklearn_semvis as sv
from sklearn_semvis import ImageIndex
from sklearn_semvis._utils import MEMORY
from sklearn_semvis.descriptors import LayerTransformer
from sklearn_semvis.images import Crop
from sklearn_semvis.networks import Network
from sklearn_semvis.tasks._index import _model, _ranking, _update
from tests.networks import WIDTH, python, save_dinov2, save_siglip, save_timm_vit
from tests.pool.helpers import pictures, save
from tests.tasks.collection import assert_ranks_like, images_in, quick_model, settle
from tests.tasks.test_index_search import as_images, read_back

TEXTS = ["a cat", "A photo of a dog."]


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "photos", 24)
    shutil.copy(tmp_path / "photos/a/0000.png", tmp_path / "photos/twin.png")
    settle()
    return tmp_path / "photos"


@pytest.fixture
def index(folder, siglip):
    return ImageIndex.build(folder, folder.parent / "index", model=quick_model(), text=siglip)


@pytest.fixture
def runs(monkeypatch):
    """The name of the network, for each image that one describes."""
    names, describe = [], Network.describe

    def counted(network, images):
        names.extend([Path(network.files.name).name] * len(images))
        return describe(network, images)

    MEMORY.clear()
    monkeypatch.setattr(Network, "describe", counted)
    return names


def assert_matches_like(index, siglip, monkeypatch):
    """But for the smoothing, the distances are the cosines of the network's own rows."""
    network = LayerTransformer(siglip)
    *texts, usual = normalize(network.transform_text([*TEXTS, _model._ANY_TEXT]))
    rows = normalize(network.transform(index.paths)[:, :WIDTH])
    true = 1 - normalize(texts - _model._ANY_SHARE * usual) @ rows.T
    with monkeypatch.context() as patch:
        patch.setattr(_ranking, "_SMOOTHING", 0)
        distances, paths = ImageIndex.open(index.path).search_text(TEXTS, len(index))
    assert_allclose(distances, np.sort(true), atol=1e-4)
    columns = np.vectorize(index.paths.index)(paths)
    assert_allclose(distances, np.take_along_axis(true, columns, 1), atol=1e-4)


def test_rows_that_list_categories_do_not_smooth_a_search_with_words(index, siglip, tmp_path):
    classifier = sv.ImageNetClassifier(save_timm_vit(tmp_path / "vit", n_classes=21843))
    model = sv.ImageNetDistance(classifier=classifier, adapt=False)
    other = ImageIndex.build(index.folder, tmp_path / "other", model=model, text=siglip)
    assert_allclose(other.search_text(TEXTS)[0], index.search_text(TEXTS)[0], atol=1e-6)


def test_words_follow_the_folder(index, folder, siglip, monkeypatch):
    assert_matches_like(index, siglip, monkeypatch)
    save(folder / "more", 3, seed=1), (folder / "b/0001.png").unlink()
    assert ImageIndex.open(index.path).update().changes == (3, 1)
    assert_matches_like(index, siglip, monkeypatch)
    model = quick_model("l1").fit(index.paths)
    ImageIndex.build(folder, index.path, model=model, refit=True)
    assert_matches_like(index, siglip, monkeypatch)
    assert_ranks_like(ImageIndex.open(index.path), model, images_in(folder))
    together = ImageIndex.open(index.path).search_text(TEXTS)
    assert_allclose(together[0][1:], ImageIndex.open(index.path).search_text(TEXTS[1:])[0], 1e-5)


@pytest.mark.filterwarnings("ignore::sklearn_semvis.pool.SkippedImagesWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_words_are_added_to_an_index_whose_rows_stay(version, siglip, tmp_path, monkeypatch):
    stored = Path(shutil.copytree(Path(__file__).parent / "index-format-1", tmp_path / "copy"))
    index = ImageIndex.open(stored / "whitened")
    if version == 2:
        index.update()
    rows, shards = index.rows(), set(index.path.glob("shards/*.npy"))
    with pytest.raises(ValueError, match="text=True"):
        index.search_text(TEXTS)
    with monkeypatch.context() as patch:
        patch.setattr(sv.GISTTransformer, "transform", None)
        patch.setattr("sklearn_semvis.networks.DEFAULT_SIGLIP", str(siglip))
        assert ImageIndex.build(stored / "photos", index.path, text=True).changes.n_described > 10
        assert index.update(text=True).changes == (0, 0)
    assert shards < set(index.path.glob("shards/*.npy"))
    assert_array_equal(index.rows(), rows)
    assert_matches_like(index, siglip, monkeypatch)


@pytest.mark.parametrize("names", [["dinov2"], ["siglip"], ["dinov2", "siglip"]])
def test_an_image_passes_through_each_network_once(names, folder, tmp_path, runs, monkeypatch):
    savers = {"dinov2": save_dinov2, "siglip": save_siglip}
    paths = {name: saver(tmp_path / name, seed=len(names) + 10) for name, saver in savers.items()}
    networks = [paths[name] for name in names]
    model = sv.DeepDistance(model=networks if names[1:] else networks[0], n_patches=36)
    for path in paths.values():
        LayerTransformer(path, n_patches=36).transform(pictures(2, 9)[0])  # This loads it.
    runs.clear()
    # The memory holds little more than the sample, and much less than the collection.
    monkeypatch.setattr(_update, "_FIT_SAMPLE", 16), monkeypatch.setattr(_update, "_WINDOW", 8)
    monkeypatch.setattr(MEMORY, "max_bytes", 100_000)
    os.remove(folder / "twin.png"), save(folder / "more", 76, seed=1)
    text = "siglip" in names or paths["siglip"]
    index = ImageIndex.build(folder, tmp_path / "index", model=model, text=text)
    n_probes = {name: 3 * (name in names) for name in paths}
    assert {
        name: runs.count(name) - n_probes[name] for name in {*names, "siglip"}
    } == dict.fromkeys({*names, "siglip"}, 100)
    runs.clear()
    index.search_text(TEXTS), index.search_examples(index.paths[:2], index.paths[5:6])
    assert not runs


def test_an_interrupted_addition_of_words_goes_on(folder, siglip, tmp_path, runs, monkeypatch):
    index = ImageIndex.build(folder, tmp_path / "index", model=quick_model())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(_update.Update, "_publish", lambda *_: 1 / 0)
        index.update(text=siglip)
    runs.clear(), MEMORY.clear()
    assert index.update().search_text(TEXTS)[1].shape == (2, 10) and not runs


def test_an_image_that_only_a_users_model_reads_has_no_words(folder, siglip, tmp_path):
    def by_size(files):
        return [[os.path.getsize(file), 1] for file in files]

    (folder / "odd.png").write_bytes(b"a format of the user's own")
    model = make_pipeline(FunctionTransformer(by_size), sv.DirectDistance("l2"))
    index = ImageIndex.build(folder, tmp_path / "index", model=model, text=siglip)
    found = ImageIndex.open(index.path).search_text(TEXTS, 26)[1]
    assert len(index) == 26 and set(found[0]) == set(index.paths) - {str(folder / "odd.png")}


def test_mistakes_with_words(index, tmp_path):
    for texts, message in [
        ("a cat", "list of texts"),
        ([3], "list"),
        ([], "none"),
        ([" "], "empty"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            index.search_text(texts)
    other = save_siglip(tmp_path / "other", seed=1)
    with pytest.raises(ValueError, match="refit it"):
        index.update(text=other)
    with pytest.raises(ValueError, match="reads no words"):
        index.update(text=save_dinov2(tmp_path / "dinov2"), refit=True)
    before = index.search_text(TEXTS)[0]
    assert not np.allclose(index.update(text=other, refit=True).search_text(TEXTS)[0], before)
    in_memory = ImageIndex.build(pictures(3)[0], tmp_path / "arrays", model=quick_model())
    with pytest.raises(ValueError, match="Pass the list"):
        in_memory.update(text=other)


def test_smoothing_finds_the_kind_and_spares_a_match_that_stands_out():
    rng, kind = np.random.default_rng(0), np.arange(150) // 10
    points = np.eye(15)[kind] + rng.normal(size=(150, 15)) / 10
    between = sv.pairwise.pairwise_distances(points, metric="l2")
    values = (kind > 0) + rng.normal(size=150) / 2
    smooth = _ranking.smoothed(values, between)
    assert (kind[np.argsort(smooth)[:10]] == 0).sum() > (kind[np.argsort(values)[:10]] == 0).sum()
    assert smooth.max() <= values.max()
    values[77] = values.min() - 1.5
    assert _ranking.smoothed(values, between).argmin() == 77


def searches(index):
    some = index.paths
    return {
        "images": lambda *k, **among: index.search(some[:2], *k, **among),
        "texts": lambda *k, **among: index.search_text(TEXTS, *k, **among),
        "examples": lambda *k, **among: np.atleast_2d(
            *index.search_examples(some[3:5], some[9:10], *k, **among)
        ),
    }


@pytest.mark.parametrize("depth", [6, 150])
@pytest.mark.parametrize("kind", ["images", "texts", "examples"])
def test_a_filter_gives_the_whole_ranking_without_the_others(index, kind, depth, monkeypatch):
    monkeypatch.setattr(_ranking, "_SMOOTHED", depth)
    search, paths, rng = searches(index)[kind], np.array(index.paths), np.random.default_rng(0)
    distances, whole = search(25)
    assert (np.diff(distances) >= 0).all()
    for mask in [*(rng.random(25) < share for share in (0, 0.1, 0.5, 1)), np.arange(25) == 24]:
        is_kept = np.isin(whole, paths[mask])
        forms = mask, mask.tolist(), pd.Series(mask), paths[mask], set(map(Path, paths[mask]))
        for among, k in zip(forms, (4, 30, 1, 4, 4), strict=True):
            found = search(k, among=among)
            assert_array_equal(found[1], whole[is_kept].reshape(len(whole), -1)[:, :k])
            assert_allclose(found[0], distances[is_kept].reshape(len(whole), -1)[:, :k], atol=1e-6)


@pytest.mark.parametrize("n_allowed", [0, 1, 2, 12])
def test_a_filter_comes_before_reranking(index, n_allowed, tmp_path):
    allowed, queries = index.paths[2 : 2 + n_allowed], index.paths[:2]
    found = index.search(queries, 20, among=allowed, rerank=True)[1]
    assert found.shape == (2, n_allowed)
    if allowed:
        alone = ImageIndex.build(allowed, tmp_path / "alone", model=quick_model())
        assert_array_equal(found, alone.search(queries, n_allowed, rerank=True)[1])


def test_a_filter_takes_any_spelling_and_names_its_mistakes(index, folder, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(folder), monkeypatch.chdir(tmp_path)
    search = searches(index)["images"]
    found = search(among=["photos/a/0004.png", "b/0001.png", "link/c/../c/0002.png"])[1]
    assert sorted(Path(path).name for path in found[0]) == ["0001.png", "0002.png", "0004.png"]
    assert_array_equal(search(among=found)[1], found)
    with pytest.warns(UserWarning, match="Ignored 1 .*absent"):
        assert search(among=["absent.png", "twin.png"])[1].shape == (2, 1)
    for among, message in [
        ([True] * 3, "each of the 25"),
        (["absent.png"], "absent.png' is not in"),
        (np.arange(25) % 2, "takes paths, or a mask"),
        ("twin.png", "Wrap a single one"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            search(among=among)


@pytest.mark.parametrize("metric", ["cosine", "l2", "l1"])
def test_examples_steer_the_ranking(metric, tmp_path):
    # Two kinds share a background, and two others a subject.
    rng, kind = np.random.default_rng(0), np.arange(240) % 4
    centres = np.array([[1, 0, 1.5, 0], [0, 1, 1.5, 0], [1, 0, 0, 1.5], [0, 1, 0, 1.5]]) - 0.5
    images = as_images(points := centres[kind] + rng.normal(size=(240, 4)) / 10)
    model = make_pipeline(FunctionTransformer(read_back), sv.DirectDistance(metric).fit(points))
    index = ImageIndex.build(images, tmp_path, model=model)

    def kinds(like, unlike):
        distances, paths = index.search_examples(like, unlike, 240)
        assert (np.diff(distances) >= 0).all() and len(paths) == 240 - len(like) - len(unlike)
        return [int(name[6:]) % 4 for name in paths]

    assert set(kinds(images[:1], [])[:119]) == {0, 1}
    assert set(kinds(["image 0", images[2]], ["image 1", "image 3"])[:118]) == {0, 2}
    assert set(kinds([images[0], images[2]], [])[:118]) == {0, 2}


def test_examples_and_their_copies_are_left_out(index, folder, tmp_path):
    copy, new = shutil.copy(folder / "b/0001.png", tmp_path), pictures(1, 9)[0][0]
    found = index.search_examples([folder / "twin.png", new], [copy], 25)
    left_out = {str(folder / name) for name in ("twin.png", "a/0000.png", "b/0001.png")}
    assert set(found[1]) == set(index.paths) - left_out
    shutil.rmtree(folder)
    assert_array_equal(index.search_examples(["twin.png", new], ["b/0001.png"], 25)[1], found[1])
    assert index.search_examples(["twin.png"])[0].shape == (10,)
    assert index.search_examples(index.paths)[1].shape == (0,)
    for like, message in ([], "no images"), (["absent.png"], "no such file"), (copy, "Wrap"):
        with pytest.raises(ValueError, match=message):
            index.search_examples(like)


def test_a_hit_has_its_box_and_columns_and_can_be_given_back(folder, siglip, tmp_path):
    first, second = images_in(folder)[:2]
    crops = [Crop(first, (0, 0, 8, 8)), Crop(first, (4, 4, 16, 12)), Crop(second, (0, 0, 9, 9))]
    options = {"model": quick_model(), "columns": {"price": [1, 2, 3]}, "text": siglip}
    index = ImageIndex.build(crops, tmp_path / "index", **options)
    hit = pickle.loads(pickle.dumps(index.search(crops[1:2])[1][0, 0]))
    assert (hit, hit.box, hit.columns, hit.image) == (first, crops[1].box, {"price": 2}, crops[1])
    assert json.dumps(hit) == json.dumps(first)
    assert index.search([hit])[0][0, 0] < 1e-6
    assert_array_equal(index.rows([hit, crops[0]]), index.rows()[[1, 0]])
    assert {each.columns["price"] for each in index.search_examples([hit])[1]} == {1, 3}
    for among, prices in ([hit], {2}), ([first], {1, 2}), (crops[::2], {1, 3}):
        found = index.search_text(TEXTS, among=among)[1][0]
        assert {each.columns["price"] for each in found} == prices


IMPORTS = """
import sys
from sklearn_semvis.cli import main
assert main(sys.argv[1:]) == 0
slow = "sklearn scipy numba pandas torch onnx onnxruntime tokenizers".split()
print("imported:", *(name for name in slow if name in sys.modules))
"""


def test_a_command_imports_only_what_it_needs(folder, siglip, tmp_path):
    def imported(*arguments):
        return python(IMPORTS, *arguments).rpartition("imported:")[2].split()

    model, path = sv.DeepDistance(model=save_dinov2(tmp_path / "d"), n_patches=36), tmp_path / "i"
    ImageIndex.build(folder, path, model=model, text=siglip)
    query, search = save(tmp_path / "new", 1, seed=3)[0][0], ("search", "--index", path)
    imported(*search, query)  # The first run of a network converts it.
    assert imported(*search, query, "--among", "a") == ["onnxruntime"]
    assert imported(*search, "--text", "a cat", "--report", tmp_path / "a.html") == ["tokenizers"]
    shutil.copy(query, folder)
    assert imported("index", folder, path) == ["onnxruntime"]


@pytest.mark.parametrize("is_arrow", [False, True])
def test_missing_values_in_columns_and_masks(folder, tmp_path, is_arrow):
    files = images_in(folder)[:3]
    columns = pd.DataFrame({"n": pd.array([None, 2**60 + 1, 0], "Int64")})
    columns["brand"] = pd.Categorical([None, "acme", "zenith"])
    mask = columns["n"] > 0
    if is_arrow:
        arrow = pytest.importorskip("pyarrow")
        columns, mask = arrow.table(columns), arrow.array(mask)
    index = ImageIndex.build(files, tmp_path / "index", model=quick_model(), columns=columns)
    expected = [{"n": None, "brand": None}, {"n": 2**60 + 1, "brand": "acme"}]
    assert [hit.columns for hit in index.paths[:2]] == expected
    assert index.search(files[:1], among=mask)[1].tolist() == [[files[1]]]

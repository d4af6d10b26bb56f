"""An index gives its model's own distances, with any model and at any size."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from sklearn_semvis import ImageIndex
from sklearn_semvis.neighbors import _inverted_file, _search
from sklearn_semvis.pairwise import pairwise_distances
from sklearn_semvis.store import _writing
from tests.neighbors.test_search import features
from tests.networks import save_dinov2
from tests.pool.helpers import Thumbnail, pictures, save
from tests.tasks.collection import assert_ranks_like, quick_model

GIST = sv.GISTTransformer(image_size=16)
TREE = sv.Taxonomy.from_paths(["x > a", "x > b", "y > c", "y > z > d"])
TRAINING = pictures(48, seed=5)


def models():
    pool = sv.BackgroundPool.build(*pictures(80, seed=4), extractor=GIST)
    meaning = {"method": "lca_height", "taxonomy": TREE}
    words = sv.BoVWTransformer(n_words=8, random_state=0)
    return {
        "chi2": quick_model("chi2"),
        "words": make_pipeline(words, sv.MaxMarginDistance()),
        "histograms": sv.ImageNetDistance(pool),
        "eq. 5": sv.ImageNetDistance(pool, **meaning),
        "soft eq. 5": sv.ImageNetDistance(pool, **meaning, classifier=LinearDiscriminantAnalysis()),
        "energy": sv.ImageNetDistance(pool, **meaning, zero_diagonal=True),
        "semantic": sv.distances.SemanticDistance(pool),
        "mixed": sv.CombinedDistance(
            [("a", quick_model()), ("b", sv.ImageNetDistance(pool))], weights=[1, 1]
        ),
    }


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sorted(save(tmp_path_factory.mktemp("photos"), 30)[0])


@pytest.mark.parametrize("name", list(models()))
def test_any_built_in_model_serves_and_is_not_unpickled(name, files, tmp_path, monkeypatch):
    model = models()[name].fit(*TRAINING)
    ImageIndex.build(files, tmp_path / "index", model=model)
    index = ImageIndex.open((tmp_path / "index").rename(tmp_path / "moved"))
    assert_ranks_like(index, model, files)
    assert_allclose(index.search(files, 3)[0], index.search(files, 30)[0][:, :3], rtol=1e-5)
    assert sorted(index.search(files[:1], 30, rerank=True)[1][0]) == files
    assert len(ImageIndex.open(index.path, model=model)) == 30
    for function in "load", "loads", "Unpickler":  # Only now: numba unpickles its compiled code.
        monkeypatch.setattr(pickle, function, None)
    assert_ranks_like(ImageIndex.open(index.path), model, files)


def test_a_deep_distance_is_fitted_on_the_collection_and_keeps_its_weights(files, tmp_path):
    model = sv.DeepDistance(model=save_dinov2(tmp_path / "network"), n_patches=36)
    index = ImageIndex.build(files, tmp_path / "index", model=model)
    assert not hasattr(model, "weights_")
    assert_ranks_like(ImageIndex.open(index.path), clone(model).fit(files), files)
    save_dinov2(tmp_path / "network", seed=1)
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        index.search(files[:1])


def test_an_index_leaves_no_rows_in_the_cache(files, tmp_path, monkeypatch):
    def cached_bytes():
        files = (file for file in (tmp_path / "home").rglob("*") if file.is_file())
        return sum(file.stat().st_size for file in files if "network-" not in file.parent.name)

    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "home"))
    model = sv.DeepDistance(model=save_dinov2(tmp_path / "network", seed=2), n_patches=36)
    clone(model).fit(pictures(4, seed=6)[0])
    before = cached_bytes()
    ImageIndex.build(files, tmp_path / "index", model=model, n_jobs=2).search(pictures(30, 7)[0])
    assert cached_bytes() == before
    clone(model).fit(pictures(30, seed=8)[0])
    assert cached_bytes() > before


def test_a_users_own_model_is_passed_to_open_and_checked(files, tmp_path):
    def own(size):
        return make_pipeline(Thumbnail(size), sv.DirectDistance("l1"))

    ImageIndex.build(files, tmp_path, model=own(4))
    with pytest.raises(ValueError, match=r"Thumbnail.*holds your own code"):
        ImageIndex.open(tmp_path).search(files[:1])
    for model in own(4), own(4).fit(files[:1]):
        assert_ranks_like(ImageIndex.open(tmp_path, model=model), own(4).fit(files), files)
    other_metric = own(4).set_params(directdistance__metric="l2").fit(files)
    for model in own(3), own(3).fit(files), other_metric, quick_model():
        with pytest.raises(ValueError, match="this model differs"):
            ImageIndex.open(tmp_path, model=model)


def test_another_model_needs_a_refit(files, tmp_path):
    ImageIndex.build(files, tmp_path, model=quick_model())
    other = quick_model("l1").fit(files)
    with pytest.raises(ValueError, match="refit=True"):
        ImageIndex.build(files, tmp_path, model=other)
    assert_ranks_like(ImageIndex.build(files, tmp_path, model=other, refit=True), other, files)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(GIST, sv.LMNN()), "learns from labels"),
        (sv.DirectDistance(), "Put a descriptor before it"),
        (sv.DirectDistance().fit([[1, 2]]), "Put a descriptor before it"),
        (GIST, "Expected a distance"),
    ],
)
def test_a_model_that_cannot_serve(files, tmp_path, model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ImageIndex.build(files, tmp_path, model=model)
    assert len(ImageIndex.build(files, tmp_path, model=quick_model())) == 30


def test_bad_queries(files, tmp_path):
    index = ImageIndex.build(files[:4], tmp_path, model=quick_model())
    assert index.search(files[:2])[1].shape == (2, 4)
    for arguments, message in [
        ((files, 5), "holds 4 images"),
        ((files, 0), "n_neighbors must be"),
        ((files[0], 1), "Wrap a single image"),
        ((["absent.png"], 1), "no such file"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.search(*arguments)


def as_images(rows):
    """Features as one-row images of 16 bits, for a model that reads them back."""
    return list(np.rint(rows[:, None] * 1000 + 2**15).astype(np.uint16))


def read_back(images):
    is_ours = isinstance(images[0], np.ndarray)
    return (np.vstack(images) - 2.0**15) / 1000 if is_ours else np.zeros((0, 0))


def large_model(name, rows):
    if name == "cosine":
        return sv.DirectDistance("cosine").fit(rows)
    labels = pairwise_distances(rows[:1000], rows[:40], metric="cosine").argmin(axis=1)
    tree = sv.Taxonomy.from_paths([f"g{n % 3} > h{n % 9} > {n}" for n in range(40)])
    pool = sv.BackgroundPool.from_features(rows[:1000], labels.astype(str))
    options = {
        "taxonomy": tree,
        "classifier": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3),
    }
    return sv.ImageNetDistance(pool, method="lca_height", **options).fit(rows[1000:1200])


@pytest.mark.parametrize("name", ["cosine", "eq. 5"])
def test_a_large_collection_takes_the_fast_search(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_search, "SMALL_POOL", 2000)
    monkeypatch.setattr(_search, "PART_ROWS", 2048)
    monkeypatch.setattr(_writing, "SHARD_BYTES", 1)
    built, build = [], _inverted_file._build
    monkeypatch.setattr(_inverted_file, "_build", lambda *a: built.append(a[1]) or build(*a))
    images = as_images(features(3100, 48, metric="l2"))
    rows, queries = read_back(images), images[3000:]
    model = make_pipeline(FunctionTransformer(read_back), large_model(name, rows))
    index = ImageIndex.build(images[:2900], tmp_path, model=model).update(images[:3000])
    assert built == [range(2048), range(2048, 2900), range(2048, 3000)]
    assert len(list(tmp_path.glob("cache/inverted*/"))) == 2
    true = np.sort(model[-1].pairwise_distances(rows[3000:], rows[:3000]))[:, :10]
    for recall, share in (0.999, 0.995), (1, 1):
        assert np.isclose(index.search(queries, recall=recall)[0], true, atol=2e-5).mean() >= share
    assert len(built) == 3


@pytest.mark.parametrize("algorithm", ["exact", "ivf"])
def test_a_taxonomy_gives_the_same_class_first_and_then_its_relatives(
    algorithm, tmp_path, monkeypatch
):
    monkeypatch.setattr(_search, "SMALL_POOL", 100 if algorithm == "ivf" else 10**6)
    if algorithm == "ivf":  # The inverted file must answer by itself, though k is half of the rows.
        monkeypatch.setattr(_search._Search, "exactly", None)
        monkeypatch.setattr(_search, "_MOST_CANDIDATES", 4)
    rng, y = np.random.default_rng(0), np.arange(1200) % 12
    # Every class looks as far from every other, so only the tree says which are related.
    images = as_images(np.eye(12)[y] + rng.normal(size=(1200, 12)) / 10)
    rows = read_back(images)
    pool = sv.BackgroundPool.from_features(rows[:600], y[:600].astype(str))
    tree = sv.Taxonomy.from_paths([f"g{n // 6} > h{n // 2} > {n}" for n in range(12)])
    distance = sv.ImageNetDistance(pool, method="lca_height", taxonomy=tree, n_neighbors=20)
    model = make_pipeline(FunctionTransformer(read_back), distance.fit(rows[600:700]))
    index = ImageIndex.build(images[720:1080], tmp_path, model=model)
    assert bool(list(tmp_path.glob("cache/inverted*/"))) == (algorithm == "ivf")
    paths = index.search(images[1080:1092], 180)[1]
    found, own = np.vectorize(lambda name: int(name[6:]) % 12)(paths), np.arange(12)[:, None]
    assert (found[:, :30] == own).all()
    assert (found[:, 30:60] == own ^ 1).all()
    assert (found // 6 == own // 6).all()


def test_reranking_follows_the_graph_and_keeps_the_first_hits(tmp_path):
    # Two long parallel lines. By distance, the other line comes before the far end of one's own.
    along = np.linspace(0, 8, 60)
    points = np.r_[np.c_[along, 0 * along], np.c_[along, 0 * along + 2]]
    images, own = as_images(points), {f"image {n}" for n in range(60)}
    model = make_pipeline(FunctionTransformer(read_back), sv.DirectDistance("l2").fit(points))
    index = ImageIndex.build(images, tmp_path, model=model)
    (_, plain), (distances, paths) = (index.search(images[:1], 40, rerank=r) for r in (False, True))
    assert len(own.intersection(plain[0])) < 30 and own.issuperset(paths[0])
    assert_array_equal(paths[:, :2], plain[:, :2])
    assert_allclose(distances[0], [along[int(name[6:])] for name in paths[0]], atol=1e-3)
    assert_array_equal(index.search(images[:1], 5, rerank=True)[1], paths[:, :5])

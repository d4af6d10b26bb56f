import gc
import os
import pickle
import shutil
import time

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY, Cache, list_entries
from sklearn_semvis.cli import main
from sklearn_semvis.recipes import as_pool
from tests.pool.helpers import pictures, rows_of, save

IMAGES, LABELS = pictures(16, 1)


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """The folder of an empty cache."""
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "home"))
    MEMORY.clear()
    return tmp_path / "home" / "results"


@pytest.fixture
def files(tmp_path):
    return save(tmp_path / "background", 40)[0]


def size(folder):
    return sum(entry.n_bytes for entry in list_entries(folder))


def as_a_new_process():
    MEMORY.clear()
    gc.collect()


def small_best(folder):
    return sv.make_semantic_distance(folder).set_params(
        extractor__n_words=4, extractor__image_size=24
    )


def test_the_least_recently_used_results_go_first(results, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE_GB", "0.00035")
    computed = []
    for name in "abcadab":
        MEMORY.clear()
        Cache().arrays((name,), lambda: computed.append(name) or {"x": np.zeros(10**5, "u1")})  # noqa: B023
        assert size(results) <= 350_000
        time.sleep(0.02)  # The file system's clock must tick.
    assert computed == list("abcdb")


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE_GB", "lots")
    with pytest.raises(ValueError, match="SEMVIS_CACHE_GB must be a number"):
        Cache().arrays(("a",), dict)


def test_any_damage_to_an_entry_is_noticed(results):
    def get():
        MEMORY.clear()
        return Cache().arrays(("a",), lambda: {"first": np.arange(9), "second": np.ones(3)})

    rng, expected = np.random.default_rng(0), get()
    for _ in range(60):
        file = rng.choice(sorted(results.glob("*/*")))
        content = bytearray(file.read_bytes())
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        file.write_bytes(content)
        np.testing.assert_equal(get(), expected)


def test_processes_that_start_on_one_folder_together_share_its_pool(files, tmp_path, results):
    def work():
        (tmp_path / f"ready-{os.getpid()}").touch()
        while len(list(tmp_path.glob("ready-*"))) < 2:
            time.sleep(0.001)
        with pytest.MonkeyPatch.context() as patch:  # Later tests reuse these workers.
            patch.setenv("SEMVIS_CACHE", str(results.parent))
            return as_pool(tmp_path / "background").path

    first, second = Parallel(2, timeout=300)(delayed(work)() for _ in range(2))
    assert [first] == [second] == list(results.glob("pool-*/"))


def test_only_the_changed_files_of_a_folder_are_described(files, tmp_path, results, monkeypatch):
    folder, counts, describe = tmp_path / "background", [], sv.GISTTransformer._describe
    small_best(folder).fit(IMAGES)
    path, first_size = as_pool(folder).path, size(results)
    monkeypatch.setattr(
        sv.GISTTransformer, "_describe", lambda self, X: counts.append(len(X)) or describe(self, X)
    )
    os.chmod(files[0], 0o600)
    assert as_pool(folder).path == path and not counts

    as_a_new_process()
    Image.fromarray(IMAGES[0]).save(folder / "a" / "new.png")
    Image.fromarray(IMAGES[1]).save(files[5])
    os.unlink(files[9])
    pool = as_pool(folder)
    assert sum(counts) == 2
    data = sv.datasets.load_image_folder(folder)
    assert pool == sv.BackgroundPool.build(
        data.images, data.target, extractor=sv.GISTTransformer(), path=tmp_path / "fresh"
    )
    small_best(folder).fit(IMAGES)
    assert size(results) < 1.1 * first_size


def test_a_model_makes_its_evicted_pool_again_unless_the_folder_changed(files, tmp_path, results):
    model = small_best(tmp_path / "background").fit(IMAGES, LABELS)
    saved = pickle.dumps(model)
    for survivor in (model, pickle.loads(saved)):
        shutil.rmtree(results)
        assert clone(survivor).fit(IMAGES, LABELS).threshold_ == pytest.approx(model.threshold_)
    shutil.rmtree(results)
    os.unlink(files[0])
    assert_array_equal(pickle.loads(saved).transform(IMAGES), model.transform(IMAGES))
    with pytest.raises(ValueError, match="have changed since this model was made"):
        pickle.loads(saved).fit(IMAGES, LABELS)


def test_clearing_spares_saved_models_and_stored_files(files, tmp_path, results, capsys):
    model = sv.ImageNetDistance(as_pool(tmp_path / "background"), sv.ColorHistTransformer())
    expected, saved = model.fit(IMAGES).transform(IMAGES), pickle.dumps(model)
    model.background.with_extractor(sv.GISTTransformer(n_blocks=2))
    stored = sv.BackgroundPool.from_features([[1.0]], [0], path=results / "mine")
    del model
    as_a_new_process()
    shutil.rmtree(tmp_path / "background")

    assert main(["cache", "clear"]) == main(["cache", "info"]) == 0
    printed = capsys.readouterr().out
    assert "Results  0.0 MB in 0 entries" in printed and "in 2 entries, for saved" in printed
    assert_array_equal(pickle.loads(saved).transform(IMAGES), expected)
    assert main(["cache", "clear", "--all"]) == 0
    assert not list_entries(results) and rows_of(sv.BackgroundPool.open(stored.path)) == 1


def test_a_pools_own_cache_can_be_cleared(tmp_path, capsys):
    pool = sv.BackgroundPool.from_features([[1.0]], [0], path=tmp_path / "pool")
    pool.cached("key", lambda: {"x": np.zeros(10**6, "u1")})
    assert main(["cache", "info", str(pool.path)]) == main(["cache", "clear", str(pool.path)]) == 0
    assert capsys.readouterr().out.count("1.0 MB in 1 entry") == 2
    assert not list((pool.path / "cache").iterdir()) and len(pool.open(pool.path)) == 1
    assert main(["cache", "clear", str(tmp_path)]) == 1

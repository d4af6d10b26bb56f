"""Indexes from an earlier release or a later one, and damaged ones."""

import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from sklearn_semvis import BackgroundPool, DirectDistance, ImageIndex
from sklearn_semvis._utils import MEMORY, _cache
from sklearn_semvis.descriptors import LayerTransformer
from sklearn_semvis.pool import DamagedPoolError, SkippedImagesWarning
from sklearn_semvis.tasks._index import _format1, _model, _update
from sklearn_semvis.tasks._index._state import FORMAT
from tests.descriptors.test_families import SIGLIP, TIMM, on_this_machine
from tests.networks import python, save_dinov2
from tests.pool.helpers import files_of, pictures
from tests.pool.test_format import DAMAGE
from tests.tasks.collection import quick_model

DINOV2 = "facebook/dinov2-small"


@pytest.fixture
def stored(tmp_path):
    """Never write these files again: every release must open them as they are.

    They are three indexes of one folder, and what each gave for two queries when it was written.
    """
    return Path(shutil.copytree(Path(__file__).parent / "index-format-1", tmp_path / "copy"))


@pytest.mark.parametrize("name", ["whitened", "meaning", "deep"])
def test_an_index_of_format_1_gives_its_results_and_grows(stored, name, request):
    tolerance = 1e-3
    if name == "deep":
        request.getfixturevalue("dinov2")
        tolerance = 0.05  # Processors round the network's 8-bit sums differently.
    index, photos = ImageIndex.open(stored / name), stored / "photos"
    assert [image for image, _ in index.skipped] == [str(photos / "cut.png")]
    found = index.search([photos / "a" / "0004.png", pictures(1, 9)[0][0]], 13)
    results = json.loads((stored / "results.json").read_text())[name]
    for distances, paths, expected in zip(*found, results, strict=True):
        names = [Path(path).relative_to(photos).as_posix() for path in paths]
        assert sorted(names) == sorted(expected)
        assert_allclose(distances, list(map(expected.get, names)), atol=tolerance)
        assert_allclose(distances, list(expected.values()), atol=tolerance)
    with (photos / "b" / "0001.png").open("ab") as file:
        file.write(b"\0")
    with pytest.warns(SkippedImagesWarning):
        assert index.update().changes == (1, 1)


@pytest.mark.filterwarnings("ignore::sklearn_semvis.pool.SkippedImagesWarning")
@pytest.mark.parametrize(
    ("name", "network"), [("crops", None), ("words", DINOV2), ("text", SIGLIP), ("imagenet", TIMM)]
)
def test_an_index_of_format_2_gives_its_results(tmp_path, name, network, request):
    """Never write these files again either. The index "words" also has the rows for "text"."""
    stored = Path(shutil.copytree(Path(__file__).parent / "index-format-2", tmp_path / "copy"))
    index, photos = ImageIndex.open(stored / name.replace("text", "words")), stored / "photos"
    if network == DINOV2:
        request.getfixturevalue("dinov2")
    tolerance = 0.05 if network and on_this_machine(network) else 1e-3
    if name == "text":
        found = index.search_text(["stripes"], len(index))
    else:
        found = index.search([photos / "a" / "0004.png", pictures(1, 9)[0][0]], len(index))
    results = json.loads((stored / "results.json").read_text())[name]
    for distances, hits, recorded in zip(*found, results, strict=True):
        expected = {(str(photos / file), box and tuple(box)): rest for file, box, *rest in recorded}
        columns, known = zip(*(expected.pop((hit, hit.box)) for hit in hits), strict=True)
        assert not expected and [hit.columns for hit in hits] == list(columns)
        assert_allclose(distances, known, atol=tolerance)
    if name == "imagenet":
        (photos / "new.png").write_bytes((photos / "copy.png").read_bytes() + b"\0")
        assert index.update().changes == (1, 0)


def answers(path):
    index = ImageIndex.open(path)
    found = index.search(pictures(2, 9)[0], 13)
    return [each.tolist() for each in (*found, index.rows())], index.paths, len(index.skipped)


def version_of(path):
    return json.loads((path / "index.json").read_text())["format_version"]


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_precision_that_was_not_recorded_is_found_and_kept(tmp_path, precision, monkeypatch):
    def forget(path, get):
        manifest = json.loads(path.read_text())
        record = get(manifest)
        del record["parameters"]["precision"], record["scalars"]["precision_"]
        path.write_text(json.dumps(FORMAT.signed(manifest)))

    def described_by(manifest):
        return manifest["sets"]["images"]["model"]["plain"]["steps"][0]["descriptor"]["extractor"]

    images, labels = pictures(6)
    layers = LayerTransformer(save_dinov2(tmp_path / "network"), n_patches=36, precision=precision)
    BackgroundPool.build(images, labels, extractor=layers, path=tmp_path / "pool")
    forget(tmp_path / "pool" / "manifest.json", lambda manifest: manifest["extractor"])
    assert BackgroundPool.open(tmp_path / "pool").extractor.precision_ == precision

    model = make_pipeline(layers, DirectDistance("l2"))
    index = ImageIndex.build(images[:5], tmp_path / "index", model=model)
    forget(path := index.path / "index.json", described_by)
    ImageIndex.open(index.path).search(images[:1]), MEMORY.clear()
    monkeypatch.setattr(_model, "_patterns", None)  # It is measured only once.
    ImageIndex.open(index.path).update(images)
    assert described_by(json.loads(path.read_text()))["scalars"]["precision_"] == precision


def test_opening_format_1_writes_nothing(stored):
    before = files_of(stored)
    answers(stored / "meaning")
    assert {k: v for k, v in files_of(stored).items() if "cache" not in k.parts} == before


@pytest.mark.filterwarnings("ignore::sklearn_semvis.pool.SkippedImagesWarning")
def test_a_migration_loses_nothing_wherever_it_is_interrupted(stored, monkeypatch):
    path, replace = stored / "whitened", os.replace
    expected, rows = answers(path), set(path.glob("shards/*.npy"))
    for step in itertools.count():
        calls = itertools.count()

        def interrupted(source, target, calls=calls, step=step):
            for act in (lambda: replace(source, target), lambda: None):
                if next(calls) == step:
                    monkeypatch.setattr(_update, "_clear_up", lambda root: None)  # As if killed.
                    raise KeyboardInterrupt
                act()

        monkeypatch.setattr(os, "replace", interrupted)
        with suppress(KeyboardInterrupt):
            ImageIndex.open(path).update()
        monkeypatch.undo()
        assert answers(path) == expected
        if version_of(path) == 2:
            break
    assert step > 3 and ImageIndex.open(path).update().changes == (0, 0)
    assert answers(path) == expected and set(path.glob("shards/*.npy")) == rows
    kinds = {name.parts[0].partition("-")[0] for name in files_of(path)}
    assert kinds == {"index.json", "catalogue", "model", "shards", ".pool.lock"}


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize("pattern", ["shards/*.npy", "shards/*.npz", "catalogue-*", "model-*"])
def test_a_damaged_file_of_format_2_is_named(tmp_path, pattern, fault):
    index = ImageIndex.build(pictures(3)[0], tmp_path, model=quick_model())
    DAMAGE[fault](file := next(tmp_path.glob(pattern)))
    with pytest.raises(DamagedPoolError, match=f"{file.name} .*{fault}"):
        ImageIndex.open(tmp_path)
    if pattern != "model-*":  # An open handle holds its model.
        with pytest.raises(DamagedPoolError, match=file.name):
            index.search(pictures(1)[0])


@pytest.mark.parametrize("fault", DAMAGE)
@pytest.mark.parametrize(
    "pattern", ["shards/*.npy", "shards/*.npz", "catalogue-*", "names-*", "others-*", "model-*"]
)
def test_a_damaged_file_is_named(stored, pattern, fault):
    file = next((stored / "whitened").glob(pattern))
    DAMAGE[fault](file)
    with pytest.raises(DamagedPoolError, match=f"{file.name} .*{fault}"):
        ImageIndex.open(stored / "whitened")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=3, shards="another layout"), "version 3.*Upgrade"),
        (lambda m: m["model"].update(dtype="object"), "index.json"),
        (lambda m: m["model"]["plain"]["steps"][1].update(operation="own"), "not a known step"),
    ],
)
def test_a_manifest_outside_the_format_is_refused(stored, change, message):
    path = stored / "whitened" / "index.json"
    manifest = json.loads(path.read_text())
    del manifest["fingerprint"]
    change(manifest)
    path.write_text(json.dumps(FORMAT.signed(manifest)))
    with pytest.raises(ValueError, match=message):
        ImageIndex.open(path.parent).search(pictures(1)[0])


def test_format_1_is_converted_only_once(stored, monkeypatch):
    code = "import sys, sklearn_semvis as sv; index = sv.ImageIndex.open(sys.argv[1]); "
    code += "print(len(index.paths), len(index.rows()), 'sklearn' in sys.modules)"
    assert python(code, stored / "whitened").split() == ["13", "13", "False"]
    with monkeypatch.context() as patch:
        patch.setattr(_format1, "entries", None)
        expected = answers(stored / "whitened")
    [file] = stored.glob("whitened/cache/catalogue-*/*")
    file.write_bytes(file.read_bytes().replace(b".png", b".jpg"))
    assert answers(stored / "whitened") == expected
    monkeypatch.setattr(_cache, "_is_usable", lambda folder: False)
    shutil.rmtree(file.parent)
    assert answers(stored / "whitened") == expected

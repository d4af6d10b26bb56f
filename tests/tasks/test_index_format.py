"""Indexes from an earlier release or a later one, and damaged ones."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from sklearn_semvis import ImageIndex
from sklearn_semvis.pool import DamagedPoolError, SkippedImagesWarning
from sklearn_semvis.store import with_fingerprint
from tests.pool.helpers import pictures
from tests.pool.test_format import DAMAGE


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
        (lambda m: m.update(format_version=2, shards="another layout"), "version 2.*Upgrade"),
        (lambda m: m["model"].update(dtype="object"), "index.json"),
        (lambda m: m["model"]["plain"]["steps"][1].update(operation="own"), "not a known step"),
    ],
)
def test_a_manifest_outside_the_format_is_refused(stored, change, message):
    path = stored / "whitened" / "index.json"
    manifest = json.loads(path.read_text())
    del manifest["fingerprint"]
    change(manifest)
    path.write_text(json.dumps(with_fingerprint(manifest)))
    with pytest.raises(ValueError, match=message):
        ImageIndex.open(path.parent).search(pictures(1)[0])

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sklearn_semvis as sv

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sv.ImageNetClassifier, "is_downloaded", lambda self: False)
    (folder := tmp_path / "photos").mkdir()
    rng = np.random.default_rng(0)
    kinds = [(name, colour, 9 - k) for k, (name, colour) in enumerate(COLOURS.items())]
    for name, colour, count in [*kinds, ("<b>grey", (128, 128, 128), 1)]:
        for number in range(count):
            pixels = rng.normal(colour, 12, (24, 24, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{name}-{number}.png")
    return folder


def kinds(paths):
    return {Path(path).name.split("-")[0] for path in paths}


def test_the_table_is_one_that_export_reads(semvis, folder, tmp_path):
    (folder / "broken.png").write_bytes(b"no image")
    table, page, out = (tmp_path / name for name in ["groups.csv", "groups.html", "sorted"])
    shown = semvis("group", folder, "--method", "color", "--csv", table, "--report", page)
    assert shown.out.startswith("3 groups of 25 images. In no group: 1.")
    assert "Skipped 1 of 26" in shown.err
    assert "hf download timm/" in shown.err
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows[7::8]] + [rows[-1]["label"]] == [
        *(f"group {k}" for k in range(3)),
        "",
    ]
    assert all(row["guess"] == row["label"] for row in rows)
    html = page.read_text("utf-8")
    assert html.count("<img") == 8 + 8 + 7 + 1
    assert "&lt;b&gt;grey" in html
    semvis("export", table, out)
    assert [kinds((out / f"group {k}").iterdir()) for k in range(3)] == [{c} for c in COLOURS]


def test_sure_concepts_name_the_groups_and_no_two_alike(semvis, folder, monkeypatch):
    def sure_concepts(self, X, confidence, groups):
        found = [kinds(X[groups == code]) for code in np.unique(groups)]
        return [None if len(k) > 2 else "frog.n.01" if "green" in k else "rose.n.01" for k in found]

    monkeypatch.setattr(sv.ImageNetClassifier, "is_downloaded", lambda self: True)
    monkeypatch.setattr(sv.ImageNetClassifier, "sure_concepts", sure_concepts)
    found = json.loads(semvis("group", folder, "-n", 3, "--method", "color", "--json").out)
    named = {group["name"]: kinds(group["images"]) for group in found["groups"]}
    assert named == {"rose 0": {"red"}, "frog": {"green"}, "rose 2": {"blue"}}
    assert kinds(found["strays"]) == {"<b>grey"}


def test_bad_options_are_refused(semvis, folder):
    assert "26 groups" in semvis("group", folder, "-n", 26, "--method", "color", status=1).err
    assert "missing" in semvis("group", folder, "--csv", folder / "missing/a.csv", status=1).err

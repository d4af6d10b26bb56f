import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sklearn_semvis as sv
from tests.cli.test_evaluate import write_folder
from tests.pages import Page

GIST = "--method", "gist"
ODD_LABEL, ODD_FILE = "=1+1", "<script>a,b;c.png"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    sample = sv.datasets.load_fashion_sample()
    images = [sample.images[sample.target == name][:12] for name in ("sneaker", "trouser")]
    folder = tmp_path_factory.mktemp("clean")
    return Path(write_folder(folder, np.concatenate(images), [ODD_LABEL] * 12 + ["trouser"] * 12))


@pytest.fixture(scope="module")
def faulty(clean, tmp_path_factory):
    root = tmp_path_factory.mktemp("private") / "shop"
    train, test = shutil.copytree(clean, root / "train"), root / "test" / "trouser"
    test.mkdir(parents=True)
    shutil.copy(train / "trouser/12.png", test / "leak.png")
    shutil.move(train / "trouser/13.png", train / ODD_LABEL / ODD_FILE)
    Image.new("L", (28, 28)).save(train / "trouser/blank.png")
    (train / "trouser/broken.png").write_bytes(b"\x89PNG")
    return root


def test_every_output_names_the_planted_faults(semvis, faulty, tmp_path):
    before, train = contents(faulty), faulty / "train"
    files = "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html"
    found = json.loads(semvis("audit", faulty, *GIST, "--json", *files).out)
    assert contents(faulty) == before
    assert {record["image"] for record in found["images"]} == set(map(str, before))
    assert found["leaks"] == [[f"{train}/trouser/12.png", f"{faulty}/test/trouser/leak.png"]]
    (wrong,) = found["wrong_labels"]
    assert (wrong["image"], wrong["likely_label"]) == (f"{train}/{ODD_LABEL}/{ODD_FILE}", "trouser")
    assert [Path(file).parent.name for file in wrong["neighbors"]] == ["trouser"] * 3
    assert found["blank"] == [f"{train}/trouser/blank.png"]
    assert found["unreadable"][0]["image"] == f"{train}/trouser/broken.png"

    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["image"] for row in rows} == set(map(str, before))
    cells = [rows[0][column] for column in ("action", "label", "given_label", "findings")]
    assert cells == ["keep", "trouser", f"'{ODD_LABEL}", "wrong_label"]

    page = Page(tmp_path / "a.html")
    assert f"train/{ODD_LABEL}/{ODD_FILE}" in page.text and "train/trouser/broken.png" in page.text
    assert page.text.index("across splits") < page.text.index("Blank images")
    assert page.n_pictures == 2 + 4 + 1
    assert faulty.parent.name not in (tmp_path / "a.html").read_text("utf-8")

    text = semvis("audit", faulty, *GIST).out
    assert f"Labelled {ODD_LABEL}, but likely trouser" in text and wrong["image"] in text


def test_a_clean_set_gets_one_line(semvis, clean, dinov2, tmp_path):
    text = semvis("audit", clean, "--report", tmp_path / "a.html").out
    assert text == "24 images audited. Nothing was found.\n"
    assert "Nothing was found" in Page(tmp_path / "a.html").text


def test_the_page_is_short_however_much_is_found(tmp_path):
    images = [np.full((8, 8), level, np.uint8) for level in range(30)]
    result = sv.audit(images, [0, 1] * 15)
    sv.report.write_audit_report(result, images, tmp_path / "a.html", max_entries=4)
    page = Page(tmp_path / "a.html")
    assert page.n_pictures == 4 and "first 4 of 30" in page.text
    with pytest.raises(ValueError, match="of 30 images, not 2"):
        sv.report.write_audit_report(result, images[:2], tmp_path / "a.html")


def test_no_output_replaces_an_input(semvis, clean, tmp_path):
    table, image = tmp_path / "labels.csv", clean / "trouser/12.png"
    table.write_text(f"image,label\n{image},a\n")
    before = contents(tmp_path), contents(clean)
    for output in ("--csv", table), ("--csv", image), ("--report", image):
        assert "would overwrite" in semvis("audit", table, *output, status=1).err
    assert (contents(tmp_path), contents(clean)) == before


def test_a_flat_folder_is_searched_for_copies(semvis, clean, tmp_path):
    shutil.copy(clean / "trouser/12.png", tmp_path)
    assert semvis("audit", tmp_path).out.startswith("1 image audited.")
    for number in range(6):
        shutil.copy(tmp_path / "12.png", tmp_path / f"{number}.png")
    assert "7 copies (4 shown)" in semvis("audit", tmp_path, "--report", tmp_path / "a.html").out
    assert "7 images. No file was changed." in Page(tmp_path / "a.html").text


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_name_that_is_not_utf8_is_spelled_out(semvis, clean, tmp_path):
    shutil.copy(clean / "trouser/12.png", tmp_path / "caf\udce9.png")
    semvis("audit", tmp_path, "--csv", tmp_path / "a.csv")
    assert r"caf\udce9.png" in (tmp_path / "a.csv").read_text("utf-8")

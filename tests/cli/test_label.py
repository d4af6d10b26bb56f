import csv

import numpy as np
import pytest
from PIL import Image

from tests import networks

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
LABEL = "label", "photos", "--csv", "out.csv", "--method", "color", "--jobs", "1"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for number in range(6):
            pixels = np.uint8(rng.normal(colour, 25, (32, 32, 3)).clip(0, 255))
            Image.fromarray(pixels).save(f"photos/{name}-{number}.png")
    (tmp_path / "few.csv").write_text("file;class\nphotos/red-0.png;red\nphotos/blue-0.png;blue\n")


def read():
    with open("out.csv", newline="", encoding="utf-8-sig") as file:
        return {row["image"].rpartition("/")[2][:-4]: row for row in csv.DictReader(file)}


def write(rows, without=()):
    columns = list(dict.fromkeys(c for row in rows.values() for c in row if c not in without))
    with open("out.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows.values())


def own():
    return {name: row["label"] for name, row in read().items() if row["labelled_by"] == "you"}


@pytest.mark.parametrize("table", ["few.csv", "out.csv"])
def test_corrections_are_kept_and_learned_from_and_guesses_are_not(semvis, tmp_path, table):
    semvis(*LABEL, "--labels", "few.csv", "--ask", "2")
    rows = read()
    assert len(rows) == 18 and [row["ask"] for row in rows.values()][:3] == ["1", "2", ""]
    assert next(iter(rows)).startswith("green")
    rows["green-1"]["label"] = "a <b>green"
    rows["red-1"]["labelled_by"] = "you"
    rows["red-2"]["action"] = "drop"
    write(rows)
    (tmp_path / "photos/red-1.png").unlink()
    for _ in range(2):
        semvis(*LABEL, "--labels", table, "--report", "page.html")
        assert own() == {"red-0": "red", "red-1": "red", "blue-0": "blue", "green-1": "a <b>green"}
        assert all(row["label"].endswith(name[:-2]) for name, row in read().items())
        assert read()["red-2"]["action"] == "drop"
    assert "&lt;b&gt;green" in (tmp_path / "page.html").read_text("utf-8")


def test_it_starts_by_asking(semvis):
    assert "Give --classes" in semvis(*LABEL, status=1).err
    semvis(*LABEL, "--ask", "3")
    rows = read()
    for name in list(rows)[:3]:
        rows[name]["label"] = name[:-2]
    write(rows)
    semvis(*LABEL)
    assert all(row["label"] == name[:-2] for name, row in read().items())


def test_names_outlast_a_few_corrections(semvis, tmp_path):
    (tmp_path / "siglip").mkdir()
    command = *LABEL, "--text-model", networks.save_siglip(tmp_path / "siglip")
    semvis(*command, "--classes", "bag, coat")
    rows = read()
    assert {row["labelled_by"] for row in rows.values()} == {"names"}
    rows["red-3"]["label"] = "hat"
    write(rows)
    semvis(*command, "--labels", "out.csv")
    assert own() == {"red-3": "hat"} and read()["blue-0"]["labelled_by"] == "names"


def test_examples_from_elsewhere_are_not_listed(semvis, tmp_path):
    for name in COLOURS:
        (tmp_path / "examples" / name).mkdir(parents=True)
        (tmp_path / f"photos/{name}-0.png").rename(f"examples/{name}/0.png")
    semvis(*LABEL, "--labels", "examples")
    assert [row["label"] == name[:-2] for name, row in read().items()] == [True] * 15


def test_a_table_in_doubt_is_left_as_it_is(semvis, tmp_path):
    semvis(*LABEL, "--labels", "few.csv")
    rows, table = read(), tmp_path / "out.csv"
    rows["red-0"]["label"] = "blue"
    for without, message in [
        ((), "both 'red' and 'blue'"),
        (["guess"], "lost the column guess"),
        (["guess", "probability", "labelled_by"], "not from this command"),
    ]:
        write(rows, without)
        before = table.read_bytes()
        assert message in semvis(*LABEL, "--labels", "few.csv", status=1).err
        assert table.read_bytes() == before

import csv

import numpy as np
import pytest
from PIL import Image

import sklearn_semvis as sv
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
    with open("out.csv", "w", newline="", encoding="utf-8") as file:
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


def test_minus_one_marks_an_unlabelled_image_as_it_does_in_python(semvis, tmp_path):
    with open("few.csv", "a") as file:
        file.write("photos/red-1.png;-1\nphotos/blue-1.png;-1\n")
    semvis(*LABEL, "--labels", "few.csv")
    assert own() == {"red-0": "red", "blue-0": "blue"} and read()["red-1"]["label"] == "red"
    write(read() | {"green-0": read()["green-0"] | {"label": "-1"}})
    assert "-1 in out.csv" in semvis(*LABEL, "--labels", "out.csv", status=1).err
    (tmp_path / "out.csv").unlink()
    (tmp_path / "few.csv").write_text("file,class\nphotos/red-0.png,1\nphotos/blue-0.png,-1\n")
    for _ in range(2):
        semvis(*LABEL, "--labels", "few.csv")
        assert own() == {"red-0": "1", "blue-0": "'-1"}  # Escaped for a spreadsheet.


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


@pytest.mark.parametrize(
    ("red", "blue", "typed"), [("a", "A", "A"), ("rose", "cafe\u0301", "café"), ("1", "2", "2.0")]
)
@pytest.mark.filterwarnings("ignore:.*is read with")
def test_spelling_neither_hides_a_correction_nor_makes_one(semvis, tmp_path, red, blue, typed):
    for colour, label in [("red", red), ("blue", blue)]:
        (tmp_path / "examples" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"photos/{colour}-0.png").rename(f"examples/{label}/0.png")
    if len(list((tmp_path / "examples").iterdir())) < 2:
        pytest.skip("This file system ignores case.")
    semvis(*LABEL, "--labels", "examples")
    rows = read()
    rows["red-1"]["label"] = rows["blue-1"]["guess"] = typed
    write(rows)
    semvis(*LABEL, "--labels", "examples")
    assert list(own()) == ["red-1"] and own()["red-1"] == read()["blue-2"]["label"]


def test_the_names_of_groups_are_not_taken_for_your_labels(semvis):
    semvis("group", "photos", "-n", "3", "--method", "color", "--csv", "out.csv")
    rows = read()
    rows["red-1"]["label"], rows["blue-1"]["label"] = "red", "blue"
    write(rows)
    assert "not from this command" in semvis(*LABEL, status=1).err
    semvis(*LABEL, "--labels", "out.csv")
    assert own() == {"red-1": "red", "blue-1": "blue"}


def test_a_table_that_is_saved_during_a_run_is_kept(semvis, tmp_path, monkeypatch):
    semvis(*LABEL, "--labels", "few.csv")
    rows = read()
    rows["green-1"]["label"] = "green"
    monkeypatch.setattr(sv, "select_images", lambda *_, **__: write(rows) or [])
    assert "out-old1.csv" in semvis(*LABEL, "--ask", "1").err
    assert "green-1.png,green," in (tmp_path / "out-old1.csv").read_text()


def test_added_columns_are_kept_and_dropped_images_are_not_asked(semvis, tmp_path):
    lines = [f"photos/{c}-{n}.png,{'drop' * (c == 'green')}" for c in COLOURS for n in (0, 1)]
    (tmp_path / "listed.csv").write_text("\n".join(["path,action", *lines]))
    command = "label", "listed.csv", *LABEL[2:], "--labels", "few.csv"
    semvis(*command, "--ask", "2")
    rows = read()
    assert sorted(name for name, row in rows.items() if row["ask"]) == ["blue-1", "red-1"]
    rows["green-0"] |= {"action": "", "price": "3.5", "notes": ""}
    write(rows)
    semvis(*command)
    assert [name for name, row in read().items() if row["action"]] == ["green-1"]
    assert (read()["green-0"]["price"], read()["green-0"]["notes"]) == ("3.5", "")


def test_a_skipped_file_does_not_stop_the_export(semvis, tmp_path):
    (tmp_path / "photos/cut.jpg").write_bytes(b"\xff\xd8")
    assert "cut.jpg" in semvis(*LABEL, "--labels", "few.csv").err
    semvis("export", "out.csv", "set")
    assert len([file for file in (tmp_path / "set").rglob("*") if file.is_file()]) == 18


def test_a_name_that_no_image_got_is_remembered(semvis, tmp_path, monkeypatch):
    (tmp_path / "siglip").mkdir()
    command = *LABEL, "--text-model", networks.save_siglip(tmp_path / "siglip")
    seen = []

    def always_the_first(self, X):
        seen.append(self.classes_.tolist())
        return np.eye(3)[[0] * len(X)]

    monkeypatch.setattr(sv.ZeroShotClassifier, "predict_proba", always_the_first)
    semvis(*command, "--classes", "cat,dog,fox")
    semvis(*command)
    assert seen == [["cat", "dog", "fox"]] * 2 and {r["label"] for r in read().values()} == {"cat"}


def test_a_mistyped_label_is_forgotten_once_it_is_corrected(semvis, tmp_path, monkeypatch):
    (tmp_path / "siglip").mkdir()
    command = *LABEL, "--text-model", networks.save_siglip(tmp_path / "siglip")
    seen = []

    def always_cat(self, X):
        seen.append(sorted(self.classes_))
        return np.tile(self.classes_ == "cat", (len(X), 1))

    monkeypatch.setattr(sv.ZeroShotClassifier, "predict_proba", always_cat)
    semvis(*command, "--classes", "cat,dog")
    for label in "dgo", "dog, small", "dog":
        write(read() | {"red-0": read()["red-0"] | {"label": label}})
        semvis(*command)
    assert seen[1:] == [["cat", "dgo", "dog"], ["cat", "dog", "dog, small"], ["cat", "dog"]]

import csv
import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis._utils import write_csv
from tests.cli.test_audit import GIST, ODD_FILE, ODD_LABEL, clean, contents, faulty  # noqa: F401


def listing(folder):
    return sorted(file.relative_to(folder).as_posix() for file in contents(folder))


def edit(table, change, delimiter=","):
    """Change the rows, and save the table as a spreadsheet does."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(row | change(row) for row in rows)


def table_of(folder, labels, names=None, **columns):
    """A table of files that differ, each in a folder of its own."""
    files = [folder / f"source/{n}/{names[n] if names else f'{n}.png'}" for n in range(len(labels))]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True)
        noise = np.random.default_rng(number).integers(256, size=(24, 24), dtype=np.uint8)
        Image.fromarray(noise).save(file, "PNG")
    rows = zip(map(str, files), labels, *columns.values(), strict=True)
    write_csv(folder / "table.csv", [["image", "label", *columns], *rows])
    return folder / "table.csv"


def test_an_audits_proposals_give_a_set_with_nothing_to_find(semvis, faulty, tmp_path):  # noqa: F811
    before, table, out = contents(faulty), tmp_path / "a.csv", tmp_path / "out"
    semvis("audit", faulty, *GIST, "--csv", table)
    edit(table, lambda row: {"action": "Drop"} if row["findings"] == "blank" else {}, ";")
    assert "24 images" in semvis("export", table, out).out
    assert contents(faulty) == before
    assert Counter(map(os.path.dirname, listing(out))) == {
        f"train/{ODD_LABEL}": 12,
        "train/trouser": 12,
    }
    assert (out / "train/trouser" / ODD_FILE).read_bytes() == before[
        faulty / "train" / ODD_LABEL / ODD_FILE
    ]
    assert "Nothing was found" in semvis("audit", out, *GIST).out


def test_a_second_audit_loses_no_edit(semvis, clean, tmp_path):  # noqa: F811
    table = tmp_path / "a.csv"
    for _ in range(2):
        semvis("audit", clean, *GIST, "--csv", table)
    assert listing(tmp_path) == ["a.csv"]
    edit(table, lambda row: {"action": "drop"})
    edited = table.read_bytes()
    assert "a-old1.csv" in semvis("audit", clean, *GIST, "--csv", table).err
    assert (tmp_path / "a-old1.csv").read_bytes() == edited != table.read_bytes()


def test_a_kept_copy_takes_the_label_that_fits_it(clean, tmp_path):  # noqa: F811
    data = sv.datasets.load_image_folder(clean)
    for label in ODD_LABEL, "":
        result = sv.audit(
            [shutil.copy(data.images[-1], tmp_path), *data.images],
            [label, *data.target],
            model=sv.recipes.make_method("gist"),
            unlabelled="",
        )
        assert result.proposed_keep().sum() == 24
        assert result.proposed_labels().tolist() == ["trouser", *data.target]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_odd_labels_and_names_read_back_exactly(semvis, clean, tmp_path):  # noqa: F811
    labels = ["007", "7", "SEPT2", "café", "TRUE", "1e3", "Cat", "cat", "-1", "a,b;c"]
    names = ["a\nb.png", "caf\udce9.png", '"q".png', "=1.png", "a\\b.png"] * 2
    for label, name, source in zip(labels, names, sorted(clean.rglob("*.png")), strict=False):
        (tmp_path / "in" / label).mkdir(parents=True)
        shutil.copy(source, tmp_path / "in" / label / name)
    semvis("audit", tmp_path / "in", *GIST, "--csv", tmp_path / "a.csv")
    edit(tmp_path / "a.csv", lambda row: {})
    assert "warning" not in semvis("export", tmp_path / "a.csv", tmp_path / "out").err
    assert listing(tmp_path / "out") == listing(tmp_path / "in")


@pytest.mark.parametrize("columns", [{}, {"given_label": ["cat", "cat", "1", "1", "cat"]}])
def test_a_label_that_is_typed_another_way_makes_no_new_class(tmp_path, columns):
    table = table_of(tmp_path, ["cat", "cat", "Cat", "1", "1.0"], **columns)
    with pytest.warns(UserWarning, match="'Cat' as 'cat'"):
        sv.export_table(table, tmp_path / "out")
    assert listing(tmp_path / "out") == ["1/3.png", "1/4.png", *(f"cat/{n}.png" for n in range(3))]


def test_no_label_leaves_the_folder_or_hides_its_images(tmp_path):
    labels = ["..", "../up", "/root", "a/b", "con", ".hidden", "#recycle", "dot."]
    sv.export_table(table_of(tmp_path, labels), tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source", "table.csv"]
    assert len(sv.datasets.load_image_folder(tmp_path / "out").target_names) == len(labels)


def test_a_file_and_a_link_to_it_are_written_once_for_each_label(tmp_path):
    table = table_of(tmp_path, ["cat", "cat", "dog"], ["link.png", "photo.png", "other.png"])
    for link in tmp_path / "source/0/link.png", tmp_path / "source/2/other.png":
        link.unlink()
        link.symlink_to(tmp_path / "source/1/photo.png")
    written = sv.export_table(table, tmp_path / "out")
    assert listing(tmp_path / "out") == ["cat/photo.png", "dog/other.png"]
    assert len(written[""]) == 2


@pytest.mark.parametrize("actions, n_written", [(["keep", "drop"], 1), (["drop", "keep"], 2)])
def test_a_dropped_file_takes_its_links_along_but_not_the_reverse(tmp_path, actions, n_written):
    table = table_of(tmp_path, ["cat"] * 3, action=[*actions, "keep"])
    (link := tmp_path / "source/0/0.png").unlink()
    link.symlink_to(tmp_path / "source/1/1.png")
    sv.export_table(table, tmp_path / "out")
    assert listing(tmp_path / "out") == ["cat/1.png", "cat/2.png"][-n_written:]


@pytest.mark.filterwarnings("ignore:.*is read as an empty cell")
@pytest.mark.parametrize(
    "labels, folders",
    [
        (["cat", "-1"], ["cat", ""]),
        (["0.0", "2.0", "-1.0"], ["0.0", "2.0", ""]),
        (["-1", "0", "1"], ["-1", "0", "1"]),
        (["-2", "-1", "2"], ["-2", "-1", "2"]),
    ],
)
def test_minus_one_is_no_label_unless_it_is_on_a_scale(tmp_path, labels, folders):
    table = table_of(tmp_path, labels)
    assert sv.datasets.load_splits(table).target.tolist() == folders
    sv.export_table(table, tmp_path / "out")
    assert sorted(map(os.path.dirname, listing(tmp_path / "out"))) == sorted(folders)


def test_minus_one_can_name_a_split(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "folds.csv").write_text("image,label,split\na.png,cat,-1\nb.png,dog,2\n")
    assert sv.datasets.load_image_table(tmp_path / "folds.csv").splits.tolist() == ["-1", "2"]


def test_equal_names_are_numbered(tmp_path):
    names = ["a.png", "A.png", "a-2.png", "a.png", "a.png"]
    table = table_of(tmp_path, ["dog", "dog", "dog", "dog", ""], names)
    files = sv.export_table(table, tmp_path / "out", link=True)[""]
    assert listing(tmp_path / "out") == [
        "a.png", "dog/A-2.png", "dog/a-2-2.png", "dog/a-3.png", "dog/a.png"
    ]  # fmt: skip
    assert [file.resolve().parent.name for file in files] == list("01234")


@pytest.mark.parametrize("seed", range(3))
def test_a_split_keeps_groups_whole_and_classes_in_proportion(tmp_path, seed):
    labels = np.repeat(["large", "middle", "small"], [100, 40, 10])
    groups = np.cumsum(np.random.default_rng(seed).random(len(labels)) < 0.6)
    table = table_of(tmp_path, labels.tolist(), group=groups.tolist())
    files = sv.export_table(table, tmp_path / "out", split=[0.6, 0.2, 0.2], random_state=seed)
    rows = [[int(file.stem) for file in files[name]] for name in ("train", "val", "test")]
    assert sum(len(set(groups[each])) for each in rows) == len(set(groups))
    for share, each in zip([0.6, 0.2, 0.2], rows, strict=True):
        counts = np.unique(labels[each], return_counts=True)[1]
        np.testing.assert_allclose(counts, share * np.array([100, 40, 10]), atol=1)


def test_each_split_gets_its_share_of_the_large_groups(tmp_path):
    groups = np.repeat(range(40), [3] * 10 + [1] * 30).tolist()
    table = table_of(tmp_path, ["a"] * 60, group=groups)
    test = sv.export_table(table, tmp_path / "out", split=[0.8, 0.2])["test"]
    sizes = Counter(groups[int(file.stem)] for file in test).values()
    assert Counter(sizes) == {3: 2, 1: 6}


def test_without_groups_copies_still_stay_in_one_split(tmp_path):
    table = table_of(tmp_path, ["a"] * 20)
    for number in range(10):
        shutil.copy(
            tmp_path / f"source/{number}/{number}.png",
            tmp_path / f"source/{number + 10}/{number + 10}.png",
        )
    files = sv.export_table(table, tmp_path / "out", split=[0.6, 0.4])
    assert sorted(Counter(int(file.stem) % 10 for file in files["test"]).values()) == [2] * 4


def test_a_group_across_the_tables_splits_moves_to_training(tmp_path):
    splits = ["test", "test", "train", "test", "test"]
    table = table_of(tmp_path, ["a"] * 5, split=splits, group=[1, 1, 1, None, None])
    sv.export_table(table, tmp_path / "out")
    assert [name[:2] for name in listing(tmp_path / "out")] == ["te"] * 2 + ["tr"] * 3
    edit(table, lambda row: {"split": ""} if row["split"] == "train" else {})
    with pytest.raises(ValueError, match="lack a split"):
        sv.export_table(table, tmp_path / "other")


def test_boxes_are_cut_out(semvis, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.bmp")
    rows = "path,label,x,y,w,h\na.bmp,left,0,0,30,40\na.bmp,right,40,5,40,30\n"
    (tmp_path / "boxes.csv").write_text(rows)
    found = semvis("audit", tmp_path / "boxes.csv", *GIST, "--csv", tmp_path / "a.csv", "--json")
    assert json.loads(found.out)["images"][1]["box"] == [40, 5, 80, 35]
    edit(tmp_path / "a.csv", lambda row: {"action": "drop" * (row["label"] == "left")})
    semvis("export", tmp_path / "a.csv", tmp_path / "out")
    assert listing(tmp_path / "out") == ["right/a.png"]
    assert np.array_equal(Image.open(tmp_path / "out/right/a.png"), pixels[5:35, 40:])


def test_bad_input_is_refused_and_nothing_is_written(semvis, tmp_path, monkeypatch):
    table, out = table_of(tmp_path, ["a", "b"], action=["keep", "delete"]), tmp_path / "out"

    def error(*arguments):
        before = contents(tmp_path)
        message = semvis("export", *arguments, status=1).err
        assert contents(tmp_path) == before
        return message

    assert "1.png is 'delete'" in error(table, out)
    edit(table, lambda row: {"action": "drop"})
    assert "Every row" in error(table, out)
    edit(table, lambda row: {"action": ""})
    assert "in use" in error(table, tmp_path / "source") and "in use" in error(table, table)
    assert "add up to 1" in error(table, out, "--split", "0.8,0.8")
    assert "left for test" in error(table, out, "--split", "0.8,0.2")
    assert "no table" in error(tmp_path / "source", out)

    def fill_the_disk(source, file):
        Path(file).write_bytes(b"half")
        raise OSError("No space left")

    monkeypatch.setattr(shutil, "copy2", fill_the_disk)
    assert "No space left" in error(table, out) and not any(out.iterdir())
    (tmp_path / "source/1/1.png").unlink()
    assert "1.png, which is no file" in error(table, out)


def test_a_table_that_is_open_in_excel_loses_no_audit(semvis, clean, tmp_path, monkeypatch):  # noqa: F811
    def refuse(*arguments):
        raise PermissionError("The process cannot access the file")

    (table := tmp_path / "a.csv").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refuse)
        assert "Close it" in semvis("audit", clean, *GIST, "--csv", table, status=1).err
    real = Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: refuse() if b == table else real(a, b))
    message = semvis("audit", clean, *GIST, "--csv", table, status=1).err
    (spare,) = tmp_path.glob("a-??????.csv")
    assert str(spare) in message and len(spare.read_text().splitlines()) == 25
    assert table.read_text() == "old"


def test_a_group_is_one_however_its_number_is_written(tmp_path):
    table = table_of(tmp_path, "aaa", split=["train", "test", "test"], group=["4", "4.0", "5"])
    files = sv.export_table(table, tmp_path / "out")
    assert [file.name for file in files["test"]] == ["2.png"]


@pytest.mark.parametrize("second", ["action", "Action"])
def test_two_columns_of_actions_are_refused(tmp_path, second):
    table = table_of(tmp_path, "ab", action=["drop", "keep"], other=["", ""])
    table.write_text(table.read_text().replace("other", second, 1))
    with pytest.raises(ValueError, match="two columns 'action'"):
        sv.export_table(table, tmp_path / "out")

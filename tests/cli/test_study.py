import csv
import io
import json
import sys

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from sklearn_semvis import experiments
from sklearn_semvis.cli import main

HUB_CACHE = constants.HF_HUB_CACHE
TREE = "child,parent\ntiger,cats\nseal,swimmers\nray,swimmers\ncheetah,cats\n"


@pytest.fixture(autouse=True)
def no_model(monkeypatch, tmp_path):
    """The model is not on disk, and the hub may not be asked for it."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("tiger", "seal", "ray", "cheetah"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for i in range(2):
            pixels = rng.integers(0, 256, (20 + 9 * i, 30, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{i}.png")
    return tmp_path / "photos"


@pytest.fixture
def calls(monkeypatch):
    """The options of each study, which runs without its slow visual words."""
    real, made = experiments.study, []

    def quick(*arguments, **options):
        made.append(options)
        return real(*arguments, **options, descriptors=["gist"])

    monkeypatch.setattr(experiments, "study", quick)
    return made


def test_no_arguments_study_the_sample(capsys):
    assert main(["study", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    correlations = printed["correlations"]
    assert list(correlations) == ["semantic_agreement", "visual_agreement", "h1", "h2", "h3"]
    assert all(0 < c["rho"] <= 1 for c in correlations.values())
    assert correlations["h1"]["rho_off_diagonal"] < correlations["h1"]["rho"]
    assert list(printed["hierarchy"]) == ["gist", "color", "bovw"]
    assert printed["sampled"] is False
    assert printed["summary"]["descriptor"] == "gist"
    assert "--descriptor deep" in " ".join(printed["notes"])


def test_the_error_holds_a_synsets_file_that_works(photos, tmp_path, calls, capsys):
    assert main(["study", str(photos)]) == 1
    printed = capsys.readouterr()
    assert not printed.out
    rows = printed.err[printed.err.index("label,synset") :]
    as_saved = "\ufeffMy classes;\r\n;\r\n" + rows.upper().replace(",", ";").replace("\n", "\r\n")
    (tmp_path / "synsets.csv").write_bytes(as_saved.encode())
    assert main(["study", str(photos), "--synsets", str(tmp_path / "synsets.csv")]) == 0
    text = capsys.readouterr().out
    assert text.startswith("Whether the hierarchy fits the images cannot be told.")
    assert "8 images in 4 classes" in text


def test_suggest_writes_every_class_and_keeps_an_edited_file(photos, tmp_path, monkeypatch):
    file = tmp_path / "synsets.csv"
    assert main(["study", str(photos), "--suggest", str(file)]) == 0
    rows = {row["label"]: row for row in csv.DictReader(io.StringIO(file.read_text("utf-8")))}
    assert list(rows) == ["cheetah", "ray", "seal", "tiger"]
    assert (rows["tiger"]["synset"], rows["tiger"]["parent"]) == ("tiger.n.02", "big cat")
    assert rows["tiger"]["definition"].startswith("large feline")
    file.write_text("mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    for spelling in file, "~/synsets.csv":
        assert main(["study", str(photos), f"--suggest={spelling}"]) == 1
    assert file.read_text() == "mine"


def test_the_network_is_used_if_it_is_on_disk(dinov2, photos, tmp_path, calls, capsys, monkeypatch):
    (tmp_path / "tree.csv").write_text(TREE)
    command = ["study", str(photos), "--json", "--taxonomy", str(tmp_path / "tree.csv")]
    assert main([*command, "--descriptor", "deep"]) == 1
    assert "is not on this machine" in capsys.readouterr().err
    monkeypatch.setattr(constants, "HF_HUB_CACHE", HUB_CACHE)
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["summary"]["descriptor"] == "deep"


def test_own_taxonomy_and_report(photos, tmp_path, calls, capsys):
    (tmp_path / "tree.csv").write_text(TREE)
    options = ["--taxonomy", str(tmp_path / "tree.csv"), "--report", str(tmp_path / "study.html")]
    assert main(["study", str(photos), "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["concepts"] == ["cheetah", "ray", "seal", "tiger"]
    assert "close in meaning" in (tmp_path / "study.html").read_text("utf-8")


def test_the_summary_survives_an_encoding_without_greek(calls, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["study"]) == 0
    assert b"300 images in 10 classes" in sys.stdout.buffer.getvalue()


def test_synsets_override_the_data_sets_own_in_any_case(tmp_path, calls, capsys):
    (tmp_path / "synsets.csv").write_text("label,synset\nBAG,oak.n.02\n")
    assert main(["study", "--json", "--synsets", str(tmp_path / "synsets.csv")]) == 0
    assert {"oak", "sandal"} <= set(json.loads(capsys.readouterr().out)["concepts"])


def test_unwritable_report_fails_before_the_work(tmp_path, calls, capsys):
    (tmp_path / "file").touch()
    assert main(["study", "--report", str(tmp_path / "file" / "study.html")]) == 1
    assert "file" in capsys.readouterr().err
    assert not calls


def test_report_without_matplotlib_fails_before_the_work(tmp_path, calls, capsys, monkeypatch):
    for name in ["matplotlib", *(name for name in sys.modules if name.startswith("matplotlib."))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["study", "--report", str(tmp_path / "study.html")]) == 1
    assert "[plot]" in capsys.readouterr().err
    assert not calls

import sys
from dataclasses import replace

import numpy as np
import pytest

import sklearn_semvis as sv
from sklearn_semvis.report import check_report_path, write_evaluation_report, write_study_report
from tests.pages import Page
from tests.small_results import ODD_NAMES, evaluation, study

pytest.importorskip("matplotlib")


@pytest.mark.filterwarnings("error")
def test_study_leads_with_findings_and_keeps_names_as_text(tmp_path):
    from matplotlib import pyplot

    result, windows = study(), pyplot.get_fignums()
    write_study_report(result, tmp_path / "study.html")
    page = Page(tmp_path / "study.html")
    opening = page.text.partition("The three hypotheses")[0]
    assert all(
        sentence in opening for sentence in result.conclusion + result.findings + result.notes
    )
    assert f"{result.summary.accuracy:.1%} accurate" in opening
    assert all(s["definition"] in page.text and s["parent"] in page.text for s in result.senses)
    assert all(files[0] in page.text for files in result.example_files.values())
    assert all(name in page.text for name in ODD_NAMES.values())
    assert ODD_NAMES["coat"] in page.plots[0]
    assert len(page.plots) >= 10
    assert page.n_pictures > 20
    assert pyplot.get_fignums() == windows


def test_study_of_features_under_a_flat_taxonomy(tmp_path):
    y = np.repeat([0, 1, 2], 6)
    X = np.random.default_rng(0).normal(size=(18, 2)) + 50 * y[:, None]
    flat = sv.Taxonomy.from_edges([(label, "all") for label in range(3)])
    write_study_report(sv.experiments.study(X, y, taxonomy=flat), tmp_path / "flat.html")
    page = Page(tmp_path / "flat.html")
    assert "untestable" in page.text
    assert "nan" not in page.text.split()
    assert page.n_pictures == 0


def test_evaluation_names_the_winner(tmp_path):
    result = replace(evaluation(), absent={"<i>": "no <pool>"}, notes=["caf\udce9.jpg"])
    write_evaluation_report(result, tmp_path / "pairs.html")
    page = Page(tmp_path / "pairs.html")
    winner = max(result.methods, key=lambda name: result.methods[name].auc)
    assert f"“{winner}” scores highest" in page.text
    assert all(
        f"{100 * m.auc:.1f}" in page.text and n in page.text for n, m in result.methods.items()
    )
    assert "<i>: no <pool>" in page.text
    assert (len(page.plots), page.n_pictures) == (2, 2 * len(result.mistakes))


def test_evaluation_in_which_nothing_ran(tmp_path):
    nothing = replace(evaluation(), methods={}, auc_by_k={}, mistakes=[])
    write_evaluation_report(nothing, tmp_path / "pairs.html")
    assert "No method could run" in Page(tmp_path / "pairs.html").text


def test_bad_paths_fail_early_and_lose_nothing(tmp_path):
    with pytest.raises(IsADirectoryError):
        check_report_path(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        check_report_path(tmp_path / "missing" / "report.html")
    (tmp_path / "synsets.csv").write_text("mine")
    with pytest.raises(FileExistsError):
        write_evaluation_report(evaluation(), tmp_path / "synsets.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_failed_write_keeps_the_older_report(tmp_path, monkeypatch):
    nothing = replace(evaluation(), methods={}, auc_by_k={}, mistakes=[])
    file, link = tmp_path / "old.html", tmp_path / "link.html"
    file.write_text("old")
    file.chmod(0o600)
    link.symlink_to(file)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", full_disk)
        write_evaluation_report(nothing, link)
    assert (file.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    write_evaluation_report(nothing, link)
    assert "No method could run" in Page(file).text
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o600)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install.*\[plot\]"):
        check_report_path(tmp_path / "report.html")

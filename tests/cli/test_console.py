import io
import sys

import pytest

from sklearn_semvis.cli import main
from sklearn_semvis.cli._console import format_table
from tests.pool.helpers import save


@pytest.fixture
def on_cp1252(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        streams = [io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            status = main(arguments)
        return status, "".join(stream.buffer.getvalue().decode("cp1252") for stream in streams)

    return run


def test_commands_on_a_windows_console(on_cp1252, tmp_path):
    paths, _ = save("写真", 24)
    (tmp_path / "写真/d").rename(tmp_path / "写真/猫")
    status, text = on_cp1252("compare", *paths[:2], "--method", "gist")
    assert status == 0 and "chi²" in text
    status, text = on_cp1252("pool", "build", "写真", "プール")
    assert status == 0 and r"\u30d7\u30fc\u30eb" in text
    assert on_cp1252("cache", "info", "プール")[0] == 0
    assert on_cp1252("evaluate", "写真", "--methods", "gist", "--draws", "1")[0] == 0
    status, text = on_cp1252("evaluate", "無い")
    assert status == 1 and r"\u7121\u3044" in text


def test_a_table_aligns_what_the_console_shows(on_cp1252, monkeypatch):
    def show(arguments):
        print(format_table(("ρ", "n"), [("猫", 1), ("café", 2)]), end="")

    monkeypatch.setattr("sklearn_semvis.cli._evaluate.run", show)
    lines = ["rho     n", "------  -", r"\u732b  1", "café    2"]
    assert on_cp1252("evaluate")[1].splitlines() == lines


def test_a_table_aligns_wide_and_combining_characters():
    rows = [("三毛猫", 1), ("cafe\u0301", 2), ("\u1100\u1161", 3), ("ｶ", 4)]
    lines = ["三毛猫  1", "cafe\u0301    2", "\u1100\u1161      3", "ｶ       4"]
    assert format_table(("Class", "n"), rows).splitlines() == ["Class   n", "------  -", *lines]

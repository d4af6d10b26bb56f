"""The code in the README and the manual runs."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A comment on the line before a block exempts it, and must say why.
BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?^```python\n((?s:.*?))^```", re.MULTILINE)


def runnable(page):
    return [code for exempt, code in BLOCK.findall(page.read_text("utf-8")) if not exempt]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if runnable(page)]


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    """The folders and files that the pages speak of."""
    folder = tmp_path_factory.mktemp("files")
    for name in ("airplanes", "butterfly", "elephant", "laptop", "pizza", "sunflower"):
        copy(sorted((data.caltech() / name).iterdir())[:8], folder / "photos" / name)
    for category in sorted((data.tiny_imagenet() / "train").iterdir())[::20]:
        copy(sorted((category / "images").iterdir())[:30], folder / "background" / category.name)
    for name, photo in zip("ab", sorted((data.caltech() / "dolphin").iterdir()), strict=False):
        shutil.copyfile(photo, folder / f"{name}.jpg")
    return folder


def copy(paths, folder):
    folder.mkdir(parents=True)
    for path in paths:
        shutil.copyfile(path, folder / path.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    namespace = {}
    for code in runnable(page):
        exec(compile(code, str(page), "exec"), namespace)

"""The code in the README and the manual runs, and their figures are the measured ones."""

import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sklearn_semvis.datasets import load_fashion_sample
from tests.networks import save_siglip

ROOT = Path(__file__).parents[1]
# A comment on the line before a block exempts it, and must say why.
BLOCK = re.compile(r"(<!-- not run: .+ -->\n+)?^```python\n((?s:.*?))^```", re.MULTILINE)


def runnable(page):
    return [code for exempt, code in BLOCK.findall(page.read_text("utf-8")) if not exempt]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if runnable(page)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The folders and files that the pages speak of, made from the embedded sample."""
    folder, sample = tmp_path_factory.mktemp("files"), load_fashion_sample()
    for name in ("bag", "coat", "dress", "sandal", "sneaker", "trouser"):
        save(sample.images[sample.target == name][:8], folder / "photos" / name)
    for name, wnid in sample.synsets.items():
        images = sample.background_images[sample.background_target == name]
        save(images[:12], folder / "background" / wnid)
    for name, image in zip("ab", sample.images[sample.target == "shirt"], strict=False):
        Image.fromarray(image).save(folder / f"{name}.jpg")
    return folder


def save(images, folder):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.jpg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, files, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    if page.name == "study.md":  # It puts every image through the network.
        sample = load_fashion_sample()
        sample.update(images=sample.images[:50], target=sample.target[:50])
        monkeypatch.setattr("sklearn_semvis.datasets.load_fashion_sample", lambda: sample)
    if page.name == "README.md":  # The real one is a large download.
        siglip = str(save_siglip(tmp_path / "siglip"))
        monkeypatch.setattr("sklearn_semvis.networks.DEFAULT_SIGLIP", siglip)
    namespace = {}
    try:
        for code in runnable(page):
            exec(compile(code, str(page), "exec"), namespace)
    except ConnectionError:
        request.getfixturevalue("dinov2")  # Skips the page if the model cannot be downloaded.
        raise


def test_each_measured_table_is_included_once():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    included = re.findall(r"\{include\} measured/(\S+)", manual)
    assert sorted(included) == sorted(table.name for table in ROOT.glob("docs/measured/*.md"))


def figures(page):
    """The numbers in the page's first table, by the names of their row and column."""
    table = re.search(r"(^\|.*\n)+", page.read_text("utf-8"), re.MULTILINE)[0]
    header, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    return {
        (row[0], column): cell
        for row in rows
        for column, cell in zip(header, row, strict=True)
        if cell[0].isdigit()
    }


def test_the_readme_repeats_the_measured_figures():
    shown = figures(ROOT / "README.md")
    sources = {
        "Mean AUC": ("choosing_domains", "Mean"),
        "Worst AUC": ("choosing_domains", "Worst"),
        "ms per image": ("choosing", "ms per image"),
    }
    methods = {method for method, _ in shown}
    assert methods
    for column, (table, source) in sources.items():
        measured = figures(ROOT / f"docs/measured/{table}.md")
        assert {m: shown[m, column] for m in methods} == {m: measured[m, source] for m in methods}

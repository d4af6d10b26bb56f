import json
import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis.cli._console import format_distance
from tests.networks import save_siglip
from tests.pool.helpers import save


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sorted(save(tmp_path / "photos", 12)[0])


def test_index_then_search(semvis, files, tmp_path):
    assert "12 images: 12 described" in semvis("index", "photos", "i", "--method", "gist").out
    (tmp_path / "photos" / "cut.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / files.pop()).unlink()
    said = semvis("index", "photos", "i").out
    assert "11 images: 0 described, 1 removed and 1 skipped" in said and "cut.jpg" in said
    summary = json.loads(semvis("index", "photos", "i", "--json").out)
    assert [entry["image"] for entry in summary["skipped"]] == [str(tmp_path / "photos/cut.jpg")]

    entries = json.loads(semvis("search", *files[:2], "--index", "i", "-k", 3, "--json").out)
    true = sv.image_distances(sv.recipes.make_method("gist").fit(files), files[:2], files)
    assert [entry["query"] for entry in entries] == files[:2]
    for entry, row in zip(entries, true, strict=True):
        assert [found["image"] for found in entry["results"]] == [
            files[n] for n in row.argsort()[:3]
        ]
        assert_allclose([found["distance"] for found in entry["results"]], sorted(row)[:3], 1e-4)
    table = semvis("search", files[0], "--index", "i", "-k", 99, "--rerank").out
    assert sorted(line.split(None, 1)[1] for line in table.splitlines()[2:]) == files


@pytest.mark.parametrize(
    ("header", "ending"), [("path", ""), ("", ""), ("path,label", ","), ("file;date;size", ";1;2")]
)
def test_a_table_needs_no_labels(semvis, files, tmp_path, header, ending):
    (tmp_path / "t.csv").write_text("\n".join([header, *(file + ending for file in files)]))
    semvis("index", "t.csv", "i", "--method", "color")
    assert sv.ImageIndex.open("i").paths == files


def test_the_default_model_is_outgrown_and_refitted(semvis, files, dinov2, tmp_path):
    semvis("index", "photos/a", "i", "--method", "deep-learned")
    save(tmp_path / "photos/a/more", 4, seed=1)
    assert "--refit" in semvis("index", "photos/a", "i").err
    refitted = semvis("index", "photos/a", "i", "--refit")
    assert "7 described" in refitted.out and "outgrown" not in refitted.err
    index = sv.ImageIndex.open("i")
    true = sv.DeepDistance().fit(index.paths).pairwise_distances(files[-2:], index.paths)
    assert_allclose(index.search(files[-2:])[0], list(map(sorted, true)), atol=1e-4)


def test_the_report_shows_thumbnails_and_keeps_names_as_text(semvis, files, tmp_path):
    query = (tmp_path / files[0]).rename(tmp_path / "photos" / "<b>&.png")
    semvis("index", "photos", "i", "--method", "color")
    (tmp_path / files[1]).unlink()
    semvis("search", query, files[2], "--index", "i", "-k", 12, "--report", "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert len(re.findall('<img src="data:image/jpeg', page)) == 24
    assert page.count("No picture") == 2
    assert "&lt;b&gt;&amp;.png" in page and "<b>&" not in page
    assert "c/<wbr>0002.png" in page and "re-ranked" not in page


def test_a_tables_other_columns_are_kept(semvis, files, tmp_path):
    (tmp_path / "t.csv").write_text(f"path,price\n{files[1]},3.50\n{files[0]},7")
    semvis("index", "t.csv", "i", "--method", "color")
    assert [hit.columns["price"] for hit in sv.ImageIndex.open("i").paths] == ["7", "3.50"]


def found(semvis, *arguments):
    """The results of each query."""
    entries = json.loads(semvis("search", "--index", "i", "--json", *arguments).out)
    return [entry["results"] for entry in entries]


def test_words_and_examples(semvis, files, tmp_path, monkeypatch):
    def images(*arguments):
        return [[hit["image"] for hit in results] for results in found(semvis, *arguments)]

    monkeypatch.setattr(
        "sklearn_semvis.networks.DEFAULT_SIGLIP", str(save_siglip(tmp_path / "siglip"))
    )
    semvis("index", "photos", "i", "--method", "color")
    assert "--text" in semvis("search", "--index", "i", "--text", "a cat", status=1).err
    assert "12 described" in semvis("index", "photos", "i", "--text").out
    index, texts = sv.ImageIndex.open("i"), ["a <i>cat", "dog"]
    both = images(files[0], "--text", texts[0], "--text", texts[1], "--report", "a.html")
    assert both == [*index.search(files[:1])[1].tolist(), *index.search_text(texts)[1].tolist()]
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "a &lt;i&gt;cat" in page and page.count("<img") == 31

    expected = [index.search_examples(files[:2], files[5:6], 12)[1].tolist()]
    assert images("--like", *files[:2], "--unlike", files[5], "-k", 99) == expected
    assert (
        images(files[0], "--like", files[1], "--unlike", files[5], "--report", "a.html") == expected
    )
    page = (tmp_path / "a.html").read_text("utf-8")
    assert (page.count(">Like<"), page.count(">Unlike<"), page.count("<img")) == (2, 1, 12)
    for wrong in (), ("--unlike", files[0]), ("--text", "dog", "--like", files[0]):
        assert "--like" in semvis("search", "--index", "i", *wrong, status=1).err


def test_among_a_pattern(semvis, files, tmp_path):
    (tmp_path / "photos/d").rename(tmp_path / "photos/[d]")
    files[9:] = [file.replace("/d/", "/[d]/") for file in files[9:]]
    semvis("index", "photos", "i", "--method", "color")
    for pattern, expected in [
        ("b/*", files[3:6]),
        ("b/", files[3:6]),
        ("photos/b", files[3:6]),
        (tmp_path / "*/b/*.png", files[3:6]),
        ("**/[ab]/*", files[:6]),
        ("[d]", files[9:]),
        ("000[01].png", [files[0], files[3]]),
    ]:
        [results] = found(semvis, files[0], "--among", pattern)
        assert sorted(hit["image"] for hit in results) == sorted(expected), pattern
    assert "matches" in semvis("search", files[0], "--index", "i", "--among", "e/*", status=1).err


def test_boxes_and_columns_come_back_and_a_filtered_table_is_a_filter(semvis, files, tmp_path):
    header = "file;xmin;ymin;xmax;ymax;price"
    rows = ["photos/a/0000.png;0;0;8;8;3,50", "photos/a/0000.png;4;4;16;12;<b>7"]
    rows += ["photos/b/0001.png;0;0;9;9;=1+1", "photos/b/0001.png;1;1;9;9;"]
    (tmp_path / "boxes.csv").write_text("\n".join([header, *rows]))
    semvis("index", "boxes.csv", "i", "--method", "color")
    [results] = found(semvis, files[0], "--report", "a.html")
    hits = {hit["columns"]["price"]: (hit["image"], hit["box"]) for hit in results}
    assert len(hits) == 4 and hits["<b>7"] == (files[0], [4, 4, 16, 12])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "&lt;b&gt;7" in page and "Box 4, 4, 16, 12" in page and "xmin" not in page
    assert "0000.png (4, 4, 16, 12)" in semvis("search", files[0], "--index", "i").out

    (tmp_path / "elsewhere").mkdir()
    table, search = tmp_path / "elsewhere/some.csv", (files[0], "--index", tmp_path / "i", "--json")
    os.chdir(table.parent)
    for lines, prices in [
        ([header, *rows[1:3]], {"<b>7", "=1+1"}),
        ([header, *rows[:3], "photos/c/0002.png;0;0;9;9;5"], {"3,50", "<b>7", "=1+1"}),
        (["file", "a/0000.png"], {"3,50", "<b>7"}),
    ]:
        table.write_text("\r\n".join(lines), "utf-8-sig")
        [entry] = json.loads(semvis("search", *search, "--among", table).out)
        assert {hit["columns"]["price"] for hit in entry["results"]} == prices


def test_a_folder_of_queries(semvis, files, tmp_path):
    semvis("index", "photos", "i", "--method", "color")
    entries = json.loads(semvis("search", "photos/b", files[0], "--index", "i", "--json").out)
    assert [entry["results"][0]["image"] for entry in entries] == [*files[3:6], files[0]]
    (tmp_path / "photos/b/cut.jpg").write_bytes(b"\xff\xd8")
    skipping = semvis("search", "photos/b", files[0], "--index", "i", "--json")
    assert json.loads(skipping.out) == entries and "Skipped 1 of 4" in skipping.err
    assert "cut.jpg" in semvis("search", "photos/b/cut.jpg", "--index", "i", status=1).err
    assert "no images in i" in semvis("search", "i", "--index", "i", status=1).err


def test_dropping_most_images_takes_force(semvis, files, tmp_path):
    semvis("index", "photos", "i", "--method", "color")
    (tmp_path / "few.csv").write_text("\n".join(files[:2]))
    assert "--force" in semvis("index", "few.csv", "i", status=1).err
    assert len(sv.ImageIndex.open("i")) == 12
    assert "holds 2 images" in semvis("index", "few.csv", "i", "--force").out


def test_mistakes_get_a_message(semvis, files, tmp_path):
    semvis("index", "photos", "i", "--method", "color")
    for arguments, message in [
        (("index", "absent", "new"), "no folder"),
        (("index", "photos", "i", "--method", "gist"), "--refit"),
        (("index", "photos", "i", "--refit"), "--method"),
        (("search", files[0], "--index", "photos"), "no index"),
        (("search", "absent.png", "--index", "i"), "absent.png"),
        (("search", files[0], "--index", "i", "-k", 0), "at least 1"),
    ]:
        assert message in semvis(*arguments, status=1).err
    assert not (tmp_path / "new").exists()


def test_a_query_takes_the_range_that_its_error_advises(semvis, files):
    pixels = sv.images.read_image(files[3], grey=True)
    Image.fromarray(np.rint(pixels * (4095 / 255)).astype(np.uint16)).save("deep.png")
    semvis("index", "photos", "i", "--method", "gist")
    search, advice = ("search", "deep.png", "--index", "i"), ("--value-range", 0, 4095)
    assert "--value-range 0" in semvis(*search, status=1).err
    nearest = semvis(*search, *advice, "--report", "a.html").out.splitlines()[2]
    assert nearest.endswith(files[3])
    semvis("index", "photos", "j", "--method", "gist", "--value-range", 0, 255)
    assert "its own --value-range" in semvis(*search[:-1], "j", *advice, status=1).err


def test_rounding_error_is_no_distance():
    assert list(map(format_distance, [5.609e-11, -1e-9, 0.012344])) == ["0", "0", "0.01234"]


@pytest.mark.parametrize("pattern", ["b/", "./b", "./b/"])
def test_a_path_to_a_folder_leaves_out_others_of_its_name(semvis, files, tmp_path, pattern):
    (tmp_path / "photos/d").rename(tmp_path / "photos/a/b")
    semvis("index", "photos", "i", "--method", "color")
    [results] = found(semvis, files[0], "--among", pattern)
    assert sorted(hit["image"] for hit in results) == files[3:6]

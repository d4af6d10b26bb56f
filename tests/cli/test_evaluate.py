import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis.cli._console import format_table


def write_folder(root, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / label / f"{number}.png")
    return str(root)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, data = tmp_path_factory.mktemp("cli"), sv.datasets.load_fashion_sample()
    labels = [label.replace("/", " ") for label in data.target[::3]]
    wnids = [data.synsets[label] for label in data.background_target[::9]]
    return {
        "photos": write_folder(root / "photos", data.images[::3], labels),
        "wnids": write_folder(root / "wnids", data.background_images[::9], wnids),
        "skus": write_folder(root / "skus", data.background_images[::9], [f"x{w}" for w in wnids]),
    }


def test_the_demo(semvis):
    methods = json.loads(semvis("evaluate", "--json").out)["methods"]
    assert 0.85 < methods["gist"]["auc"] < 0.95 < methods["imagenet-ch"]["auc"]
    table = semvis("evaluate", "--methods", "gist").out
    assert f"{100 * methods['gist']['auc']:.1f}" in table
    assert "easier than the paper's protocol" in table


def test_every_row(semvis, folders, tmp_path):
    arguments = ["--background", folders["wnids"], "--draws", 1, "--report", tmp_path / "r.html"]
    result = json.loads(semvis("evaluate", folders["photos"], *arguments, "--json").out)
    assert set(result["methods"]) == {
        name for name in sv.recipes.METHODS if not name.startswith(("deep", "imagenet-21k"))
    }
    for scores in result["methods"].values():
        assert 0.5 < scores["accuracy_at_eer"] < scores["auc"] < scores["auc_interval"][1]
    assert "imagenet-ch" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("command", [("evaluate", "--methods"), ("study", "--descriptor")])
def test_the_device_reaches_the_network(semvis, dinov2, command):
    pytest.importorskip("torch")
    assert "device='abacus'" in semvis(*command, "deep", "--device", "abacus", status=1).err


def test_the_papers_settings():
    pool = sv.BackgroundPool.from_features([[i] for i in range(500)], [0, 1] * 250)
    make = sv.recipes.make_method
    assert make("imagenet-ch", pool, paper=True).n_neighbors == 400
    small = sv.BackgroundPool.from_features([[i] for i in range(400)], [0, 1] * 200)
    assert make("imagenet-ch", small, paper=True).n_neighbors == "auto"
    assert not make("gist-learned", paper=True)[-1].positive
    words = make("bovw", paper=True)[0]
    assert (words.local_features, words.n_words) == ("surf", 2000)


def test_absent_rows_say_why(semvis, folders):
    common = ["evaluate", folders["photos"], "--methods", "gist,imagenet-jc"]
    assert "imagenet-jc is absent: it needs a background pool" in semvis(*common).out
    assert "WordNet concept" in semvis(*common, "--background", folders["skus"]).out


def test_a_pool_that_came_without_its_images(semvis, folders, tmp_path):
    background = shutil.copytree(folders["skus"], tmp_path / "background")
    semvis("pool", "build", background, tmp_path / "pool")
    shutil.rmtree(background)
    option = ["--background", tmp_path / "pool"]
    methods = ["--methods", "imagenet-ch,combined,best", "--json"]
    result = json.loads(semvis("evaluate", folders["photos"], *option, *methods).out)
    assert (list(result["methods"]), list(result["absent"])) == (
        ["imagenet-ch"],
        ["combined", "best"],
    )
    pair = sorted(Path(folders["photos"]).glob("*/*"))[:2]
    assert "Method: imagenet-ch" in semvis("compare", *pair, *option).out
    assert "No verdict" in semvis("compare", *pair, *option, "--method", "gist").out


def test_a_background_folder_with_no_cache_to_write_to(semvis, folders, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE", os.devnull)
    arguments = ["--background", folders["skus"], "--methods", "imagenet-ch"]
    assert "Pool: 300 images" in semvis("evaluate", folders["photos"], *arguments).out


def test_a_corrupt_file_is_skipped_and_named(semvis, folders, tmp_path, monkeypatch):
    photos = shutil.copytree(folders["wnids"], tmp_path / "photos")
    (next(photos.iterdir()) / "broken.jpg").write_bytes(b"not an image")
    options = ["--methods", "gist", "--per-class", 99, "--draws", 1, "--json"]
    out, err = semvis("evaluate", photos, *options)
    clean = json.loads(semvis("evaluate", folders["wnids"], *options).out)
    assert json.loads(out)["methods"] == clean["methods"]
    assert "Skipped 1 of 301" in err and "broken.jpg" in err
    assert "broken.jpg" in json.loads(out)["notes"][-1]
    quick = partial(sv.experiments.study, descriptors=(), measures=["gist"])
    monkeypatch.setattr(sv.experiments, "study", quick)
    studied = json.loads(semvis("study", photos, "--descriptor", "gist", "--json").out)
    assert studied["n_images"] == 300 and "broken.jpg" in studied["notes"][-1]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_serves_wherever_class_folders_do(semvis, folders, tmp_path, kind):
    def table(name, column="label"):
        data, path = sv.datasets.load_dataset(folders[name]), tmp_path / f"{name}.{kind}"
        records = [{"bytes": Path(file).read_bytes(), "path": None} for file in data.images]
        images = data.images if kind == "csv" else records
        frame = pd.DataFrame({"image": images, "size": 28, column: data.target})
        getattr(frame, f"to_{kind}")(path)
        return path

    options = ["--methods", "imagenet-ch", "--draws", 1, "--json", "--background"]
    expected = semvis("evaluate", folders["photos"], *options, folders["skus"]).out
    photos = [table("photos", "garment"), "--label-column", "garment"]
    assert semvis("evaluate", *photos, *options, table("skus")).out == expected
    semvis("pool", "build", table("skus"), tmp_path / "pool")
    assert semvis("evaluate", *photos, *options, tmp_path / "pool").out == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "nowhere"], "nowhere"),
        (["evaluate", "--background", "nowhere"], "nowhere"),
        (["evaluate", "--methods", "gits"], "no method 'gits'"),
        (["evaluate", "--draws", "0"], "draws"),
        (["evaluate", "--seed", "-1"], "seed"),
        (["compare", "nowhere.jpg", "b.jpg"], "nowhere.jpg"),
    ],
)
def test_bad_input_is_one_line(semvis, arguments, message):
    out, err = semvis(*arguments, status=1)
    assert not out
    assert len(err.splitlines()) == 1
    assert message in err


@pytest.mark.parametrize("method", [None, "gist", "imagenet-ch", "imagenet-jc"])
def test_compare(semvis, folders, method):
    a, b = (
        next(Path(folders["photos"]).glob(f"{name}*/*")) for name in ("[Tt]rouser", "[Ss]neaker")
    )
    options = ["--background", folders["wnids"], *(["--method", method] if method else [])]
    different = semvis("compare", a, b, *options, "--prior", 0.2).out
    assert f"Method: {method or 'best'}" in different
    assert "Verdict: different categories" in different
    assert "wrong on" in different
    assert method == "gist" or "trouser" in different.split("Kept apart by")[1]
    assert "Verdict: same category" in semvis("compare", a, a, *options).out


@pytest.mark.parametrize("command", ["evaluate", "study", "pool build"])
def test_a_folder_without_labels_is_refused_where_they_are_needed(semvis, tmp_path, command):
    Image.new("L", (32, 32)).save(tmp_path / "a.png")
    pool = [tmp_path / "pool"] * command.startswith("pool")
    assert "no class folders" in semvis(*command.split(), tmp_path, *pool, status=1).err


def test_compare_without_a_background(semvis, folders):
    a, b = sorted(Path(folders["photos"]).glob("*/*"))[:2]
    expected = sv.pairwise.pairwise_distances(sv.GISTTransformer().transform([a, b]), metric="chi2")
    assert (
        f"Distance: {expected[0, 1]:.4g}\nNo verdict"
        in semvis("compare", a, b, "--method", "gist").out
    )


def test_users_text_stays_text():
    assert format_table(["name"], [["a\n\x1b[31m"]]).splitlines()[2] == r"a\n\x1b[31m"


def test_heavy_imports_wait_for_first_use():
    code = (
        "import sys, sklearn_semvis as sv, sklearn_semvis.cli; sv.ImageNetDistance, sv.Taxonomy;"
        "print(*{'nltk', 'pynndescent', 'matplotlib', 'torch', 'dask'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    # A file in a folder's place stops root from writing, where permissions would not.
    package = tmp_path / "sklearn_semvis"
    shutil.copytree(Path(sv.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    code = (
        "from sklearn_semvis.pairwise import *; print(paired_distances([[1]],[[3]],metric='chi2'))"
    )
    command = [sys.executable, "-c", code]
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=os.environ | nowhere).strip() == b"[1.]"
    )

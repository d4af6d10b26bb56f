import json
import socket
import tarfile

import pytest

from sklearn_semvis import BackgroundPool
from sklearn_semvis.cli import _cluster, main
from tests.pool.helpers import Thumbnail, pictures, save


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("photos", 12)


def test_build_then_info(tmp_path, capsys):
    (tmp_path / "photos" / "a" / "bad\x1b[2J{0}.jpg").write_text("not an image")
    assert main(["pool", "build", "photos", "pool"]) == 0
    built = capsys.readouterr().out
    assert "Images       12\n" in built and "1 unreadable" in built and "GISTTransformer" in built
    assert "bad" in built and "\x1b" not in built
    assert main(["pool", "info", "pool"]) == 0
    assert capsys.readouterr().out == built
    assert main(["pool", "info", "pool", "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["n_images"], info["n_classes"], info["n_features"]) == (12, 4, 960)
    assert len(info["skipped"]) == 1


def test_build_from_an_archive():
    with tarfile.open("photos.tar", "w") as archive:
        archive.add("photos")
    assert main(["pool", "build", "photos.tar", "pool", "--descriptor", "color"]) == 0
    pool = BackgroundPool.open("pool")
    assert (pool.n_features, pool.labels.tolist()) == (512, sorted("abcd" * 3))


def test_info_names_a_users_extractor(capsys):
    BackgroundPool.build(*pictures(4), extractor=Thumbnail(), path="pool")
    assert main(["pool", "info", "pool"]) == 0
    assert "Thumbnail (not built in" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "photos", "photos"], "holds other files"),
        (["build", "nowhere", "pool"], "nowhere"),
        (["build", "photos/a/0000.png", "pool"], "not an uncompressed tar"),
        (["info", "photos"], "no pool at"),
        (["info", "photos/a/0000.png"], "no pool at"),
    ],
)
def test_bad_input_is_one_line(capsys, tmp_path, arguments, message):
    assert main(["pool", *arguments]) == 1
    output = capsys.readouterr()
    assert output.out == "" and output.err.count("\n") == 1 and message in output.err
    assert not (tmp_path / "pool").exists()


def test_an_absent_scheduler_is_one_line(capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(_cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:  # Our own port, on which nothing listens.
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(["pool", "build", "photos", "pool", "--scheduler", address]) == 1
    error = capsys.readouterr().err
    assert error.count("\n") == 1 and "dask scheduler" in error

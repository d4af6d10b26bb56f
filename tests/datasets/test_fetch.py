import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image

from sklearn_semvis.datasets import (
    _download,
    _fetch,
    fetch_caltech101,
    fetch_cifar100,
    fetch_tiny_imagenet,
)


def jpeg():
    buffer = io.BytesIO()
    Image.new("RGB", (64, 64)).save(buffer, format="JPEG")
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    """A string in place of bytes makes a link to it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PHOTOS = tarred({f"101_ObjectCategories/{name}/1.jpg": jpeg() for name in ["ant", "bass"]})
ARCHIVES = {
    "CALTECH101": zipped({"caltech-101/101_ObjectCategories.tar.gz": PHOTOS, "__MACOSX/._a": b""}),
    "TINY_IMAGENET": zipped(
        {
            "tiny-imagenet-200/train/n01443537/images/a.JPEG": jpeg(),
            "tiny-imagenet-200/train/n01443537/n01443537_boxes.txt": b"a.JPEG\t1\t2\t3\t4\n",
        }
    ),
    "CIFAR100": tarred(
        {
            "cifar-100-binary/test.bin": bytes([0, 1]) + bytes(3072),
            "cifar-100-binary/train.bin": bytes(2 * 3074),
            "cifar-100-binary/fine_label_names.txt": b"apple\nbaby\n",
            "cifar-100-binary/coarse_label_names.txt": b"any\n",
        }
    ),
}


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stand-ins on loopback for all three addresses, so that no test here can reach a real one."""
    served = tmp_path / "served"
    served.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            self.server.requests.append(self.path)
            fault = self.server.faults.pop(0) if self.server.faults else None
            asked = self.headers["Range"] if self.server.resumes else None
            if fault is None and asked is None:
                return super().do_GET()
            start = int(asked.removeprefix("bytes=").removesuffix("-")) if asked else 0
            self.server.starts.append(start)
            rest = (served / self.path[1:]).read_bytes()[start:]
            if fault == "busy" or not rest:
                return self.send_error(503 if rest else 416)
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", str(len(rest)))
            self.end_headers()
            return self.wfile.write(rest[:20] if fault == "drop" else rest)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as httpd:
        httpd.requests, httpd.folder = [], served
        httpd.faults, httpd.starts, httpd.resumes = [], [], True
        monkeypatch.setattr(_download, "PAUSE_SECONDS", (0,) * 4)
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        for constant, content in ARCHIVES.items():
            remote = getattr(_fetch, constant)
            name = remote.url.rsplit("/", 1)[1]
            (served / name).write_bytes(content)
            local = remote._replace(url=f"{httpd.url}/{name}", md5=hashlib.md5(content).hexdigest())
            monkeypatch.setattr(_fetch, constant, local)
        monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize(
    ("fetch", "target"),
    [
        (fetch_caltech101, ["ant", "bass"]),
        (fetch_tiny_imagenet, ["n01443537"]),
        (fetch_cifar100, ["baby"]),
        (partial(fetch_cifar100, split="train"), ["apple", "apple"]),
    ],
)
def test_downloads_once(server, fetch, target):
    with pytest.raises(OSError, match="download_if_missing"):
        fetch(download_if_missing=False)
    assert fetch().target.tolist() == target
    assert fetch(download_if_missing=False).target.tolist() == target
    assert len(server.requests) == 1


def test_a_download_goes_on_for_as_long_as_it_gains(server):
    server.faults = ["busy", *["drop"] * 6, "busy"]
    assert fetch_cifar100().target.tolist() == ["baby"]
    assert server.starts == [0, 0, 20, 40, 60, 80, 100, 120, 120]


def test_a_server_that_cannot_resume(server):
    server.faults, server.resumes = ["drop"] * 7, False
    with pytest.raises(OSError, match="bytes early"):
        fetch_cifar100()
    assert fetch_cifar100().target.tolist() == ["baby"]


@pytest.mark.parametrize(
    "kept", [None, b"other bytes", ARCHIVES["CIFAR100"], bytes(9999)], ids=range(4)
)
def test_a_later_call_resumes_unless_the_part_is_wrong(server, tmp_path, kept):
    server.faults = ["drop", *["busy"] * 4]
    with pytest.raises(OSError, match=r"503.*resumes"):
        fetch_cifar100()
    if kept:
        next(tmp_path.rglob("*.partial")).write_bytes(kept)
    assert fetch_cifar100().target.tolist() == ["baby"]
    assert server.starts[-1] == (len(kept) if kept else 20)
    assert not list(tmp_path.rglob("*.partial"))


def test_boxes_and_synsets_come_along():
    assert fetch_tiny_imagenet().boxes.tolist() == [[1, 2, 4, 5]]
    assert fetch_cifar100().synsets["baby"] == "n09827683"


def test_a_bad_download_is_not_kept_and_a_mirror_helps(server):
    (server.folder / "mirror").write_bytes(ARCHIVES["CALTECH101"])
    (server.folder / "caltech-101.zip").write_bytes(ARCHIVES["CALTECH101"][:-1])
    with pytest.raises(OSError, match=r"MD5.*source"):
        fetch_caltech101()
    with pytest.raises(OSError, match="404"):
        fetch_caltech101(source=f"{server.url}/missing.zip")
    assert len(fetch_caltech101(source=f"{server.url}/mirror").images) == 2


def test_local_copies_need_no_download(server, tmp_path):
    archive = server.folder / "caltech-101.zip"
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(tmp_path / "unzipped")
    first = fetch_caltech101(source=archive, data_home=tmp_path / "home")
    assert first.images[0].startswith(str(tmp_path / "home"))
    assert fetch_caltech101(source=tmp_path / "unzipped").target.tolist() == ["ant", "bass"]
    (tmp_path / "download").write_bytes(archive.read_bytes())
    assert fetch_caltech101(source=tmp_path / "download").target.tolist() == ["ant", "bass"]
    with pytest.raises(FileNotFoundError, match="binary version"):
        fetch_cifar100(source=archive)
    assert server.requests == []
    assert archive.exists()


def test_a_wrong_split_is_refused_before_any_download(server):
    with pytest.raises(ValueError, match="split"):
        fetch_tiny_imagenet(split="test")
    assert server.requests == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped({"../escaped": b"x"}), "outside"),
        ("a.tgz", tarred({"ok": b"x", "../escaped": b"x"}), "outside"),
        ("a.tgz", tarred({"link": ".."}), "link"),
        ("a.tgz", PHOTOS[:200], "damaged"),
        ("a.zip", b"not an archive", "damaged"),
    ],
    ids=["zip escape", "tar escape", "link", "truncated", "text"],
)
def test_bad_archives_leave_nothing_behind(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fetch_caltech101(source=tmp_path / name)
    left = (tmp_path / "cache/datasets/caltech101").iterdir()
    assert [path for path in left if path.suffix != ".lock"] == []

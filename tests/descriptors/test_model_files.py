"""Finding and downloading models, with a small server on this machine as the hub."""

import errno
import hashlib
import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, hf_api, hf_hub_download
from numpy.testing import assert_array_equal

from sklearn_semvis import EmbeddingTransformer
from sklearn_semvis.networks import _files
from tests.networks import python, save_dinov2, save_siglip

IMAGES = [np.eye(9)]
SCRIPT = """
import sys, time, numpy as np, huggingface_hub.constants, sklearn_semvis as sv
for name in sys.argv[1:]:
    try:
        print(sv.EmbeddingTransformer(name).transform([np.eye(9)]).shape)
    except OSError as error:
        print(repr(error))
"""


class Hub(BaseHTTPRequestHandler):
    """Serves the one model our/tiny, whose main is its latest commit."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.command, self.path, self.headers["User-Agent"]))
        if "/busy/" in self.path or server.is_down:
            return self.close_connection  # No answer, as with no network.
        commit = next((c for c in server.commits if c in self.path), list(server.commits)[-1])
        files = server.commits[commit]
        siblings = [{"rfilename": name} for name in files]
        listing = json.dumps({"id": "our/tiny", "sha": commit, "siblings": siblings}).encode()
        body = files.get(self.path.rpartition("/")[2], listing)
        refusals = next((codes for part, codes in server.refusals if part in self.path), None)
        status = refusals.pop() if refusals else 200 if "our/tiny" in self.path else 404
        self.send_response(status)
        self.send_header("X-Error-Code", "RepoNotFound" if status == 404 else "")
        self.send_header("Retry-After", "7")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_POST = do_GET


def commit(hub, folder, **more):
    name = str(len(hub.commits) + 1) * 40
    hub.commits[name] = {file.name: file.read_bytes() for file in folder.iterdir()} | more
    return name


@pytest.fixture
def hub(tiny_dinov2, tmp_path, monkeypatch):
    """The server, to which the hub's client in this process turns, with an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.commits, server.refusals, server.is_down = [], {}, [], False
        server.address, server.waits = f"http://127.0.0.1:{server.server_port}", []
        commit(server, tiny_dinov2, **{"pytorch_model.bin": b"The same in another format."})
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(hf_api.api, "endpoint", server.address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", server.waits.append)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_model_is_downloaded_once_and_no_usage_is_reported(hub, tmp_path):
    environment = {"HF_ENDPOINT": hub.address, "HF_HOME": tmp_path} | dict.fromkeys(
        ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_TOKEN"]
    )
    names = ["our/tiny", "our/tiny", "no/such", "busy/hub", "./no/folder"]
    first, again, unknown, offline, folder = python(SCRIPT, *names, **environment).splitlines()
    assert first == again == "(1, 16)"
    assert "the hub has no such model" in unknown and "no such folder" in folder
    assert offline.startswith("ConnectionError") and "hf download busy/hub --local-dir" in offline

    paths = [path for method, path, _ in hub.requests if method == "GET"]
    assert sum("busy" in path for path in paths) == 1  # It gives up without retrying.
    assert sum(path == "/api/models/our/tiny" for path in paths) == 1
    fetched = sorted(path.rpartition("/")[2] for path in paths if "/resolve/" in path)
    assert fetched == ["config.json", "model.safetensors", "preprocessor_config.json"]
    for _, path, agent in hub.requests:
        assert any(name in path for name in names) and "torch" not in agent


def test_the_size_is_stated_before_the_download(hub, tiny_dinov2, capsys):
    commit(hub, tiny_dinov2, **{"model.safetensors": bytes(3 * 10**6)})
    hub.refusals = [("model.safetensors", [403] * 9 + [200])]  # Only the size is given out.
    with pytest.raises(OSError):
        EmbeddingTransformer("our/tiny").fit(IMAGES)
    assert "Downloading our/tiny (3 MB)" in capsys.readouterr().err


def test_a_commit_that_changes_only_the_readme_leaves_the_model_usable_offline(hub, tiny_dinov2):
    rows = EmbeddingTransformer("our/tiny").transform(IMAGES)
    commit(hub, tiny_dinov2, **{"README.md": b"New words."})
    for name in ("README.md", "config.json"):  # As another program would, which moves main.
        hf_hub_download("our/tiny", name)
    hub.is_down = True
    assert_array_equal(EmbeddingTransformer("our/tiny").transform(IMAGES), rows)


def test_a_fitted_model_keeps_its_weights_when_the_hub_has_new_ones(hub, tmp_path, monkeypatch):
    fitted = EmbeddingTransformer("our/tiny").fit(IMAGES)
    rows = fitted.transform(IMAGES)
    assert fitted.revision_ == "1" * 40
    commit(hub, save_dinov2(tmp_path / "new", seed=1))
    for name in hub.commits["2" * 40]:
        hf_hub_download("our/tiny", name)
    hub.is_down = True
    assert not np.allclose(EmbeddingTransformer("our/tiny").transform(IMAGES), rows)
    assert_array_equal(fitted.transform(IMAGES), rows)
    older = EmbeddingTransformer("our/tiny")
    older.checksum_ = fitted.checksum_  # Indexes and pools of format 1 hold no more.
    assert_array_equal(older.transform(IMAGES), rows)

    hub.is_down = False
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine"))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(IMAGES), rows)


def test_a_default_model_is_its_pinned_revision(hub, tiny_dinov2, tmp_path, monkeypatch):
    pin = "1" * 40, EmbeddingTransformer(tiny_dinov2).checksum()
    monkeypatch.setitem(_files._PINNED, "our/tiny", pin)
    for name in hub.commits[commit(hub, save_dinov2(tmp_path / "new", seed=1))]:
        hf_hub_download("our/tiny", name)
    fitted = EmbeddingTransformer("our/tiny").fit(IMAGES)
    assert (fitted.revision_, fitted.checksum_) == pin


def test_the_default_model_has_its_pinned_checksum(dinov2):
    assert EmbeddingTransformer().checksum() == _files._PINNED[dinov2][1]


def test_the_tokenizer_is_fetched_where_only_images_were_described(hub, tmp_path):
    for name in hub.commits[commit(hub, save_siglip(tmp_path / "siglip"))]:
        if name != "tokenizer.json":
            hf_hub_download("our/tiny", name)
    assert EmbeddingTransformer("our/tiny").transform_text(["a cat"]).shape == (1, 16)


@pytest.mark.parametrize("part", ["/api/", "model.safetensors"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(hub, part, status):
    hub.refusals = [(part, [status] * 3)]
    assert EmbeddingTransformer("our/tiny").transform(IMAGES).shape == (1, 16)
    assert hub.waits and (part != "/api/" or hub.waits == [7] * 3)


def test_a_hub_that_stays_busy_is_given_up_on(hub):
    hub.refusals = [("/api/", [503] * 99)]
    with pytest.raises(ConnectionError, match="503"):
        EmbeddingTransformer("our/tiny").fit(IMAGES)
    assert len(hub.requests) == 6


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS, errno.ENOSPC])
def test_an_unwritable_cache_is_named(hub, monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, "No way")

    monkeypatch.setattr("os.makedirs", refuse)  # Permissions would not stop root.
    with pytest.raises(OSError, match=r"cannot be saved in .*hub.*No way.*HF_HOME") as caught:
        EmbeddingTransformer("our/tiny").fit(IMAGES)
    assert "internet" not in str(caught.value)


def test_onnx_runtimes_reports_are_off_before_it_loads(tiny_dinov2, tmp_path):
    script = """
import os, sys, numpy as np, sklearn_semvis as sv

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"], flush=True)
        if os.environ["ORT_DISABLE_TELEMETRY"] != "1":
            os._exit(1)

sys.addaudithook(watch)
sv.DeepDistance(model=sys.argv[1]).fit([np.eye(9), np.eye(8)]).transform([np.eye(7)])
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
    assert python(script, tiny_dinov2, ORT_DISABLE_TELEMETRY="0", **home).split() == ["1", "[]"]
    assert not list(tmp_path.iterdir())  # With reports on, it keeps a device identifier there.


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("config.json", None, "no config.json"),
        ("config.json", b"{", "config.json is damaged"),
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs", "header"),
    ],
)
def test_a_broken_folder_is_named_with_its_fault(tmp_path, name, content, cause):
    (save_dinov2(tmp_path) / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(OSError, match=f"Cannot load .*{tmp_path.name}.*{cause}"):
        EmbeddingTransformer(tmp_path).fit(["a.jpg"])

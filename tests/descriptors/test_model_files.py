"""Finding and downloading models, with a small server on this machine as the hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sklearn_semvis import EmbeddingTransformer
from tests.networks import python, save_dinov2

COMMIT = "1" * 40
SCRIPT = """
import sys, time, numpy as np, huggingface_hub.constants, sklearn_semvis as sv
for name in sys.argv[1:]:
    try:
        print(sv.EmbeddingTransformer(name, device="cpu").transform([np.eye(9)]).shape)
    except OSError as error:
        print(repr(error))
"""


@pytest.fixture
def hub(tiny_dinov2):
    files = {file.name: file.read_bytes() for file in tiny_dinov2.iterdir()}
    files["pytorch_model.bin"] = b"The same weights in another format."

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.command, self.path, self.headers["User-Agent"]))
            if "/busy/" in self.path:
                return self.close_connection  # No answer, as with no network.
            siblings = [{"rfilename": name} for name in files]
            listing = json.dumps({"id": "our/tiny", "sha": COMMIT, "siblings": siblings}).encode()
            body = files.get(self.path.rpartition("/")[2], listing)
            self.send_response(200 if "our/tiny" in self.path else 404)
            self.send_header("X-Error-Code", "" if "our/tiny" in self.path else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_model_is_downloaded_once_and_no_usage_is_reported(hub, tmp_path):
    environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": tmp_path,
        "no_proxy": "127.0.0.1",
    } | dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_TOKEN"])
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
        EmbeddingTransformer(tmp_path, device="cpu").fit(["a.jpg"])

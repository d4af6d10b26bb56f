"""Where a network runs, and in what precision. A GPU's code runs here on PyTorch's CPU."""

import multiprocessing
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save_file

from sklearn_semvis import EmbeddingTransformer
from sklearn_semvis._utils import _device, content_key
from sklearn_semvis.descriptors import LayerTransformer, from_plain, to_plain
from sklearn_semvis.images import UnreadableImageError
from sklearn_semvis.networks import Network, _network, _patches, model_files
from tests.images.forms import picture
from tests.networks import python, save_dinov2, save_siglip, save_timm_vit, without_int8

# Even grids of different sizes, which a batch has to pad, and fine grids within coarse ones.
IMAGES = [picture(9 + 9 * seed, 90 - 7 * seed, seed) for seed in range(10)]
FAMILIES = [save_dinov2, save_siglip, save_timm_vit]
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def gpu(torch, monkeypatch):
    """PyTorch's second name for the CPU passes for a GPU."""
    monkeypatch.setattr(_network, "default_gpu", lambda: "cpu:0")


@pytest.fixture
def no_onnx_runtime(monkeypatch):
    monkeypatch.setattr(_network, "_onnxruntime", lambda: None)
    monkeypatch.setattr(_network, "_int8_is_right", _network._int8_is_right.__wrapped__)


@pytest.mark.parametrize("device", ["cpu", None])
@pytest.mark.parametrize("save", FAMILIES)
def test_pytorch_and_numpy_give_the_rows_of_onnx_runtime(save, device, tmp_path, request):
    def results(**options):
        networks = [Network(files, each, n_patches=100, **options) for each in outputs]
        return [each.describe(IMAGES) for each in networks[:2]] + [networks[2].tokens(IMAGES[1])]

    files, outputs = model_files(save(tmp_path)), ("pooled", "layers", "tokens")
    expected = results(precision="float32")
    request.getfixturevalue("torch" if device else "no_onnx_runtime")
    for ours, theirs in zip(results(device=device), expected, strict=True):
        assert ours.dtype == np.float32 and not np.array_equal(ours, theirs)
        assert_allclose(ours, theirs, atol=2e-4)


def test_a_gpu_is_taken_and_runs_in_half_precision(tiny_dinov2, gpu, monkeypatch):
    fitted = LayerTransformer(tiny_dinov2).fit(IMAGES)
    half = fitted.transform(IMAGES)
    assert fitted.precision_ == "float16"
    monkeypatch.setattr(_network, "default_gpu", lambda: None)
    full = LayerTransformer(tiny_dinov2, precision="float32").transform(IMAGES)
    assert 1e-5 < np.abs(half - full).max() < 0.02
    assert_array_equal(fitted.transform(IMAGES), full)  # Never int8, and not the GPU's cached rows.


def test_a_model_that_overflows_half_precision_gets_float32(gpu, tmp_path):
    weights = load_file(file := save_dinov2(tmp_path) / "model.safetensors")
    weights["encoder.layer.1.mlp.fc1.weight"] *= 1e6
    save_file(weights, file)
    assert EmbeddingTransformer(tmp_path).fit(IMAGES).precision_ == "float32"
    with pytest.raises(ValueError, match="NaN or infinity in float16"):
        EmbeddingTransformer(tmp_path, precision="float16").transform(IMAGES)


def test_worker_processes_feed_a_gpu(tiny_dinov2, gpu, tmp_path, monkeypatch):
    def rows(images):
        network = Network(model_files(tiny_dinov2), "layers", n_patches=100)
        network.expect(10**4, 16)
        return network.describe(images)

    Image.fromarray(IMAGES[0]).save(file := tmp_path / "a.png")
    images = [file, Image.fromarray(IMAGES[1]), *IMAGES[2:]]
    expected = Network(model_files(tiny_dinov2), "layers", n_patches=100).describe(images)
    with monkeypatch.context() as patch:
        patch.setattr(_patches, "_cut", None)  # Only another process can cut them now.
        assert_array_equal(rows(images), expected)
    with pytest.raises(UnreadableImageError, match=r"gone\.png"):
        rows([tmp_path / "gone.png"])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(UnreadableImageError, match="limit"):
        rows([file])


def test_each_device_has_its_own_cached_rows(tiny_dinov2, torch):
    rows = [EmbeddingTransformer(tiny_dinov2, device=d).transform(IMAGES) for d in (None, "cpu")]
    assert 0 < np.abs(np.subtract(*rows)).max() < 1e-4


@pytest.mark.parametrize("has_driver", [False, True])
def test_pytorch_is_asked_for_a_gpu_only_where_there_is_a_driver(torch, monkeypatch, has_driver):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr("shutil.which", lambda name: has_driver and name == "nvidia-smi")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(_device, "torch_device", str)
    assert _device.default_gpu.__wrapped__() == ("cuda" if has_driver else None)


def test_the_cpu_needs_no_pytorch(tiny_dinov2, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert EmbeddingTransformer(tiny_dinov2, device="cpu").transform(IMAGES).shape == (10, 16)
    with pytest.raises(ImportError, match=r"device='cuda' needs torch"):
        EmbeddingTransformer(tiny_dinov2, device="cuda").transform(IMAGES)


def test_a_fitted_precision_is_kept_wherever_it_runs(tiny_dinov2):
    def copies(fitted):
        return fitted, pickle.loads(pickle.dumps(fitted)), from_plain(*to_plain(fitted))

    quick = LayerTransformer(tiny_dinov2).pinned()
    with without_int8():
        exact = LayerTransformer(tiny_dinov2).fit(IMAGES)
    assert (quick.precision_, exact.precision_) == ("int8", "float32")
    assert content_key(exact) != content_key(quick) == content_key(LayerTransformer(tiny_dinov2))
    for fitted in (quick, exact):
        expected = LayerTransformer(tiny_dinov2, precision=fitted.precision_).transform(IMAGES)
        for each in copies(fitted):
            assert_array_equal(each.transform(IMAGES), expected)
    assert exact.fit(IMAGES).precision_ == "int8"


def test_int8_stays_on_the_cpu(tiny_dinov2, request):
    fitted = LayerTransformer(tiny_dinov2).fit(IMAGES)
    rows = fitted.transform(IMAGES)
    with pytest.warns(UserWarning, match="runs on the CPU and not on 'cuda'"):
        assert_array_equal(fitted.set_params(device="cuda").transform(IMAGES), rows)
    request.getfixturevalue("gpu")
    assert_array_equal(fitted.set_params(device=None).transform(IMAGES), rows)


def test_int8_is_refused_where_it_cannot_run(tiny_dinov2, no_onnx_runtime):
    with pytest.raises(ValueError, match=r"needs onnxruntime.*precision='float32'"):
        LayerTransformer(tiny_dinov2, precision="int8").transform(IMAGES)
    with pytest.raises(ValueError, match="precision must be one of"):
        LayerTransformer(tiny_dinov2, precision="int4").transform(IMAGES)


@pytest.mark.parametrize("is_right", [True, False])
def test_wrong_int8_products_are_noticed(monkeypatch, is_right):
    open_session = _network._open_session

    class Session:
        def __init__(self, *arguments):
            self.real = open_session(*arguments)

        def run(self, *arguments):
            return [self.real.run(*arguments)[0] / (1 if is_right else 2)]

    monkeypatch.setattr(_network, "_open_session", Session)
    assert _network._int8_is_right.__wrapped__() == is_right


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_forked_child_can_use_the_network(tiny_dinov2, device):
    layers = LayerTransformer(tiny_dinov2, device=device, n_jobs=2)
    layers.transform([picture(seed=50)])
    with multiprocessing.get_context("fork").Pool(1) as children:
        row = children.apply_async(layers.transform, [[picture(seed=51)]]).get(60)
    assert_array_equal(row, layers.transform([picture(seed=51)]))


@needs_fork
def test_a_forked_child_can_exit(tiny_dinov2, tmp_path):
    script = """
import os, signal, sys
from sklearn_semvis.networks import Network, model_files

network = Network(model_files(sys.argv[1]), "pooled")
network._n_threads = 2
network.load()
if os.fork():
    print(os.wait()[1])
else:
    signal.alarm(10)
"""
    assert python(script, tiny_dinov2).strip() == "0"

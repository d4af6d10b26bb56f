"""SigLIP and timm's ViT, against transformers and against what the published models give."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.numpy import load_file
from skimage.data import astronaut, coffee

from sklearn_semvis import EmbeddingTransformer, networks
from sklearn_semvis._utils import unit_rows
from sklearn_semvis.descriptors import LayerTransformer
from sklearn_semvis.networks import _weights, local_files
from tests.images.forms import picture
from tests.networks import WIDTH, python, save_dinov2, save_siglip, save_timm_vit

IMAGES = [picture(40 + 9 * seed, 90 - 7 * seed, seed) for seed in range(4)]
SIGLIP, TIMM = "google/siglip-base-patch16-224", "timm/vit_small_patch16_224.augreg_in21k"


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def hf(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setitem(vars(networks), "TransformersNetwork", None)
    return pytest.importorskip("transformers")


def on_this_machine(model):
    if not local_files(model):
        pytest.skip(f"{model} is too large to download for a test")
    return model


@pytest.mark.parametrize("saved_as", ["SiglipModel", "SiglipVisionModel"])
def test_siglip_describes_images_as_transformers_does(hf, siglip, tmp_path, saved_as):
    getattr(hf, saved_as).from_pretrained(siglip).save_pretrained(tmp_path)
    processor = hf.AutoImageProcessor.from_pretrained(siglip, backend="pil")
    processor.save_pretrained(tmp_path)
    inputs = processor([*map(Image.fromarray, IMAGES)], return_tensors="pt")
    outputs = hf.SiglipVisionModel.from_pretrained(siglip)(**inputs)
    tokens, pooled = (each.detach().numpy() for each in outputs.to_tuple())

    assert_allclose(EmbeddingTransformer(tmp_path).transform(IMAGES), pooled, atol=1e-4)
    layers = LayerTransformer(tmp_path, precision="float32")
    assert_allclose(layers.transform(IMAGES)[:, :WIDTH], unit_rows(pooled), atol=1e-5)
    assert_allclose(layers.patch_tokens(IMAGES[0]), tokens[0].reshape(6, 6, -1), atol=1e-4)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_siglip_reads_texts_as_transformers_does(hf, siglip, device):
    texts = ["A photo/ of a CAT.", "", "dog " * 99] * 6
    ids = [[3, 4, 5, 3, 6] + [1] * 11, [1] * 16, [7] * 15 + [1]] * 6
    expected = hf.SiglipTextModel.from_pretrained(siglip)(sys.modules["torch"].tensor(ids))
    rows = EmbeddingTransformer(siglip, device=device).transform_text(texts)
    assert_allclose(rows, expected.pooler_output.detach().numpy(), atol=1e-4)


def test_each_tower_reads_only_its_own_weights(tmp_path, monkeypatch):
    read, get = [], _weights.Weights.__getitem__

    def noted(self, name):
        read.append(values := get(self, name))
        return values

    def towers():
        found = {name[:4] for name in saved for each in read if np.array_equal(each, saved[name])}
        read.clear()
        return found

    monkeypatch.setattr(_weights.Weights, "__getitem__", noted)
    monkeypatch.setenv("SEMVIS_CACHE", str(tmp_path / "cache"))
    model = LayerTransformer(save_siglip(tmp_path, seed=5))
    saved = load_file(tmp_path / "model.safetensors")
    model.transform(IMAGES)
    assert towers() == {"visi"}
    model.transform_text(["a cat"])
    assert towers() == {"text"}


def test_a_text_query_imports_nothing_slow(siglip):
    script = """
import sys
from sklearn_semvis.networks import embed_texts, model_files
print(embed_texts(model_files(sys.argv[1]), ["a cat"]).shape)
print(*{"onnx", "onnxruntime", "torch", "sklearn", "scipy", "numba"} & set(sys.modules))
"""
    assert python(script, siglip).strip() == "(1, 16)"


def test_what_a_model_cannot_do_is_refused(siglip, tiny_dinov2):
    with pytest.raises(ValueError, match="reads no words"):
        LayerTransformer(tiny_dinov2).transform_text(["a cat"])
    with pytest.raises(ValueError, match="not a classifier"):
        LayerTransformer(siglip).logits(np.ones((1, WIDTH)))
    for texts in ("a cat", [None]):
        with pytest.raises(TypeError, match="list of texts"):
            LayerTransformer(siglip).transform_text(texts)
    assert LayerTransformer(siglip).transform_text([]).shape == (0, WIDTH)


def test_other_architectures_are_refused_with_the_way_out(tmp_path):
    config = save_dinov2(tmp_path) / "config.json"
    config.write_text(config.read_text().replace("dinov2", "vit"))
    with pytest.raises(OSError, match=r"no DINOv2, SigLIP or timm ViT.*EmbeddingTransformer"):
        LayerTransformer(tmp_path).fit(IMAGES)


def test_timms_vit_is_pytorchs_own_transformer(tmp_path):
    torch = pytest.importorskip("torch")
    saved = load_file(save_timm_vit(tmp_path) / "model.safetensors")
    weights, functional = {k: torch.tensor(v) for k, v in saved.items()}, torch.nn.functional
    block = torch.nn.TransformerEncoderLayer(192, 3, 32, 0, "gelu", 1e-6, True, norm_first=True)
    names = {"self_attn.in_proj_": "attn.qkv.", "self_attn.out_proj.": "attn.proj."}
    names |= {f"linear{n}.": f"mlp.fc{n}." for n in "12"} | {n: n for n in ("norm1.", "norm2.")}

    def layer(name):
        return weights[f"{name}weight"], weights[f"{name}bias"]

    @torch.no_grad()
    def pooled(picture):
        x = (torch.tensor(np.array(picture)).permute(2, 0, 1) / 255 - 0.5) / 0.4
        x = functional.conv2d(x, *layer("patch_embed.proj."), stride=8).flatten(1).T[None]
        x = torch.cat([weights["cls_token"], x], 1) + weights["pos_embed"]
        for number in range(12):
            for theirs, ours in names.items():
                for part, values in zip(("weight", "bias"), layer(f"blocks.{number}.{ours}")):  # noqa: B905
                    block.get_parameter(theirs + part).copy_(values)
            x = block(x)
        return functional.layer_norm(x[:, 0], [192], *layer("norm."), 1e-6)

    image = Image.fromarray(picture(40, 80))
    cropped = pooled(image.resize((70, 35)).crop((19, 2, 51, 34)))
    assert_allclose(EmbeddingTransformer(tmp_path).transform([image]), cropped, atol=1e-4)
    layers = LayerTransformer(tmp_path, precision="float32")
    logits = functional.linear(pooled(image.resize((32, 32))), *layer("head."))
    assert_allclose(layers.logits(layers.transform([image])), logits, atol=1e-4)


def test_the_published_classifier_gives_timms_logits():
    layers = LayerTransformer(on_this_machine(TIMM), precision="float32")
    square = Image.fromarray(coffee()).resize((224, 224), Image.Resampling.BICUBIC)
    logits, shrunk_twice = layers.logits(layers.transform([square, coffee()]))
    best = np.argsort(-logits)[:3]
    assert logits.shape == (21843,) and best.tolist() == [13982, 6215, 14069]
    assert_allclose(logits[best], [0.887, -2.357, -2.569], atol=2e-3)
    assert_allclose(shrunk_twice[best], logits[best], atol=0.05)  # A large photo is shrunk first.


def test_the_published_siglip_matches_images_to_their_words():
    layers = LayerTransformer(on_this_machine(SIGLIP))
    texts = unit_rows(layers.transform_text(["A photo of an astronaut.", "a cup of coffee"]))
    cosines = layers.transform([astronaut(), coffee()])[:, :768] @ texts.T
    assert_allclose(cosines, [[0.119, -0.0], [-0.042, 0.092]], atol=0.01)  # By transformers.


@pytest.mark.parametrize(
    "model",
    ["facebook/dinov2-small", "facebook/dinov2-base", TIMM, SIGLIP.replace("siglip", "siglip2")],
)
def test_int8_stays_near_float32_on_photos_and_line_drawings(dinov2, model):
    drawing = np.ones((105, 105))
    drawing[20:80, 50:52] = drawing[30:32, 30:70] = 0
    layers, images = LayerTransformer(on_this_machine(model)), [astronaut(), coffee(), drawing]
    rows = [layers.set_params(precision=each).transform(images) for each in ("int8", "float32")]
    ours, exact = unit_rows(np.array(rows)[..., : layers.block_sizes()[0]])
    assert 0.98 < np.sum(ours * exact, axis=1).min() < 0.9999


@pytest.mark.parametrize("save", [save_dinov2, save_siglip, save_timm_vit])
def test_the_blocks_are_described(save, tmp_path):
    layers = LayerTransformer(save(tmp_path))
    rows, sizes = layers.transform(IMAGES), layers.block_sizes()
    assert rows.shape == (4, sum(sizes)) == (4, len(layers.get_feature_names_out()))
    for block in np.split(rows, np.cumsum(sizes)[:-1], axis=1)[1:]:
        assert_allclose(np.linalg.norm(block, axis=1), 1, atol=1e-5)

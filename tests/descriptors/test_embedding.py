import json
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone

from sklearn_semvis import EmbeddingTransformer, networks
from tests.networks import save_dinov2

RNG = np.random.default_rng(0)
SHAPES = [(40, 50), (64, 32), (3, 9), (40, 50), (32, 32)]
IMAGES = [Image.fromarray(RNG.integers(256, size=(*s, 3), dtype=np.uint8)) for s in SHAPES]
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VIT = {**TINY, "image_size": 32, "patch_size": 8}


@pytest.fixture(scope="module")
def hf():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


def save(hf, folder, model, **processing):
    processor = hf.ViTImageProcessorPil(**(processing or {"size": {"height": 32, "width": 32}}))
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return [
        processor(images=image, return_tensors="pt", input_data_format="channels_last").pixel_values
        for image in IMAGES
    ]


def vit_classifier(hf):
    model = hf.ViTForImageClassification(hf.ViTConfig(**VIT))
    return model, lambda x: model.vit(x).last_hidden_state[:, 0]


def resnet(hf):
    model = hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))
    return model, lambda x: model(x).last_hidden_state.mean((2, 3))


def clip(hf):
    model = hf.CLIPModel(hf.CLIPConfig(text_config=TINY, vision_config=VIT, projection_dim=6))
    return model, lambda x: model.visual_projection(model.vision_model(x).pooler_output)


def vit_saved_from_a_classifier(hf):
    model = hf.ViTModel(hf.ViTConfig(**VIT))  # Its pooler is as it was drawn, and is saved too.
    return model, lambda x: model(x).last_hidden_state[:, 0]


def clip_vision_tower(hf):
    model = hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VIT, projection_dim=6))
    return model, lambda x: model(x).image_embeds


def captioner(hf):
    decoder = hf.BertLMHeadModel(hf.BertConfig(**TINY, is_decoder=True, add_cross_attention=True))
    model = hf.VisionEncoderDecoderModel(encoder=hf.ViTModel(hf.ViTConfig(**VIT)), decoder=decoder)
    model.encoder.pooler.dense.bias.data += 0.1  # As training would.
    return model, lambda x: model.encoder(x).pooler_output


@pytest.mark.parametrize(
    "build",
    [vit_classifier, vit_saved_from_a_classifier, resnet, clip, clip_vision_tower, captioner],
)
def test_rows_are_the_models_trained_output(hf, tmp_path, build):
    model, truth = build(hf)
    expected = [truth(x).detach().numpy()[0] for x in save(hf, tmp_path, model)]
    rows = EmbeddingTransformer(tmp_path, batch_size=2, n_jobs=2).transform(IMAGES)
    assert rows.dtype == np.float32
    assert_allclose(rows, expected, atol=1e-4)


def test_a_masked_autoencoder_sees_the_whole_image(hf, tmp_path):
    save(hf, tmp_path, hf.ViTMAEModel(hf.ViTMAEConfig(**VIT, mask_ratio=0.75)))
    rows = EmbeddingTransformer(tmp_path).transform([IMAGES[0], IMAGES[0], IMAGES[1]])
    assert_allclose(rows[0], rows[1], atol=1e-5)
    assert not np.allclose(rows[0], rows[2], atol=1e-3)


def test_a_model_that_keeps_each_images_size(hf, tmp_path):
    model, truth = resnet(hf)
    expected = [truth(x).detach().numpy()[0] for x in save(hf, tmp_path, model, do_resize=False)]
    assert_allclose(EmbeddingTransformer(tmp_path).transform(IMAGES), expected, atol=1e-4)


def test_weights_load_once_and_stay_out_of_pickles(hf, tmp_path):
    save(hf, tmp_path, vit_classifier(hf)[0])
    fitted = EmbeddingTransformer(str(tmp_path)).fit(IMAGES)
    rows = fitted.transform(IMAGES)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("sklearn_semvis.networks._transformers._from_pretrained")
        clone(fitted).fit_transform([np.eye(9)])
    assert len(pickle.dumps(fitted)) < 1000
    assert_allclose(pickle.loads(pickle.dumps(fitted)).transform(IMAGES), rows, atol=1e-6)
    assert fitted.get_feature_names_out().tolist()[-1] == "embeddingtransformer7"

    save(hf, tmp_path, vit_classifier(hf)[0])
    with pytest.raises(ValueError, match="not those that this model was fitted with"):
        fitted.transform(IMAGES)
    assert not np.allclose(fitted.fit_transform(IMAGES), rows, atol=1e-3)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_models_that_cannot_be_loaded_are_named(hf, tmp_path):
    with pytest.raises(OSError, match=f"Cannot load .*{tmp_path.name}"):
        EmbeddingTransformer(tmp_path).fit(IMAGES)
    save(hf, tmp_path, vit_classifier(hf)[0])
    with pytest.raises(ValueError, match="device='abacus'"):
        EmbeddingTransformer(tmp_path, device="abacus").fit(IMAGES)
    edit_config(tmp_path, num_hidden_layers=2)
    with pytest.raises(OSError, match="lack weights"):
        EmbeddingTransformer(tmp_path).fit(IMAGES)


def test_a_models_own_code_is_never_run(hf, tmp_path):
    save(hf, tmp_path, vit_classifier(hf)[0])
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(tmp_path, model_type="own", auto_map={"AutoConfig": "own.A", "AutoModel": "own.B"})
    with pytest.raises(OSError, match="custom code"):
        EmbeddingTransformer(tmp_path).fit(IMAGES)
    assert not (tmp_path / "ran").exists()


def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path):
    edit_config(save_dinov2(tmp_path), model_type="vit")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "sklearn_semvis.networks._transformers", raising=False)
    monkeypatch.delitem(vars(networks), "TransformersNetwork", raising=False)
    with pytest.raises(ImportError, match=r"pip install.*\[deep\]"):
        EmbeddingTransformer(tmp_path).transform(IMAGES)


def test_the_default_model_tells_categories_apart(dinov2, data):
    names = ["panda", "laptop", "sunflower"]
    images = [file for name in names for file in sorted((data.caltech() / name).iterdir())[:2]]
    rows = EmbeddingTransformer().transform(images)
    assert rows.shape == (6, 384)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert (rows @ rows.T - 2 * np.eye(6)).argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4]

"""Very small networks, written without PyTorch, and a count of the images that go through one."""

import json
import os
import subprocess
import sys
from pathlib import Path
from string import ascii_lowercase
from unittest.mock import patch

import numpy as np
from safetensors.numpy import save_file

WIDTH, DEPTH, PATCH = 16, 3, 4
WORDS = "a", "photo", "of", "cat", "dog"
CONFIG = {
    "model_type": "dinov2",
    "hidden_size": WIDTH,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": 2,
    "mlp_ratio": 2,
    "patch_size": PATCH,
    "image_size": 10 * PATCH,
}
PREPROCESSING = {
    "image_processor_type": "BitImageProcessor",
    "size": {"shortest_edge": 32},
    "crop_size": {"height": 28, "width": 28},
    "image_mean": [0.4, 0.5, 0.6],
    "image_std": [0.2, 0.3, 0.25],
}


def save_dinov2(folder, seed=0):
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        "layernorm": (WIDTH,),
    }
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 101, WIDTH),
    }
    for at in (f"encoder.layer.{layer}." for layer in range(DEPTH)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{at}attention.{name}"] = WIDTH, WIDTH
        layers |= {at + "mlp.fc1": (2 * WIDTH, WIDTH), at + "mlp.fc2": (WIDTH, 2 * WIDTH)}
        layers |= {at + "norm1": (WIDTH,), at + "norm2": (WIDTH,)}
        shapes |= {f"{at}layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    return _save(folder, layers, shapes, seed, CONFIG, PREPROCESSING)


def save_siglip(folder, seed=0):
    """Both towers. It knows a few ``WORDS``, and spells out any other."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    pieces = ["<pad>", "</s>", "<unk>", *(f"▁{word}" for word in WORDS), "▁", *ascii_lowercase]
    layers = {
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH),
        "vision_model.post_layernorm": (WIDTH,),
        "vision_model.head.attention.out_proj": (WIDTH, WIDTH),
        "vision_model.head.layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": (WIDTH, WIDTH),
    }
    blocks = [f"{t}_model.encoder.layers.{n}." for t in ("text", "vision") for n in range(DEPTH)]
    for at in blocks:
        layers |= {f"{at}self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        layers |= {at + "layer_norm1": (WIDTH,), at + "layer_norm2": (WIDTH,)}
    for at in [*blocks, "vision_model.head."]:
        layers |= {at + "mlp.fc1": (2 * WIDTH, WIDTH), at + "mlp.fc2": (WIDTH, 2 * WIDTH)}
    shapes = {
        "vision_model.embeddings.position_embedding.weight": (36, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.position_embedding.weight": (16, WIDTH),
        "text_model.embeddings.token_embedding.weight": (len(pieces), WIDTH),
        "logit_scale": (1,),
        "logit_bias": (1,),
    }
    tower = {name: CONFIG[name] for name in CONFIG if name.startswith(("hidden", "num"))}
    tower["intermediate_size"] = 2 * WIDTH
    config = {
        "model_type": "siglip",
        "text_config": tower | {"vocab_size": len(pieces), "max_position_embeddings": 16},
        "vision_config": tower | {"patch_size": PATCH, "image_size": 6 * PATCH},
    }
    preprocessing = {
        "image_processor_type": "SiglipImageProcessor",
        "size": {"height": 6 * PATCH, "width": 6 * PATCH},
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "resample": 2,
    }
    _save(folder, layers, shapes, seed, config, preprocessing)
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 2))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def save_timm_vit(folder, seed=0, n_classes=5):
    """timm's smallest ViT, on images of 32 pixels."""
    layers = {"patch_embed.proj": (192, 3, 8, 8), "norm": (192,), "head": (n_classes, 192)}
    for at in (f"blocks.{block}." for block in range(12)):
        layers |= {at + "attn.qkv": (576, 192), at + "attn.proj": (192, 192)}
        layers |= {at + "mlp.fc1": (32, 192), at + "mlp.fc2": (192, 32)}
        layers |= {at + "norm1": (192,), at + "norm2": (192,)}
    shapes = {"cls_token": (1, 1, 192), "pos_embed": (1, 17, 192)}
    settings = {"interpolation": "bicubic", "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.4] * 3}
    config = {"architecture": "vit_tiny_patch8_32", "num_classes": n_classes}
    return _save(folder, layers, shapes, seed, config | {"pretrained_cfg": settings}, None, 0.05)


def _save(folder, layers, shapes, seed, config, preprocessing, spread=0.3):
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(0, spread, shape).astype("f4") for name, shape in shapes.items()}
    for name in weights:
        weights[name] += name.endswith(("norm.weight", "norm1.weight", "norm2.weight", "lambda1"))
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessing:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def count_runs(log):
    """From now on, add a byte to ``log`` for each image that this process gives to a network."""
    from sklearn_semvis.networks import Network

    def counted(self, images):
        with open(log, "ab") as file:
            file.write(b"." * len(images))
        return run(self, images)

    run = getattr(Network.describe, "uncounted", Network.describe)
    counted.uncounted, Network.describe = run, counted


def without_int8():
    """A context in which this processor's int8 products count as wrong."""
    return patch("sklearn_semvis.networks._network._int8_is_right", lambda: False)


def python(code, *arguments, **environment):
    """What ``code`` prints in a new process. A variable that is None is unset there."""
    variables = {k: str(v) for k, v in (os.environ | environment).items() if v is not None}
    command, root = [sys.executable, "-c", code, *map(str, arguments)], Path(__file__).parents[1]
    done = subprocess.run(
        command, env=variables, cwd=root, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

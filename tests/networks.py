"""A very small DINOv2, written without PyTorch, and a count of the images that go through one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, DEPTH, PATCH = 16, 3, 4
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
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    for name in weights:
        weights[name] += name.endswith(("norm.weight", "norm1.weight", "norm2.weight", "lambda1"))
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSING))
    return folder


def count_runs(log):
    """From now on, add a byte to ``log`` for each image that this process puts through DINOv2."""
    from sklearn_semvis.descriptors._dinov2 import Dinov2

    def counted(self, *inputs, **options):
        with open(log, "ab") as file:
            file.write(b".")
        return run(self, *inputs, **options)

    run = getattr(Dinov2.__call__, "uncounted", Dinov2.__call__)
    counted.uncounted, Dinov2.__call__ = run, counted


def python(code, *arguments, **environment):
    """What ``code`` prints in a new process. A variable that is None is unset there."""
    variables = {k: str(v) for k, v in (os.environ | environment).items() if v is not None}
    command, root = [sys.executable, "-c", code, *map(str, arguments)], Path(__file__).parents[1]
    done = subprocess.run(
        command, env=variables, cwd=root, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

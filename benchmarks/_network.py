"""What the benchmarks of networks share: an empty cache, the peer, and the sets' protocol."""

import os
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis._utils import MEMORY, Cache

MODEL = "facebook/dinov2-small"
SIGLIP, CLASSIFIER = "google/siglip-base-patch16-224", "timm/vit_small_patch16_224.augreg_in21k"


def forget_rows():
    MEMORY.clear()
    for entry in Cache().entries("layer") + Cache().entries("embedding"):
        shutil.rmtree(entry)


def uncached(model, batches):
    forget_rows()
    return [model.transform(batch) for batch in batches]


def cold(code, *arguments):
    """Run ``code`` in a new process."""
    forget_rows()
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}  # Or transformers would ask the hub first.
    subprocess.run(
        [sys.executable, "-c", code, *arguments], env=offline, check=True, capture_output=True
    )


def peer_network(name):
    """The image processor and the network, in transformers."""
    import transformers as hf

    if name == CLASSIFIER:
        sizes = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
        network = hf.ViTForImageClassification(hf.ViTConfig(**sizes, num_labels=21843))
        return hf.ViTImageProcessorPil(), network.eval()
    kind = hf.SiglipVisionModel if name == SIGLIP else hf.AutoModel
    return hf.AutoImageProcessor.from_pretrained(name, backend="pil"), kind.from_pretrained(name)


def with_transformers(name=MODEL):
    """A function that runs batches of files through the network in float32, 16 at a time."""
    import torch

    processor, network = peer_network(name)

    @torch.inference_mode()
    def embed(batches):
        for batch in batches:
            for start in range(0, len(batch), 16):
                pictures = [Image.open(file).convert("RGB") for file in batch[start : start + 16]]
                network(**processor(pictures, return_tensors="pt"))

    return embed


def halves(model, X, y, labelled=True):
    """Distances and classes of the odd classes after a fit on the even ones, and the reverse."""
    for train in (y % 2 == 0, y % 2 == 1):
        model.fit(X[train], y[train] if labelled else None)
        yield sv.image_distances(model, X[~train]), y[~train]


def auc(distances, y, kept=slice(None)):
    same, distances = sv.metrics.all_pairs(distances[kept][:, kept], y[kept])
    different = np.sort(distances[~same])
    return 100 * (1 - np.searchsorted(different, distances[same]).mean() / len(different))


def scores(results):
    """Pair AUC and MAP@R in percent, averaged over the halves."""
    return np.mean([(auc(*half), 100 * sv.metrics.map_at_r(*half)) for half in results], axis=0)

"""What the benchmarks of the audit and of copies share: rows, files, and imagededup."""

from functools import cache
from pathlib import Path

import numpy as np

import sklearn_semvis as sv

from ._sets import load_set

PEER_NETWORK = "mobilenetv3_small_100.lamb_in1k"


def deep_rows(name):
    """What `DeepDistance` takes in place of the images, which skips the look for copies."""
    images, y, _ = load_set(name)
    return sv.DeepDistance().descriptor().transform(images), y


def plain_rows(images):
    return sv.EmbeddingTransformer(device="cpu").transform(images)


def written(images, folder):
    """Files or their bytes, as numbered files in one folder."""
    files = []
    for number, image in enumerate(images):
        content = image if isinstance(image, bytes) else Path(image).read_bytes()
        files.append(Path(folder, f"{number}.{'png' if content[1:4] == b'PNG' else 'jpg'}"))
        files[-1].write_bytes(content)
    return files


@cache
def peers():
    """imagededup's hash and its CNN method, at their defaults (pip install imagededup timm).

    The CNN is the same architecture as its own, with timm's weights from the Hugging Face hub.
    """
    import timm
    from imagededup.methods import CNN, PHash
    from imagededup.utils.models import CustomModel, MobilenetV3

    network = timm.create_model(PEER_NETWORK, pretrained=True, num_classes=0).eval()
    network.forward = lambda batch: network.forward_features(batch).mean((2, 3))
    model = CustomModel(PEER_NETWORK, network, MobilenetV3.transform)
    return {"hash": PHash(verbose=False), "CNN": CNN(verbose=False, model_config=model)}


def peer_pairs(name, folder):
    found = peers()[name].find_duplicates(image_dir=folder)
    pairs = {(int(Path(a).stem), int(Path(b).stem)) for a in found for b in found[a]}
    return np.array([pair for pair in pairs if pair[0] < pair[1]], int).reshape(-1, 2)


def grouped_pairs(groups):
    return np.argwhere(np.triu(groups[:, None] == groups, 1))

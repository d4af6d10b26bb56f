"""From JPEG files to rows on a GPU, beside transformers in float16 behind a DataLoader.

With no GPU, both sides leave the network out, and only the feeding is timed. "Main process" is its
processor time for each photo, which is what limits a machine with many cores.
"""

import os
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis.descriptors import LayerTransformer
from sklearn_semvis.networks import Network
from tests import real_data

from ._network import CLASSIFIER, MODEL, SIGLIP, peer_network, uncached
from ._timing import duration, race, speed_row

HAS_GPU, N_CORES = torch.cuda.is_available(), os.cpu_count()


def preprocess(processor, files):
    pictures = [Image.open(file).convert("RGB") for file in files]
    return processor(pictures, return_tensors="pt").pixel_values


def peer(name, photos):
    processor, network = peer_network(name)
    network = network.to("cuda", torch.float16) if HAS_GPU else None
    loader = torch.utils.data.DataLoader(
        list(photos),
        batch_size=64,
        collate_fn=partial(preprocess, processor),
        num_workers=max(2, N_CORES - 2),
        persistent_workers=True,
        pin_memory=HAS_GPU,
    )

    @torch.inference_mode()
    def embed():
        for pixels in loader:
            if HAS_GPU:
                network(pixels.to("cuda", torch.float16, non_blocking=True))
        if HAS_GPU:
            torch.cuda.synchronize()

    return embed


def left_out(network, precision=None):
    return lambda batch: np.ones((len(batch), 6, network.family.encoder.width), np.float32)


def run():
    photos = sv.datasets.load_image_folder(real_data.caltech()).images
    with ExitStack() as patches:
        if not HAS_GPU:
            patches.enter_context(patch.object(Network, "load", left_out))
            pretence = {"_MANY_THREADS": 1, "default_gpu": lambda: "cuda"}
            patches.enter_context(patch.multiple("sklearn_semvis.networks._network", **pretence))
        for work, model in [
            ("DINOv2's embedding", sv.EmbeddingTransformer(MODEL)),
            ("DINOv2's layers", LayerTransformer(MODEL)),
            ("SigLIP's layers", LayerTransformer(SIGLIP)),
            ("The classifier's layers", LayerTransformer(CLASSIFIER)),
        ]:
            ours = partial(uncached, model, [photos])
            times = race(ours, peer(model.model, photos), repeats=3)
            start = time.process_time()
            ours()
            main = duration((time.process_time() - start) / len(photos))
            title = f"{work}{'' if HAS_GPU else ', feeding alone'}, per photo"
            row = speed_row(title, "A DataLoader", *np.divide(times, len(photos)))
            yield row | {"Main process": main}

"""SigLIP and the ImageNet classifier beside transformers in float32, from files to rows.

Both sides may use every core, and the peer runs batches of 16. Every turn has an empty cache of
rows. The classifier's peer has its architecture and random weights, which take the same time.
"""

from functools import partial

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis.descriptors import LayerTransformer
from tests import real_data

from ._network import CLASSIFIER, SIGLIP, cold, forget_rows, with_transformers
from ._timing import race, speed_row

COLD_PEER = f"""
import torch
from transformers import AutoTokenizer, SiglipTextModel
tokenizer = AutoTokenizer.from_pretrained("{SIGLIP}")
with torch.inference_mode():
    inputs = tokenizer(["a dog"], padding="max_length", return_tensors="pt")
    SiglipTextModel.from_pretrained("{SIGLIP}")(**inputs)
"""
COLD_OURS = f"""
import sklearn_semvis as sv
sv.EmbeddingTransformer("{SIGLIP}").transform_text(["a dog"])
"""


def rows(model, photos):
    forget_rows()
    found = model.transform(photos)
    return model.logits(found) if model.model == CLASSIFIER else found


def run():
    photos = sv.datasets.load_image_folder(real_data.caltech()).images[::64]
    for work, model in [
        ("SigLIP's layers, int8", LayerTransformer(SIGLIP)),
        ("SigLIP's embedding, float32", sv.EmbeddingTransformer(SIGLIP)),
        ("ImageNet's logits, int8", LayerTransformer(CLASSIFIER)),
    ]:
        peer = with_transformers(model.model)
        times = race(partial(rows, model.fit(photos), photos), partial(peer, [photos]), repeats=2)
        yield speed_row(f"{work}, per photo", "transformers", *np.divide(times, len(photos)))
    times = race(partial(cold, COLD_OURS), partial(cold, COLD_PEER), repeats=3)
    yield speed_row("One text in a new process", "transformers", *times)

"""DeepDistance and EmbeddingTransformer beside transformers in float32, from files to rows.

Both sides may use every core, and the peer runs batches of 16. Every turn has an empty cache of
rows. The large photos are Caltech's, enlarged to 12 megapixels.
"""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import sklearn_semvis as sv
from tests import real_data

from ._network import MODEL, cold, uncached, with_transformers
from ._timing import race, speed_row

COLD_PEER = f"""
import sys, torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
processor = AutoImageProcessor.from_pretrained("{MODEL}", backend="pil")
with torch.inference_mode():
    AutoModel.from_pretrained("{MODEL}")(**processor(Image.open(sys.argv[1]), return_tensors="pt"))
"""
COLD_DEEP = """
import pickle, sys
pickle.load(open(sys.argv[2], "rb")).transform([sys.argv[1]])
"""
COLD_EMBEDDING = """
import sys, sklearn_semvis as sv
sv.EmbeddingTransformer().transform([sys.argv[1]])
"""


def run():
    with tempfile.TemporaryDirectory() as scratch:
        yield from compare(Path(scratch))


def compare(scratch):
    data = sv.datasets.load_image_folder(real_data.caltech())
    deep = sv.DeepDistance().fit(data.images[:400:4], data.target[:400:4])
    models = {"`DeepDistance`": deep, "`EmbeddingTransformer`": sv.EmbeddingTransformer()}
    photos, peer = data.images[400::20][:64], with_transformers()
    large = [scratch / f"{number}.jpg" for number in range(8)]
    for photo, file in zip(photos, large, strict=False):
        Image.open(photo).convert("RGB").resize((4032, 3024)).save(file, quality=92)

    for name, work, batches, target in [
        ("`DeepDistance`", f"per photo of {len(photos)}", [photos], 4),
        ("`DeepDistance`", "per 12-megapixel photo", [large], 4),
        ("`DeepDistance`", "one photo at a time", photos[:16, None], None),
        ("`EmbeddingTransformer`", f"per photo of {len(photos)}", [photos], None),
    ]:
        times = race(partial(uncached, models[name], batches), partial(peer, batches), repeats=2)
        yield speed_row(
            f"{name}, {work}", "transformers", *np.divide(times, sum(map(len, batches))), target
        )

    (scratch / "model").write_bytes(pickle.dumps(deep))
    for name, code in zip(models, [COLD_DEEP, COLD_EMBEDDING], strict=True):
        ours, theirs = (
            partial(cold, each, photos[0], scratch / "model") for each in (code, COLD_PEER)
        )
        yield speed_row(
            f"{name}, one photo in a new process", "transformers", *race(ours, theirs, 3), 3
        )

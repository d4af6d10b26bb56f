"""DeepDistance and EmbeddingTransformer beside transformers in float32, from files to rows.

The peer runs DINOv2-small on 256 patches, in batches of 16, so only the first row is equal work.
Times are per photo, of 64. Both sides may use every core, and every turn has an empty cache of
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
from ._timing import processor, race, speed_row
from .deep_patches import SETTINGS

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
        for row in compare(Path(scratch)):
            yield {f"On {processor()}": row.pop("Work"), **row}


def compare(scratch):
    data = sv.datasets.load_image_folder(real_data.caltech())
    examples = data.images[:400:4], data.target[:400:4]
    deep, plain = sv.DeepDistance().fit(*examples), sv.EmbeddingTransformer()
    photos, peer = data.images[400::20][:64], with_transformers()
    large = [scratch / f"{number}.jpg" for number in range(8)]
    for photo, file in zip(photos, large, strict=False):
        Image.open(photo).convert("RGB").resize((4032, 3024)).save(file, quality=92)

    def per_photo(work, model, batches):
        times = race(partial(uncached, model, batches), partial(peer, batches), repeats=2)
        return speed_row(work, "transformers", *np.divide(times, sum(map(len, batches))))

    yield per_photo("Equal work: `EmbeddingTransformer`, float32, 256 patches", plain, [photos])
    for name, n_patches in SETTINGS:
        model = sv.DeepDistance(model=name, n_patches=n_patches).fit(*examples)
        work = f"`DeepDistance`, {name.removeprefix('facebook/')}, int8, {n_patches} patches"
        yield per_photo(work + " (the default)" * (n_patches == deep.n_patches), model, [photos])
    yield per_photo("The default, per 12-megapixel photo", deep, [large])
    yield per_photo("The default, one photo at a time", deep, photos[:16, None])

    (scratch / "model").write_bytes(pickle.dumps(deep))
    for name, code in ("The default", COLD_DEEP), ("`EmbeddingTransformer`", COLD_EMBEDDING):
        ours, theirs = (
            partial(cold, each, photos[0], scratch / "model") for each in (code, COLD_PEER)
        )
        yield speed_row(
            f"{name}, one photo in a new process", "transformers", *race(ours, theirs, 3)
        )

"""`semvis compare A B` as a new process, beside the cosine of DINOv2-small in transformers.

The weights are on disk, and no row is cached.
"""

from functools import partial

import sklearn_semvis as sv
from tests import real_data

from ._network import MODEL, cold
from ._timing import race, speed_row

OURS = "import sys, sklearn_semvis.cli as cli; sys.exit(cli.main(['compare', *sys.argv[1:]]))"
PEER = f"""
import sys, torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
processor = AutoImageProcessor.from_pretrained("{MODEL}", backend="pil")
pixels = processor([Image.open(file) for file in sys.argv[1:]], return_tensors="pt")
with torch.inference_mode():
    print(torch.cosine_similarity(*AutoModel.from_pretrained("{MODEL}")(**pixels).pooler_output, 0))
"""


def run():
    pair = sv.datasets.load_image_folder(real_data.caltech()).images[[400, 800]]
    cold(OURS, *pair)  # The weights are converted once on each machine.
    times = race(*(partial(cold, code, *pair) for code in (OURS, PEER)), 5)
    yield speed_row("`semvis compare A B`, in a new process", "transformers", *times)

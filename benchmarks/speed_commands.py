"""One `semvis search` as a whole process, beside a script of transformers and faiss.

The script maps a flat faiss index of the same rows, and reads a list of their paths.
"""

import tempfile
from functools import partial
from pathlib import Path

import faiss

import sklearn_semvis as sv

from ._collection import enlarged, text_rows
from ._network import MODEL, SIGLIP, cold
from ._sets import load_set
from ._timing import race, speed_row

OURS = "import sys; from sklearn_semvis.cli import main; sys.exit(main())"
IMAGE = f"""
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
processor = AutoImageProcessor.from_pretrained("{MODEL}", backend="pil")
inputs = processor(Image.open(sys.argv[2]), return_tensors="pt")
network = AutoModel.from_pretrained("{MODEL}")
"""
TEXT = f"""
from transformers import AutoTokenizer, SiglipTextModel
tokenizer = AutoTokenizer.from_pretrained("{SIGLIP}")
inputs = tokenizer([sys.argv[2]], padding="max_length", return_tensors="pt")
network = SiglipTextModel.from_pretrained("{SIGLIP}")
"""
PEER = """
import sys, faiss, torch
{}
with torch.inference_mode():
    query = network(**inputs).pooler_output.numpy()
index = faiss.read_index(sys.argv[1], faiss.IO_FLAG_MMAP_IFC)
paths = open(sys.argv[1] + ".txt").readlines()
print([paths[n] for n in index.search(query, 10)[1][0]])
"""


def compare(index, rows, code, query, scratch):
    flat, file = faiss.IndexFlatIP(rows.shape[1]), f"{scratch}/faiss"
    flat.add(rows.copy())
    faiss.write_index(flat, file)
    Path(f"{file}.txt").write_text("\n".join(index.paths))
    arguments = ["--text", query] if code is TEXT else [query]
    ours = partial(cold, OURS, "search", "--index", index.path, *arguments)
    times = race(ours, partial(cold, PEER.format(code), file, query), repeats=4)
    work = f"{'Words' if code is TEXT else 'An image'} among {len(index):,}, in a new process"
    return speed_row(work, "transformers and faiss", *times)


def run():
    photos, query = load_set("scenes")[0], load_set("birds")[0][0]
    with tempfile.TemporaryDirectory() as scratch:
        small = sv.ImageIndex.build(photos[:100], f"{scratch}/small", text=True)
        for index in small, enlarged(photos, scratch):
            yield compare(index, index.rows()[:, :384], IMAGE, query, scratch)
            yield compare(index, text_rows(index), TEXT, "a dog on a beach", scratch)

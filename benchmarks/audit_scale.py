"""The time and peak memory of a new process that audits 25,000 and 100,000 files, past describing.

The files are Tiny ImageNet's 20,000 photos, CIFAR-100's 10,000 and Fashion-MNIST's 70,000 (Debian's
dataset-fashion-mnist, or the folder that FASHION_MNIST names), in 310 classes. In place of the
network, each file gets a row of the same width: its class's centre, and noise. The rest is real.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from zlib import crc32

import numpy as np
from PIL import Image
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from scripts.make_fashion_sample import read_idx
from tests import real_data

from ._timing import duration, seconds

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
N_VECTORS = 2003


def labelled_images():
    for name, folder in ("tiny", real_data.tiny_imagenet()), ("cifar", real_data.cifar100()):
        data = sv.datasets.load_dataset(folder, boxes=False)
        yield from zip(data.images, (f"{name}-{label}" for label in data.target), strict=True)
    for split in "train", "t10k":
        images = read_idx(FASHION / f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        yield from zip(images, read_idx(FASHION / f"{split}-labels-idx1-ubyte.gz", 8), strict=True)


def write_files(root):
    for number, (image, label) in enumerate(labelled_images()):
        os.makedirs(f"{root}/{label}", exist_ok=True)
        Image.fromarray(sv.images.read_image(image)).save(f"{root}/{label}/{number}.png")


def measure(root, step):
    data = sv.datasets.load_image_folder(root)
    files, y = data.images[::step], data.target[::step]
    width = sum(sv.DeepDistance().descriptor().block_sizes())
    vectors = np.random.default_rng(0).standard_normal((N_VECTORS, width), np.float32)

    def rows(images):
        texts = [(os.path.dirname(image), image, image[::-1]) for image in images]
        centre, *noise = np.transpose(
            [[crc32(t.encode()) % N_VECTORS for t in each] for each in texts]
        )
        return vectors[centre] + vectors[noise[0]] - vectors[noise[1]]

    model = make_pipeline(FunctionTransformer(rows), sv.DeepDistance())
    time = seconds(lambda: sv.audit(files, y, model=model, n_jobs=-1))
    status = Path("/proc/self/status").read_text("ascii")
    return len(files), time, 1024 * int(status.partition("VmHWM:")[2].split()[0])


def in_new_process(root, step):
    output = subprocess.check_output([sys.executable, "-m", __name__, root, str(step)])
    n_files, time, peak = json.loads(output)
    return {"Files": f"{n_files:,}", "Time": duration(time), "Peak memory": f"{peak / 1e9:.2f} GB"}


def run():
    with tempfile.TemporaryDirectory() as root:
        write_files(root)
        in_new_process(root, 500)  # This compiles the kernels.
        for step in 4, 1:
            yield in_new_process(root, step)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))

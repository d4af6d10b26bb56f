"""Write the package's sample of Fashion-MNIST from the four official files."""

import argparse
import gzip
from pathlib import Path

import numpy as np

OUTPUT = Path(__file__).parents[1] / "sklearn_semvis" / "datasets" / "data" / "fashion-sample.npz"


def read_idx(file, header_bytes):
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header_bytes)


def sample(folder, split, per_class):
    """The first images of each class, interleaved so that any leading slice is balanced."""
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz", 8)
    rows = np.column_stack([np.flatnonzero(labels == code)[:per_class] for code in range(10)])
    return images[rows.ravel()], labels[rows.ravel()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="default: where Debian's dataset-fashion-mnist puts them",
    )
    folder = parser.parse_args().folder
    images, labels = sample(folder, "t10k", 30)
    background_images, background_labels = sample(folder, "train", 270)
    np.savez_compressed(
        OUTPUT,
        images=images,
        labels=labels,
        background_images=background_images,
        background_labels=background_labels,
    )
    print(f"{OUTPUT}: {OUTPUT.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()

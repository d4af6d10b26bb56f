"""The real data that tests and benchmarks share, unpacked once into a cache folder."""

import os
import tarfile
from pathlib import Path

import numpy as np
from filelock import FileLock

DATA = Path(os.environ.get("SEMVIS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sklearn-semvis-tests"


def _unpacked(name):
    archive = DATA / f"{name}.tar.xz"
    folder = CACHE / f"{name}-{archive.stat().st_size}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            with tarfile.open(archive) as tar:
                tar.extractall(partial, filter="data")
            partial.rename(folder)
    (content,) = folder.iterdir()
    return content


def caltech():
    """101_ObjectCategories/, with 20 images in each of 102 class folders."""
    return _unpacked("caltech101-sample")


def tiny_imagenet():
    """tiny-imagenet-200/, with 100 training images for each of 200 WordNet ids."""
    return _unpacked("tiny-imagenet-sample")


def cifar100():
    """The CIFAR-100 test set in its binary layout."""
    return _unpacked("cifar-100-test")


def nltk_data():
    """nltk_data/, with WordNet 3.0 and the Brown information content."""
    return _unpacked("wordnet-3.0")


def shop():
    """shop/, whose repeats/ has a train/ with many repeat shots, and a test/ of other occasions."""
    return _unpacked("shop")


def domains():
    """domains/, with a folder of class folders for each of six kinds of image."""
    return _unpacked("domains")


def resnet_confusions(classes):
    """Five ResNet-32's confusion matrices on the CIFAR-100 test set, in the order of `classes`."""
    with np.load(DATA / "resnet32-confusions.npz") as file:
        order = list(map(file["classes"].tolist().index, classes))
        return file["confusions"][:, order][:, :, order]

"""Download and caching of the standard data sets."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from sklearn.utils import Bunch

from .._utils import cache_home, check_choice
from . import _cifar
from ._download import download, unpack_once
from ._folder import load_image_folder
from ._imagenet import TINY_SPLITS, load_tiny_imagenet
from ._layouts import unwrapped

PathLike = str | os.PathLike[str]


class Remote(NamedTuple):
    """An official archive."""

    name: str
    url: str
    md5: str


CALTECH101 = Remote(
    "caltech101",
    "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip",
    "3138e1922a9193bfa496528edbbc45d0",
)
TINY_IMAGENET = Remote(
    "tiny-imagenet",
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    "90528d7ca1a48142e341f4ef8d21d0de",
)
CIFAR100 = Remote(
    "cifar100",
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    "03b5dce01913d631647c71ecec9e9cb8",
)


def fetch_caltech101(
    *,
    source: PathLike | None = None,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    verbose: bool = True,
) -> Bunch:
    """Load Caltech-101 (Fei-Fei, Fergus and Perona), downloading it the first time.

    All 102 classes are given, the background class among them, as in Deselaers and Ferrari.

    Parameters
    ----------
    source : str or path-like, optional
        In place of the official address: a local archive, an unpacked folder, or a mirror's URL.
        Every download must match the official checksum. A local copy is taken as it is.
    data_home : str or path-like, optional
        Where to keep the data. By default ``datasets`` in the folder that ``SEMVIS_CACHE`` names,
        or else in the user's cache folder.
    download_if_missing : bool, default=True
        If False, raise an ``OSError`` in place of downloading.
    verbose : bool, default=True
        Show the download's progress.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`.
    """
    folder = _obtain(CALTECH101, source, data_home, download_if_missing, verbose)
    if (inner := folder / "101_ObjectCategories.tar.gz").is_file():
        folder = _obtain(CALTECH101, inner, data_home, download_if_missing, verbose)
    return load_image_folder(folder)


def fetch_tiny_imagenet(
    *,
    split: str = "train",
    source: PathLike | None = None,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    verbose: bool = True,
) -> Bunch:
    """Load Tiny ImageNet (Stanford CS231n) with its boxes, downloading 248 MB the first time.

    Its images come from ImageNet (Deng et al.), and are for research use only.

    Parameters
    ----------
    split : {"train", "val"}, default="train"
        100,000 or 10,000 images of 64 x 64 pixels, in 200 classes that are WordNet ids.
    source, data_home, download_if_missing, verbose
        As for :func:`fetch_caltech101`.

    Returns
    -------
    Bunch
        As from :func:`load_dataset`.
    """
    check_choice(split, "split", TINY_SPLITS)
    folder = _obtain(TINY_IMAGENET, source, data_home, download_if_missing, verbose)
    return load_tiny_imagenet(folder, split=split)


def fetch_cifar100(
    *,
    split: str = "test",
    source: PathLike | None = None,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    verbose: bool = True,
) -> Bunch:
    """Load CIFAR-100 (Krizhevsky) with a synset for each class, downloading it the first time.

    Parameters
    ----------
    split : {"test", "train"}, default="test"
        10,000 or 50,000 images of 32 x 32 pixels.
    source, data_home, download_if_missing, verbose
        As for :func:`fetch_caltech101`.

    Returns
    -------
    Bunch
        As from :func:`load_cifar100`.
    """
    check_choice(split, "split", _cifar.SPLITS)
    folder = _obtain(CIFAR100, source, data_home, download_if_missing, verbose)
    return _cifar.load_cifar100(folder, split=split)


def _obtain(
    remote: Remote,
    source: PathLike | None,
    data_home: PathLike | None,
    download_if_missing: bool,
    verbose: bool,
) -> Path:
    """The data set's unpacked folder."""
    home = Path(data_home).expanduser().absolute() if data_home else cache_home() / "datasets"
    location = os.fspath(source or remote.url)
    if not location.startswith(("http://", "https://")):
        return unwrapped(_local_copy(Path(location).expanduser().absolute(), home / remote.name))
    folder = home / remote.name / remote.md5
    if not folder.is_dir():
        archive = folder.with_name(remote.url.rsplit("/", 1)[1])
        if not download_if_missing and not archive.is_file():
            raise FileNotFoundError(
                f"{remote.name} is not in {home}, and download_if_missing is False."
            )
        try:
            download(location, archive, remote.md5, verbose=verbose)
        except OSError as error:
            raise OSError(
                f"Could not download {location}: {error}. Try again, which resumes it, or pass a "
                "copy of the archive or a mirror's URL as `source`."
            ) from error
        unpack_once(archive, folder)
    return unwrapped(folder)


def _local_copy(path: Path, home: Path) -> Path:
    if path.is_dir():
        return path
    status = path.stat()
    identity = repr((path.name, status.st_size, status.st_mtime_ns))
    return unpack_once(path, home / f"local-{hashlib.sha256(identity.encode()).hexdigest()[:16]}")

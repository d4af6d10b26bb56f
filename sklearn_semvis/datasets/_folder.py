"""A folder of class folders, as people have them."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.utils import Bunch

from ..images import TIFF_SIGNATURES, check_class_folders, is_image_name
from ._bunch import labelled_images

# Operating systems and file servers keep thumbnails and deleted files in these.
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
# Only these are recognised by content, because Pillow mistakes some text files for rarer formats.
_SNIFFED_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef")


def load_image_folder(path: str | os.PathLike[str]) -> Bunch:
    """List the images in a folder that has one subfolder for each class.

    Images at any depth below a class folder belong to that class. A file is an image if its
    extension or its content says so. Dot files, system clutter, notes, a raw file beside its JPEG
    and classes with no image are left out. Links are followed, except to a folder that is listed
    already or that holds ``path``. No image is decoded.

    Parameters
    ----------
    path : str or path-like
        The folder that holds the class folders.

    Returns
    -------
    Bunch
        ``images`` (an object array of absolute paths, sorted by class and name), ``target`` (the
        class name of each) and ``target_names`` (sorted). ``boxes`` and ``synsets`` are None.

    See Also
    --------
    load_dataset : Also recognises CIFAR-100, Tiny ImageNet and ImageNet.

    Notes
    -----
    Images beside the class folders are left out, with a warning. A folder of splits (``train`` and
    ``dev``, ``seg_train`` and ``seg_test``, ``fold1`` and ``fold2``) is refused. Folders of other
    names that all hold the same subfolders are read as classes, with a warning.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from sklearn_semvis.datasets import load_image_folder
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ["dog", "cat"]:
    ...         pathlib.Path(folder, name).mkdir()
    ...         Image.new("RGB", (8, 8)).save(f"{folder}/{name}/1.png")
    ...     load_image_folder(folder).target.tolist()
    ['cat', 'dog']
    """
    root = existing_folder(path)
    entries = _visible_entries(root)
    real_root = root.resolve()
    above = {_identity(folder) for folder in (real_root, *real_root.parents)}
    folders = [entry for entry in entries if _is_folder(entry) and _identity(entry) not in above]
    excluded = above | {_identity(folder) for folder in folders}
    found = {folder.name: _walk(folder, excluded, set()) for folder in folders}
    classes = {name: paths for name, paths in found.items() if paths}
    loose = [entry.name for entry in entries if not _is_folder(entry) and is_image_file(entry)]

    if not classes:
        holds = "images, but no class folders" if loose else "no images in class folders"
        if any(entry.name.endswith(".tar") for entry in entries):
            holds = "tar archives, which only a background pool can use unopened"
        raise ValueError(
            f"{root} holds {holds}. Put each class's images in a subfolder named after it, "
            f"such as {root / 'cat' / '1.jpg'}."
        )
    check_class_folders(
        {name: _subfolders(root / name, images) for name, images in classes.items()},
        root,
        f"Pass the folder that holds the class folders, such as {root / '{split}'}. If these are "
        "the classes, list the images in a table of paths and labels.",
    )
    if loose:
        warnings.warn(
            f"{len(loose)} image(s) directly in {root}, such as {loose[0]!r}, have no class and "
            "are left out. Move them into a class folder to use them.",
            stacklevel=2,
        )
    return labelled_images(
        [image for paths in classes.values() for image in paths],
        np.repeat(list(classes), [len(paths) for paths in classes.values()]),
        target_names=list(classes),
    )


def _subfolders(folder: Path, images: list[str]) -> set[str]:
    """The subfolders that these images are in, with "" for the folder itself."""
    start = len(str(folder)) + 1
    heads = (image[start:].partition(os.sep) for image in images)
    return {head if separator else "" for head, separator, _ in heads}


def existing_folder(path: str | os.PathLike[str]) -> Path:
    """``path`` made absolute, so that the listed paths stay valid after a change of directory."""
    folder = Path(path).expanduser().absolute()
    if not folder.exists():
        raise FileNotFoundError(f"There is no folder {folder}.")
    if not folder.is_dir():
        raise NotADirectoryError(
            f"{folder} is a file, not a folder of images. If it is an archive, unpack it first."
        )
    return folder


def list_images(folder: Path) -> list[str]:
    """The images at any depth below one folder, sorted."""
    return _walk(folder, set(), {_identity(folder)})


def walk_files(
    folder: os.PathLike[str],
    excluded: Collection[os.PathLike[str]] = (),
    on_denied: Callable[[os.PathLike[str], OSError], object] | None = None,
) -> Iterator[os.DirEntry[str]]:
    """The files at any depth that may be images, in no order and without holding a list of them.

    Links are followed, except to a folder that is listed already, holds ``folder`` or is
    ``excluded``. ``on_denied`` takes each subfolder that may not be listed, in place of an error.
    """
    above = Path(_identity(folder)).parents
    return _files(folder, set(map(_identity, [*excluded, *above])), {_identity(folder)}, on_denied)


def _walk(folder: os.PathLike[str], excluded: set[str], visited: set[str]) -> list[str]:
    images = (entry.path for entry in _files(folder, excluded, visited) if is_image_file(entry))
    return sorted(images, key=lambda path: path.split(os.sep))


def _files(
    folder: os.PathLike[str], excluded: set[str], visited: set[str], on_denied: Any = None
) -> Iterator[os.DirEntry[str]]:
    folders, twins = [], cache(partial(_raw_twins, folder))
    with os.scandir(folder) as entries:
        for entry in filter(_is_visible, entries):
            if _is_folder(entry):
                folders.append(entry)
            elif not entry.name.lower().endswith(_RAW_SUFFIXES) or entry.name not in twins():
                yield entry
    for entry in sorted(folders, key=attrgetter("name")):
        if (identity := _identity(entry)) not in excluded and identity not in visited:
            visited.add(identity)
            try:
                yield from _files(entry, excluded, visited, on_denied)
            except PermissionError as error:
                if on_denied is None:
                    raise
                on_denied(entry, error)


def _raw_twins(folder: os.PathLike[str]) -> set[str]:
    """The raw files that lie beside the same shot as an image, as a camera saves RAW+JPEG."""
    names = os.listdir(folder)
    shots = {os.path.splitext(name)[0] for name in names if is_image_name(name)}
    raw = (name for name in names if name.lower().endswith(_RAW_SUFFIXES))
    return {name for name in raw if os.path.splitext(name)[0] in shots}


def _is_visible(entry: os.DirEntry[str]) -> bool:
    return entry.name[0] != "." and entry.name not in _CLUTTER


def _visible_entries(folder: os.PathLike[str]) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(filter(_is_visible, entries), key=attrgetter("name"))


def _identity(folder: os.PathLike[str]) -> str:
    return os.path.realpath(folder)  # Some file systems give every folder the inode number 0.


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry.is_dir costs no system call, but raises on a link that points to itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def is_image_file(entry: os.DirEntry[str]) -> bool:
    """Whether a file's extension or its content says that it is an image."""
    # A broken link or an undecodable format stays listed: reading it names the file and the cause.
    if is_image_name(entry.name) or entry.name.lower().endswith(_RAW_SUFFIXES):
        return True
    if not os.path.isfile(entry):
        return False
    try:
        with open(entry, "rb") as file:
            if not file.read(4).startswith(TIFF_SIGNATURES):  # Pillow opens only some TIFF files.
                Image.open(file, formats=_SNIFFED_FORMATS)
    except (Image.DecompressionBombError, ValueError):  # Too many pixels, or too much metadata.
        return True
    except PermissionError:
        raise
    except OSError:
        return False
    return True

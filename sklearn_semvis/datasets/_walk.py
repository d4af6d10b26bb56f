"""The one walk of a folder: which files are images or tables, and which links are followed."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from os.path import realpath  # A folder's identity. Some file systems give each the inode number 0.
from pathlib import Path

from PIL import Image

from ..images import TIFF_SIGNATURES, is_clutter, is_image_name

OnDenied = Callable[[os.PathLike[str], OSError], object] | None

# Only these are recognised by content, because Pillow mistakes some text files for rarer formats.
_SNIFFED_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef")
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET_SUFFIXES, *JSON_SUFFIXES)


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether a path is named as a CSV, JSON Lines or Parquet file, and is no folder."""
    return Path(path).suffix.lower() in _TABLE_SUFFIXES and not os.path.isdir(path)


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
    """The images at any depth, sorted.

    Each folder directly in ``folder`` is walked on its own, so two splits may link to one class.
    """
    above, subfolders = _holders(folder), list[os.DirEntry[str]]()
    images = _images_among(_files_in(folder, subfolders))
    excluded = above | set(map(realpath, subfolders))
    for entry in subfolders:
        if realpath(entry) not in above:
            images += _images_among(_walk(entry, excluded, set(), None))
    return sorted(images, key=lambda path: path.split(os.sep))


def walk_files(
    folder: os.PathLike[str],
    excluded: Collection[os.PathLike[str]] = (),
    on_denied: OnDenied = None,
) -> Iterator[os.DirEntry[str]]:
    """The files at any depth that may be images, in no order and without holding a list of them.

    Links are followed, except to a folder that is listed already, holds ``folder`` or is
    ``excluded``. ``on_denied`` takes each subfolder that may not be listed, in place of an error.
    """
    return _walk(folder, _holders(folder) | set(map(realpath, excluded)), set(), on_denied)


def _holders(folder: os.PathLike[str]) -> set[str]:
    return {realpath(folder), *map(str, Path(realpath(folder)).parents)}


def _images_among(files: Iterable[os.DirEntry[str]]) -> list[str]:
    return [file.path for file in files if is_image_file(file)]


def _walk(
    folder: os.PathLike[str], excluded: set[str], visited: set[str], on_denied: OnDenied
) -> Iterator[os.DirEntry[str]]:
    subfolders: list[os.DirEntry[str]] = []
    yield from _files_in(folder, subfolders)
    for entry in sorted(subfolders, key=os.fspath):
        if (identity := realpath(entry)) not in excluded and identity not in visited:
            visited.add(identity)
            try:
                yield from _walk(entry, excluded, visited, on_denied)
            except PermissionError as error:
                if on_denied is None:
                    raise
                on_denied(entry, error)


def _files_in(
    folder: os.PathLike[str], subfolders: list[os.DirEntry[str]]
) -> Iterator[os.DirEntry[str]]:
    """A folder's own files and links. Its folders are added to ``subfolders``."""
    twins = cache(partial(_raw_twins, folder))
    with os.scandir(folder) as entries:
        for entry in (entry for entry in entries if not is_clutter(entry.name)):
            # DirEntry.is_dir costs no system call, but raises on a link that points to itself.
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                subfolders.append(entry)
            elif not (entry.name.lower().endswith(_RAW_SUFFIXES) and entry.name in twins()):
                yield entry


def _raw_twins(folder: os.PathLike[str]) -> set[str]:
    """The raw files that lie beside the same shot as an image, as a camera saves RAW+JPEG."""
    names = os.listdir(folder)
    shots = {os.path.splitext(name)[0] for name in names if is_image_name(name)}
    raw = (name for name in names if name.lower().endswith(_RAW_SUFFIXES))
    return {name for name in raw if os.path.splitext(name)[0] in shots}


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

"""What an index is to hold: a folder's files or a list of images, and their status on disk."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ..._utils import is_settled
from ...datasets import is_image_file, walk_files
from ...images import Raster, absolute_image, as_image, check_images, image_name
from ...pool import SkippedImage
from ._catalogue import NO_FILE

_BLOCK = 1024

# A name, which for a file is its path within the folder; what to read; and a file's status.
Entry = tuple[str, Any, os.stat_result | None]


class Held(NamedTuple):
    """In place of an image that cannot be read now: the row that the index has for it."""

    row: int


@dataclass
class Source:
    """The images in ``folder``, or else those ``listed``, whose files lie below it.

    A pass over them holds no list of a folder's files. It leaves in ``unavailable`` the names of
    the subfolders that could not be entered, such as a link to an unplugged drive.
    """

    folder: Path
    raster: dict[str, Any]
    listed: Iterable[tuple[str, Any]] | None = None
    excluded: Sequence[Path] = ()
    unavailable: list[str] = field(default_factory=list)
    denied: list[SkippedImage] = field(default_factory=list)

    @classmethod
    def of_list(cls, given: Any, raster: dict[str, Any]) -> "Source":
        images = check_images(given)
        paths = (os.path.abspath(image) for image in images if _is_path(image))
        parents = {os.path.dirname(path) for path in paths} or {os.getcwd()}
        folder = Path(os.path.commonpath(list(parents)))
        start, listed = len(os.path.join(folder, "")), {}
        for position, image in enumerate(map(as_image, images)):
            if _is_path(image):  # A file that is listed twice counts once.
                path = os.path.abspath(image)
                listed[path] = _name(path, start), path
            else:
                listed[str(position)] = NO_FILE + image_name(image, position), absolute_image(image)
        return cls(folder, raster, list(listed.values()))

    @property
    def holds_rows(self) -> bool:
        return any(isinstance(image, Held) for _, image in self.listed or ())

    def blocks(self) -> Iterator[list[Entry]]:
        self.unavailable, self.denied = [], []
        entries = self._walk() if self.listed is None else self._list(self.listed)
        while block := list(islice(entries, _BLOCK)):
            yield block

    def image(self, entry: Entry) -> Any:
        """What a model is given for an entry."""
        image = entry[1].path if isinstance(entry[1], os.DirEntry) else entry[1]
        return with_raster(image, self.raster)

    def _walk(self) -> Iterator[Entry]:
        start = len(os.path.join(self.folder, ""))

        def deny(folder: os.PathLike[str], error: OSError) -> None:
            self.unavailable.append(_name(path := os.fspath(folder), start) + "/")
            self.denied.append(SkippedImage(path, f"Cannot list {path!r}: {error.strerror}."))

        for file in walk_files(self.folder, self.excluded, deny):
            try:
                yield _name(file.path, start), file, file.stat()
            except OSError:
                if os.path.lexists(file):  # It was not just deleted.
                    self.unavailable.append(_name(file.path, start) + "/")
                    yield _name(file.path, start), file, None

    def _list(self, listed: Iterable[tuple[str, Any]]) -> Iterator[Entry]:
        for name, image in listed:
            try:
                yield name, image, os.stat(image) if isinstance(image, str) else None
            except OSError:
                yield name, image, None


def with_raster(image: Any, raster: dict[str, Any]) -> Any:
    return Raster(image, **raster) if raster else image


def is_image(entry: Entry) -> bool:
    """Whether this is meant to be an image. A folder holds other files too."""
    try:
        return not isinstance(entry[1], os.DirEntry) or is_image_file(entry[1])
    except PermissionError:
        return True  # It is then listed as unreadable.


def path_of(folder: Path, name: str) -> str:
    """The absolute path for a name in the catalogue."""
    if name.startswith(NO_FILE):
        return name[1:]
    return os.path.join(folder, name.replace("/", os.sep))


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(text), digest_size=8).digest(), "little")


def stamps_of(block: list[Entry]) -> np.ndarray:
    """For each entry a number that changes whenever its file does, or 0 if none is sure to.

    Renaming a folder keeps the stamps of its files, where they have inode numbers.
    """
    stamps = np.zeros(len(block), np.uint64)
    for position, (name, _, s) in enumerate(block):
        if s and is_settled(stamp := (name, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns)):
            stamps[position] = digest(f"{name.rpartition('/')[2] if s.st_ino else name}{stamp[1:]}")
    return stamps


class Listing:
    """A digest of a pass over a source, which is the same only if nothing has changed."""

    def __init__(self) -> None:
        self._digest, self.n_files, self.is_reliable = hashlib.sha256(), 0, True

    def add(self, block: list[Entry]) -> None:
        lines = [
            f"{name}\0{s.st_size} {s.st_ino} {s.st_mtime_ns} {s.st_ctime_ns}\0"
            if s
            else f"{name}\0"
            for name, _, s in block
        ]
        self._digest.update(os.fsencode("".join(lines)))
        self.n_files += len(block)

    def result(self) -> str | None:
        return self._digest.hexdigest()[:32] if self.is_reliable else None


def _is_path(image: Any) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(image, str | os.PathLike)


def _name(path: str, start: int) -> str:
    return path[start:] if os.sep == "/" else path[start:].replace(os.sep, "/")

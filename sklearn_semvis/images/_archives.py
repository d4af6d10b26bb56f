"""Listing the labelled images in tar archives, to be read in place."""

import os
import posixpath
import re
import tarfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, takewhile
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils import open_regular, progress_bar
from ._sources import ArchiveMember, is_clutter, is_image_name
from ._splits import find_splits, warn_of_subfolders

if TYPE_CHECKING:
    from sklearn.utils import Bunch

COMPRESSED = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar.zst")
MAX_NESTING = 3
MAX_LINKS = 8
_WNID = re.compile(r"n\d{8}(?=_|$)")
_UNLABELLED_NAME = re.compile(r"ILSVRC\d+_(val|test)_\d+")
_UNPACK = "Unpack it, and pass the folder of one split, or a table of paths and labels."


class _ClassImages(NamedTuple):
    """The images of one class in one archive, kept as arrays to save memory.

    One Python object for each of millions of images would take gigabytes.
    """

    archive: str
    label: str
    prefix: str
    names: np.ndarray
    byte_ranges: np.ndarray


class ArchivedImages(Sequence[ArchiveMember]):
    """A lazy sequence of the images in archives, which creates each item on access."""

    def __init__(self, groups: list[_ClassImages]) -> None:
        self._groups = groups
        self._starts = [0, *accumulate(len(group.names) for group in groups)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if np.ndim(index):
            return [self[row] for row in np.arange(len(self))[index]]
        row = range(len(self))[index]
        number = bisect_right(self._starts, row) - 1
        group, place = self._groups[number], row - self._starts[number]
        offset, size = group.byte_ranges[place].tolist()
        name = group.prefix + os.fsdecode(group.names[place])
        return ArchiveMember(group.archive, offset, size, name)

    def __repr__(self) -> str:
        return f"<{len(self):,} images in archives>"


def _archives_at(path: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or the tar archives directly inside a folder."""
    path = Path(path)
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if _is_archive_name(file.name))


def holds_archives(path: Path) -> bool:
    """Whether ``path`` is a file, or a folder of archives and not of unpacked images."""
    if not path.is_dir():
        return path.is_file()
    unpacked = (file.name for pattern in ("*/*", "*/*/*", "*/*/*/*") for file in path.glob(pattern))
    archives = _archives_at(path)
    if not archives or not any(map(is_image_name, unpacked)):
        return bool(archives)
    packed = [file for file in archives if not (path / file.name.partition(".")[0]).is_dir()]
    if 0 < len(packed) < len(archives):
        raise ValueError(
            f"{path} is only partly unpacked: {packed[0].name} is not. Unpack the rest, or move "
            "the folders away to read the archives in place."
        )
    return False


def _is_archive_name(name: str) -> bool:
    return name.lower().endswith((".tar", *COMPRESSED)) and not name.startswith(".")


def list_archives(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, verbose: bool = False
) -> "Bunch":
    """List the labelled images in uncompressed tar archives, without unpacking them.

    ImageNet ships one archive for each WordNet id, and also one big archive of those. In an archive
    of class folders, an image's label is its class folder. In any other it is the archive's name,
    unless the files are named by their WordNet ids.

    Parameters
    ----------
    path : path, or list of paths
        An archive, a folder of archives, or several of either.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        ``images`` (a sequence of :class:`~sklearn_semvis.images.ArchiveMember`, sorted by label
        and name), ``target`` (each image's label) and ``target_names``.

    Examples
    --------
    >>> imagenet = list_archives("ILSVRC2012_img_train.tar")  # doctest: +SKIP
    >>> imagenet.target[0]  # doctest: +SKIP
    'n01440764'
    """
    from sklearn.utils import Bunch

    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    archives = [archive for given in paths for archive in _archives_at(given)]
    groups: list[_ClassImages] = []
    with progress_bar(None, "Listing", shown=verbose, unit="image") as progress:
        for archive in archives:
            with open_regular(archive) as file:
                size = archive.stat().st_size
                for group in _list_classes(file, str(archive.absolute()), (), size):
                    groups.append(group)
                    progress.update(len(group.names))
    if not groups:
        raise ValueError(
            f"There are no images in tar archives at {', '.join(map(str, paths))}. Expected "
            "archives such as n01440764.tar, or one archive that holds them."
        )
    if splits := find_splits({group.label: {""} for group in groups}):
        raise ValueError(
            f"{groups[0].archive} holds splits ({', '.join(splits)}) without class folders, so "
            f"its images have no labels. {_UNPACK}"
        )
    groups.sort(key=lambda group: group.label)
    labels = np.array([group.label for group in groups])
    target = np.repeat(labels, [len(group.names) for group in groups])
    return Bunch(images=ArchivedImages(groups), target=target, target_names=np.unique(labels))


def _members(file: IO[bytes], name: str, end: int) -> list[tarfile.TarInfo]:
    """The images and archives in the archive that extends from the file's position to ``end``."""
    if name.lower().endswith(COMPRESSED):
        raise ValueError(
            f"{name} is compressed, so its images cannot be read in place. Decompress it to a "
            ".tar file, or unpack it."
        )
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            members = list(takewhile(lambda member: member.offset < end, tar))
            # tarfile stops silently at a damaged or missing header. A valid archive ends in zeros.
            file.seek(tar.offset)
            if tar.offset >= end or file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it ends early")
    except (tarfile.TarError, ValueError) as error:
        raise ValueError(
            f"{name} is truncated, or is not an uncompressed tar archive ({error}). Download it "
            "again, or leave it out."
        ) from error
    if sidecar := next((member.name for member in members if member.name.endswith(".cls")), None):
        raise ValueError(f"{name} keeps its labels in files such as {sidecar}. {_UNPACK}")
    # As on unpacking, a file that was appended again replaces the earlier one.
    by_name = {posixpath.normpath(member.name): member for member in members}
    return [
        _with_its_bytes(member, by_name, name)
        for member in by_name.values()
        if is_image_name(member.name) or _is_archive_name(posixpath.basename(member.name))
        if not member.isdir() and not _is_clutter(member.name)
    ]


def _is_clutter(name: str) -> bool:
    return any(is_clutter(part) for part in name.split("/") if part not in (".", ".."))


def _with_its_bytes(
    member: tarfile.TarInfo, by_name: dict[str, tarfile.TarInfo], archive: str
) -> tarfile.TarInfo:
    """The member, with the place of its target if it is a link."""
    target: tarfile.TarInfo | None = member
    for _ in range(MAX_LINKS):
        if target and (target.islnk() or target.issym()):
            folder = posixpath.dirname(target.name) if target.issym() else ""
            target = by_name.get(posixpath.normpath(posixpath.join(folder, target.linkname)))
    if target is None or not target.isreg() or target.issparse():
        raise ValueError(
            f"{member.name} in {archive} cannot be read in place: it is a link to no file in the "
            "archive, or a sparse or special file. Unpack the archive."
        )
    member.offset_data, member.size = target.offset_data, target.size
    return member


def _list_classes(
    file: IO[bytes], archive: str, nesting: tuple[str, ...], end: int
) -> Iterator[_ClassImages]:
    """The images of each class in an archive. ``nesting`` names the inner archives on the way."""
    name = "/".join([archive, *nesting])
    images = []
    for member in _members(file, name, end):
        path = PurePosixPath(member.name)
        if is_image_name(path.name):
            images.append((path.parts, member.offset_data, member.size))
        elif len(nesting) == MAX_NESTING:
            raise ValueError(f"{name} is nested over {MAX_NESTING} archives deep. Unpack it.")
        else:
            start = file.seek(member.offset_data)
            yield from _list_classes(file, archive, (*nesting, str(path)), start + member.size)

    images.sort()
    classes: dict[str, list[tuple[bytes, int, int]]] = {}
    labels = _labels([parts for parts, _, _ in images], name) if images else []
    for label, (parts, offset, size) in zip(labels, images, strict=True):
        classes.setdefault(label, []).append((os.fsencode("/".join(parts)), offset, size))
    for label, found in classes.items():
        prefix = "".join(f"{inner}/" for inner in nesting)
        names = np.array([row[0] for row in found])
        yield _ClassImages(archive, label, prefix, names, np.array([row[1:] for row in found]))


def _labels(paths: list[tuple[str, ...]], archive: str) -> list[str]:
    """Each image's class. Class folders are at the first level where the images' paths differ."""
    folders = [parts[:-1] for parts in paths]
    depth = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    deeper = [len(folder) > depth for folder in folders]
    if not any(deeper):
        return _labels_without_folders([parts[-1] for parts in paths], archive)
    if not all(deeper):
        stray = "/".join(paths[deeper.index(False)])
        raise ValueError(
            f"{archive} holds class folders, but {stray} is in none. Move or remove it."
        )
    contents: dict[str, set[str]] = {}
    for folder in folders:
        contents.setdefault(folder[depth], set()).add("".join(folder[depth + 1 : depth + 2]))
    if splits := find_splits(contents):
        raise ValueError(f"{archive} holds splits ({', '.join(splits)}), not classes. {_UNPACK}")
    warn_of_subfolders(contents, archive, _UNPACK)
    return [folder[depth] for folder in folders]


def _labels_without_folders(names: list[str], archive: str) -> list[str]:
    """The archive is the class, as in ImageNet's training set, unless the files' names say more."""
    stem = PurePosixPath(archive).stem
    if _WNID.fullmatch(stem):
        return [stem] * len(names)
    if all(map(_UNLABELLED_NAME.match, names)):
        raise ValueError(
            f"{archive} holds ImageNet's validation or test images, and no labels. Unpack it, and "
            "read it with its XML files by datasets.load_imagenet, or list the labels in a table."
        )
    wnids = [match[0] for name in names if (match := _WNID.match(name))]
    is_named_class = len(set(wnids)) == 1 and not any(map(str.isdigit, stem))
    return wnids if len(wnids) == len(names) and not is_named_class else [stem] * len(names)

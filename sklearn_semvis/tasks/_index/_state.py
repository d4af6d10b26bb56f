"""One published state of an index: its manifest, its catalogue of images, and its sets of rows."""

import json
import os
import shutil
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ..._utils import file_checksum, printable, sample_rows
from ...images import Crop, ImageLike, source_image
from ...pairwise import METRICS
from ...store import Format, Store, StoredFile, StoredShard
from . import _format1

_SOURCE = {"folder": str, "is_list": bool, "raster": dict}
_MODEL = {"name": str, "metric": METRICS, "dtype": ("float32", "int16"), "state": StoredFile}
_SET = {"model": _MODEL, "n_fitted_rows": int, "shards": Store}
IMAGES, TEXT = "images", "text"  # The set of rows that every index has, and that for words.
FORMAT = Format(
    kind="index",
    manifest="index.json",
    journal="unfinished-update",
    makers="`semvis index` or ImageIndex.build",
    fields=[
        _SOURCE | _SET | _format1.FIELDS,
        _SOURCE | {"catalogue": StoredFile, "sets": {IMAGES: _SET, ...: _SET}},
    ],
)
_N_LOOKED_FOR = 64
NO_FILE = "\0"  # Starts the name of an image that was given in memory, or as a part of a file.
BLOCK = 1024
_TABLE = """entries (
    position INTEGER PRIMARY KEY, name BLOB, box TEXT, columns TEXT,
    stamp INTEGER, key INTEGER, fault TEXT
)"""
_FINISH = f"""
    PRAGMA finished.journal_mode = OFF;
    CREATE TABLE finished.{_TABLE};
    INSERT INTO finished.entries SELECT
        row_number() OVER (ORDER BY key = 0, path(name), position) - 1,
        name, box, columns, stamp, key, fault
    FROM main.entries;
    CREATE INDEX finished.by_key ON entries (key);
    DROP TABLE main.entries
"""


class Hit(str):
    """The path of an image that a search has found. Given back to the index, it keeps its box.

    Attributes
    ----------
    box : tuple of int or None
        ``(left, top, right, bottom)``, if the image is a :class:`images.Crop` of that file.
    columns : mapping
        The image's values in the ``columns`` that were indexed with it. NaN is None.
    """

    box: tuple[int, int, int, int] | None = None
    columns: Mapping[str, Any] = MappingProxyType({})

    @property
    def image(self) -> ImageLike:
        """What was indexed: the path, or its crop."""
        return Crop(str(self), self.box) if self.box else str(self)


class Entry(NamedTuple):
    """A row of the catalogue. ``key`` is 0 for what is no readable image, and None until known."""

    position: int | None
    name: str
    box: str | None = None
    columns: str | None = None
    stamp: int = 0
    key: int | None = None
    fault: str | None = None

    @property
    def is_file(self) -> bool:
        return not self.name.startswith(NO_FILE)

    def path(self, folder: str | Path) -> str:
        """The absolute path, or the name of an image that is no file."""
        return _path(folder, self.name)

    def hit(self, folder: Path) -> Hit:
        hit = Hit(self.path(folder))
        if self.box:
            hit.box = tuple(json.loads(self.box))
        if self.columns:
            hit.columns = json.loads(self.columns, parse_constant=lambda _: None)
        return hit


def _path(folder: str | Path, name: str) -> str:
    if name[0] == NO_FILE:
        return name[1:]
    if os.sep == "/":  # This is several times quicker than a join.
        return f"{str(folder).rstrip('/')}/{name}"
    return os.path.join(folder, name.replace("/", os.sep))


def box_of(image: object) -> str | None:
    """The box of a crop or a hit, as the catalogue holds it."""
    box = getattr(image, "box", None)
    return None if box is None else json.dumps(np.asarray(box).tolist())


def _uri(path: Path | None, options: str) -> str:
    return f"file:{quote(os.fsencode(path or ''), safe='')}?{options}"


class Catalogue:
    """The SQLite table of an index's images: the file ``path``, or else a temporary draft.

    In a finished one the images come first, in the order of their paths. No reader shares a file
    with a writer, so locks, which a network drive may lack, are off.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, uri = path, _uri(path, "mode=ro&immutable=1" if path else "")
        with self._explaining():  # Threads may share a connection, but not its cached statements.
            self._database = sqlite3.connect(
                uri, uri=True, check_same_thread=False, cached_statements=0
            )
            self.close = weakref.finalize(self, self._database.close)
        self._run("PRAGMA trusted_schema = OFF" if path else f"CREATE TABLE {_TABLE}")

    def put(self, entries: Iterable[Entry]) -> None:
        """Add entries, or replace those at the same positions."""
        rows = (
            (e[0], os.fsencode(e.name), *e[2:6], e.fault and printable(e.fault)) for e in entries
        )
        with self._explaining():
            self._database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def select(self, condition: str = "1") -> Iterator[Entry]:
        found = self._run(f"SELECT * FROM entries WHERE {condition} ORDER BY position")
        return (Entry(position, os.fsdecode(name), *rest) for position, name, *rest in found)

    def among(self, column: str, values: Collection[int]) -> Iterator[Entry]:
        """The entries that have one of these integers in a column."""
        remaining = iter(values)
        while block := ",".join(map(str, islice(remaining, BLOCK))):
            yield from self.select(f"{column} IN ({block})")

    def finish(self, folder: Path, path: Path | None) -> None:
        """Sort and index a draft, and move it to a new file if one is named."""

        def order(name: bytes) -> bytes:
            return _path(start, os.fsdecode(name)).encode(errors="surrogatepass")

        start = str(folder)
        with self._explaining():
            self._database.commit()
            self._database.create_function("path", 1, order)
            self._database.execute("ATTACH ? AS finished", [_uri(path, "nolock=1")])
            self._database.executescript(_FINISH)

    @cached_property
    def n_images(self) -> int:
        return self._run("SELECT count(*) FROM entries WHERE key != 0").fetchone()[0]

    def images(self) -> Iterator[Entry]:
        return self.select("key != 0")

    def integers(self, column: str = "key", condition: str = "key != 0") -> np.ndarray:
        """A column of the entries that meet a condition: by default, each image's content key."""
        query = f"SELECT ifnull({column}, 0) FROM entries WHERE {condition} ORDER BY position"
        return np.fromiter(chain.from_iterable(self._run(query)), np.int64)

    def keys_by_stamp(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted stamps and their keys. Where inode numbers repeat, files can share a stamp."""
        stamps, keys = (self.integers(column, "stamp != 0") for column in ("stamp", "key"))
        distinct, first, groups = np.unique(stamps, return_index=True, return_inverse=True)
        is_clear = np.bincount(groups, keys != keys[first][groups], len(distinct)) == 0
        return distinct[is_clear], keys[first[is_clear]]

    def skipped(self) -> list[Entry]:
        return list(self.select("key = 0 AND fault IS NOT NULL"))

    def _run(self, statement: str) -> sqlite3.Cursor:
        with self._explaining():
            return self._database.execute(statement)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            place = self._path or "the folder for temporary files"
            raise OSError(f"Cannot use the list of images in {place}: {error}.") from error


class State:
    """The index as one update left it. The next writes new files, and then removes these.

    Attributes
    ----------
    sets, stores : dict
        For each set of rows, its part of the manifest and its store. The catalogue gives each
        image's content key, by which any store finds its row.
    """

    def __init__(self, root: Path) -> None:
        self.root, self.checksum = root, manifest_checksum(root)
        self.manifest = manifest = FORMAT.read(root)
        self.is_format_1 = manifest["format_version"] == 1
        self.sets: dict[str, Any] = {IMAGES: manifest} if self.is_format_1 else manifest["sets"]
        kind, entries = StoredShard, [manifest["catalogue"]]
        if self.is_format_1:
            kind, entries = _format1.LabelledShard, _format1.catalogue_files(manifest)
        self.catalogue_files = [StoredFile.of(root, entry) for entry in entries]
        self._rows: dict[str, np.ndarray] = {}
        self.files, self.stores = list(self.catalogue_files), {}
        for name, each in self.sets.items():
            shards = (kind.of(root, entry, each["model"]["dtype"]) for entry in each["shards"])
            self.stores[name] = store = Store(shards, each["model"]["metric"], root)
            self.files += [*store.files, StoredFile.of(root, each["model"]["state"])]
        StoredFile.verify_all(self.files)
        if not self.is_format_1:  # Now, since an update may remove the file.
            self.catalogue = Catalogue(self.catalogue_files[0].path)

    @cached_property
    def catalogue(self) -> Catalogue:
        """The catalogue of format 1, converted at first use and kept in the index's cache."""

        def load(path: Path) -> Catalogue | None:
            files = (file for file in path.glob("*.sqlite") if file_checksum(file) == file.stem)
            return next(map(Catalogue, files), None)

        cache, key = self.stores[IMAGES].cache, ("catalogue", self.manifest["fingerprint"])
        if found := cache.find(key, load):
            return found
        draft, old = Catalogue(), _format1.entries(self.catalogue_files, self.stores[IMAGES].keys)
        draft.put(Entry(None, *fields) for fields in old)
        with cache.writing(key) as path:
            if path is None:
                draft.finish(Path(self.manifest["folder"]), None)
                return draft
            if not (found := load(path)):
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir()
                draft.finish(Path(self.manifest["folder"]), file := path / "draft")
                draft.close()
                found = Catalogue(file.rename(path / f"{file_checksum(file)}.sqlite"))
        return found

    @cached_property
    def folder(self) -> Path:
        """Where the images are now: in the same place relative to the index, or where they were."""
        recorded, relative = Path(self.manifest["folder"]), self.manifest.get("folder_from_index")
        moved = Path(os.path.normpath(self.root / relative)) if relative else recorded
        if moved == recorded.resolve():
            return recorded
        # An index that has moved alone may find a stranger's folder beside it, of the same name.
        positions = sample_rows(self.catalogue.n_images, _N_LOOKED_FOR).tolist()
        files = [entry for entry in self.catalogue.among("position", positions) if entry.is_file]
        n_moved, n_stayed = (
            sum(os.path.lexists(entry.path(folder)) for entry in files)
            for folder in (moved, recorded)
        )
        return moved if n_moved and 2 * n_moved >= n_stayed else recorded

    def rows_of_images(self, name: str) -> np.ndarray:
        """The row of each image in a set, or -1. A mask over the images selects from it."""
        if name not in self._rows:
            self._rows[name] = self.stores[name].find(self.catalogue.integers())
        return self._rows[name]

    def positions_of(self, image: ImageLike) -> list[int]:
        """The positions of an image by its name. A plain path stands for all crops of its file."""
        if isinstance(whole := source_image(image), str | os.PathLike):
            for path in self._spellings(os.fspath(whole)):
                if boxes := self._positions.get(path):
                    box = box_of(image)
                    return [n for n, own in boxes.items() if box in (None, own)]
        return []

    def _spellings(self, path: str) -> Iterator[str]:
        """As given, from the working directory, from the images' folder, and through a link."""
        yield from (path, os.path.abspath(path), os.path.normpath(self.folder / path))
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        yield real.replace(os.path.realpath(self.folder), str(self.folder), 1)

    @cached_property
    def _positions(self) -> dict[str, dict[int, str | None]]:
        """For each path, the position and the box of each of its images."""
        positions: dict[str, dict[int, str | None]] = {}
        for position, entry in enumerate(self.catalogue.images()):
            positions.setdefault(entry.path(self.folder), {})[position] = entry.box
        return positions


def manifest_checksum(root: Path) -> str | None:
    """What tells two manifests apart. Where there are no inode numbers, their status may not."""
    try:
        return file_checksum(root / FORMAT.manifest)
    except OSError:
        return None

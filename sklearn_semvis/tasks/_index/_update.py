"""Bringing an index up to date. Searches see its former state until one rename replaces it.

A file is known by its stamp, or else by its content, and is described only if neither is known.
"""

import hashlib
import heapq
import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ... import datasets, distances, neighbors
from ..._utils import (
    evict,
    is_settled,
    list_entries,
    n_workers,
    plain_column,
    progress_bar,
    write_json,
)
from ...images import (
    Crop,
    ImageLike,
    UnreadableImageError,
    absolute_image,
    as_image,
    check_images,
    image_name,
    read_image,
)
from ...store import Described, ImageJob, Journal, Shard, Store
from ._model import Json, Model, text_record, with_raster
from ._state import (
    BLOCK,
    FORMAT,
    IMAGES,
    NO_FILE,
    TEXT,
    Catalogue,
    Entry,
    State,
    box_of,
    manifest_checksum,
)

_FIT_SAMPLE = 1500
_SHARD_ROWS = 256  # What an interruption loses at most.
_WINDOW = 512  # Files for each worker. They are read twice, the second time from the file cache.
_OUR_FILES = "shards/*.np[yz]", "catalogue-*", "model-*.npz", "names-*.bin", "others-*.json"
_MEANT_AS_IMAGES = "key IS NOT 0 OR fault IS NOT NULL"

# A name, the entry of a list or the file of a folder, and a file's status.
Found = tuple[str, "Entry | os.DirEntry[str]", os.stat_result | None]


class Changes(NamedTuple):
    """What an update did: the images that it described, and those whose rows it removed."""

    n_described: int = 0
    n_removed: int = 0


@dataclass
class Source:
    """The images in ``folder``, but for those in ``root``, or else those ``listed``.

    A pass over them holds no list of a folder's files. It leaves in ``unavailable`` the names of
    the subfolders that could not be entered, such as a link to an unplugged drive.
    """

    folder: Path
    root: Path
    raster: Json
    listed: Sequence[Entry] | None = None
    in_memory: Mapping[int | None, ImageLike] = field(default_factory=dict)  # By position.
    unavailable: dict[str, str | None] = field(default_factory=dict)  # With any fault to report.
    sampled: Sequence[Entry] = ()

    @classmethod
    def of_list(cls, given: Any, columns: Any, root: Path, raster: Json) -> Self:
        images = list(map(as_image, check_images(given)))
        wholes = (image.image if isinstance(image, Crop) else image for image in images)
        paths = [os.path.abspath(w) if isinstance(w, str | os.PathLike) else None for w in wholes]
        parents = sorted({os.path.dirname(path) for path in paths if path}) or [os.getcwd()]
        try:
            folder = os.path.commonpath(parents)
        except ValueError:  # They are on several drives. Those elsewhere keep their whole paths.
            folder = parents[0]
        start = os.path.join(folder, "")
        listed: dict[object, Entry] = {}
        in_memory: dict[int | None, ImageLike] = {}
        for n, row in enumerate(_rows_as_json(columns, len(images))):
            image, path, box = images[n], paths[n], box_of(images[n])
            if path is None:
                in_memory[n] = with_raster([absolute_image(image)], raster)[0]
            name = _name(path, start) if path else NO_FILE + image_name(image, n)
            listed.setdefault((path or n, box), Entry(n, name, box, row))  # Repeats count once.
        return cls(Path(folder), root, raster, list(listed.values()), in_memory)

    @classmethod
    def recorded(cls, state: State, raster: Json) -> Self:
        """What an index was built from. An image that was given in memory has only its key."""
        if not state.manifest["is_list"]:
            return cls(state.folder, state.root, raster)
        listed = [
            Entry(None, *entry[1:4], key=None if entry.is_file else entry.key)
            for entry in state.catalogue.select()
            if entry.is_file or entry.key
        ]
        return cls(state.folder, state.root, raster, listed)

    def record(self) -> Json:
        """What the manifest says of where the images are, and how they are read."""
        real, root = self.folder.resolve(), self.root
        path = Path(os.path.relpath(real, root)).as_posix() if real.drive == root.drive else None
        place = {"folder": str(self.folder), "folder_from_index": path}
        return place | {"is_list": self.listed is not None, "raster": self.raster}

    def sample(self, catalogue: Catalogue) -> Sequence[ImageLike]:
        """Images to fit on, chosen by name, so that the order of a listing does not matter."""

        def rank(entry: Entry) -> int:
            return _digest(entry.name + (entry.box or "")) % 2**64

        self.sampled = heapq.nsmallest(_FIT_SAMPLE, catalogue.select(_MEANT_AS_IMAGES), key=rank)
        images: list[Any] = [
            self.image(entry)
            for entry in sorted(self.sampled, key=lambda entry: entry.name)
            if entry.position in self.in_memory or os.path.isfile(entry.path(self.folder))
        ]
        if not (images := [image for image in images if image is not None]):
            raise _no_images(self.folder)
        return with_raster(images, self.raster)

    def image(self, entry: Entry) -> ImageLike | None:
        """What to read for an entry. An image that is no file is at hand only when it is given."""
        if not entry.is_file:
            return self.in_memory.get(entry.position)
        path = entry.path(self.folder)
        return Crop(path, tuple(json.loads(entry.box))) if entry.box else path

    def blocks(self) -> Iterator[list[Found]]:
        self.unavailable = {}
        found = self._walk() if self.listed is None else map(self._look_up, self.listed)
        while block := list(islice(found, BLOCK)):
            yield block

    def digest(self) -> str:
        """A digest of every file's name and status. No file is read for it."""
        digest = hashlib.sha256()
        for block in self.blocks():
            digest.update(_listing(block))
        return digest.hexdigest()[:32]

    def _walk(self) -> Iterator[Found]:
        start = os.path.join(self.folder, "")

        def deny(folder: os.PathLike[str], error: OSError) -> None:
            path = os.fspath(folder)
            self.unavailable[_name(path, start)] = f"Cannot list {path!r}: {error.strerror}."

        if not self.folder.is_dir():
            raise FileNotFoundError(
                f"There is no folder {self.folder}. If it is on another drive, plug that in; if it "
                "has moved, give its new path. An index that exists is left as it is."
            )
        for file in datasets.walk_files(self.folder, [self.root], deny):
            try:
                yield _name(file.path, start), file, file.stat()
            except OSError:
                if os.path.lexists(file):  # It was not just deleted.
                    self.unavailable[_name(file.path, start)] = None
                    yield _name(file.path, start), file, None

    def _look_up(self, entry: Entry) -> Found:
        try:
            return entry.name, entry, os.stat(entry.path(self.folder)) if entry.is_file else None
        except OSError:
            return entry.name, entry, None


def _listing(block: list[Found]) -> bytes:
    lines = [
        f"{name}\0{s.st_size} {s.st_ino} {s.st_mtime_ns} {s.st_ctime_ns}\0" if s else f"{name}\0"
        for name, _, s in block
    ]
    lines += [f"{e.box}{e.columns}" for _, e, _ in block if isinstance(e, Entry)]
    return os.fsencode("".join(lines))


def _stamp(found: Found) -> int:
    """A number that changes whenever a file or its box does, or 0 if none is sure to.

    Renaming a folder keeps the stamps of its files, where they have inode numbers.
    """
    name, file, status = found
    if status is None:
        return 0
    fields = status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    name = name.rpartition("/")[2] if status.st_ino else name
    stamp = _digest(f"{name}{fields}{getattr(file, 'box', None) or ''}")
    return stamp if is_settled((name, *fields)) else 0


def _digest(text: str) -> int:
    digest = hashlib.blake2b(os.fsencode(text), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _name(path: str, start: str) -> str:
    name = path.removeprefix(start)
    return name if os.sep == "/" else name.replace(os.sep, "/")


def _rows_as_json(columns: Any, n_images: int) -> list[str | None]:
    """Each image's values, from a mapping or a data frame of columns."""
    columns = columns.to_pydict() if hasattr(columns, "to_pydict") else columns
    given = {} if columns is None else dict(columns)
    named = {str(name): list(plain_column(values)) for name, values in given.items()}
    for name, values in named.items():
        if len(values) != n_images:
            raise ValueError(f"{name!r} has {len(values):,} values for {n_images:,} images.")

    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)

    rows = (dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True))
    return [json.dumps(row, default=plain) for row in rows] or [None] * n_images


class _RowSet:
    """One model's rows: the ``earlier`` ones that the index has, then those of a journal."""

    def __init__(self, model: Model, earlier: Store, journal: Journal) -> None:
        self.model, self.earlier, self.journal = model, earlier, journal
        self._keys, self.n_described = np.sort(self._all_rows().keys), 0

    def lacks(self, keys: np.ndarray) -> np.ndarray:
        return self._keys.searchsorted(keys) == self._keys.searchsorted(keys, "right")

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        self.journal.add(Shard(np.ascontiguousarray(rows), {"keys": keys}))
        new = np.unique(keys)
        self._keys = np.insert(self._keys, self._keys.searchsorted(new), new)
        self.n_described += len(new)

    def finish(self, keys: np.ndarray) -> tuple[Store, np.ndarray]:
        """The store of these keys' rows, and which of all the rows it has."""
        everything = self._all_rows()
        rows, is_used = everything.find(keys), np.zeros(len(everything), bool)
        is_used[rows[rows >= 0]] = True
        shards = self.journal.compacted(everything, is_used)
        return Store(shards, everything.metric, everything.root), is_used

    def _all_rows(self) -> Store:
        shards = [*self.earlier.shards, *self.journal.shards]
        return Store(shards, self.model.record["metric"], self.journal.root)


def _rows_by_set(
    models: dict[str, Model], options: tuple[Any, ...], images: Sequence[ImageLike]
) -> np.ndarray:
    """Records with a field of rows for each set. The cache lets a shared network run only once."""
    rows = {name: model.rows(images, *options) for name, model in models.items()}
    return np.rec.fromarrays(rows.values(), [(n, r.dtype, r.shape[1:]) for n, r in rows.items()])


@dataclass
class Update:
    """A build or an update. ``earlier`` is the state that it starts from, if there is one."""

    source: Source
    earlier: State | None
    force: bool
    n_jobs: int | None
    device: str | None
    verbose: bool

    def has_work(self) -> bool:
        """Whether anything has changed. Finding out reads only the files that were skipped."""
        source, earlier = self.source, self.earlier
        wanted = source.record() | {"listing": source.digest()}
        if earlier is None or any(earlier.manifest.get(k) != v for k, v in wanted.items()):
            return True
        for entry in earlier.catalogue.skipped():  # The fault may have passed, or a decoder come.
            with suppress(UnreadableImageError):
                read_image(with_raster([entry.path(source.folder)], source.raster)[0])
                return True
        return (source.root / FORMAT.journal).exists()

    def run(self, models: dict[str, Model], given: Any, text: bool | str) -> Changes:
        """Update the sets that have ``models``. Make the others anew, and add their models there.

        A new main set takes ``given``, which is fitted if need be. ``text`` asks for the text set.
        """
        root, earlier = self.source.root, self.earlier
        with Journal.lock(root):
            if manifest_checksum(root) != (earlier and earlier.checksum):
                raise FileExistsError(f"Another build has just written to {root}. Run this again.")
            started = Journal(root, root / FORMAT.journal).folder.stat().st_mtime  # On that disk.
            try:
                draft, listing = self._list()
                self._check_kept(draft)
                main = models.get(IMAGES) or self._new_model(given, draft)
                words = models.get(TEXT) or self._new_text_model(text, main)
                sets = {  # `_publish` needs the main set to come last.
                    name: self._row_set(name, model, name in models)
                    for name, model in [(TEXT, words), (IMAGES, main)]
                    if model
                }
                self._describe(draft, sets)
                changes = self._publish(draft, listing, sets)
            except BaseException:
                if not any(root.glob(f"{FORMAT.journal}/*/0.json")):  # There is nothing to resume.
                    _clear_up(root)
                raise
            _clear_up(root)
            for entry in list_entries(root / "cache"):
                if entry.last_used < started:  # This update had no use for it.
                    evict(entry.path)
        models.update((name, each.model) for name, each in sets.items())
        return changes

    def _list(self) -> tuple[Catalogue, str | None]:
        """A draft of the catalogue, with the keys of unchanged files, and the source's digest."""
        source, old = self.source, self.earlier.catalogue if self.earlier else Catalogue()
        draft, digest, is_reliable = Catalogue(), hashlib.sha256(), True
        old_stamps, old_keys = old.keys_by_stamp()
        for block in source.blocks():
            digest.update(_listing(block))
            entries, stamps = [], list(map(_stamp, block))
            near = old_stamps.searchsorted(stamps)
            near = near[near < len(old_stamps)]
            keys = dict(zip(old_stamps[near].tolist(), old_keys[near].tolist(), strict=True))
            for (name, file, status), stamp in zip(block, stamps, strict=True):
                key = keys.get(stamp)
                if isinstance(file, Entry):  # Whatever is listed is meant to be an image.
                    entry = Entry(*file[:4], stamp, file.key or key or None)
                else:
                    is_other = key is None and not _is_image(file)
                    entry = Entry(None, name, None, None, stamp, 0 if is_other else key)
                entries.append(entry)
                if not stamp and (status or entry.position in source.in_memory):
                    is_reliable = False  # It could change, and its status stay the same.
            draft.put(entries)
        if prefixes := tuple(f"{name}/" for name in source.unavailable):
            away = (e for e in old.select(_MEANT_AS_IMAGES) if e.name.startswith(prefixes))
            draft.put(Entry(None, entry.name, key=entry.key or None) for entry in away)
        draft.put(Entry(None, n, key=0, fault=why) for n, why in source.unavailable.items() if why)
        if not any(draft.select("key IS NOT 0")):
            raise _no_images(source.folder)
        return draft, digest.hexdigest()[:32] if is_reliable else None

    def _check_kept(self, draft: Catalogue) -> None:
        """Refuse to drop over half of the images. One stays if its file or its content does.

        A mistaken path or an unplugged drive must not undo hours of work.
        """
        if self.earlier is None or self.force:
            return

        def files(entries: Iterator[Entry], folder: Path) -> np.ndarray:
            start = os.path.realpath(folder)
            hashes = (hash((e.path(start), e.box)) if e.is_file else 0 for e in entries)
            return np.fromiter(hashes, np.int64)

        old_keys = (old := self.earlier.catalogue).integers()
        if (is_gone := ~np.isin(old_keys, draft.integers())).mean() > 0.5:
            present = files(draft.select("key IS NOT 0"), self.source.folder)
            is_gone &= ~np.isin(files(old.images(), self.earlier.folder), present[present != 0])
        if is_gone.mean() > 0.5:  # Files that seem new may be these under other names.
            for window in self._windows(draft, self._pending(draft, [])):
                draft.put(window)
            is_gone &= ~np.isin(old_keys, draft.integers())
        if is_gone.mean() > 0.5:
            raise ValueError(
                f"This would drop {is_gone.sum():,} of the {len(is_gone):,} images of the index in "
                f"{self.source.root}, which is left as it is. If they are on another drive, plug "
                "it in; for other images, choose another path. To drop them, pass force=True, or "
                "--force in a command."
            )

    def _journal(self, name: str) -> Journal:
        return Journal(self.source.root, self.source.root / FORMAT.journal / name)

    def _new_model(self, given: Any, draft: Catalogue) -> Model:
        """``given`` or the default, once fitted, unless an interrupted build has fitted it."""
        source, journal = self.source, self._journal(IMAGES)
        sample = partial(source.sample, draft)
        plan, model = journal.recall("plan"), None
        # An interrupted first build goes on under its model. A refit needs to be asked for again.
        if given is None and (self.earlier or not plan):
            given = distances.DeepDistance(
                n_jobs=self.n_jobs, device=self.device, verbose=self.verbose
            )
        if plan and plan["is_new"] and plan["raster"] == source.raster:
            model = Model.recognise(plan["model"], source.root, given, sample)
        return model or Model.fit(given, sample, journal)

    def _new_text_model(self, text: bool | str, main: Model) -> Model | None:
        """The model that ``text`` asks for, or else that of an interrupted addition of words."""
        journal = self._journal(TEXT)
        if text:
            return Model.restore(text_record(text, main.record, self.device, journal), journal.root)
        return (plan := journal.recall("plan")) and Model.restore(plan["model"], journal.root)

    def _row_set(self, name: str, model: Model, is_kept: bool) -> _RowSet:
        journal, raster, earlier = self._journal(name), self.source.raster, Store([], "l2")
        if is_kept and self.earlier and self.earlier.manifest["raster"] == raster:
            earlier = self.earlier.stores[name]
        plan = journal.recall("plan")
        wanted = {"model": model.record, "raster": raster, "is_new": not earlier}
        if plan and plan["is_new"] and earlier:
            message = f"Dropped an unfinished refit to {plan['model']['name']}. The model stays."
            warnings.warn(message, stacklevel=6)
        if plan != wanted:
            journal.forget()
        journal.note("plan", wanted)
        return _RowSet(model, earlier, journal)

    def _pending(self, draft: Catalogue, sets: Collection[_RowSet]) -> np.ndarray:
        """The positions of the images that lack a key or a row.

        Those that the model was fitted on come first, while their features are still in memory.
        """
        keys, positions = (draft.integers(column, "key IS NOT 0") for column in ("key", "position"))
        lacking = positions[np.any([keys == 0, *(each.lacks(keys) for each in sets)], axis=0)]
        is_sampled = np.isin(lacking, np.array([entry.position for entry in self.source.sampled]))
        return np.r_[lacking[is_sampled], lacking[~is_sampled]]

    def _windows(self, draft: Catalogue, positions: np.ndarray) -> Iterator[list[Entry]]:
        """These entries, a few at a time, with the keys of those that can be read."""
        size = _WINDOW * max(2, n_workers(self.n_jobs))
        for start in range(0, len(positions), size):
            found = draft.among("position", positions[start : start + size].tolist())
            entries = sorted(found, key=lambda entry: entry.name)
            images: list[Any] = [self.source.image(entry) for entry in entries if not entry.key]
            keys = iter(ImageJob.keys(images, self.n_jobs))
            yield [entry._replace(key=entry.key or next(keys) or None) for entry in entries]

    def _describe(self, draft: Catalogue, sets: dict[str, _RowSet]) -> None:
        """Give every image its rows. One that the main set has no row for is skipped."""
        pending, n_done = self._pending(draft, sets.values()), 0
        # The sets go together first. Then each takes what only it lacks, or only it can read.
        groups = [sets, *({name: sets[name]} for name in sets if len(sets) > 1)]
        with progress_bar(None, "Indexing", shown=self.verbose, total=len(pending)) as bar:
            for window in self._windows(draft, pending):
                for group in groups:
                    self._complete(window, group, bar.update)
                are_lacking = sets[IMAGES].lacks(_keys(window))
                draft.put(
                    entry._replace(stamp=0, key=0) if is_lacking else entry._replace(fault=None)
                    for entry, is_lacking in zip(window, are_lacking, strict=True)
                )
                bar.update((n_done := n_done + len(window)) - bar.n)

    def _complete(
        self, entries: list[Entry], sets: dict[str, _RowSet], advance: Callable[[int], Any]
    ) -> None:
        """Describe the entries that all these sets lack, and give each its key, or its fault."""

        def write(described: Described) -> None:
            for offset, key in zip(described.positions, described.keys, strict=True):
                entries[chosen[offset]] = entries[chosen[offset]]._replace(key=key)
            for offset, fault in described.failures.items():
                entries[chosen[offset]] = entries[chosen[offset]]._replace(fault=fault)
            for name in sets if described.keys else ():
                sets[name].add(np.array(described.keys, np.int64), described.rows[name])

        models = {name: each.model for name, each in sets.items()}
        n_threads = None if self.n_jobs is None else 1  # For each batch.
        rows = partial(_rows_by_set, models, (self.source.raster, n_threads, self.device))
        job = ImageJob(rows, not all(m.record["plain"] for m in models.values()), self.n_jobs)
        # One file of each content is read first. If it has changed since, the others follow.
        images: list[Any] = list(map(self.source.image, entries))
        is_untried = np.array([image is not None for image in images])
        for one_of_each in True, False:
            is_lacking = np.all([each.lacks(_keys(entries)) for each in sets.values()], axis=0)
            lacking = np.flatnonzero(is_lacking & is_untried).tolist()
            firsts = {entries[n].key if one_of_each else n: n for n in reversed(lacking)}
            chosen = sorted(firsts.values())
            is_untried[chosen] = False
            job.run([images[n] for n in chosen], _SHARD_ROWS, write, advance)

    def _publish(self, draft: Catalogue, listing: str | None, sets: dict[str, _RowSet]) -> Changes:
        source, journal = self.source, sets[IMAGES].journal
        if source.listed is None and not any(source.folder.iterdir()):
            raise _no_images(source.folder)  # Its drive was unplugged on the way.
        self._check_kept(draft)
        if not len(keys := draft.integers()):
            fault = draft.skipped()[0].fault
            raise ValueError(f"None of the images could be read. The first: {fault}")
        manifest: Json = source.record() | {"listing": listing, "sets": {}}
        for name, each in sets.items():
            if each.lacks(keys).all():
                raise ValueError(f"{each.model.record['name']} could read none of the images.")
            store, is_used = each.finish(keys)
            old = self.earlier.sets[name] if self.earlier and each.earlier else {}
            manifest["sets"][name] = {
                "model": each.model.record,
                "n_fitted_rows": int(is_used[: old.get("n_fitted_rows")].sum()),
                "shards": [shard.entry for shard in store.shards],
            }
        if sets[IMAGES].model.plain.ranking_metric:  # A search with words is always exact.
            neighbors.prepare(store, n_jobs=self.n_jobs, verbose=self.verbose)
        (scratch := journal.folder / "catalogue").unlink(missing_ok=True)
        draft.finish(source.folder, scratch)
        draft.close()
        with scratch.open("rb") as file:
            copy = partial(shutil.copyfileobj, file)
            manifest["catalogue"] = journal.write_file("catalogue-{}.sqlite", copy)
        write_json(source.root / FORMAT.manifest, FORMAT.signed(manifest), scratch=journal.folder)
        n_described = max(each.n_described for each in sets.values())
        return Changes(n_described, int(np.sum(~is_used[: len(sets[IMAGES].earlier)])))


def _keys(entries: list[Entry]) -> np.ndarray:
    return np.array([entry.key or 0 for entry in entries], np.int64)


def _is_image(file: os.DirEntry[str]) -> bool:
    """Whether this is meant to be an image. A folder holds other files too."""
    try:
        return datasets.is_image_file(file)
    except PermissionError:
        return True  # It is then listed as unreadable.


def _no_images(folder: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"There are no images in {folder}. If they are on another drive, plug it in. An index that "
        "exists is left as it is."
    )


def _clear_up(root: Path) -> None:
    """Remove the journal, and the files that the latest state does not use."""
    state = State(root) if (root / FORMAT.manifest).exists() else None
    for plan in root.glob(f"{FORMAT.journal}/*/plan.json"):
        plan.unlink()
    used = {file.path for file in state.files} if state else set()
    for path in {path for pattern in _OUR_FILES for path in root.glob(pattern)} - used:
        with suppress(OSError):  # Windows keeps a file that a search has open.
            path.unlink()
    pools = [each["model"].get("pools", ()) for each in state.sets.values()] if state else []
    for pool in root.glob("pool-*/"):
        if not any(pool.name in names for names in pools):
            shutil.rmtree(pool, ignore_errors=True)
    with suppress(OSError):
        (root / "shards").rmdir()  # If it is empty.
    shutil.rmtree(root / FORMAT.journal, ignore_errors=True)

"""One pass over a source, which finds or makes the row of each image.

A file is known by its stamp, or else by its content, and is described only if neither is known.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from ..._utils import parallel_map
from ...images import UnreadableImageError, image_key, image_name, read_image, source_image
from ...pool import Chunk, ImageJob, Journal
from ._catalogue import NO_FILE, ROW, STAMP, CatalogueWriter
from ._model import Describer, Model
from ._sources import Entry, Held, Listing, Source, is_image, stamps_of
from ._state import State, content_keys

_SHARD_ROWS = 256  # What an interruption loses at most.
_WINDOW = 512  # Files for each worker. They are read twice, the second time from the file cache.


class _Lookup:
    """Rows by 64-bit key, in two arrays: a dictionary would take ten times the memory."""

    def __init__(self, keys: Any = (), rows: Any = ()) -> None:
        self._keys, self._rows = np.empty(0, np.uint64), np.empty(0, np.int32)
        self.add(np.asarray(keys, np.uint64), np.asarray(rows))

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        order = np.argsort(keys, kind="stable")
        keys, rows = keys[order], rows[order].astype(np.int32)
        if len(self._keys):
            places = self._keys.searchsorted(keys, "right")
            keys, rows = np.insert(self._keys, places, keys), np.insert(self._rows, places, rows)
        self._keys, self._rows = keys, rows

    def forget_ambiguous(self) -> None:
        """Drop the keys that have more than one row."""
        keys, rows = self._keys, self._rows
        ambiguous = keys[1:][(keys[1:] == keys[:-1]) & (rows[1:] != rows[:-1])]
        rows[keys.searchsorted(ambiguous)] = -1  # `find` reads the first place of a key.

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or -1. The key 0 stands for none."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return np.where((self._keys[places] == keys) & (keys > 0), self._rows[places], -1)


class RowFinder:
    """Rows are numbered through the shards of ``earlier``, if it has this model, and the journal's.

    Attributes
    ----------
    skipped : list of (name, reason)
    not_images : list of int
        The stamps of the other files in the folder, which need not be opened again.
    """

    def __init__(
        self,
        source: Source,
        model: Model,
        earlier: State | None,
        journal: Journal,
        catalogue: CatalogueWriter,
        n_jobs: int | None,
        advance: Callable[[int], object],
    ) -> None:
        self._source, self._model, self._earlier, self._journal = source, model, earlier, journal
        self._catalogue, self._n_jobs, self._advance = catalogue, n_jobs, advance
        keys = content_keys([*(earlier.store.shards if earlier else []), *journal.shards])
        self.n_rows, self._by_key = len(keys), _Lookup(keys, np.arange(len(keys), dtype=np.int32))
        table = earlier.catalogue.table if earlier else np.empty((4, 0), np.uint64)
        self._by_stamp = _Lookup(table[STAMP], table[ROW])
        # Where inode numbers repeat, files of one name in two folders can share a stamp.
        self._by_stamp.forget_ambiguous()
        self._known_others = set(earlier.others["not_images"] if earlier else ())
        self.skipped: list[tuple[str, str]] = []
        self.not_images: list[int] = []
        self.listing, self.n_described = Listing(), 0

    def run(self) -> None:
        pending: list[tuple[Entry, int]] = []
        for block in self._source.blocks():
            self.listing.add(block)
            pending += self._by_status(block)
            if len(pending) >= _WINDOW * max(2, effective_n_jobs(self._n_jobs)):
                self._by_content(pending)
                pending = []
        self._by_content(pending)
        self.skipped += [(NO_FILE + folder, reason) for folder, reason in self._source.denied]
        if self._earlier and (prefixes := tuple(self._source.unavailable)):
            for name, row in self._earlier.catalogue:
                if name.startswith(prefixes):
                    self._catalogue.add([name], np.zeros(1), np.array([row]))

    def _by_status(self, block: list[Entry]) -> list[tuple[Entry, int]]:
        """Enter the files that are unchanged, and return the other images with their stamps."""
        stamps = stamps_of(block)
        rows, pending = self._by_stamp.find(stamps), []
        for position in np.flatnonzero(rows < 0).tolist():
            (name, image, status), stamp = block[position], int(stamps[position])
            if isinstance(image, Held):
                rows[position] = image.row
            elif stamp in self._known_others or not is_image(block[position]):
                self.not_images += [stamp] if stamp else []
            else:
                pending.append((block[position], stamp))
            if not (stamp or isinstance(image, Held)) and (status or name.startswith(NO_FILE)):
                self.listing.is_reliable = False  # It could change, and its status stay the same.
        self._enter((name for name, _, _ in block), stamps, rows)
        self._advance(len(block) - len(pending))
        return pending

    def _by_content(self, pending: list[tuple[Entry, int]]) -> None:
        pending.sort(key=lambda item: item[0][0])
        names = [name for (name, _, _), _ in pending]
        images = [self._source.image(entry) for entry, _ in pending]
        originals = [
            image if name.startswith(NO_FILE) else source_image(image)
            for name, image in zip(names, images, strict=True)
        ]
        batches = [originals[start : start + 64] for start in range(0, len(images), 64)]
        found = parallel_map(keys_of_images, batches, n_jobs=self._n_jobs, remote=True)
        keys = np.array([key for batch in found for key in batch], np.uint64)
        for position in np.flatnonzero(keys == 0).tolist():
            with suppress(UnreadableImageError):  # It may be only the worker that cannot see it.
                keys[position] = _content_key(originals[position])

        firsts = np.sort(np.unique(keys, return_index=True)[1])
        new = firsts[(keys[firsts] > 0) & (self._by_key.find(keys[firsts]) < 0)]
        self._advance(len(pending) - len(new))
        if len(new):
            self._describe([images[position] for position in new], keys[new])
        rows = self._by_key.find(keys)
        self.skipped += [(names[n], _fault(images[n])) for n in np.flatnonzero(rows < 0).tolist()]
        self._enter(names, np.array([stamp for _, stamp in pending], np.uint64), rows)

    def _describe(self, images: list[Any], keys: np.ndarray) -> None:
        """Add the rows of the readable images to the journal."""

        def write(chunk: Chunk) -> None:
            if n_rows := len(chunk.rows):
                rows = chunk.rows.astype(self._model.record["dtype"], copy=False)
                self._journal.write(replace(chunk, rows=rows, skipped=()))
                self.n_rows += n_rows
                described.append(chunk.labels)

        described, first = [keys[:0]], self.n_rows
        options: dict[str, Any] = {"lists_images": False, "advance": self._advance}
        job = ImageJob(images, keys, _SHARD_ROWS, self._n_jobs, **options)
        job.run(Describer(self._model, None if self._n_jobs is None else 1), write)
        kept = np.concatenate(described)
        self._by_key.add(kept, np.arange(first, self.n_rows))
        self.n_described += len(kept)

    def _enter(self, names: Iterable[str], stamps: np.ndarray, rows: np.ndarray) -> None:
        found = rows >= 0
        kept = [name for name, is_found in zip(names, found.tolist(), strict=True) if is_found]
        self._catalogue.add(kept, stamps[found], rows[found])


def _fault(image: Any) -> str:
    try:
        read_image(image)
    except UnreadableImageError as error:
        return str(error)
    return f"{image_name(image, 0)!r} was being written. The next update will add it."


def _content_key(image: Any) -> int:
    return int.from_bytes(image_key(image)[:8], "little")


def keys_of_images(images: list[Any]) -> list[int]:
    """Each image's key, or 0 if it cannot be read."""
    keys = [0] * len(images)
    for position, image in enumerate(images):
        with suppress(UnreadableImageError):
            keys[position] = _content_key(image)
    return keys

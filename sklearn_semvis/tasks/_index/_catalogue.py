"""The names of an index's images, and the row of each. Images with equal content share a row."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any

import numpy as np

from ..._utils import row_blocks
from ...pool import RESTORE, DamagedPoolError, StoredFile, write_file

ROW, STAMP, START, STOP = range(4)
NO_FILE = "\0"  # Starts the name of an image that was given in memory, or as a part of a file.
_BLOCK = 2**16


class Catalogue:
    """Read from memory maps, so that its size costs no memory. The entries are sorted by row."""

    def __init__(self, entries: StoredFile, names: StoredFile) -> None:
        self.files = entries, names
        try:
            self.table = np.asarray(np.lib.format.open_memmap(entries.path, mode="r"))
            self._names = np.memmap(names.path, mode="r")
            if self.table.dtype != np.uint64 or self.table.shape[:-1] != (4,):
                raise ValueError
        except ValueError as error:
            raise DamagedPoolError(f"{entries.path} is no index's catalogue. {RESTORE}") from error

    def __len__(self) -> int:
        return self.table.shape[1]

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each image's name and row."""
        for block in row_blocks(len(self), 0, max_rows=_BLOCK // 16):
            yield from zip(self.names(block), self.table[ROW, block].tolist(), strict=True)

    def names(self, entries: Any) -> list[str]:
        text = self._names.data
        spans = self.table[START:, entries].T.tolist()
        return [os.fsdecode(bytes(text[start:stop])) for start, stop in spans]

    def names_of_rows(self, rows: np.ndarray, at_most: int) -> list[tuple[int, str]]:
        """The first names of these rows in turn, each with its row's position among them."""
        column, wanted = self.table[ROW], rows.astype(np.uint64)
        starts, stops = column.searchsorted(wanted), column.searchsorted(wanted, "right")
        found: list[tuple[int, str]] = []
        for position, span in enumerate(map(slice, starts.tolist(), stops.tolist())):
            found += ((position, name) for name in sorted(self.names(span)))
            if len(found) >= at_most:
                break
        return found[:at_most]


class CatalogueWriter:
    """Collects entries in two temporary files, in any order."""

    def __init__(self, entries: IO[bytes], names: IO[bytes]) -> None:
        self._entries, self._names, self.n_entries = entries, names, 0

    def add(self, names: list[str], stamps: np.ndarray, rows: np.ndarray) -> None:
        encoded = list(map(os.fsencode, names))
        edges = self._names.tell() + np.cumsum([0, *map(len, encoded)])
        columns = rows, stamps, edges[:-1], edges[1:]
        self._entries.write(np.stack(columns, axis=1, dtype="<u8", casting="unsafe").tobytes())
        self._names.write(b"".join(encoded))
        self.n_entries += len(names)

    def rows(self) -> np.ndarray:
        return self._column(ROW).astype(np.uint32)

    def write(self, root: Path, rows: np.ndarray, scratch: Path) -> dict[str, Any]:
        """Write the catalogue with these rows in place of `rows`, and return its manifest entry."""
        order = np.argsort(rows, kind="stable")

        def write_table(file: IO[bytes]) -> None:
            header = {"descr": "<u8", "fortran_order": False, "shape": (4, len(order))}
            np.lib.format.write_array_header_1_0(file, header)
            for field in ROW, STAMP, START, STOP:
                column = rows if field == ROW else self._column(field)
                for block in row_blocks(len(order), 0, max_rows=_BLOCK):
                    file.write(column[order[block]].astype("<u8").data)

        self._names.seek(0)
        copy_names = partial(copyfileobj, self._names)
        return {
            "entries": write_file(root, "catalogue-{}.npy", write_table, scratch=scratch),
            "names": write_file(root, "names-{}.bin", copy_names, scratch=scratch),
        }

    def _column(self, field: int) -> np.ndarray:
        column = np.empty(self.n_entries, np.uint64)
        self._entries.seek(0)
        for block in row_blocks(self.n_entries, 0, max_rows=_BLOCK):
            content = self._entries.read(32 * (block.stop - block.start))
            column[block] = np.frombuffer(content, "<u8")[field::4]
        return column

"""Writing a pool's folder so that it is either complete or resumable, never in between.

Each finished shard leaves a receipt in the journal. The manifest comes last, in one rename.
"""

import errno
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from .._utils import Cache, write_json
from ._files import DamagedPoolError, listed_file
from ._manifest import (
    JOURNAL,
    MANIFEST,
    earlier_manifest,
    empty_manifest,
    read_manifest,
    with_shards,
)
from ._schema import Schema
from ._shards import Chunk, DiskShard, write_shard
from ._stores import DiskStore

LOCK = ".pool.lock"
PARTS = "features", "records"


def check_free(root: Path) -> None:
    """Refuse a path that holds anything but an unfinished build of a pool."""
    if (root / MANIFEST).exists():
        raise FileExistsError(
            f"{root} already holds a pool, and a build never overwrites one. Open it, add to it "
            "with pool.add, or choose another path."
        )
    check_unused(root, JOURNAL)


def check_unused(root: Path, journal: str) -> None:
    """Refuse a path that holds files, unless it has a journal of this name."""
    if not root.exists() or (root / journal).is_dir():
        return
    if not root.is_dir() or {entry.name for entry in root.iterdir()} - {LOCK, journal}:
        raise FileExistsError(
            f"{root} already exists and holds other files. Choose a new or empty folder."
        )


class Journal:
    """The receipts of one build, or of one addition."""

    def __init__(self, root: Path, folder: Path, schema: Schema) -> None:
        self.root, self.folder, self.schema = root, folder, schema
        self.receipts: list[dict[str, Any]] = []
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        while (receipt := self.recall(str(len(self.receipts)))) and self._is_intact(receipt):
            self.receipts.append(receipt)

    @property
    def n_done(self) -> int:
        """How many of the images the receipts account for."""
        return sum(each["shard"]["n_rows"] + each["shard"]["n_skipped"] for each in self.receipts)

    @property
    def entries(self) -> list[dict[str, Any]]:
        """The manifest entries of the shards written so far."""
        return [receipt["shard"] for receipt in self.receipts]

    @property
    def shards(self) -> list[DiskShard]:
        return [DiskShard.of(self.root, entry) for entry in self.entries]

    def begin(self, plan: dict[str, Any]) -> None:
        """Record what is being built, or check that it is what the receipts are for."""
        if not self.receipts:
            self.discard()
            self.note("plan", plan)
            return
        earlier = self.recall("plan")
        for name, value in plan.items():
            if earlier.get(name) != value:
                raise self.refusal(name)
        self.schema = Schema(**self.receipts[-1]["schema"])

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"{self.root} holds an unfinished build, and this one differs from it in its {what}. "
            f"Resume with the same {what}, or delete the folder to start again."
        )

    def note(self, name: str, value: Any) -> None:
        write_json(self.folder / f"{name}.json", value)

    def recall(self, name: str) -> Any:
        """What was noted under this name, or None."""
        path = self.folder / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def write(self, chunk: Chunk, key: str | None = None) -> None:
        shard = write_shard(self.root, self.schema.admit(chunk), scratch=self.folder)
        receipt = {"shard": shard, "key": key, "schema": asdict(self.schema)}
        self.note(str(len(self.receipts)), receipt)
        self.receipts.append(receipt)

    def write_stream(self, chunks: Iterable[Chunk]) -> None:
        """Write features that cannot be known in advance, comparing those already written."""
        count = 0
        for count, chunk in enumerate(chunks, 1):
            if count > len(self.receipts):
                self.write(chunk, chunk.key)
            elif chunk.key != self.receipts[count - 1]["key"]:
                raise self.refusal("features or labels")
        if count < len(self.receipts):
            raise self.refusal("features or labels")

    def forget(self) -> None:
        """Remove the receipts and notes, and leave their files."""
        for note in self.folder.glob("*.json"):
            note.unlink()
        self.receipts = []

    def discard(self) -> None:
        """Remove the receipts, and those of their files that are not the pool's as well."""
        written = self.entries
        self.forget()
        listed = read_manifest(self.root)["shards"] if (self.root / MANIFEST).exists() else []
        for part in PARTS:
            for name in {s[part]["file"] for s in written} - {s[part]["file"] for s in listed}:
                (self.root / name).unlink(missing_ok=True)

    def finish(
        self, extractor: Any = None, base: DiskStore | None = None, place: Cache | None = None
    ) -> DiskStore:
        """Publish the shards, after those of ``base``. ``place`` is as in `DiskStore`."""
        if self.schema.is_empty:
            self.discard()  # There is nothing to resume, and the next line refuses an empty pool.
        metric, shards = self.schema.final_metric(), self.entries
        latest = empty_manifest(metric, extractor) if base is None else read_manifest(self.root)
        listed = latest["shards"]
        positions = [] if base is None else list(base.positions)
        # Another handle may have added since ``base`` was opened, and the folder keeps its rows
        # too. If they are these very shards, they are not listed twice.
        later = {str(listed[n]): n for n in set(range(len(listed))).difference(positions)}
        if all(str(shard) in later for shard in shards):
            positions += [later[str(shard)] for shard in shards]
        else:
            positions += range(len(listed), len(listed) + len(shards))
            listed += shards
        write_json(self.root / MANIFEST, with_shards(latest, listed), scratch=self.folder)
        shutil.rmtree(self.folder)
        own = with_shards(latest, [listed[n] for n in positions])
        return DiskStore(self.root, own["fingerprint"], positions, place).checked()

    def _is_intact(self, receipt: dict[str, Any]) -> bool:
        try:
            for part in PARTS:
                listed_file(self.root, receipt["shard"][part]).verify()
        except DamagedPoolError:
            return False  # The shard is written again.
        return True


@contextmanager
def _explaining_failed_writes(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        ours = Path(str(error.filename)).is_relative_to(root)
        if ours and error.errno in (errno.EACCES, errno.EROFS):
            raise PermissionError(
                f"Cannot write to {root}: {error.strerror}. Use a folder that you may write to; "
                "to change a read-only pool or index, copy it first."
            ) from error
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"{error.strerror} while writing in {root}. Make room on the disk, and run "
            "the same command again to resume.",
        ) from error


@contextmanager
def sole_writer(root: Path) -> Iterator[None]:
    """Make the folder if need be, and lock it against other writers."""
    with _explaining_failed_writes(root):
        root.mkdir(parents=True, exist_ok=True)
        try:
            locked = FileLock(root / LOCK).acquire(timeout=0)
        except Timeout:
            raise FileExistsError(
                f"Another build is writing to {root}. Wait for it, or choose another path."
            ) from None
        with locked:
            yield


@contextmanager
def building(root: Path, schema: Schema) -> Iterator[Journal]:
    """The journal of a new pool, or of the one whose build was interrupted there."""
    check_free(root)
    with sole_writer(root):
        check_free(root)
        yield Journal(root, root / JOURNAL, schema)


@contextmanager
def adding(base: DiskStore, name: str | None = None) -> Iterator[Journal]:
    """The journal of an addition. Additions take turns, and one with a ``name`` can resume."""
    root = base.root
    # The folder may have been deleted, or hold another pool, since the handle was opened.
    earlier_manifest(root, base.fingerprint, base.positions)
    folder = root / f"unfinished-add-{name or uuid4().hex}"
    with _explaining_failed_writes(root), FileLock(root / LOCK):
        schema = Schema(base.metric, base.n_features, base.labels.classes.dtype.kind == "U")
        journal = Journal(root, folder, schema)
        try:
            yield journal
        except BaseException:
            if not (name and journal.receipts):
                journal.discard()
                shutil.rmtree(folder, ignore_errors=True)
            raise

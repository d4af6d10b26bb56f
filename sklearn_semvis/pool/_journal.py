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

from ._files import DamagedPoolError, listed_file, write_json
from ._inputs import Contents, nothing_to_pool
from ._manifest import JOURNAL, MANIFEST, Manifest, keep_manifest, make_manifest, read_manifest
from ._shards import Chunk, write_shard
from ._stamps import remember_stamps

LOCK = ".pool.lock"
PARTS = "features", "records"


def check_free(root: Path) -> None:
    """Refuse a path that holds anything but an unfinished build."""
    if (root / MANIFEST).exists():
        raise FileExistsError(
            f"{root} already holds a pool, and a build never overwrites one. Open it, add to it "
            "with pool.add, or choose another path."
        )
    if not root.exists() or (root / JOURNAL).is_dir():
        return
    if not root.is_dir() or {entry.name for entry in root.iterdir()} - {LOCK, JOURNAL}:
        raise FileExistsError(
            f"{root} already exists and holds other files. Choose a new or empty folder."
        )


class Journal:
    """The receipts of one build, or of one addition."""

    def __init__(self, root: Path, folder: Path, contents: Contents) -> None:
        self.root, self.folder, self.contents = root, folder, contents
        self.receipts: list[dict[str, Any]] = []
        self.first_reason: str | None = None
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        while (receipt := self._read(f"{len(self.receipts)}.json")) and self._holds(receipt):
            self.receipts.append(receipt)

    @property
    def n_done(self) -> int:
        """How many of the images the receipts account for."""
        return sum(each["shard"]["n_rows"] + each["shard"]["n_skipped"] for each in self.receipts)

    def _read(self, name: str) -> Any:
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.exists() else None

    def _holds(self, receipt: dict[str, Any]) -> bool:
        try:
            for part in PARTS:
                listed_file(self.root, receipt["shard"][part]).verify(
                    tuple(receipt["stamps"][part])
                )
        except DamagedPoolError:
            return False  # It is written again.
        return True

    def agree(self, plan: dict[str, Any]) -> None:
        """Record what is being built, or check that it is what the receipts are for."""
        earlier = self._read("plan.json")
        if not self.receipts:
            for stale in self.folder.glob("*.json"):
                stale.unlink()
            write_json(self.folder / "plan.json", plan)
            return
        for name, value in plan.items():
            if earlier.get(name) != value:
                raise self.refusal(name)
        self.contents = Contents(**self.receipts[-1]["contents"])

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"{self.root} holds an unfinished build, and this one differs from it in its {what}. "
            f"Resume with the same {what}, or delete the folder to start again."
        )

    def recall(self, name: str) -> Any:
        """A note of the interrupted run, if there is anything to resume."""
        return self._read(f"{name}.json") if self.receipts else None

    def note(self, name: str, value: Any) -> None:
        write_json(self.folder / f"{name}.json", value)

    def write(self, chunk: Chunk, source: str | None = None) -> None:
        if chunk.skipped and not self.first_reason:
            self.first_reason = chunk.skipped[0].reason
        shard = write_shard(self.root, self.contents.admit(chunk), scratch=self.folder)
        stamps = {part: listed_file(self.root, shard[part]).stamp() for part in PARTS}
        receipt = {
            "shard": shard,
            "stamps": stamps,
            "source": source,
            "contents": asdict(self.contents),
        }
        self.note(str(len(self.receipts)), receipt)
        self.receipts.append(receipt)

    def write_stream(self, chunks: Iterable[Chunk]) -> None:
        """Write features that cannot be known in advance, comparing those already written."""
        count = 0
        for count, chunk in enumerate(chunks, 1):
            if count > len(self.receipts):
                self.write(chunk, chunk.digest)
            elif chunk.digest != self.receipts[count - 1]["source"]:
                raise self.refusal("features or labels")
        if count < len(self.receipts):
            raise self.refusal("features or labels")

    def discard(self) -> None:
        """Remove the receipts, and those of their files that are not the pool's as well."""
        for note in self.folder.glob("*.json"):
            note.unlink()
        listed = read_manifest(self.root)["shards"] if (self.root / MANIFEST).exists() else []
        written = [receipt["shard"] for receipt in self.receipts]
        for part in PARTS:
            for name in {s[part]["file"] for s in written} - {s[part]["file"] for s in listed}:
                (self.root / name).unlink(missing_ok=True)
        self.receipts = []

    def finish(self, extractor: Any, base: Manifest | None = None) -> Manifest:
        """Publish the shards, after those of ``base``."""
        shards = [receipt["shard"] for receipt in self.receipts]
        if not any(shard["n_rows"] for shard in shards):
            self.discard()  # Nothing here is worth resuming.
            raise nothing_to_pool(self.first_reason)
        metric, before = self.contents.settled_metric(), base["shards"] if base else []
        latest = manifest = make_manifest(metric, extractor, before + shards)
        keep_manifest(self.root, manifest, scratch=self.folder)
        if base and (head := read_manifest(self.root))["fingerprint"] != base["fingerprint"]:
            # Someone has added since this handle was opened, and the folder keeps their rows too.
            since = [shard for shard in head["shards"] if shard not in before]
            repeated = all(shard in since for shard in shards)
            latest = make_manifest(metric, extractor, head["shards"] + ([] if repeated else shards))
            keep_manifest(self.root, latest, scratch=self.folder)
        write_json(self.root / MANIFEST, latest, scratch=self.folder)
        remember_stamps(
            self.root,
            {
                listed_file(self.root, receipt["shard"][part]): tuple(stamp)
                for receipt in self.receipts
                for part, stamp in receipt["stamps"].items()
            },
        )
        shutil.rmtree(self.folder)
        return manifest


@contextmanager
def _explaining_failed_writes(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        ours = Path(str(error.filename)).is_relative_to(root)
        if ours and error.errno in (errno.EACCES, errno.EROFS):
            raise PermissionError(
                f"Cannot write to {root}: {error.strerror}. Use a folder that you may write to; "
                "to add to a read-only pool, copy it first."
            ) from error
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"{error.strerror} while writing the pool in {root}. Make room on the disk, and run "
            "the same command again to resume.",
        ) from error


@contextmanager
def building(root: Path, contents: Contents) -> Iterator[Journal]:
    """The journal of a new pool, or of the one whose build was interrupted there."""
    check_free(root)
    with _explaining_failed_writes(root):
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(root / LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise FileExistsError(
                f"Another build is writing to {root}. Wait for it, or choose another path."
            ) from None
        try:
            check_free(root)
            yield Journal(root, root / JOURNAL, contents)
        finally:
            lock.release()


@contextmanager
def adding(
    root: Path, fingerprint: str, contents: Contents, name: str | None = None
) -> Iterator[Journal]:
    """The journal of an addition. Additions take turns, and one with a ``name`` can resume."""
    # The folder may have been deleted, or hold another pool, since the handle was opened.
    read_manifest(root, fingerprint)
    folder = root / f"unfinished-add-{name or uuid4().hex}"
    with _explaining_failed_writes(root), FileLock(root / LOCK):
        journal = Journal(root, folder, contents)
        try:
            yield journal
        except BaseException:
            if not (name and journal.receipts):
                journal.discard()
                shutil.rmtree(folder, ignore_errors=True)
            raise

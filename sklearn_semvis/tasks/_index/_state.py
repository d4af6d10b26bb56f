"""One published state of an index: its manifest, and the checked files that it lists."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils import file_checksum, sample_rows
from ...pairwise import METRICS
from ...pool import (
    FILE_FIELDS,
    ListedStore,
    SkippedImage,
    StoredFile,
    are_shards,
    follows,
    listed_file,
    parse_manifest,
    verify_files,
)
from ._catalogue import NO_FILE, Catalogue
from ._sources import path_of

FORMAT_VERSION = 1
MANIFEST, JOURNAL = "index.json", "unfinished-update"
_FIELDS = {
    "folder": str,
    "is_list": bool,
    "raster": dict,
    "model": {"name": str, "metric": str, "dtype": str, "state": FILE_FIELDS},
    "n_fitted_rows": int,
    "shards": list,
    "catalogue": {"entries": FILE_FIELDS, "names": FILE_FIELDS},
    "others": FILE_FIELDS,
}
_N_LOOKED_FOR = 64


def _has_fields(manifest: dict[str, Any]) -> bool:
    return (
        follows(manifest, _FIELDS)
        and are_shards(manifest["shards"])
        and manifest["model"]["metric"] in METRICS
        and manifest["model"]["dtype"] in ("float32", "int16")
    )


def read_manifest(root: Path) -> dict[str, Any]:
    if (root / MANIFEST).is_file():
        return parse_manifest(root / MANIFEST, "index", FORMAT_VERSION, _has_fields)
    if (root / JOURNAL).is_dir():
        raise FileNotFoundError(
            f"The index in {root} is incomplete: its build is running or was interrupted. Run the "
            "same build again to resume it."
        )
    raise FileNotFoundError(
        f"There is no index at {root}: {root / MANIFEST} is missing. Check the path, or make an "
        "index with `semvis index` or ImageIndex.build."
    )


def place_of(folder: Path, root: Path) -> dict[str, Any]:
    """The manifest's record of where the images are."""
    real = folder.resolve()
    relative = Path(os.path.relpath(real, root)).as_posix() if real.drive == root.drive else None
    return {"folder": str(folder), "folder_from_index": relative}


class State:
    """It never changes. An update writes new files, and then removes those of earlier states."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._checksum = _manifest_checksum(root)
        self.manifest = manifest = read_manifest(root)
        self.model: dict[str, Any] = manifest["model"]
        self.store = ListedStore(
            root, manifest["shards"], self.model["metric"], self.model["dtype"]
        )
        listing = [listed_file(root, manifest["catalogue"][part]) for part in ("entries", "names")]
        self._others = listed_file(root, manifest["others"])
        own = [*listing, self._others, listed_file(root, self.model["state"])]
        self.files: list[StoredFile] = [*self.store.files, *own]
        verify_files(self.files, self.store.cache)
        self.catalogue = Catalogue(*listing)

    @classmethod
    def latest(cls, root: Path) -> "State":
        """The state now, though an update may remove its files while they are being opened."""
        while True:
            checksum = _manifest_checksum(root)
            try:
                return cls(root)
            except OSError:
                if _manifest_checksum(root) == checksum:
                    raise

    def is_latest(self) -> bool:
        return _manifest_checksum(self.root) == self._checksum

    @cached_property
    def folder(self) -> Path:
        """Where the images are now: in the same place relative to the index, or where they were."""
        recorded, relative = Path(self.manifest["folder"]), self.manifest.get("folder_from_index")
        moved = Path(os.path.normpath(self.root / relative)) if relative else recorded
        if moved == recorded.resolve():
            return recorded
        # An index that has moved alone may find a stranger's folder beside it, of the same name.
        n_moved, n_stayed = (
            sum(os.path.lexists(path_of(folder, name)) for name in self.some_names())
            for folder in (moved, recorded)
        )
        return moved if n_moved and 2 * n_moved >= n_stayed else recorded

    def some_names(self) -> list[str]:
        names = self.catalogue.names(sample_rows(len(self.catalogue), _N_LOOKED_FOR))
        return [name for name in names if not name.startswith(NO_FILE)]

    @cached_property
    def others(self) -> dict[str, Any]:
        """The ``skipped`` images by name, and the stamps of the files that are ``not_images``."""
        self._others.verify()
        return json.loads(self._others.path.read_bytes())

    @property
    def skipped(self) -> list[SkippedImage]:
        return [SkippedImage(path_of(self.folder, n), why) for n, why in self.others["skipped"]]


def content_keys(shards: Any) -> np.ndarray:
    """The content key of each row's image, which shards hold in place of a label."""
    keys = (classes[codes] for classes, codes in (shard.labels() for shard in shards))
    return np.concatenate([np.empty(0, np.uint64), *keys])


def _manifest_checksum(root: Path) -> str | None:
    """Its status would not do: without inode numbers, two manifests of one tick can share that."""
    try:
        return file_checksum(root / MANIFEST)
    except OSError:
        return None

"""What differs in an index of format 1. It is read as one of format 2, and next stored as one."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...store import StoredFile, StoredShard

FIELDS = {"catalogue": {"entries": StoredFile, "names": StoredFile}, "others": StoredFile}


class LabelledShard(StoredShard):
    """A shard of format 1, which holds each row's key as a pool's shard holds a label."""

    def keys(self) -> np.ndarray:
        arrays = self.records("classes", "codes")
        return arrays["classes"][arrays["codes"]].view(np.int64)


def catalogue_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [manifest["catalogue"]["entries"], manifest["catalogue"]["names"], manifest["others"]]


def entries(files: list[StoredFile], keys: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """The catalogue's columns from the name on, for each image and each that was skipped."""
    try:
        table, names = np.load(files[0].path, "r").view(np.int64), files[1].path.read_bytes()
        for block in np.array_split(table, table.shape[1] // 4096 + 1, axis=1):
            for key, stamp, start, stop in zip(
                keys[block[0]].tolist(), *block[1:].tolist(), strict=True
            ):
                yield os.fsdecode(names[start:stop]), None, None, stamp, key, None
        for name, reason in json.loads(files[2].path.read_bytes())["skipped"]:
            yield name, None, None, 0, 0, reason
    except (ValueError, IndexError, KeyError) as error:
        raise files[0].malformed() from error

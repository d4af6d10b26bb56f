"""The JSON file that says what a pool holds. docs/pool-format.md describes it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..pairwise import METRICS
from ._files import RESTORE, DamagedPoolError, StoredFile, listed_file

FORMAT = "sklearn-semvis pool"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
JOURNAL = "unfinished-build"

Manifest = dict[str, Any]


def empty_manifest(metric: str, extractor: Any) -> Manifest:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION}
    return header | {"metric": metric, "extractor": extractor, "shards": []}


def with_shards(manifest: Manifest, shards: list[dict[str, Any]]) -> Manifest:
    """The same pool with other shards. Keys that a later release added are kept."""
    return with_fingerprint(manifest | {"shards": shards})


def with_fingerprint(manifest: Manifest) -> Manifest:
    return manifest | {"fingerprint": _fingerprint(manifest)}


def holds_pool(folder: Path) -> bool:
    """Whether a folder holds a pool, finished or not."""
    return (folder / MANIFEST).exists() or (folder / JOURNAL).exists()


def listed_files(root: Path, manifest: Manifest) -> list[StoredFile]:
    entries = [shard[part] for shard in manifest["shards"] for part in ("features", "records")]
    if manifest["extractor"] and "state" in manifest["extractor"]:
        entries.append(manifest["extractor"]["state"])
    return [listed_file(root, entry) for entry in entries]


def read_manifest(root: Path) -> Manifest:
    """The pool's latest manifest."""
    if (root / MANIFEST).is_file():
        return parse_manifest(root / MANIFEST, "pool", FORMAT_VERSION, _has_fields)
    if (root / JOURNAL).is_dir():
        raise FileNotFoundError(
            f"The pool in {root} is incomplete: its build is running or was interrupted, so there "
            f"is no {MANIFEST} yet. Run the same build again to resume it."
        )
    raise FileNotFoundError(
        f"There is no pool at {root}: {root / MANIFEST} is missing. Check the path, or make a "
        "pool with `semvis pool build` or BackgroundPool.build."
    )


def earlier_manifest(root: Path, fingerprint: str, positions: Sequence[int]) -> Manifest:
    """The manifest with this fingerprint, whose shards are at these positions in the latest."""
    if not (root / MANIFEST).is_file():
        raise FileNotFoundError(
            f"The pool at {root} was moved or deleted: {root / MANIFEST} is missing. Move it back "
            "or link to it from there, or fit the model again with BackgroundPool.open(new_path). "
            "Under Dask, every worker must see the pool at this path."
        )
    latest = read_manifest(root)
    shards = [latest["shards"][n] for n in positions if n < len(latest["shards"])]
    if (earlier := with_shards(latest, shards))["fingerprint"] != fingerprint:
        raise DamagedPoolError(
            f"The pool in {root} has been replaced since this handle or model was made. Put the "
            "original back, or open this one and fit the model again."
        )
    return earlier


def _fingerprint(manifest: Manifest) -> str:
    content = {key: value for key, value in manifest.items() if key != "fingerprint"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def parse_manifest(
    path: Path, kind: str, version: int, has_fields: Callable[[Manifest], bool]
) -> Manifest:
    """The manifest of a "pool" or an "index", in a format up to ``version``."""
    try:
        manifest = json.loads(path.read_bytes())
        ours = manifest["format"] == f"sklearn-semvis {kind}"
        newer = manifest["format_version"] > version
    except (ValueError, KeyError, TypeError, RecursionError):
        ours = False
    if not ours:
        raise DamagedPoolError(f"{path} is damaged, or is no {kind}'s manifest. {RESTORE}")
    if newer:
        raise ValueError(
            f"{path} has {kind} format version {manifest['format_version']}, which is newer than "
            f"version {version} of this release. Upgrade sklearn-semvis to open it."
        )
    if manifest.get("fingerprint") != _fingerprint(manifest):
        raise DamagedPoolError(
            f"{path} has changed since it was written: it does not match its fingerprint. {RESTORE}"
        )
    if not has_fields(manifest):
        raise DamagedPoolError(f"{path} does not follow the {kind} format. {RESTORE}")
    return manifest


_NPY_HEADER_BYTES = 128
FILE_FIELDS = {"file": str, "size": int, "sha256": str}
_SHARD = {
    "n_rows": int,
    "n_features": int,
    "n_skipped": int,
    "has_images": bool,
    "features": FILE_FIELDS,
    "records": FILE_FIELDS,
}
_BUILT_IN = {"name": str, "parameters": dict, "scalars": dict, "state": FILE_FIELDS}


def follows(value: Any, schema: Any) -> bool:
    """Whether JSON has the type, or the nested fields, of ``schema``."""
    if isinstance(schema, type):
        return isinstance(value, schema)
    return isinstance(value, dict) and all(follows(value.get(k), v) for k, v in schema.items())


def _fits_its_file(shard: dict[str, Any]) -> bool:
    n_rows, n_values = shard["n_rows"], shard["n_rows"] * shard["n_features"]
    size = shard["features"]["size"]
    return size <= _NPY_HEADER_BYTES if n_rows == 0 else 0 < n_rows <= n_values < size


def are_shards(shards: list[Any]) -> bool:
    return (
        all(follows(shard, _SHARD) for shard in shards)
        and all(map(_fits_its_file, shards))
        and len({shard["n_features"] for shard in shards if shard["n_rows"] > 0}) == 1
    )


def _has_fields(manifest: Manifest) -> bool:
    extractor = manifest.get("extractor", ...)
    return (
        follows(manifest, {"metric": str, "shards": list})
        and manifest["metric"] in METRICS
        and are_shards(manifest["shards"])
        and (
            extractor is None
            or follows(extractor, _BUILT_IN)
            or (follows(extractor, {"custom": str}) and len(extractor) == 1)
        )
    )

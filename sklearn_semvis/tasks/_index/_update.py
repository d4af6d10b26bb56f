"""Bringing an index up to date. Searches see its former state until one rename replaces it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from ..._utils import evict, list_entries, progress_bar, write_json
from ...images import UnreadableImageError, read_image
from ...neighbors import prepare
from ...pool import (
    SHARD_BYTES,
    SHARDS,
    Chunk,
    Journal,
    ListedStore,
    Schema,
    sole_writer,
    with_fingerprint,
    write_file,
    write_shard,
)
from ._catalogue import NO_FILE, CatalogueWriter
from ._model import Model, fit_and_store, no_images, recognise
from ._rows import RowFinder, keys_of_images
from ._sources import Listing, Source, path_of, with_raster
from ._state import FORMAT_VERSION, JOURNAL, MANIFEST, State, content_keys, place_of

_OUR_FILES = f"{SHARDS}/*.np[yz]", "catalogue-*.npy", "names-*.bin", "others-*.json", "model-*.npz"


class Changes(NamedTuple):
    """What an update did: the images that it described, and those whose rows it removed."""

    n_described: int = 0
    n_removed: int = 0


@dataclass(frozen=True)
class Request:
    """``model`` is as the user gave it. ``current`` is the index's own, unless it is to go."""

    model: Any
    current: Model | None
    n_jobs: int | None
    verbose: bool


def survey(source: Source) -> Listing:
    """A pass that reads no file. It refuses a folder that is missing or empty."""
    if source.listed is None and not source.folder.is_dir():
        raise FileNotFoundError(
            f"There is no folder {source.folder}. If it is on another drive, plug that in; if it "
            "has moved, give its new path. An index that exists is left as it is."
        )
    listing = Listing()
    for block in source.blocks():
        listing.add(block)
    if not listing.n_files:
        raise no_images(source.folder)
    return listing


def check_same_collection(state: State, source: Source) -> None:
    """A mistaken path must not replace hours of work with the index of other images."""
    old, new, is_list = state.folder.resolve(), source.folder.resolve(), source.listed is not None
    wanted = {name.rpartition("/")[2] for name in state.some_names()}
    if new == old or (is_list and (new.is_relative_to(old) or not wanted)):
        return
    # Names alone would not do, since cameras and data sets number their files alike.
    files = [
        os.fspath(file)
        for block in source.blocks()
        for name, file, _ in block
        if name.rpartition("/")[2] in wanted and not name.startswith(NO_FILE)
    ]
    is_held = np.isin(np.array(keys_of_images(files), np.uint64), content_keys(state.store.shards))
    found = {os.path.basename(file) for file in compress(files, is_held)}
    if len(found) <= (0 if is_list else len(wanted) / 2):  # A list may well be a small selection.
        raise FileExistsError(
            f"{state.root} is the index of {state.folder}, and "
            f"{'this list' if is_list else source.folder} holds other images. "
            "Choose another path, or refit the index to replace its content."
        )


def is_up_to_date(state: State, source: Source, listing: Listing) -> bool:
    wanted = _source_record(source, state.root) | {"listing": listing.result()}
    if any(state.manifest.get(key) != value for key, value in wanted.items()):
        return False
    for name, _ in state.others["skipped"]:  # The fault may have passed, or a decoder have come.
        with suppress(UnreadableImageError):
            read_image(with_raster(path_of(source.folder, name), source.raster))
            return False
    return not (state.root / JOURNAL).exists()


def update(
    root: Path, source: Source, n_files: int, request: Request, seen: State | None
) -> tuple[Model, Changes]:
    """``seen`` is the state that ``source`` and ``request`` were made from."""
    with sole_writer(root):
        if (root / MANIFEST).exists() if seen is None else not seen.is_latest():
            raise FileExistsError(f"Another build has just written to {root}. Run this one again.")
        journal = Journal(root, root / JOURNAL, Schema("l2"))
        try:
            model, is_new = _settle_model(journal, source, request)
            started = journal.folder.stat().st_mtime  # By the clock of the index's own disk.
            changes = _publish(journal, source, n_files, model, None if is_new else seen, request)
        except BaseException:
            if not journal.receipts:  # There is nothing to resume.
                _clear_up(root)
            raise
        _clear_up(root)
        for entry in list_entries(root / "cache"):
            if entry.last_used < started:  # This update had no use for it.
                evict(entry.path)
    return model, changes


def _settle_model(journal: Journal, source: Source, request: Request) -> tuple[Model, bool]:
    """The model of an interrupted build or refit, or the index's own, or else a new one.

    The second result says whether every image must be described with it.
    """
    root, plan, model = journal.root, journal.recall("plan"), None
    if plan and plan["is_new"] and plan["raster"] == source.raster and not source.holds_rows:
        model = recognise(plan["model"], root, request.model, lambda: source)
    is_new = model is not None or request.current is None
    model = model or request.current
    if model is None:
        options = request.n_jobs, request.verbose
        model = fit_and_store(request.model, source, root, journal.folder, *options)
    if plan != (wanted := {"model": model.record, "raster": source.raster, "is_new": is_new}):
        journal.forget()
    journal.note("plan", wanted)
    return model, is_new


def _publish(
    journal: Journal,
    source: Source,
    n_files: int,
    model: Model,
    earlier: State | None,
    request: Request,
) -> Changes:
    root, scratch, record = journal.root, journal.folder, model.record
    with TemporaryFile(dir=scratch) as entries, TemporaryFile(dir=scratch) as names:
        catalogue = CatalogueWriter(entries, names)
        with progress_bar(None, "Indexing", shown=request.verbose, total=n_files) as bar:
            finder = RowFinder(
                source, model, earlier, journal, catalogue, request.n_jobs, bar.update
            )
            finder.run()
        if source.listed is None and not any(source.folder.iterdir()):
            raise no_images(source.folder)  # Its drive was unplugged on the way.
        if not catalogue.n_entries and finder.skipped:
            raise ValueError(f"None of the images could be read. The first: {finder.skipped[0][1]}")
        if not catalogue.n_entries:
            raise no_images(source.folder)
        others = {"skipped": sorted(finder.skipped), "not_images": sorted(finder.not_images)}
        listing, n_described = finder.listing.result(), finder.n_described
        rows, is_used = catalogue.rows(), np.zeros(finder.n_rows, bool)
        is_used[rows] = True
        del finder
        listed = catalogue.write(root, np.cumsum(is_used, dtype=np.uint32)[rows] - 1, scratch)

    shards = [*(earlier.manifest["shards"] if earlier else []), *journal.entries]
    store = ListedStore(root, shards, record["metric"], record["dtype"])
    store = ListedStore(root, list(_compacted(store, is_used, scratch)), store.metric, store.dtype)
    if model.plain.ranking_metric:
        prepare(store, n_jobs=request.n_jobs, verbose=request.verbose)
    n_fitted = earlier.manifest["n_fitted_rows"] if earlier else len(is_used)
    content = json.dumps(others).encode()
    manifest = {
        "format": "sklearn-semvis index",
        "format_version": FORMAT_VERSION,
        **_source_record(source, root),
        "listing": listing,
        "model": record,
        "n_fitted_rows": int(is_used[:n_fitted].sum()),
        "shards": store.entries,
        "catalogue": listed,
        "others": write_file(root, "others-{}.json", lambda f: f.write(content), scratch=scratch),
    }
    write_json(root / MANIFEST, with_fingerprint(manifest), scratch=scratch)
    n_removed = np.count_nonzero(~is_used[: len(earlier.store)]) if earlier else 0
    return Changes(n_described, int(n_removed))


def _source_record(source: Source, root: Path) -> dict[str, Any]:
    kind = {"is_list": source.listed is not None, "raster": source.raster}
    return place_of(source.folder, root) | kind


def _compacted(store: ListedStore, is_used: np.ndarray, scratch: Path) -> Iterator[dict[str, Any]]:
    """The entries of shards that hold the used rows in order. Neighbours merge while they fit."""
    limit = max(1, SHARD_BYTES // (store.n_features * np.dtype(store.dtype).itemsize))
    groups: list[list[int]] = []
    room = 0
    for number, shard in enumerate(store.shards):
        if n_used := int(is_used[shard.start : shard.stop].sum()):
            if n_used > room:
                groups.append([])
                room = limit
            groups[-1].append(number)
            room -= n_used
    for group in groups:
        shards = [store.shards[number] for number in group]
        kept = [is_used[shard.start : shard.stop] for shard in shards]
        if len(group) == 1 and kept[0].all():
            yield store.entries[group[0]]
            continue
        keys = content_keys(shards)[np.concatenate(kept)]
        rows, start = np.empty((len(keys), store.n_features), store.dtype), 0
        for shard, mask in zip(shards, kept, strict=True):
            stop = start + int(mask.sum())
            shard.read().take(np.flatnonzero(mask), 0, rows[start:stop], mode="clip")
            store.release(range(shard.start, shard.stop))
            start = stop
        yield write_shard(store.root, Chunk(rows, keys), scratch=scratch)
        del rows


def _clear_up(root: Path) -> None:
    """Remove the journal, and the files that the latest state does not use."""
    state = State(root) if (root / MANIFEST).exists() else None
    (root / JOURNAL / "plan.json").unlink(missing_ok=True)
    used = {file.path for file in state.files} if state else set()
    for path in {path for pattern in _OUR_FILES for path in root.glob(pattern)} - used:
        with suppress(OSError):  # Windows keeps a file that a search has mapped.
            path.unlink()
    for pool in root.glob("pool-*/"):
        if not (state and pool.name in state.model.get("pools", ())):
            shutil.rmtree(pool, ignore_errors=True)
    with suppress(OSError):
        (root / SHARDS).rmdir()  # If it is empty.
    shutil.rmtree(root / JOURNAL)

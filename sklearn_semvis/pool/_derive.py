"""Pools made from another pool's images or rows, computed once and kept in its cache."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from .._utils import parallel_map, row_blocks
from ._build import Job
from ._cache import Arrays, cached_entry, entry_name, while_others_wait, writable_folder
from ._describe import as_input, as_rows
from ._extractors import (
    PROBE_SIZE,
    FrozenExtractor,
    fit_extractor,
    from_plain,
    is_fitted,
    thaw,
    to_plain,
)
from ._identity import identity, is_ours
from ._inputs import Contents
from ._journal import building
from ._manifest import JOURNAL, MANIFEST
from ._records import from_bytes, to_bytes
from ._shards import Chunk
from ._stores import DiskStore, MemoryStore, Store, open_store

if TYPE_CHECKING:
    from ._handle import BackgroundPool


@dataclass(frozen=True)
class Origin:
    """How a derived pool is made. It is what a saved model holds, since a cache may be deleted."""

    source: "BackgroundPool"
    transformer: FrozenExtractor
    of_images: bool  # Otherwise of the source's rows.
    metric: str
    key: str

    @classmethod
    def of(
        cls, source: "BackgroundPool", transformer: FrozenExtractor, of_images: bool, metric: str
    ) -> "Origin":
        inner, probe = thaw(transformer), None
        if not is_ours(inner) or (of_images and to_plain(inner) is None):
            # A user's code can change under the same name, so a few results are part of the key.
            first = slice(PROBE_SIZE)
            inputs = (
                as_input(inner, (source.images or ())[first]) if of_images else source.take(first)
            )
            rows = as_rows(inner.transform(inputs), len(inputs))
            sums = np.random.default_rng(0).normal(size=(2, rows.size)) @ rows.ravel()
            probe = [f"{value:.3g}" for value in sums]  # Coarse, to ignore rounding.
        key = f"{type(inner).__name__} {identity([inner, probe, of_images, metric])}"
        return cls(source, transformer, of_images, metric, key)

    def chunks(self, first: int, n_jobs: int | None, verbose: bool) -> Iterable[Chunk]:
        if self.of_images:
            images: Any = self.source.images
            job = Job(images, self.source.labels, n_jobs=n_jobs, verbose=verbose)
            return job.chunks(self.transformer, first=first, recorded=images.checksums)
        return self._mapped(first, n_jobs, verbose)

    def _mapped(self, first: int, n_jobs: int | None, verbose: bool) -> Iterator[Chunk]:
        def transform(rows: np.ndarray) -> np.ndarray:
            return as_rows(self.transformer.transform(rows.copy()), len(rows))

        classes, codes = self.source.classes, self.source.codes
        for shard in (shard for shard in self.source.shards if shard.start >= first):
            rows = shard.read()
            blocks = [rows[part] for part in row_blocks(len(rows), rows[0].nbytes, max_rows=2048)]
            title = "Mapping the pool" if verbose else None
            mapped = parallel_map(transform, blocks, n_jobs=n_jobs, progress=title)
            labels = classes[codes[shard.start : shard.stop]]
            yield Chunk(np.ascontiguousarray(np.concatenate(mapped)), labels)


def shared_fit(source: "BackgroundPool", extractor: Any, n_jobs: int | None) -> FrozenExtractor:
    """Fit an extractor to a pool's images. All processes get one fit of a built-in extractor."""

    def fit() -> FrozenExtractor:
        return fit_extractor(extractor, source.images or (), source.labels, n_jobs)

    def fit_to_arrays() -> Arrays:
        plain = to_plain(fit())
        return {} if plain is None else {"record": to_bytes(plain[0]), **plain[1]}

    if is_fitted(extractor) or to_plain(extractor) is None:
        return fit()
    arrays = source.cached(f"fitted {identity(extractor, fitted=False)}", fit_to_arrays)
    if not arrays:
        return fit()
    record = from_bytes(arrays.pop("record"))
    frozen = from_plain(record, {name: array.copy(order="K") for name, array in arrays.items()})
    given = extractor.get_params(deep=False)
    frozen.estimator.set_params(**{k: v for k, v in given.items() if k not in record["parameters"]})
    return frozen


def derive_store(
    parent: Store, origin: Origin, n_jobs: int | None = None, verbose: bool = False
) -> Store:
    def chunks(first: int) -> Iterable[Chunk]:
        return origin.chunks(first, n_jobs, verbose)

    if isinstance(parent, DiskStore):
        folders, name = parent.cache_folders(), entry_name(origin.key)
        for folder in folders:
            if (store := _open_if_sound(folder / name)) is not None:
                return store
        if (writable := writable_folder(folders)) is not None:
            with FileLock(writable / f"{name}.lock"), while_others_wait():
                root = writable / name
                return _open_if_sound(root) or _write(root, chunks, origin.metric)

    def compute() -> Arrays:
        return {str(number): chunk.rows for number, chunk in enumerate(chunks(0))}

    # Not through the parent's memo, which would keep every derived pool alive.
    blocks = cached_entry(parent.cache_folders(), origin.key, compute).arrays.values()
    labels = np.split(parent.labels, np.cumsum([len(rows) for rows in blocks])[:-1])
    return MemoryStore(map(Chunk, blocks, labels), Contents(origin.metric))


def _open_if_sound(root: Path) -> DiskStore | None:
    with suppress(OSError, ValueError):
        return open_store(root)
    return None


def _write(root: Path, chunks: Callable[[int], Iterable[Chunk]], metric: str) -> DiskStore:
    if root.is_symlink():
        root.unlink()
    if (root / MANIFEST).exists() or not (root / JOURNAL).exists():  # Damaged, not interrupted.
        shutil.rmtree(root, ignore_errors=True)
    with building(root := root.resolve(), Contents(metric)) as journal:
        journal.agree({"metric": metric})
        for chunk in chunks(journal.n_done):
            journal.write(chunk)
        manifest = journal.finish(None)
    return DiskStore(root, manifest)

"""The pool of a folder of images, kept in the cache and brought up to date with the folder."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._utils import Arrays, Cache, Key, check_labels, content_key, evict, file_stamp, is_settled
from ..descriptors import FrozenExtractor, freeze
from ..images import ArchiveMember, image_crc, image_reference, source_image
from ..store import DiskStore, Store
from ._build import plan
from ._derive import Write, cached_store, open_cached
from ._describe import ImageJob
from ._handle import BackgroundPool


def folder_pool(
    folder: Path,
    list_images: Callable[[Path], Bunch],
    extractor: Any,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BackgroundPool:
    """The pool of ``list_images(folder)``, under an extractor that needs no fitting.

    Only new and changed files are described. The pool of the folder's former content leaves the
    cache, with what was learned from it.
    """
    recipe = _FolderRecipe(folder.resolve(), list_images, freeze(extractor))
    job, recipe.key = recipe.survey(n_jobs, verbose)
    store = recipe(job)
    job.warn_of_skipped(len(store))
    return BackgroundPool(store, recipe.extractor, recipe=recipe)


@dataclass
class _FolderRecipe:
    """What a handle needs to make its store again after an eviction."""

    folder: Path
    list_images: Callable[[Path], Bunch]
    extractor: FrozenExtractor
    key: Key = ()

    @property
    def cache(self) -> Cache:
        return Cache(str(content_key(self.folder, self.extractor)))

    def __call__(self, listed: ImageJob | None = None) -> Store:
        """The store. The folder is listed only if it is not cached and ``listed`` is not given."""

        def fill(write: Write, first: int) -> None:
            job, key = (listed, self.key) if listed else self.survey(None, False)
            if key != self.key:
                raise ValueError(
                    f"The images in {self.folder} have changed since this model was made, and "
                    "their former pool has left the cache. Make the model again from the folder."
                )
            # Saved models may have pinned older pools of this folder, which have fewer of its rows.
            paths = sorted(self.cache.entries("pool"), key=os.path.getmtime, reverse=True)
            if former := next(filter(None, (open_cached(self.cache, p) for p in paths)), None):
                job = replace(job, known=self._known(job, former))
                outdated.extend([former.root, *former.cache.entries()])
            job.run(self.extractor, write, first)

        outdated: list[Path] = []
        store = cached_store(self.cache, self.key, fill, extractor=self.extractor)
        for path in outdated:
            evict(path)
        return store

    def survey(self, n_jobs: int | None, verbose: bool) -> tuple[ImageJob, Key]:
        """The folder's images, and the key of their pool."""
        data = self.list_images(self.folder)
        labels = check_labels(data.target, len(data.images))
        job = ImageJob(data.images, labels, None, n_jobs, verbose)
        return job, ("pool", content_key(plan(job), self._checksums(job.images)))

    def _checksums(self, images: Sequence[Any]) -> np.ndarray:
        """Each image's CRC-32. The files are read only if the status of one has changed."""

        def read_all() -> Arrays:
            return {"crc": np.fromiter(map(image_crc, images), np.uint32)}

        sources = map(source_image, images)
        files = (each.archive if isinstance(each, ArchiveMember) else each for each in sources)
        paths = dict.fromkeys(file for file in files if isinstance(file, str | os.PathLike))
        stamps = [file_stamp(path) for path in paths if os.path.exists(path)]
        key = content_key(ascii(stamps), len(images)) if all(map(is_settled, stamps)) else None
        return self.cache.arrays(("checksums", key), read_all)["crc"]

    def _known(self, job: ImageJob, former: DiskStore) -> Callable[[range], dict[int, np.ndarray]]:
        """Look up the rows of the files that ``former`` holds with the same name and content."""

        def files(images: Any, checksums: np.ndarray) -> Any:
            return zip(map(image_reference, images), checksums.tolist(), strict=True)

        images: Any = former.images
        rows = {file: row for row, file in enumerate(files(images, images.checksums))}
        found = np.array([rows.get(f, -1) for f in files(job.images, self._checksums(job.images))])

        def known(span: range) -> dict[int, np.ndarray]:
            offsets = np.flatnonzero(found[span.start : span.stop] >= 0)
            return dict(
                zip(offsets.tolist(), former.take(found[span.start + offsets]), strict=True)
            )

        return known

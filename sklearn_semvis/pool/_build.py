"""Making a pool's store, or adding to one, from images or from features."""

import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import (
    Cache,
    check_choice,
    content_key,
    progress_bar,
    unfreeze,
    with_options,
    write_json,
)
from ..descriptors import FrozenExtractor, fit_extractor, to_plain
from ..images import ImageLike, image_crc, image_name, image_reference, source_image, stable_image
from ..pairwise import METRICS, check_features
from ..store import (
    SHARD_BYTES,
    Described,
    ImageJob,
    Journal,
    Shard,
    SkippedImagesWarning,
    Store,
    StoredShard,
)
from ._extractors import load_extractor, reproduces, rows_of, store_extractor
from ._features import Form, check_form
from ._records import RecordedImages, from_bytes, image_shard, shard_labels
from ._stores import POOL_FORMAT, DiskStore, LabelledStore

_SHARD_STEP = 128


@dataclass(frozen=True)
class PoolJob:
    """Labelled images to describe. With ``checksums``, their files must have these CRC-32s."""

    images: Sequence[ImageLike]
    labels: np.ndarray
    shard_size: int | None = None
    n_jobs: int | None = None
    verbose: bool = False
    checksums: np.ndarray | None = None
    known: Store | None = None

    def run(
        self, extractor: BaseEstimator, write: Callable[[Described], object], first: int = 0
    ) -> None:
        """Describe the images from number ``first`` on, and ``write`` each shard's."""
        extractor = unfreeze(extractor)
        n_jobs = getattr(extractor, "n_jobs", None) if self.n_jobs is None else self.n_jobs
        transform = partial(rows_of, with_options(extractor, n_jobs=1, verbose=False))
        job = ImageJob(transform, to_plain(extractor) is None, n_jobs, self.known)
        size = self.shard_size or self._shard_size(extractor)
        counts = {"total": len(self.images), "initial": first, "unit": "image"}
        with progress_bar(None, "Describing the pool", shown=self.verbose, **counts) as bar:
            job.run(self.images, size, lambda part: write(self._checked(part)), bar.update, first)

    def fill(self, extractor: BaseEstimator, writer: "PoolWriter") -> None:
        """Write the shards that ``writer`` lacks, which list their images."""
        shard_of = partial(image_shard, images=self.images, labels=self.labels)
        self.run(extractor, lambda described: writer.write(shard_of(described)), writer.n_done)

    def plan(self) -> dict[str, str | None]:
        """Keys of the images and labels. A file counts by its name, so that none is read."""
        blocks = [slice(start, start + 2**12) for start in range(0, len(self.images), 2**12)]
        images = [content_key(ascii(list(map(image_reference, self.images[b])))) for b in blocks]
        labels = [content_key(ascii(self.labels[block].tolist())) for block in blocks]
        return {"images": content_key(images), "labels": content_key(labels)}

    def warn_of_skipped(self, n_kept: int) -> None:
        if n_skipped := len(self.images) - n_kept:
            counts = f"{n_skipped:,} of {len(self.images):,}"
            message = f"Skipped {counts} images as unreadable: see pool.skipped."
            warnings.warn(message, SkippedImagesWarning, stacklevel=3)

    def _shard_size(self, extractor: BaseEstimator) -> int:
        """Small enough that an interruption loses little, and large enough to make few files."""
        width = getattr(extractor, "_n_features_out", 2048)
        kept_bytes = getattr(source_image(self.images[0]), "nbytes", 0)  # Of an image in memory.
        row_bytes = max(4 * width, kept_bytes)
        wanted = max(4, len(self.images) // 16 // _SHARD_STEP)
        return _SHARD_STEP * max(1, min(wanted, SHARD_BYTES // row_bytes // _SHARD_STEP))

    def _checked(self, described: Described) -> Described:
        """A label must not get the row of whatever has since taken its image's place."""
        for n, found in zip(described.positions, described.checksums, strict=True):
            if self.checksums is not None and self.checksums[n] not in (0, found):
                raise ValueError(
                    f"{image_name(self.images[n], n)!r} has changed since the pool's images were "
                    "listed. All are needed as they were: put this one back, or make a new pool."
                )
        return described


class PoolWriter:
    """Takes the shards of a new pool, or those that follow ``base``, and checks that they agree.

    Without a journal they stay in memory.
    """

    def __init__(self, metric: str, journal: Journal | None, base: LabelledStore | None) -> None:
        self.metric, self.journal, self.base = metric, journal, base
        self.shards: list[Shard | StoredShard] = list(journal.shards) if journal else []
        self._form: Form | None = None
        self._is_signed = False
        for shard in [*(base.shards[:1] if base else []), *self.shards]:
            self._admit(shard)

    @property
    def n_done(self) -> int:
        """How many of the images the shards account for."""
        return sum(shard.stop + shard.entry["n_skipped"] for shard in self.shards)

    def begin(self, plan: dict[str, object]) -> None:
        """Record what is being built, or check that it is what the journal's shards are for."""
        if self.journal and not self.shards:
            self.journal.forget()
            self.journal.note("plan", plan)
        for name, value in plan.items():
            if self.journal and self.journal.recall("plan").get(name) != value:
                raise self._refusal(name)

    def check_images(self, frozen: FrozenExtractor) -> None:
        """Refuse to resume if the images or the extractor no longer give the journal's shards."""
        if (done := LabelledStore(self.shards, self.metric)).shards:
            images = RecordedImages(done.shards)
            if list(map(image_crc, images)) != images.checksums.tolist():
                raise self._refusal("images")
            if reproduces(frozen, done, images) is False:
                raise self._refusal("extractor")

    def write(self, shard: Shard) -> None:
        self._admit(shard)
        self.shards.append(self.journal.add(shard) if self.journal else shard)

    def write_stream(self, shards: Iterable[Shard]) -> None:
        """Write features that cannot be known in advance, comparing those already written."""
        shards = iter(shards)
        for written in self.shards:
            pair = written, next(shards, None)
            if len({each and content_key(each.read(), shard_labels(each)) for each in pair}) > 1:
                raise self._refusal("features or labels")
        for shard in shards:
            self.write(shard)

    def discard(self) -> None:
        """Remove the journal's receipts, and those of their files that are not the pool's too."""
        if self.journal:
            root, written = self.journal.root, Store(self.shards, self.metric).files
            self.journal.forget()
            for file in set(written).difference(DiskStore.open(root).files if self.base else ()):
                file.path.unlink(missing_ok=True)

    def finish(self, extractor: object = None, place: Cache | None = None) -> LabelledStore:
        """Publish the shards, after those of ``base``. ``place`` is as in `DiskStore`."""
        if not any(shard.stop for shard in self.shards):
            skipped = [from_bytes(shard.records("skipped")["skipped"]) for shard in self.shards[:1]]
            self.discard()  # There is nothing to resume.
            raise ValueError(
                f"None of the images could be read. The first: {skipped[0][0][1]}"
                if skipped
                else "A pool needs at least one image, and none was given."
            )
        metric = {"auto": "cosine" if self._is_signed else "chi2"}.get(self.metric, self.metric)
        if self.journal is None:
            earlier = self.base.all_shards if self.base else []
            return LabelledStore([*earlier, *self.shards], metric)
        root, shards = self.journal.root, [shard.entry for shard in self.shards]
        latest: dict[str, Any] = {"metric": metric, "extractor": extractor, "shards": []}
        positions = []
        if isinstance(self.base, DiskStore):
            latest, positions = POOL_FORMAT.read(root), list(self.base.positions)
        listed = latest["shards"]
        # Another handle may have added since ``base`` was opened, and the folder keeps its rows
        # too. If they are these very shards, they are not listed twice.
        later = {str(listed[n]): n for n in set(range(len(listed))).difference(positions)}
        if all(str(shard) in later for shard in shards):
            positions += [later[str(shard)] for shard in shards]
        else:
            positions += range(len(listed), len(listed) + len(shards))
            listed += shards
        write_json(
            root / POOL_FORMAT.manifest, POOL_FORMAT.signed(latest), scratch=self.journal.folder
        )
        shutil.rmtree(self.journal.folder)
        own = POOL_FORMAT.signed(latest | {"shards": [listed[n] for n in positions]})
        len(store := DiskStore(root, own["fingerprint"], positions, place))  # Checks its files.
        return store

    def _admit(self, shard: Shard | StoredShard) -> None:
        if len(rows := shard.read()):
            self._form = check_form(rows.shape[1], shard_labels(shard)[0], self._form)
            check_features(rows, "l2" if self.metric == "auto" else self.metric)
            self._is_signed = self._is_signed or bool(rows.min() < 0)

    def _refusal(self, what: str) -> ValueError:
        assert self.journal is not None
        return ValueError(
            f"{self.journal.root} holds an unfinished build, and this one differs from it in its "
            f"{what}. Resume with the same {what}, or delete the folder to start again."
        )


def check_free(root: Path) -> None:
    """Refuse a path that holds anything but an unfinished build of a pool."""
    if (root / POOL_FORMAT.manifest).exists():
        raise FileExistsError(
            f"{root} already holds a pool, and a build never overwrites one. Open it, add to it "
            "with pool.add, or choose another path."
        )
    POOL_FORMAT.check_path(root)


@contextmanager
def building(root: Path | None, metric: str) -> Iterator[PoolWriter]:
    """The writer of a new pool, or of the one whose build was interrupted in ``root``."""
    check_choice(metric, "metric", ("auto", *METRICS))
    if root is None:
        yield PoolWriter(metric, None, None)
        return
    check_free(root)
    with Journal.lock(root):
        check_free(root)
        yield PoolWriter(metric, Journal(root, root / POOL_FORMAT.journal), None)


@contextmanager
def adding(base: LabelledStore, name: str | None = None) -> Iterator[PoolWriter]:
    """The writer of an addition. Additions take turns, and one with a ``name`` can resume."""
    if not isinstance(base, DiskStore):
        yield PoolWriter(base.metric, None, base)
        return
    base.read_manifest()  # The folder may be gone, or hold another pool, by now.
    with Journal.lock(base.root, wait=True):
        journal = Journal(base.root, base.root / f"unfinished-add-{name or uuid4().hex}")
        writer = PoolWriter(base.metric, journal, base)
        try:
            yield writer
        except BaseException:
            if not (name and journal.shards):
                writer.discard()
                shutil.rmtree(journal.folder, ignore_errors=True)
            raise


def store_images(
    job: PoolJob, extractor: BaseEstimator, root: Path | None, metric: str
) -> tuple[LabelledStore, FrozenExtractor]:
    with building(root, metric) as writer:
        record, frozen = None, None
        if journal := writer.journal:
            # A user may mend their extractor between two runs, so its rows count, not its code.
            name = content_key(to_plain(extractor) or type(unfreeze(extractor)).__name__)
            size = job.shard_size and int(job.shard_size)
            writer.begin({"extractor": name, **job.plan(), "metric": metric, "shard_size": size})
            # A vocabulary that is fitted again need not be the one behind the finished shards.
            frozen = load_extractor(journal.root, record := journal.recall("extractor"))
        frozen = frozen or fit_extractor(extractor, job.images, job.labels, job.n_jobs)
        if journal and record is None:
            journal.note("extractor", record := store_extractor(journal, frozen))
        writer.check_images(frozen)
        job.fill(frozen, writer)
        return writer.finish(record), frozen


def new_images(
    held: RecordedImages | None, images: Sequence[ImageLike], labels: np.ndarray
) -> tuple[Sequence[ImageLike], np.ndarray]:
    """Those of ``images`` that repeat neither one that is ``held`` nor each other, by content."""
    checksums = np.fromiter(map(image_crc, images), np.uint32)
    # Only the pool's images with one of these CRC-32s are read. Those in memory have the value 0.
    suspects = held[np.flatnonzero(np.isin(held.checksums, checksums))] if held else []
    seen, kept = set(ImageJob.keys(suspects)), []
    for position, key in enumerate(ImageJob.keys(list(map(stable_image, images)))):
        if not key or key not in seen:  # The build will list an unreadable image as skipped.
            seen.add(key)
            kept.append(position)
    if len(kept) == len(images):
        return images, labels
    first = min(set(range(len(images))).difference(kept))
    warnings.warn(
        f"Left out {len(images) - len(kept):,} of {len(images):,} images that are in the pool "
        f"already, or were given twice. The first is {image_name(images[first], first)}.",
        stacklevel=3,
    )
    return [images[position] for position in kept], labels[kept]

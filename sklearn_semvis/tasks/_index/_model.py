"""An index's model: fitting it to the collection, storing it, and recognising it again."""

import heapq
import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ... import distances
from ..._utils import content_key, needs_classes
from ...descriptors import on_readable
from ...distances import PlainDistance, plain_distance, unwrap_distance
from ...pool import BackgroundPool, DamagedPoolError, listed_file, rows_agree, write_file
from ._sources import Held, Source, digest, is_image

_FIT_SAMPLE = 1500
_INT16_MAX = 32767


@dataclass(frozen=True)
class Model:
    """A model's manifest entry, and the distance that it stands for."""

    record: dict[str, Any]
    plain: PlainDistance

    def rows(self, images: Any, n_jobs: int | None) -> np.ndarray:
        """The rows as they are stored, though in float32."""
        rows = self.plain.rows(images, n_jobs)
        if not np.isfinite(rows).all():
            raise ValueError("The model gave NaN or infinity for an image. Check its descriptor.")
        if self.record["dtype"] == "float32":
            return rows
        largest = np.abs(rows).max(axis=1, keepdims=True)
        return np.rint(rows / np.where(largest > 0, largest, 1) * _INT16_MAX)


class Describer(BaseEstimator):
    """A model as the extractor of an `ImageJob`. ``n_threads`` is for each of its batches."""

    def __init__(self, model: Model, n_threads: int | None) -> None:
        self.model, self.n_threads = model, n_threads

    def transform(self, images: Any) -> np.ndarray:
        return self.model.rows(images, self.n_threads)


def fit_and_store(
    given: Any, source: Source, root: Path, scratch: Path, n_jobs: int | None, verbose: bool
) -> Model:
    """Fit ``given``, or the default model, unless it is fitted already, and write its files."""
    model = distances.DeepDistance(n_jobs=n_jobs, verbose=verbose) if given is None else given
    plain = _plain(model, lambda: _sample(source))
    stored = plain.stored()
    record, arrays, pools = stored or (None, {}, {})
    # A refit gains nothing for a model that learns nothing, such as a metric on GIST.
    learns = not _is_fitted(model) and (stored is None or bool(arrays))
    state: dict[str, Any] = arrays | _probe(plain)
    for name, pool in pools.items():
        if not (root / f"pool-{name}" / "manifest.json").exists():
            batches = ((s.read(), pool.labels[s.start : s.stop]) for s in pool.shards)
            BackgroundPool.from_features(batches, path=root / f"pool-{name}", metric=pool.metric)
    entry = {
        "name": _name(model),
        "key": content_key(given),
        "is_default": not _is_fitted(model) and _name(model) == "DeepDistance()",
        "learned_from_collection": learns,
        "metric": plain.ranking_metric or "l2",
        "dtype": "int16" if plain.ranking_metric == "cosine" else "float32",
        "plain": record,
        "pools": [f"pool-{name}" for name in pools],
        "state": write_file(root, "model-{}.npz", lambda f: np.savez(f, **state), scratch=scratch),
    }
    # What was stored is what runs, so that no later opening can differ from this build.
    return restore(entry, root) or Model(entry, plain)


def restore(record: dict[str, Any], root: Path) -> Model | None:
    """The stored model, or None for one that holds a user's own code."""
    if record.get("plain") is None:
        return None

    def open_pool(name: str) -> BackgroundPool:
        if not re.fullmatch("[0-9a-f]+", name):
            raise ValueError(f"{name!r} names no pool")
        return BackgroundPool.open(root / f"pool-{name}")

    try:
        return Model(
            record, PlainDistance.restore(record["plain"], _state(record, root), open_pool)
        )
    except (ValueError, TypeError, KeyError, EOFError, BadZipFile) as error:
        raise DamagedPoolError(
            f"The model of the index in {root} cannot be restored: {error}. If a later release "
            "wrote this index, upgrade sklearn-semvis; otherwise build it again."
        ) from error


def recognise(
    record: dict[str, Any], root: Path, given: Any, source: Callable[[], Source]
) -> Model | None:
    """The recorded model, if ``given`` is None and it is stored, or if ``given`` is that model.

    An unfitted model counts as the one that was fitted from it.
    """
    is_stored = record.get("plain") is not None
    if given is None:
        return restore(record, root)
    has_the_name = _name(given) == record["name"]
    if not _is_fitted(given) and (is_stored or not has_the_name):
        return restore(record, root) if has_the_name else None
    plain = _plain(given, lambda: _sample(source()))
    if _is_fitted(given) and record.get("key") == (content_key(given) or ...):
        return restore(record, root) or Model(record, plain)
    if is_stored and (plain.stored() or [None])[0] == record["plain"]:
        return restore(record, root)
    stored = _state(record, root)
    if "probe rows" not in stored:  # The model took none of the probe's images.
        return Model(record, plain) if has_the_name and not is_stored else None
    probe = _probe(plain)
    agrees = probe and all(rows_agree(values, stored[name]) for name, values in probe.items())
    return Model(record, plain) if agrees else None


def _plain(model: Any, sample: Callable[[], list[Any]]) -> PlainDistance:
    if _is_fitted(model):
        plain = plain_distance(model)
        # The caller may go on to fit their model to something else.
        return plain if plain.stored() else plain_distance(deepcopy(model))
    if needs_classes(model):
        raise ValueError(
            f"{_name(model)} learns from labels, and an index has none. Fit it on labelled images "
            "first, and pass it fitted."
        )
    images = sample()
    fitted, failures = on_readable(lambda kept: clone(model).fit([images[i] for i in kept]), images)
    if fitted is None:
        raise ValueError(f"None of the images could be read. The first: {failures[0]}")
    return plain_distance(fitted)


def _sample(source: Source) -> list[Any]:
    """Images chosen by their names, so that the order of a folder's listing does not matter."""
    entries = (e for block in source.blocks() for e in block if not isinstance(e[1], Held))
    chosen = heapq.nsmallest(_FIT_SAMPLE, filter(is_image, entries), key=lambda e: digest(e[0]))
    if not chosen:
        raise no_images(source.folder)
    return [source.image(entry) for entry in sorted(chosen, key=lambda entry: entry[0])]


def no_images(folder: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"There are no images in {folder}. If they are on another drive, plug it in. An index that "
        "exists is left as it is."
    )


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(unwrap_distance(model)[1])
    except NotFittedError:
        return False
    return True


def _name(model: Any) -> str:
    """The model as it prints, without what differs from run to run."""
    options = {"n_jobs": None, "verbose": False}
    names = (name for name in model.get_params() if name.rpartition("__")[2] in options)
    running = {name: options[name.rpartition("__")[2]] for name in names}
    if running and not _is_fitted(model):
        model = clone(model).set_params(**running)
    return re.sub(" at 0x[0-9a-fA-F]+", "", " ".join(repr(model).split()))


def _state(record: dict[str, Any], root: Path) -> dict[str, np.ndarray]:
    (file := listed_file(root, record["state"])).verify()
    with np.load(file.path, allow_pickle=False) as arrays:
        return dict(arrays)


def _probe(plain: PlainDistance) -> dict[str, np.ndarray]:
    """What the model makes of three fixed patterns. They need none of the collection's files."""
    y, x, channel = np.ogrid[:96, :128, 1:4]
    patterns = x * channel + 2 * y, (x * x + y * y) * channel // 32, (x ^ y) * (channel + 2)
    # A user's own extractor may take only paths, or refuse these images in any way.
    with TemporaryDirectory() as folder, suppress(Exception):
        paths = [f"{folder}/{number}.png" for number in range(len(patterns))]
        for path, pattern in zip(paths, patterns, strict=True):
            Image.fromarray((pattern % 256).astype(np.uint8)).save(path)
        rows = plain.rows(paths)
        return {"probe rows": rows, "probe distances": plain.between(rows, rows)}
    return {}

"""An index's model: fitting it to the collection, storing it, and recognising it again.

A search only restores it, so scikit-learn is imported only where a model is fitted or compared.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from PIL import Image

from ... import _utils, descriptors, distances, networks, store
from ...distances import PlainDistance
from ...images import ImageLike, Raster
from ...store import DamagedPoolError, StoredFile, with_precision

Json = dict[str, Any]
Sample = Callable[[], Sequence[ImageLike]]

_INT16_MAX = 32767
_DEFAULT = "DeepDistance()"
# Some images match every text well. A part of this text's row is taken from each query for that.
_ANY_TEXT, _ANY_SHARE = "a photo of a", 0.3


@dataclass(frozen=True)
class Model:
    """A model's manifest entry, and the distance that it stands for."""

    record: Json
    plain: PlainDistance

    @classmethod
    def fit(cls, given: Any, sample: Sample, journal: "store.Journal") -> "Model":
        """Fit ``given`` on the sample, unless it is fitted already, and write its files."""
        from ...pool import BackgroundPool

        plain = _fitted(given, sample)
        record, arrays, pools = plain.stored() or (None, {}, {})
        # A refit gains nothing for a model that learns nothing, such as a metric on GIST.
        learns = not _is_fitted(given) and (record is None or bool(arrays))
        # A user's own extractor may refuse the patterns in any way.
        with _patterns() as patterns, suppress(Exception):
            rows = plain.rows(patterns)
            arrays |= {"probe rows": rows, "probe distances": plain.between(rows, rows)}
        for name, pool in pools.items():
            if not ((path := journal.root / f"pool-{name}") / "manifest.json").exists():
                batches = ((s.read(), pool.labels[s.start : s.stop]) for s in pool.shards)
                BackgroundPool.from_features(batches, path=path, metric=pool.metric)
        entry = {
            "name": _name(given),
            "key": _utils.content_key(given) if _is_fitted(given) else None,
            "is_default": not _is_fitted(given) and _name(given) == _DEFAULT,
            "learned_from_collection": learns,
            "metric": plain.ranking_metric or "l2",
            "dtype": "int16" if plain.ranking_metric == "cosine" else "float32",
            "plain": record,
            "pools": [f"pool-{name}" for name in pools],
            "state": journal.write_arrays("model-", arrays),
        }
        # What was stored is what runs, so that no later opening can differ from this build.
        return cls.restore(entry, journal.root) or cls(entry, plain)

    @classmethod
    def restore(cls, record: Json, root: Path) -> Self | None:
        """The stored model, or None for one that holds a user's own code."""
        if record.get("plain") is None:
            return None

        def open_pool(name: str) -> Any:
            from ...pool import BackgroundPool

            if not re.fullmatch("[0-9a-f]+", name):
                raise ValueError(f"{name!r} names no pool")
            return BackgroundPool.open(root / f"pool-{name}")

        def restored(record: Json) -> PlainDistance:
            try:
                return PlainDistance.restore(record["plain"], arrays, open_pool)
            except (ValueError, TypeError, KeyError) as error:
                raise DamagedPoolError(
                    f"The model of the index in {root} cannot be restored: {error}. If a later "
                    "release wrote this index, upgrade sklearn-semvis; otherwise build it again."
                ) from error

        def error_of(record: Json) -> float:
            with _patterns() as patterns:
                return abs(restored(record).rows(patterns) - arrays["probe rows"]).sum()

        arrays = StoredFile.of(root, record["state"]).arrays()
        measure = error_of if "probe rows" in arrays else lambda _: 0
        record = with_precision(record, measure, _utils.Cache(beside=root))
        return cls(record, restored(record))

    @classmethod
    def recognise(cls, record: Json, root: Path, given: Any, sample: Sample) -> Self | None:
        """The recorded model, if it is ``given``, or if that is None and the model is stored.

        An unfitted model counts as the one that was fitted from it.
        """
        is_stored = record.get("plain") is not None
        has_the_name = given is None or _name(given) == record["name"]
        if given is None or (not _is_fitted(given) and (is_stored or not has_the_name)):
            return cls.restore(record, root) if has_the_name else None
        plain = _fitted(given, sample)
        probe = StoredFile.of(root, record["state"]).arrays("probe rows", "probe distances")
        has_the_key = record.get("key") and record["key"] == _utils.content_key(given)
        is_same: bool | None
        if has_the_key or (is_stored and (plain.stored() or [None])[0] == record["plain"]):
            is_same = True
        elif probe:
            rows, between, is_same = probe["probe rows"], probe["probe distances"], None
            with _patterns() as patterns, suppress(Exception):
                if store.is_same_model(plain.rows, patterns, rows):
                    is_same = store.is_same_model(lambda X: plain.between(X, X), rows, between)
        else:
            is_same = has_the_name and not is_stored
        return (cls.restore(record, root) or cls(record, plain)) if is_same else None

    def rows(
        self, images: Sequence[ImageLike], raster: Json, n_jobs: int | None, device: str | None
    ) -> np.ndarray:
        """The rows as they are stored. They are kept in no cache on disk."""
        with _utils.rows_in_memory_only():
            output = self.plain.rows(with_raster(images, raster), n_jobs, device)
        rows = descriptors.as_rows(output, len(images))
        if not np.isfinite(rows).all():
            raise ValueError("The model gave NaN or infinity for an image. Check its descriptor.")
        if self.record["dtype"] == "float32":
            return rows
        largest = np.abs(rows).max(axis=1, keepdims=True)
        return np.rint(rows / np.where(largest > 0, largest, 1) * _INT16_MAX).astype(np.int16)

    def text_rows(self, texts: list[str], device: str | None) -> np.ndarray:
        """The queries for these texts, under a model from `text_record`."""
        network = _utils.with_options(self.plain.steps[0]["descriptor"], device=device)
        key = "any text", _utils.content_key(self.record["plain"])
        usual = _utils.Cache().arrays(key, lambda: {"row": network.transform_text([_ANY_TEXT])})
        rows = _utils.unit_rows(network.transform_text(texts))
        return rows - _ANY_SHARE * _utils.unit_rows(usual["row"])


def text_record(name: bool | str, main: Json, device: str | None, journal: "store.Journal") -> Json:
    """The model for words: the pooled output of the named SigLIP, or else of that in ``main``."""
    step = next(filter(_text_width, network_steps(main)), None) if name is True else None
    if step is None:
        model = networks.DEFAULT_SIGLIP if name is True else str(name)
        layers = descriptors.LayerTransformer(model, device=device)
        plain = PlainDistance([{"operation": "describe", "descriptor": layers.pinned()}], {})
        [step] = (plain.stored() or [{}])[0]["steps"]
    if not (width := _text_width(step)):
        raise ValueError(f"{name!r} reads no words. Give a SigLIP model.")
    steps = [step, {"operation": "columns", "start": 0, "stop": width}]
    return {
        "name": step["descriptor"]["extractor"]["parameters"]["model"],
        "metric": "cosine",
        "dtype": "int16",
        "plain": {"steps": steps, "comparison": {"metric": "cosine"}},
        "state": journal.write_arrays("model-", {}),
    }


def network_steps(record: Json) -> list[Json]:
    """The steps of a stored model that run a network, at any depth."""

    def among(steps: list[Json]) -> Iterator[Json]:
        for step in steps:
            if "checksum" in step:
                yield step
            for branch in step.get("branches", ()):
                yield from among(branch)

    return list(among(record["plain"]["steps"])) if record.get("plain") else []


def _text_width(step: Json) -> int:
    """The width of the rows that a step's network has for texts, or 0 if it has no text tower."""
    network = step["descriptor"]["extractor"]
    weights = map(network["scalars"].get, ("revision_", "checksum_"))
    family = networks.family_of(networks.model_files(network["parameters"]["model"], *weights))
    return family.encoder.width if family and family.text else 0


def network_name(model: str | os.PathLike[str]) -> str:
    """A name on the hub as it is, and a folder as an absolute path."""
    folder = os.path.expanduser(model)
    return os.path.abspath(folder) if os.path.isdir(folder) else os.fspath(model)


def with_raster(images: Sequence[ImageLike], raster: Json) -> Sequence[ImageLike]:
    return [Raster(image, **raster) for image in images] if raster else images


def _fitted(model: Any, sample: Sample) -> PlainDistance:
    if _is_fitted(model):
        plain = distances.plain_distance(model)
        # The caller may go on to fit their model to something else.
        return plain if plain.stored() else distances.plain_distance(deepcopy(model))
    if _utils.needs_classes(model):
        raise ValueError(
            f"{_name(model)} learns from labels, and an index has none. Fit it on labelled images "
            "first, and pass it fitted."
        )
    images, fit = sample(), partial(distances.fit_model, model, labels=None, as_fold=True)
    with _utils.rows_in_memory_only():
        fitted, failures = descriptors.on_readable(
            lambda kept: fit([images[n] for n in kept]).model, images
        )
    if fitted is None:
        raise ValueError(f"None of the images could be read. The first: {failures[0]}")
    return distances.plain_distance(fitted)


def _is_fitted(model: Any) -> bool:
    return descriptors.is_fitted(distances.unwrap_distance(model)[1])


def _name(model: Any) -> str:
    """The model as it prints, without what differs from run to run."""
    from sklearn.base import clone

    options = {"n_jobs": None, "verbose": False, "device": None}
    names = (name for name in model.get_params() if name.rpartition("__")[2] in options)
    running = {name: options[name.rpartition("__")[2]] for name in names}
    if running and not _is_fitted(model):
        model = clone(model).set_params(**running)
    return re.sub(" at 0x[0-9a-fA-F]+", "", " ".join(repr(model).split()))


@contextmanager
def _patterns() -> Iterator[list[str]]:
    """Three fixed images by which a model is known. They are files, which any extractor takes."""
    y, x, channel = np.ogrid[:96, :128, 1:4]
    patterns = x * channel + 2 * y, (x * x + y * y) * channel // 32, (x ^ y) * (channel + 2)
    with TemporaryDirectory() as folder, _utils.rows_in_memory_only():
        paths = [f"{folder}/{number}.png" for number in range(len(patterns))]
        for path, pattern in zip(paths, patterns, strict=True):
            Image.fromarray((pattern % 256).astype(np.uint8)).save(path)
        yield paths

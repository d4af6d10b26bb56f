"""What a pool's shard says of its rows: their labels, and where each one's image is."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .._utils import Arrays, MemoryCache, read_only
from ..images import ArchiveMember, Crop, EncodedImage, ImageLike, Raster, image_name, stable_image
from ..store import Described, Shard, StoredShard

_DECODED = MemoryCache()


def to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_bytes(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def labelled_shard(rows: np.ndarray, labels: np.ndarray) -> Shard:
    """A shard of features, whose images are not known."""
    classes, codes = np.unique(labels, return_inverse=True)
    arrays = {"classes": classes, "codes": codes.astype(np.int32), "skipped": to_bytes([])}
    return Shard(rows, arrays, {"n_skipped": 0, "has_images": False})


def image_shard(described: Described, images: Sequence[ImageLike], labels: np.ndarray) -> Shard:
    """The shard of those ``images`` that were described, which lists them."""
    shard = labelled_shard(described.rows, labels[described.positions])
    skipped = [(image_name(images[n], n), why) for n, why in sorted(described.failures.items())]
    arrays = shard.arrays | _encode_images([stable_image(images[n]) for n in described.positions])
    arrays |= {"skipped": to_bytes(skipped), "keys": np.array(described.keys, np.int64)}
    if any(described.checksums):
        arrays["checksums"] = np.array(described.checksums, np.uint32)
    return Shard(shard.rows, arrays, {"n_skipped": len(skipped), "has_images": True})


def shard_labels(shard: Shard | StoredShard) -> tuple[np.ndarray, np.ndarray]:
    """The shard's own classes, and each row's index into them."""
    arrays = shard.records("classes", "codes")
    classes, codes = (arrays.get(name, np.empty(0)) for name in ("classes", "codes"))
    in_range = codes.dtype.kind == "i" and ((codes >= 0) & (codes < len(classes))).all()
    if isinstance(shard, StoredShard) and not (in_range and len(codes) == shard.stop - shard.start):
        raise shard.arrays.malformed()
    return classes, codes


def _encode_images(images: Sequence[Any]) -> Arrays:
    """Stable images as byte arrays: a JSON list, the pixels it points into, and any rasters."""
    pixels = bytearray()

    def encode(image: Any) -> Any:
        if isinstance(image, str):
            return image
        if isinstance(image, Raster):
            return encode(image.image)
        if isinstance(image, ArchiveMember):
            return {"member": [image.archive, int(image.offset), int(image.size), image.name]}
        if isinstance(image, Crop):
            return {"crop": [encode(image.image), np.asarray(image.box).tolist()]}
        offset = len(pixels)
        if isinstance(image, EncodedImage):
            pixels.extend(image.content)
            return {"array": [offset, "|u1", [image.nbytes]], "file": image.name}
        pixels.extend(image.tobytes())
        return {"array": [offset, image.dtype.str, image.shape]}

    listing = to_bytes([encode(image) for image in images])
    records = {"images": listing, "pixels": np.frombuffer(pixels, np.uint8)}
    rasters = list(map(_raster_settings, images))
    return records | {"rasters": to_bytes(rasters)} if any(rasters) else records


def _raster_settings(image: Any) -> dict[str, Any] | None:
    """The range and bands of the innermost raster, which is the one that a reader applies."""
    inner = _raster_settings(image.image) if isinstance(image, Crop | Raster) else None
    if inner is None and isinstance(image, Raster):
        return {"value_range": image.value_range, "bands": image.bands}
    return inner


def _decode_images(shard: Shard | StoredShard) -> tuple[list[ImageLike], Arrays]:
    """The images, and the arrays that they come from, which give a cache their size."""
    arrays = {"rasters": to_bytes([])} | shard.records("images", "pixels", "rasters")
    pixels = read_only(arrays["pixels"])

    def decode(record: Any) -> Any:
        match record:
            case {"member": [archive, offset, size, name]}:
                return ArchiveMember(archive, offset, size, name)
            case {"crop": [image, box]}:
                return Crop(decode(image), tuple(box))
            case {"array": [offset, _, [size]], "file": name}:
                return EncodedImage(pixels[offset : offset + size].tobytes(), name)
            case {"array": [offset, dtype, shape]}:
                return np.frombuffer(pixels, dtype, prod(shape), offset).reshape(shape)
        return str(record)

    images = [decode(record) for record in from_bytes(arrays["images"])]
    for row, settings in enumerate(from_bytes(arrays["rasters"])):
        if settings:
            images[row] = Raster(images[row], settings["value_range"], settings["bands"])
    return images, arrays


class RecordedImages(Sequence[Any]):
    """A pool's images, read from its shards as they are asked for."""

    def __init__(self, shards: Sequence[Shard | StoredShard]) -> None:
        self._shards = shards

    def __len__(self) -> int:
        return self._shards[-1].stop

    @property
    def checksums(self) -> np.ndarray:
        """Each image's CRC-32 when it joined the pool."""
        checksums = np.zeros(len(self), np.uint32)
        for shard in self._shards:
            checksums[shard.start : shard.stop] = shard.records("checksums").get("checksums", 0)
        return checksums

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if np.ndim(index) > 1:  # Such as the indices from a search: a list for each query.
            return [self[inner] for inner in np.asarray(index)]
        if np.ndim(index):
            rows = np.arange(len(self))[index]
            found = {row: self[row] for row in np.unique(rows)}  # In order: each shard once.
            return [found[row] for row in rows]
        row = range(len(self))[index]
        shard = self._shards[bisect_right(self._shards, row, key=lambda each: each.stop)]
        if (decoded := _DECODED.find(shard.digest)) is None:
            _DECODED.keep(shard.digest, decoded := _decode_images(shard))
        return decoded[0][row - shard.start]

    def __repr__(self) -> str:
        return f"<{len(self):,} images of a pool>"

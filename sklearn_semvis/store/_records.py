"""Where each row's image is: a path, a place in an archive, or else its bytes or pixels."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from ..images import ArchiveMember, Crop, EncodedImage, Raster


def to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_bytes(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def encode_images(images: Sequence[Any]) -> dict[str, np.ndarray]:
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


def decode_images(listing: np.ndarray, pixels: np.ndarray, rasters: np.ndarray) -> list[Any]:
    pixels.flags.writeable = False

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

    images = [decode(record) for record in from_bytes(listing)]
    for row, settings in enumerate(from_bytes(rasters)):
        if settings:
            images[row] = Raster(images[row], settings["value_range"], settings["bands"])
    return images


class RecordedImages(Sequence[Any]):
    """A pool's images, read from its shards as they are asked for."""

    def __init__(self, shards: Sequence[Any]) -> None:
        self._shards = shards
        self._starts = [shard.start for shard in shards]

    def __len__(self) -> int:
        return self._shards[-1].stop

    @property
    def checksums(self) -> np.ndarray:
        """Each image's CRC-32 when it joined the pool."""
        return np.concatenate([shard.checksums() for shard in self._shards])

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            yield from shard.images()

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
        shard = self._shards[bisect_right(self._starts, row) - 1]
        return shard.images()[row - shard.start]

    def __repr__(self) -> str:
        return f"<{len(self):,} images of a pool>"

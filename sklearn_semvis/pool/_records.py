"""Where each row's image is: a path, a place in an archive, or else the pixels themselves."""

import json
import os
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from PIL.Image import Image

from ..images import ArchiveMember, Crop, read_image


def pin(image: Any) -> Any:
    """The same image, safe from a change of working directory or of the caller's array."""
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        return str(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if isinstance(image, ArchiveMember):
        return ArchiveMember(pin(image.archive), image.offset, image.size, image.name)
    if isinstance(image, Crop):
        return Crop(pin(image.image), image.box)
    pixels = np.array(read_image(image) if isinstance(image, Image) else image, order="C")
    if pixels.dtype.hasobject:
        pixels = np.array(pixels.tolist())
    pixels.flags.writeable = False
    return pixels


def image_name(image: Any, position: int) -> str:
    """What to call an image in a message."""
    if isinstance(image, Crop):
        return image_name(image.image, position)
    if isinstance(image, ArchiveMember):
        return str(pin(image))
    return pin(image) if isinstance(image, str | os.PathLike) else f"image {position}"


def checksum(image: Any) -> int:
    """The CRC-32 of the file that an image is read from, or 0 if there is none."""
    if isinstance(image, Crop):
        return checksum(image.image)
    with suppress(OSError):
        if isinstance(image, str):
            with open(image, "rb", buffering=0) as file:
                return zlib.crc32(file.read())
        if isinstance(image, ArchiveMember):
            with open(image.archive, "rb", buffering=0) as file:
                file.seek(image.offset)
                return zlib.crc32(file.read(image.size))
    return 0


def to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_bytes(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def encode_images(images: Iterable[Any]) -> dict[str, np.ndarray]:
    """Pinned images as two byte arrays: a JSON list, and the pixels that it points into."""
    pixels = bytearray()

    def encode(image: Any) -> Any:
        if isinstance(image, str):
            return image
        if isinstance(image, ArchiveMember):
            return {"member": [image.archive, int(image.offset), int(image.size), image.name]}
        if isinstance(image, Crop):
            return {"crop": [encode(image.image), np.asarray(image.box).tolist()]}
        offset = len(pixels)
        pixels.extend(image.tobytes())
        return {"array": [offset, image.dtype.str, image.shape]}

    listing = to_bytes([encode(image) for image in images])
    return {"images": listing, "pixels": np.frombuffer(pixels, np.uint8)}


def decode_images(listing: np.ndarray, pixels: np.ndarray) -> list[Any]:
    pixels.flags.writeable = False

    def decode(record: Any) -> Any:
        match record:
            case {"member": [archive, offset, size, name]}:
                return ArchiveMember(archive, offset, size, name)
            case {"crop": [image, box]}:
                return Crop(decode(image), tuple(box))
            case {"array": [offset, dtype, shape]}:
                return np.frombuffer(pixels, dtype, prod(shape), offset).reshape(shape)
        return str(record)

    return [decode(record) for record in from_bytes(listing)]


class RecordedImages(Sequence[Any]):
    """A pool's images, read from its shards as they are asked for."""

    def __init__(self, shards: Sequence[Any]) -> None:
        self._shards = shards
        self._starts = [shard.start for shard in shards]

    def __len__(self) -> int:
        return self._shards[-1].stop

    @property
    def checksums(self) -> np.ndarray:
        """Each image's ``checksum`` when it joined the pool."""
        return np.concatenate([shard.checksums() for shard in self._shards])

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            yield from shard.images()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if np.ndim(index):
            rows = np.arange(len(self))[index]
            found = {row: self[row] for row in np.unique(rows)}  # In order: each shard once.
            return [found[row] for row in rows]
        row = range(len(self))[index]
        shard = self._shards[bisect_right(self._starts, row) - 1]
        return shard.images()[row - shard.start]

    def __repr__(self) -> str:
        return f"<{len(self):,} images of a pool>"

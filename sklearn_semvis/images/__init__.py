"""Reading images in the forms that people have them. Every descriptor reads through here."""

from ._archives import holds_archives, list_archives
from ._check import are_images, check_images, image_array
from ._read import read_image
from ._sources import (
    IMAGE_TYPES,
    ArchiveMember,
    Crop,
    ImageLike,
    UnreadableImageError,
    image_key,
    is_image_name,
)

__all__ = [
    "IMAGE_TYPES",
    "ArchiveMember",
    "Crop",
    "ImageLike",
    "UnreadableImageError",
    "are_images",
    "check_images",
    "holds_archives",
    "image_array",
    "image_key",
    "is_image_name",
    "list_archives",
    "read_image",
]

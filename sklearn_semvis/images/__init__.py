"""Reading images in the forms that people have them. Every descriptor reads through here."""

from ._check import are_images, check_images, image_array
from ._read import read_image
from ._sources import ArchiveMember, Crop, ImageLike, UnreadableImageError, image_key, is_image_name

__all__ = [
    "ArchiveMember",
    "Crop",
    "ImageLike",
    "UnreadableImageError",
    "are_images",
    "check_images",
    "image_array",
    "image_key",
    "is_image_name",
    "read_image",
]

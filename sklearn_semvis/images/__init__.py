"""Reading images in the forms that people have them. Every descriptor reads through here."""

from ._archives import holds_archives, list_archives
from ._check import (
    ImageArray,
    are_images,
    as_rasters,
    check_images,
    image_array,
    validate_inner_input,
    validate_input,
)
from ._errors import UnreadableImageError
from ._pillow import stored_shape
from ._read import read_image, upright_box
from ._references import (
    absolute_image,
    image_crc,
    image_key,
    image_name,
    image_reference,
    stable_image,
)
from ._sources import (
    ArchiveMember,
    Crop,
    EncodedImage,
    ImageLike,
    Raster,
    as_image,
    is_image,
    is_image_name,
    source_image,
)
from ._splits import SplitFoldersError, check_class_folders
from ._tiff import TIFF_SIGNATURES

__all__ = [
    "TIFF_SIGNATURES",
    "ArchiveMember",
    "Crop",
    "EncodedImage",
    "ImageArray",
    "ImageLike",
    "Raster",
    "SplitFoldersError",
    "UnreadableImageError",
    "absolute_image",
    "are_images",
    "as_image",
    "as_rasters",
    "check_class_folders",
    "check_images",
    "holds_archives",
    "image_array",
    "image_crc",
    "image_key",
    "image_name",
    "image_reference",
    "is_image",
    "is_image_name",
    "list_archives",
    "read_image",
    "source_image",
    "stable_image",
    "stored_shape",
    "upright_box",
    "validate_inner_input",
    "validate_input",
]

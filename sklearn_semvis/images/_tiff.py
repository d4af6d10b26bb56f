"""TIFF files as instruments write them. Pillow garbles or refuses many, so tifffile reads those."""

import re
from math import ceil, prod
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageChops, __version__

from ._samples import check_pixel_count, chosen_bands, picture_from_samples
from ._sources import Raster, UnreadableImageError, ValueRange
from ._stacks import MAX_CHANNELS

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
RAW_FILE = (
    "it is a camera's raw file, whose picture has yet to be developed. Use the camera's JPEG, or "
    "export it as JPEG or TIFF"
)

_Tag = ExifTags.Base
_GDAL_NODATA = 42113
# By photometric interpretation: white is zero, black is zero, RGB, and separated inks.
_MODES = {0: "L", 1: "L", 2: "RGB", 5: "CMYK"}
_SENSOR_DATA = (32803, 34892)  # A colour filter array, and linear raw.
_ALPHA_SUFFIXES = {1: "a", 2: "A"}  # Pillow's modes for premultiplied and for straight alpha.


def read_tiff(file: IO[bytes], raster: Raster) -> Image.Image | None:
    """The 8-bit picture with its profile and orientation, or None if Pillow reads it rightly."""
    import tifffile

    is_canon_raw = file.read(10)[8:] == b"CR"
    file.seek(0)
    tiff = tifffile.TiffFile(file, _multifile=False)  # Metadata may name other files.
    first = tiff.pages.first
    parts = [first, *(first.pages or ())]
    is_raw = is_canon_raw or first.is_dng or any(p.photometric in _SENSOR_DATA for p in parts)
    if first.is_reduced:  # A thumbnail comes before the picture.
        parts = [page for page in [*parts, *tiff.pages] if not page.is_reduced]
    page = next(iter(parts), first)
    pages = _band_pages(tiff, page, raster)
    if is_raw:
        raise UnreadableImageError(RAW_FILE)
    _check_version_for_tiff(page.photometric, page.compression)
    is_plain = page is first and len(pages) == 1 and not raster.bands
    if page.photometric not in _MODES or (is_plain and _is_ordinary(page)):
        if page is not first:
            raise UnreadableImageError("it starts with a thumbnail. Export it as a plain TIFF")
        return None

    if page.dtype is not None and page.dtype.kind == "c":
        raise UnreadableImageError("its values are complex numbers. Save their magnitude")
    bands, mode = _bands_and_mode(page, len(pages), raster)
    if len(pages) > 1:
        pages, bands = [pages[band] for band in bands], list(range(len(bands)))
    n_layers = ceil(page.imagedepth * page.samplesperpixel / MAX_CHANNELS)
    check_pixel_count(page.imagewidth, page.imagelength * n_layers)
    samples = np.dstack([_samples(each, tiff.filehandle.size) for each in pages])
    if bands != list(range(samples.shape[2])):
        samples = samples[..., bands]
    if (missing := page.tags.valueof(_GDAL_NODATA)) is not None:
        samples = _without_missing(samples, float(missing))
    if page.bitspersample in range(2, 8):
        samples = samples.astype(np.uint16)  # As uint8, they would be taken to fill 0 to 255.
    stated = _stated_range(tiff, page, samples[..., : len(mode.rstrip("Aa"))])
    value_range = raster.value_range or stated
    picture = picture_from_samples(samples, value_range, from_file=True, mode=mode)
    if page.tags.valueof(_Tag.PhotometricInterpretation) == 0:
        grey, *others = picture.split()
        picture = Image.merge(mode, [ImageChops.invert(grey), *others])
    picture.getexif()[_Tag.Orientation] = page.tags.valueof(_Tag.Orientation, 1)
    if not raster.bands:
        picture.info["icc_profile"] = page.tags.valueof(_Tag.InterColorProfile)
    return picture


def _is_ordinary(page: Any) -> bool:
    n_colours = len(_MODES[page.photometric])
    is_interleaved = page.planarconfig == 1 or page.samplesperpixel == 1
    has_colours_only = page.samplesperpixel == n_colours
    is_rgba = (n_colours, page.samplesperpixel) == (3, 4)
    is_shallow = page.sampleformat == 1 and page.bitspersample in (1, 2, 4, 8)
    return is_shallow and is_interleaved and (has_colours_only or is_rgba)


def _band_pages(tiff: Any, page: Any, raster: Raster) -> list[Any]:
    """The pages that are the bands of one picture. Microscopes save a page for each channel."""
    names_bands = bool(raster.bands)
    has_axes = tiff.is_imagej or tiff.is_ome or tiff.is_shaped
    if page.samplesperpixel > 1 or not (has_axes or names_bands):
        return [page]
    series = tiff.series[0]
    if "C" in series.axes[:-2]:  # Of the other axes, such as depth and time, the first is read.
        axis = series.axes.index("C")
        step = prod(series.shape[axis + 1 : -2])
        return [series[channel * step].aspage() for channel in range(series.shape[axis])]
    return [each.aspage() for each in series] if names_bands and series.ndim == 3 else [page]


def _bands_and_mode(page: Any, n_pages: int, raster: Raster) -> tuple[list[int], str]:
    mode, n_bands = _MODES[page.photometric], page.samplesperpixel * n_pages
    alpha = _ALPHA_SUFFIXES.get(page.extrasamples[0], "") if page.extrasamples else ""
    mode += alpha if mode != "CMYK" else ""
    # Further bands beside RGB, such as infrared, are left out. Beside grey, any might be meant.
    are_colours = n_bands == len(mode) or (n_bands > len(mode) and mode[0] != "L")
    if bands := chosen_bands(n_bands, raster, are_colours=are_colours):
        return bands, "L" if len(bands) == 1 else "RGB"
    return list(range(len(mode))), mode


def _samples(page: Any, file_size: int) -> np.ndarray:
    """A page as (height, width, samples)."""
    ends = (start + n for start, n in zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > file_size:
        raise EOFError("its pixels end early")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planar, height, width, interleaved)
    return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _without_missing(samples: np.ndarray, missing: float) -> np.ndarray:
    """Zero where a GeoTIFF has no data. An 8-bit picture is shown as it is."""
    is_missing = np.isnan(samples) if np.isnan(missing) else samples == missing
    return samples if samples.itemsize == 1 else np.where(is_missing, 0, samples)


def _stated_range(tiff: Any, page: Any, colours: np.ndarray) -> ValueRange | None:
    """Black and white as the header gives them, unless the values contradict it."""
    if colours.dtype in (np.uint8, bool):
        return None
    tags, imagej = page.tags, tiff.imagej_metadata or {}
    significant = re.search(r'SignificantBits="(\d\d?)"', page.description)  # From OME-XML.
    is_unsigned = colours.dtype.kind == "u"
    candidates = [
        (tags.valueof(_Tag.SMinSampleValue, 0), tags.valueof(_Tag.SMaxSampleValue)),
        (tags.valueof(_Tag.MinSampleValue, 0), tags.valueof(_Tag.MaxSampleValue)),
        (0, 2 ** int(significant[1]) - 1 if significant and is_unsigned else None),
        (imagej.get("min", 0), imagej.get("max")),
        (0, 2 ** int(np.max(page.bitspersample)) - 1 if is_unsigned else None),
    ]
    # Many programs write the limit of the type whatever the sensor gave, so that says nothing.
    # With a colour profile it does, since the profile maps the whole range.
    limit = np.iinfo(colours.dtype).max if colours.dtype.kind in "ui" else np.finfo(np.float32).max
    for lows, highs in candidates:
        if highs is not None:
            black, white = float(np.min(lows)), float(np.max(highs))
            is_informative = white < limit or _Tag.InterColorProfile in tags
            fits = not ((colours < black) | (colours > white)).any()
            if is_informative and black < white and fits:
                return black, white
    return None


def _check_version_for_tiff(photometric: int | None, compression: int) -> None:
    """Refuse the one TIFF that older versions of Pillow take to have four bytes a pixel."""
    if (photometric, compression) == (6, 1) and int(__version__.partition(".")[0]) < 13:
        raise UnreadableImageError(
            "it is an uncompressed YCbCr TIFF, which needs Pillow 13. Upgrade, or save it as RGB"
        )


def check_opened_tiff(picture: Any) -> None:
    """Refuse a TIFF that the caller opened with Pillow, if Pillow gives it the wrong pixels."""
    tags = picture.tag_v2
    if _Tag.DNGVersion in tags or (tags.get(_Tag.NewSubfileType, 0) & 1 and not picture.tell()):
        raise UnreadableImageError("Pillow gives only its thumbnail. Pass its path or its bytes")
    _check_version_for_tiff(tags.get(_Tag.PhotometricInterpretation), tags.get(_Tag.Compression, 1))
    sample_format = tags.get(_Tag.SampleFormat, (1,))[0]
    if tags.get(_Tag.BitsPerSample, (1,))[0] > 8 and (
        tags.get(_Tag.PhotometricInterpretation) == 0
        or (tags.get(_Tag.PlanarConfiguration) == 2 and len(picture.getbands()) > 1)
        or (sample_format != 1 and tags.prefix == b"MM" and tags.get(_Tag.Compression, 1) != 1)
    ):
        raise UnreadableImageError("Pillow misreads this kind of TIFF. Pass its path or its bytes")

"""Files from cameras and editors: profiles, raw files, crops, long metadata and lost endings."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin, features

from sklearn_semvis.images import Crop, UnreadableImageError, image_key, read_image

from .forms import picture

RGB = picture(48, 64)


def encoded(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def srgb_of(linear):
    """IEC 61966-2-1's transfer function."""
    linear = linear.clip(0, 1)
    return 255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def adobe_as_srgb(pixels):
    matrix = [[1.39835, -0.39835, 0], [0, 1, 0], [0, -0.04293, 1.04293]]
    return srgb_of((pixels / 255) ** (563 / 256) @ np.transpose(matrix))


def mean_error(a, b):
    return np.abs(np.subtract(a, b, dtype=float)).mean()


ADOBE = imagecodecs.cms_profile("adobergb")


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "deep TIFF"])
def test_a_profile_is_converted_to_srgb(kind):
    if kind == "deep TIFF":
        tifffile.imwrite(file := io.BytesIO(), RGB * np.uint16(257), iccprofile=ADOBE)
        content, stored = file.getvalue(), RGB
    else:
        content = encoded(RGB, kind, icc_profile=ADOBE)
        stored = np.asarray(Image.open(io.BytesIO(content)))
    expected = adobe_as_srgb(stored)
    assert mean_error(stored, expected) > 5
    for image in content, Image.open(io.BytesIO(content)), Crop(content, (0, 0, 99, 99)):
        assert mean_error(read_image(image), expected) < 0.5


@pytest.mark.parametrize("grey", [False, True])
def test_a_large_picture_is_converted_too(grey):
    large = picture(600, 600)
    expected = read_image(adobe_as_srgb(large) / 255, size=32, grey=grey)
    content = encoded(large, "TIFF", icc_profile=ADOBE)
    assert mean_error(read_image(content, size=32, grey=grey), expected) < 1


def test_grey_profiles_and_those_that_change_nothing():
    grey, linear = RGB[..., 0], imagecodecs.cms_profile("gray", gamma=1.0)
    converted = read_image(encoded(grey, "PNG", icc_profile=linear), grey=True)
    assert_allclose(converted, srgb_of(grey / 255), atol=2)
    for profile in imagecodecs.cms_profile("srgb"), linear, ADOBE[:200]:
        assert_array_equal(read_image(encoded(RGB, "PNG", icc_profile=profile)), RGB)
    tagged = Image.fromarray(RGB)
    tagged.info["icc_profile"] = ADOBE
    assert image_key(tagged) != image_key(Image.fromarray(RGB))


@pytest.mark.parametrize("level", [255, 240])
def test_a_white_shape_keeps_its_outline(level):
    shape = RGB[..., 0] > 150
    icon = np.uint8(np.dstack([np.full_like(RGB, level) * shape[..., None], 255 * shape]))
    for image in icon, encoded(icon, "PNG"), encoded(icon[..., 2:], "PNG"), encoded(icon, "GIF"):
        assert_array_equal(read_image(image, grey=True), level * shape)
    icon[::8, :, :3] = 0  # Dark lines show on white.
    assert (read_image(icon)[~shape] == 255).all()


def raw_file(thumbnail_tags, photometric):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(RGB[::8, ::8], subfiletype=1, subifds=1, extratags=thumbnail_tags)
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        writer.write(RGB[..., 0] * np.uint16(257), photometric=photometric, extratags=pattern)
    return file.getvalue()


def test_a_raw_file_is_never_read_as_its_thumbnail():
    dng, nef = raw_file([(50706, "B", 4, (1, 4, 0, 0))], "minisblack"), raw_file([], "cfa")
    tiff = encoded(RGB, "TIFF")  # Canon's signature goes in, and the directory moves to the end.
    cr2 = tiff[:4] + struct.pack("<I", len(tiff)) + b"CR\2\0" + tiff[12:] + tiff[8:200]
    for content in dng, nef, cr2, b"IIRO" + bytes(99), b"\0\0\0\x18ftypcrx " + bytes(99):
        with pytest.raises(UnreadableImageError, match="raw file"):
            read_image(content)
    with pytest.raises(UnreadableImageError, match="thumbnail"):
        read_image(Image.open(io.BytesIO(nef)))
    assert_array_equal(read_image(raw_file([], "minisblack"), grey=True), RGB[..., 0])


def test_a_png_with_long_metadata():
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    exif[274] = 3
    content = encoded(RGB[::-1, ::-1].copy(), "PNG", pnginfo=text, exif=exif)
    assert_array_equal(read_image(content), RGB)
    with pytest.raises(UnreadableImageError, match="damaged"):
        read_image(content[:-500])
    long_profile = encoded(RGB, "PNG", icc_profile=ADOBE + bytes(2_000_000))
    assert mean_error(read_image(long_profile), adobe_as_srgb(RGB)) < 0.5


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"subsampling": 0}]
)
def test_a_jpeg_is_read_whenever_every_pixel_is_there(options):
    content = encoded(RGB[:24, :32], "JPEG", **options)
    whole, junk = read_image(content), np.random.default_rng(0).bytes(5000)
    for ending in b"", b"\xff", bytes(999), junk:
        assert_array_equal(read_image(content[:-2] + ending), whole)
    for size in range(content.index(b"\xff\xda"), len(content) - 2):
        try:
            assert_array_equal(read_image(content[:size]), whole)
        except UnreadableImageError as error:
            assert "truncated" in str(error)


def with_clean_aperture(content, *fractions):
    """Make room for the crop in the file's colour profile, so that no offset in it changes."""
    start = content.index(b"colrprof") - 4
    return content[: start + 4] + b"clap" + struct.pack(">8i", *fractions) + content[start + 40 :]


@pytest.mark.skipif("avif" not in features.get_supported_modules(), reason="Pillow has no AVIF")
@pytest.mark.parametrize("orientation", [1, 6])
def test_an_avif_is_cropped_and_then_turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = encoded(RGB, "AVIF", icc_profile=bytes(28), exif=exif, speed=10)
    stored = np.asarray(Image.open(io.BytesIO(content)))
    cropped = with_clean_aperture(content, 40, 1, 20, 1, -16, 2, 4, 1)
    links = cropped.index(b"ipma")  # The format wants the crop marked as essential.
    number = 4  # It follows the size, the depth and the codec's settings.
    position = cropped.index(bytes([number]), links + 15)
    cropped = cropped[:position] + bytes([number | 0x80]) + cropped[position + 1 :]
    expected = np.rot90(stored[18:38, 4:44], -1 if orientation == 6 else 0)
    assert_array_equal(read_image(cropped), expected)

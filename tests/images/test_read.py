import pickle
import struct
import subprocess
import sys
import tarfile
import zlib
from importlib.util import find_spec

import numpy as np
import PIL
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile

from sklearn_semvis._utils import parallel_map
from sklearn_semvis.images import ArchiveMember, Crop, UnreadableImageError, read_image
from tests.images.forms import STORED, lossless_forms, picture, save

BICUBIC = Image.Resampling.BICUBIC


def mean_error(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(
    "options", [{}, {"size": 32}, {"max_side": 40}, {"size": 16, "grey": True}]
)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, options):
    forms = lossless_forms(tmp_path)
    wrong = [
        name
        for name, (image, expected) in forms.items()
        if not np.array_equal(read_image(image, **options), read_image(expected, **options))
    ]
    assert not wrong


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.tif", "LAB", {}),
        ("a.tif", "YCbCr", {}),
    ],
)
def test_lossy_forms_are_close(tmp_path, name, mode, options):
    rgb = picture(240, 300)
    options = options if name == "a.tif" else {"quality": 95, **options}
    path = save(Image.fromarray(rgb).convert(mode), tmp_path / name, **options)
    if mode == "YCbCr" and int(PIL.__version__.partition(".")[0]) < 13:
        for image in path, Image.open(path):
            with pytest.raises(UnreadableImageError, match="YCbCr TIFF, which needs Pillow 13"):
                read_image(image)
    else:
        assert mean_error(read_image(path), rgb) < 2


def test_resizing_is_pillows_bicubic():
    image = Image.fromarray(picture(700, 900))
    assert_array_equal(read_image(image, size=32), image.resize((32, 32), BICUBIC))
    assert_array_equal(read_image(image, max_side=90), image.resize((90, 70), BICUBIC))
    assert_array_equal(read_image(image, max_side=1000, grey=True), image.convert("L"))
    assert_array_equal(read_image(image, size=32, resample=2), image.resize((32, 32), 2))
    assert read_image(np.ones((1, 900)), max_side=30).shape == (1, 30, 3)


def test_half_transparent_is_mixed_with_white():
    assert read_image(np.uint8([[[0, 100, 255, 51]]])).tolist() == [[[204, 224, 255]]]


@pytest.mark.parametrize("orientation", STORED)
def test_a_large_jpeg_decoded_small_is_upright_and_aligned(tmp_path, orientation):
    # The sides leave partial pixels at a quarter of the size, and the stripes show any shift.
    y, x = np.ogrid[:1025, :1201]
    upright = (128 + 60 * np.sin(x / 20) + 60 * np.sin(y / 17)).astype(np.uint8)
    path = save(upright, tmp_path / "a.jpg", orientation, quality=95)
    assert mean_error(read_image(path, size=64), read_image(upright, size=64)) < 0.3
    assert read_image(path, max_side=64).shape == (55, 64, 3)


def test_a_large_array_is_shrunk_closely():
    image = Image.fromarray(picture(2001, 2503))
    assert_allclose(read_image(image, size=32), image.resize((32, 32), BICUBIC), atol=1)


def test_a_callers_pillow_image_is_left_as_it_was(tmp_path):
    with Image.open(save(picture(600, 800), tmp_path / "a.jpg", 6)) as image:
        results = parallel_map(lambda _: read_image(image, size=32), range(8), n_jobs=4)
        assert (image.size, image.getexif()[274]) == ((600, 800), 6)
    assert_array_equal(results, [results[0]] * 8)


def test_threads_find_every_format_in_a_new_process(tmp_path):
    paths = [save(picture(), tmp_path / f"a.{suffix}") for suffix in ("webp", "tif", "tga")]
    script = (
        "import sys, concurrent.futures as c; from sklearn_semvis.images import read_image;"
        "print(len(list(c.ThreadPoolExecutor(9).map(read_image, sys.argv[1:] * 3))))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).strip() == b"9"


def test_archive_members_and_crops(tmp_path):
    rgb = picture()
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(save(rgb, tmp_path / "a.png", 6), "a.png")
    with tarfile.open(tmp_path / "a.tar") as tar:
        (entry,) = tar
    member = ArchiveMember(tmp_path / "a.tar", entry.offset_data, entry.size, entry.name)
    crop = pickle.loads(pickle.dumps(Crop(member, (5, 10, 500, 30))))
    assert_array_equal(read_image(member), rgb)
    assert_array_equal(read_image(crop), rgb[10:30, 5:])
    with pytest.raises(UnreadableImageError, match=r"a\.tar/a\.png.*holds none"):
        read_image(Crop(member, (100, 0, 120, 10)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "gif"])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = save(picture(600, 600), tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UnreadableImageError, match=rf"cut\.{suffix}.*truncated"):
        read_image(path, size=32)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "not an image"),
        pytest.param(
            b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99),
            "HEIC.*pillow-heif",
            marks=pytest.mark.skipif(bool(find_spec("pillow_heif")), reason="has the plug-in"),
        ),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\n", "not an image"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(UnreadableImageError, match=rf"bad\.jpg.*{message}"):
        read_image(tmp_path / "bad.jpg")


def test_missing_files_folders_and_closed_images(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg.*no such file") as caught:
        read_image(tmp_path / "gone.jpg")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(UnreadableImageError, match="load_image_folder"):
        read_image(tmp_path)
    with Image.open(save(picture(), tmp_path / "a.png")) as image:
        pass
    with pytest.raises(UnreadableImageError, match=r"a\.png.*closed"):
        read_image(image)


def test_too_many_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    content = bytearray(save(picture(), tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 14_000, 13_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    arrays = [np.broadcast_to(zero, (14_000, 13_000, 3)) for zero in (0.0, np.uint8(0))]
    for image in tmp_path / "huge.png", *arrays:
        with pytest.raises(UnreadableImageError, match="limit of 178,956,970 pixels"):
            read_image(image)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (picture().astype(float), r"not within \[0, 1\].*value_range=\(0, 255\)"),
        (Image.fromarray(picture()).convert("F"), r"not within \[0, 1\]"),
        (picture() / 127 - 1, "normalisation"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.full((9, 9), 1000), "not within 0-255.*value_range"),
        (np.moveaxis(picture(), -1, 0), "channels-first.*moveaxis"),
        (np.zeros((9, 9, 7)), "7 bands"),
        (np.zeros((0, 9, 3), np.uint8), "no pixels"),
        (np.zeros((9, 9), complex), "an image is a path"),
        (None, "an image is a path"),
    ],
)
def test_an_ambiguous_array_is_refused(image, message):
    with pytest.raises(ValueError, match=message):
        read_image(image)

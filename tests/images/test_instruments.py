"""Deep, signed, float and multiband images: the header's word, a clear message, or `Raster`."""

import itertools
import pickle

import imagecodecs
import numpy as np
import pytest
import tifffile
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import sklearn_semvis as sv
from sklearn_semvis.cli import main
from sklearn_semvis.descriptors import describe
from sklearn_semvis.images import Crop, Raster, UnreadableImageError, as_rasters, read_image
from tests.pool.helpers import Thumbnail, pictures, rows_of

from .forms import STORED, picture, save

RGB = picture(24, 32)
GREY = RGB[..., 1]
HOLE = RGB[..., 0] > 150


def scaled(pixels, white, dtype="u2", black=0):
    values = black + pixels * ((white - black) / 255)
    return (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)


def shows(image, expected):
    return np.array_equal(read_image(image), read_image(expected))


@pytest.fixture
def tiff(tmp_path):
    def write(values, **options):
        tifffile.imwrite(tmp_path / "a.tif", values, **options)
        return tmp_path / "a.tif"

    return write


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "f2", "f4", "f8"])
def test_every_layout_of_a_tiff(tiff, dtype):
    white = 1 if dtype[0] == "f" else np.iinfo(dtype).max
    alpha = np.where(HOLE, 0, 255)
    kinds = [
        ("minisblack", GREY, None, GREY),
        ("miniswhite", 255 - GREY, None, GREY),
        ("rgb", RGB, None, RGB),
        ("separated", np.dstack([255 - RGB, 0 * GREY]), None, RGB),
        ("rgb", np.dstack([RGB, alpha, alpha]), ["unspecified"] * 2, RGB),
        ("minisblack", np.dstack([GREY, alpha]), ["unassalpha"], np.dstack([GREY, alpha])),
        (
            "rgb",
            np.dstack([RGB * ~HOLE[..., None], alpha]),
            ["assocalpha"],
            np.dstack([RGB, alpha]),
        ),
    ]
    storages = [{}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}]
    for kind, order, storage, planar in itertools.product(kinds, "<>", storages, [False, True]):
        photometric, pixels, extra, expected = kind
        values = scaled(pixels, white, dtype)
        options = {"photometric": photometric, "extrasamples": extra, "byteorder": order, **storage}
        if planar and values.ndim == 3:
            values, options["planarconfig"] = np.moveaxis(values, -1, 0), "separate"
        assert shows(tiff(values, **options), expected), options


@pytest.mark.parametrize("orientation", STORED)
def test_a_deep_tiff_is_turned_upright(tiff, orientation):
    values = scaled(STORED[orientation](RGB), 65535)
    assert shows(tiff(values, extratags=[(274, "H", 1, orientation)]), RGB)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (scaled(GREY, 4095), {"extratags": [(281, "H", 1, 4095)]}),
        (scaled(RGB, 1023), {"extratags": [(281, "H", 3, (1023,) * 3)]}),
        (scaled(GREY, 4095), {"ome": True, "metadata": {"SignificantBits": 12}}),
        (scaled(GREY, 900, black=100), {"imagej": True, "metadata": {"min": 100, "max": 900}}),
        (scaled(GREY, 999, "i2", -999), {"extratags": [(340, "h", 1, -999), (341, "h", 1, 999)]}),
        (scaled(GREY, 80, "f4"), {"extratags": [(341, "f", 1, 80)]}),
        (scaled(GREY, 65535), {"extratags": [(281, "H", 1, 255)]}),  # The values contradict it.
    ],
    ids=range(7),
)
def test_a_range_in_the_header_is_honoured(tiff, values, options):
    assert shows(tiff(values, **options), GREY if values.ndim == 2 else RGB)


def test_packed_samples(tmp_path):
    bits = np.unpackbits(scaled(GREY, 4095, ">u2").view("u1")).reshape(-1, 16)[:, 4:]
    tifffile.imwrite(tmp_path / "a.tif", np.packbits(bits).reshape(len(GREY), -1), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    assert shows(tmp_path / "a.tif", GREY)


def test_a_pgm_files_own_white():
    dark = scaled(GREY // 8, 4095, ">u2")
    content = b"P5 32 24 4095\n" + dark.tobytes()
    assert shows(content, GREY // 8) and shows(Raster(content, (0, 4095)), GREY // 8)


def test_missing_data_in_a_geotiff_is_black(tiff):
    for missing in -9999, np.nan:
        values = np.where(HOLE, missing, scaled(GREY, 1, "f4"))
        assert shows(tiff(values, extratags=[(42113, "s", 0, str(missing))]), GREY * ~HOLE)


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [
        (0, 255, "u2"),
        (0, 4095, "u2"),
        (0, 16383, "u2"),
        (0, 65535, "u4"),
        (0, 255, "i2"),
        (1, 256, "i2"),
        (-1000, 3000, "i2"),
        (-128, 127, "i1"),
        (0, 255, "f4"),
        (0, 0.01, "f4"),
        (-1, 1, "f8"),
    ],
)
def test_an_unstated_range_is_asked_for(tiff, black, white, dtype):
    path = tiff(values := scaled(GREY, white, dtype, black))
    with pytest.raises(UnreadableImageError, match=r"run from .*value_range.*--value-range"):
        read_image(path)
    for image in path, path.read_bytes(), values:
        assert shows(Raster(image, (black, white)), GREY)


def test_twelve_bits_are_never_read_as_black(tiff, tmp_path):
    grey, large = scaled(GREY, 4095), scaled(picture(99, 99)[..., 0], 4095)
    large[0, :3], large[1] = 40_000, 65535  # Hot pixels, and a row of missing data.
    opaque = np.dstack([scaled(RGB, 4095), np.full_like(grey, 65535)])
    pngs = [imagecodecs.png_encode(each) for each in (scaled(RGB, 4095), opaque)]
    full_range_tag = tiff(grey, extratags=[(281, "H", 1, 65535)])
    greys = [grey, Image.fromarray(grey), save(grey, tmp_path / "a.png"), full_range_tag]
    for image in *greys, *pngs, large:
        with pytest.raises(UnreadableImageError, match=r"value_range=\(0, 4095\)"):
            read_image(image)
    assert all(shows(Raster(image, (0, 4095)), GREY) for image in greys)
    assert all(shows(Raster(image, (0, 4095)), RGB) for image in pngs)


def test_dark_images_that_do_use_sixteen_bits_are_read():
    night = scaled(GREY, 3000)
    night[:2] = 50_000
    assert_allclose(read_image(night, grey=True), night / 257, atol=0.51)
    assert shows(scaled(GREY // 8, 65535), GREY // 8) and shows(
        np.zeros((4, 4), "u2"), GREY[:4, :4] * 0
    )


def test_a_stated_range_clips_and_leaves_ordinary_photos(tmp_path):
    values = np.array([[-np.inf, -5, np.nan, 4, 11, 1e300]])
    assert read_image(Raster(values, (0, 10)), grey=True).tolist() == [[0, 0, 0, 102, 255, 255]]
    assert shows(Raster(save(RGB, tmp_path / "a.png"), (0, 4095), (9, 8, 7)), RGB)


@pytest.mark.parametrize("n_bands", [2, 3, 4, 13])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_bands_are_asked_for(tiff, n_bands, dtype):
    pixels = np.dstack([picture(24, 32, seed)[..., 0] for seed in range(n_bands)])
    values = scaled(pixels, np.iinfo(dtype).max, dtype)
    planes, grey = np.moveaxis(values, -1, 0), {"photometric": "minisblack"}
    for stored, options in [
        (values, {"planarconfig": "contig", "extrasamples": [0] * (n_bands - 1)}),
        (planes, {"planarconfig": "separate", "extrasamples": [0] * (n_bands - 1)}),
        (np.stack([planes, 0 * planes]), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (np.stack([planes, 0 * planes], 1), {"ome": True, "metadata": {"axes": "CTYX"}}),
    ]:
        path = tiff(stored, **grey, **options)
        with pytest.raises(UnreadableImageError, match=f"{n_bands} bands.*--bands"):
            read_image(path)
        for image in path, values:
            assert shows(Raster(image, bands=(n_bands, 1, 2)), pixels[..., [-1, 0, 1]])
            assert shows(Raster(image, bands=2), pixels[..., 1])
        with pytest.raises(UnreadableImageError, match="beyond"):
            read_image(Raster(path, bands=n_bands + 1))
    pages = tiff(planes, **grey, metadata=None)
    assert shows(pages, pixels[..., 0]) and shows(Raster(pages, bands=2), pixels[..., 1])


@pytest.mark.parametrize(
    "options",
    [{"value_range": v} for v in (4095, (1, 1), (0, np.nan))]
    + [{"bands": b} for b in (0, (1, 2), "123", 1.5)],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Raster("a.tif", **options)


def test_damaged_and_huge_tiffs(tiff, monkeypatch):
    for options in {}, {"compression": "zlib", "rowsperstrip": 4}:
        content = tiff(scaled(RGB, 65535), **options).read_bytes()
        for kept in 5, 30, len(content) - 9:
            with pytest.raises(UnreadableImageError, match="truncated"):
                read_image(content[:kept])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match="limit of 200 pixels"):
        read_image(content)


def test_a_tiff_that_pillow_misread_is_refused(tiff):
    planes = np.moveaxis(scaled(RGB, 65535), -1, 0)
    for values, photometric in (planes, "rgb"), (planes[0], "miniswhite"):
        path = tiff(values, photometric=photometric)
        with Image.open(path) as opened, pytest.raises(UnreadableImageError, match="its path"):
            read_image(opened)


@pytest.fixture
def scans(tmp_path):
    """Five-band 12-bit files in class folders, their labels, and the pictures that they hold."""
    images, labels = pictures(16)
    paths = [tmp_path / "scans" / label / f"{n:02}.tif" for n, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        values = scaled(image[..., [0, 2, 1, 0, 0]], 4095)
        tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig")
    return paths, labels, images


def test_settings_reach_the_cache_workers_and_a_stored_pool(scans, tmp_path):
    paths, labels, images = scans
    colours = sv.ColorHistTransformer()
    X = as_rasters(paths, value_range=(0, 4095), bands=(4, 3, 2))
    assert_array_equal(describe(colours, X, n_jobs=2), colours.transform(images))
    for other in {"value_range": (0, 8190)}, {"bands": (2, 3, 4)}:
        changed = as_rasters(X, **other)
        assert_array_equal(describe(colours, changed), colours.transform(changed))
        assert not np.array_equal(describe(colours, changed), describe(colours, X))

    X[0] = Crop(X[0], (0, 0, 16, 16))
    X[1] = Raster(scaled(images[1], 4095), (0, 4095))
    X[2] = images[2]
    with parallel_config(backend="loky"):
        sv.BackgroundPool.build(X, labels, extractor=Thumbnail(), path=tmp_path / "p", n_jobs=2)
    pool = pickle.loads(pickle.dumps(sv.BackgroundPool.open(tmp_path / "p")))
    assert_array_equal(rows_of(pool), Thumbnail().transform(images))
    assert_array_equal(rows_of(pool.with_extractor(colours)), colours.transform(images))


def test_the_commands_take_the_settings(scans, tmp_path, capsys):
    paths, labels, images = scans
    for number, (label, image) in enumerate(zip(labels, images, strict=True)):
        (tmp_path / "plain" / label).mkdir(parents=True, exist_ok=True)
        save(image, tmp_path / "plain" / label / f"{number:02}.png")
    settings = ["--value-range", 0, 4095, "--bands", "4,3,2"]

    def semvis(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr()[: 1 + status])

    def evaluate(folder, *options, **status):
        folder, method = tmp_path / folder, ["--methods", "imagenet-ch", "--draws", 1]
        return semvis("evaluate", folder, "--background", folder, *method, *options, **status)

    assert "--bands" in evaluate("scans", status=1)
    assert evaluate("scans", *settings) == evaluate("plain")
    pair = tmp_path / "plain/a/00.png", tmp_path / "plain/b/01.png"
    assert semvis("compare", *paths[:2], *settings, "--method=gist") == semvis(
        "compare", *pair, "--method=gist"
    )
    built = semvis("pool", "build", tmp_path / "scans", tmp_path / "pool", *settings)
    assert "Images       16" in built

"""One picture in each of the forms that people have it."""

import numpy as np
from PIL import Image

# By EXIF orientation, what a camera stores for an upright picture (TIFF 6.0, tag 274).
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def picture(height=60, width=84, seed=0):
    """Smooth random colours, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(20, 236, (7, 9, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def save(image, path, orientation=None, **options):
    if orientation:
        image, options["exif"] = STORED[orientation](image), Image.Exif()
        options["exif"][274] = orientation
    if isinstance(image, np.ndarray):
        image = Image.fromarray(np.ascontiguousarray(image))
    image.save(path, **options)
    return path


def lossless_forms(folder):
    """By name: an image, and the uint8 RGB array that it stands for."""
    rgb = picture()
    grey = rgb[..., 1]
    deep = grey.astype(np.uint16) * 257
    palette = Image.fromarray(rgb).quantize(64)
    indices, colours = np.asarray(palette), np.reshape(palette.getpalette(), (-1, 3)).astype("u1")
    hole = rgb[..., 0] > 150
    alpha = np.where(hole, 0, 255).astype(np.uint8)
    frozen = rgb.copy()
    frozen.flags.writeable = False
    level = int(grey[0, 0])

    def as_rgb(values, white=False):
        values = np.dstack([values] * 3) if values.ndim == 2 else values
        return np.where(np.atleast_3d(white), 255, values).astype(np.uint8)

    forms = {
        "Pillow": (Image.fromarray(rgb), rgb),
        "float64": (rgb / 255, rgb),
        "float16": ((rgb / 255).astype(np.float16), rgb),
        "uint16": (rgb.astype(np.uint16) * 257, rgb),
        "big-endian uint16": ((rgb.astype(np.uint16) * 257).astype(">u2"), rgb),
        "int64": (rgb.astype(np.int64), rgb),
        "bool": (hole, as_rgb(hole * 255)),
        "read-only": (frozen, rgb),
        "Fortran order": (np.asfortranarray(rgb), rgb),
        "reversed view": (rgb[::-1, :, ::-1].copy()[::-1, :, ::-1], rgb),
        "grey": (grey, as_rgb(grey)),
        "one channel": (grey[..., None], as_rgb(grey)),
        "grey and alpha": (np.dstack([grey, alpha]), as_rgb(grey, hole)),
        "float RGBA": (np.dstack([rgb, alpha]) / 255, as_rgb(rgb, hole)),
        "mode F": (Image.fromarray(grey / np.float32(255)), as_rgb(grey)),
        "mode I, 8 bits": (Image.fromarray(grey).convert("I"), as_rgb(grey)),
        "mode I, 16 bits": (Image.fromarray(deep.astype(np.int32)), as_rgb(grey)),
        "mode RGBa": (Image.fromarray(np.dstack([rgb, alpha])).convert("RGBa"), as_rgb(rgb, hole)),
        "mode RGBX": (Image.fromarray(rgb).convert("RGBX"), rgb),
    }
    files = {
        "rgb.png": (rgb, {}, rgb),
        "rgb.bmp": (rgb, {}, rgb),
        "rgb.tif": (rgb, {"compression": "tiff_lzw"}, rgb),
        "rgb.webp": (rgb, {"lossless": True}, rgb),
        "really-png.JPG": (rgb, {"format": "PNG"}, rgb),
        "фото 猫.png": (rgb, {}, rgb),
        "cmyk.tif": (Image.fromarray(rgb).convert("CMYK"), {}, rgb),
        "grey.png": (grey, {}, as_rgb(grey)),
        "1-bit.png": (hole, {}, as_rgb(hole * 255)),
        "1-bit.tif": (hole, {}, as_rgb(hole * 255)),
        "16-bit.png": (deep, {}, as_rgb(grey)),
        "16-bit.tif": (deep, {}, as_rgb(grey)),
        "16-bit.pgm": (deep.astype(np.int32), {}, as_rgb(grey)),
        "dark-16-bit.pgm": ((grey // 8).astype(np.int32) * 257, {}, as_rgb(grey // 8)),
        "palette.png": (palette, {}, colours[indices]),
        "palette.gif": (palette, {}, colours[indices]),
        "animated.gif": (
            palette,
            {"save_all": True, "append_images": [palette.rotate(90)]},
            colours[indices],
        ),
        "clear.gif": (palette, {"transparency": 3}, as_rgb(colours[indices], indices == 3)),
        "clear-palette.png": (
            palette,
            {"transparency": b"\0\xff\0"},
            as_rgb(colours[indices], np.isin(indices, [0, 2])),
        ),
        "clear-grey.png": (grey, {"transparency": level}, as_rgb(grey, grey == level)),
        "clear-16-bit.png": (deep, {"transparency": level * 257}, as_rgb(grey, grey == level)),
        "clear-1-bit.png": (hole, {"transparency": 1}, as_rgb(hole * 255)),
        "clear-rgb.png": (
            rgb,
            {"transparency": tuple(rgb[0, 0].tolist())},
            as_rgb(rgb, (rgb == rgb[0, 0]).all(axis=2)),
        ),
        "alpha.png": (np.dstack([rgb, alpha]), {}, as_rgb(rgb, hole)),
        "alpha.webp": (np.dstack([rgb, alpha]), {"lossless": True}, as_rgb(rgb, hole)),
        "turned.png": (rgb, {"orientation": 6}, rgb),
        "turned.tif": (rgb, {"orientation": 8}, rgb),
        "turned-grey.tif": (grey, {"orientation": 6}, as_rgb(grey)),
        "turned-16-bit.png": (deep, {"orientation": 6}, as_rgb(grey)),
        "turned-alpha.png": (np.dstack([rgb, alpha]), {"orientation": 3}, as_rgb(rgb, hole)),
        "turned.webp": (rgb, {"orientation": 5, "lossless": True}, rgb),
        "bad-exif.png": (rgb, {"exif": b"Exif\0\0nonsense"}, rgb),
    }
    for name, (image, options, expected) in files.items():
        path = save(image, folder / name, **options)
        forms[name] = (path, expected)
        forms[f"{name}, opened"] = (Image.open(path), expected)
    return forms

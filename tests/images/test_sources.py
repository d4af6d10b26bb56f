import os

import numpy as np
from PIL import Image

from sklearn_semvis.images import Crop, image_key
from tests.images.forms import picture, save


def test_a_files_key_follows_the_file(tmp_path, monkeypatch):
    path = save(picture(), tmp_path / "a.bmp")
    key, status = image_key(path), path.stat()
    monkeypatch.chdir(tmp_path)
    assert image_key("a.bmp") == key

    other = save(picture(seed=1), tmp_path / "b.bmp")  # The same size, and then the same time.
    os.utime(other, ns=(status.st_atime_ns, status.st_mtime_ns))
    other.replace(path)
    assert image_key(path) != key


def test_images_that_look_different_have_different_keys(tmp_path):
    rgb = picture()
    palette = Image.fromarray(rgb).quantize(8)
    recoloured, clear = palette.copy(), palette.copy()
    recoloured.putpalette(palette.getpalette()[::-1])
    clear.info["transparency"] = 0
    upside_down = Image.open(save(rgb[::-1, ::-1], tmp_path / "a.png", 3))
    images = [rgb, rgb.reshape(84, 60, 3), rgb.view(np.int8), palette, recoloured, clear]
    images += [Image.fromarray(rgb), upside_down, Crop(rgb, (0, 0, 5, 5)), Crop(rgb, (0, 0, 5, 6))]
    assert len(set(map(image_key, images))) == len(images)
    assert image_key(rgb.copy()) == image_key(rgb)

import hashlib
import os

import numpy as np
import pytest
from PIL import Image

from sklearn_semvis.images import (
    ArchiveMember,
    Crop,
    Raster,
    UnreadableImageError,
    image_crc,
    image_key,
    known_key,
    read_image,
    read_once,
)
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


def test_keys_are_those_that_indexes_hold(tmp_path):
    (path := tmp_path / "a").write_bytes(b"abc")
    pixels = np.arange(12, dtype=np.uint8).reshape(3, 4)
    images = [pixels, Image.fromarray(pixels), Crop(path, (0, 1, 2, 3)), Raster(path, (0, 9), 2)]
    assert [image_key(image).hex()[:16] for image in images] == [
        "99dff0c1a4c80be6",
        "986be3af981fa747",
        "af3dc7845c163764",
        "1f84a2fd67f7ab30",
    ]
    for image in path, b"abc", ArchiveMember(path, 0, 3, "a"):
        assert image_key(image) == hashlib.sha256(b"abc").digest()[:16]
    for image in images:
        key, held = read_once(image)
        assert key == image_key(held) and known_key(image) in (key, None)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("make", [getattr(os, "mkfifo", None), lambda p: p.symlink_to(os.devnull)])
def test_a_pipe_or_a_device_is_refused_at_once(tmp_path, make):
    make(path := tmp_path / "a.jpg")
    for image in path, Crop(path, (0, 0, 1, 1)), ArchiveMember(path, 0, 9, "a"):
        for read in read_image, image_key:
            with pytest.raises(UnreadableImageError, match=r"a\.jpg.*a pipe or a device"):
                read(image)
        assert image_crc(image) == 0

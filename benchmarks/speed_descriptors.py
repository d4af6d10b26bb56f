"""GIST and colour histograms, through `transform`, per image, on one thread unless stated.

The peer for GIST is the plain version in the tests, on float32 `scipy.fft`, at whichever batch size
is fastest. The 12-megapixel files are enlarged photos with fine texture and sensor-like noise,
saved as cameras do (quality 92, 4:2:0). Their peer decodes in full and resizes with Pillow, and the
change is the length of the difference between the two rows over the length of the peer's.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks._timing import race, seconds, speed_row
from sklearn_semvis import ColorHistTransformer, GISTTransformer
from sklearn_semvis.images import read_image
from tests import real_data
from tests.descriptors import reference

GIST_SIZES = 32, 48, 64, 96, 100, 127, 128, 256
CAMERA_SIZE = (4032, 3024)


def row(work, beside, ours, peer, count, repeats=5):
    ours()  # Compiles.
    return speed_row(work, beside, *(time / count for time in race(ours, peer, repeats)))


def plain_gist(stack, batch_size=16):
    batches = [stack[start : start + batch_size] for start in range(0, len(stack), batch_size)]
    return np.vstack([reference.gist(batch, dtype=np.float32) for batch in batches])


def plain_gist_of_files(paths):
    resized = [
        Image.open(p).convert("RGB").resize((32, 32), Image.Resampling.BICUBIC) for p in paths
    ]
    return plain_gist(np.stack(resized))


def gist_of_arrays(photos, size):
    stack = np.stack([read_image(photo, size=size) for photo in photos[: max(8, 2**18 // size**2)]])
    peers = [partial(plain_gist, stack, 2**power) for power in range(len(stack).bit_length())]
    peer = min(peers, key=lambda peer: min(seconds(peer), seconds(peer)))
    ours = partial(GISTTransformer(size).transform, stack)
    return row(f"GIST of arrays, {size} px", "Batched `scipy.fft`", ours, peer, len(stack))


def camera_files(photos, folder):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((*CAMERA_SIZE[::-1], 1), np.float32)
    for index, photo in enumerate(photos):
        large = np.asarray(Image.fromarray(photo).resize(CAMERA_SIZE, Image.Resampling.BICUBIC))
        tiled = np.resize(np.tile(photo, (1, 40, 1))[:, : CAMERA_SIZE[0]], large.shape)
        pixels = np.float32(0.85) * large + np.float32(0.15) * tiled + (1 + index % 5) * noise
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            folder / f"{index}.jpg", quality=92
        )
        yield folder / f"{index}.jpg"


def gist_of_camera_files(photos):
    with TemporaryDirectory() as folder:
        paths = list(camera_files(photos, Path(folder)))
        ours, peer = (
            partial(GISTTransformer().transform, paths),
            partial(plain_gist_of_files, paths),
        )
        exact = peer()
        change = np.median(np.linalg.norm(ours() - exact, axis=1) / np.linalg.norm(exact, axis=1))
        megabytes = np.mean([path.stat().st_size for path in paths]) / 1e6
        work = f"GIST of 12-megapixel JPEGs of {megabytes:.1f} MB (median change {change:.2%})"
        return row(work, "Full decode and `scipy.fft`", ours, peer, len(paths), repeats=3)


def two_threads(work, transformer, images):
    ours, peer = (partial(transformer(n_jobs=n).transform, images) for n in (2, 1))
    return row(f"{work}, two threads", "One thread", ours, peer, len(images), repeats=3)


def histograms(photos, color_space, beside):
    return row(
        f"{color_space.upper()} histograms of decoded photos",
        beside,
        partial(ColorHistTransformer(color_space=color_space).transform, photos),
        lambda: [reference.color_histogram(photo, 8, color_space) for photo in photos],
        len(photos),
        repeats=3,
    )


def run():
    paths = sorted(real_data.caltech().glob("*/*.jpg"))
    # GIST takes a short cut for grey photos, which would flatter it.
    photos = [photo for photo in map(read_image, paths[::5]) if np.ptp(photo[::9], axis=2).any()]
    small = np.stack([read_image(photo, size=32) for photo in photos])
    gist = GISTTransformer().transform
    with threadpool_limits(1):
        for size in GIST_SIZES:
            yield gist_of_arrays(photos, size)
        one = partial(gist, small[:1]), partial(plain_gist, small[:1])
        yield row("GIST of one array, 32 px", "`scipy.fft`", *one, 1, repeats=50)
        files = partial(gist, paths[::10]), partial(plain_gist_of_files, paths[::10])
        yield row("GIST of Caltech JPEGs", "Pillow and `scipy.fft`", *files, len(paths[::10]))
        yield gist_of_camera_files(photos[::38])
        yield histograms(photos[::10], "lab", "`rgb2lab` and `histogramdd`")
        yield histograms(photos[::10], "hsv", "`rgb2hsv` and `histogramdd`")
        yield histograms(photos[::10], "rgb", "`histogramdd`")
        yield two_threads("GIST of arrays, 32 px", GISTTransformer, np.tile(small, (40, 1, 1, 1)))
        yield two_threads("GIST of Caltech JPEGs", GISTTransformer, paths[::2])
        yield two_threads("LAB histograms", ColorHistTransformer, photos * 15)

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import LANES
from sklearn_semvis.datasets import load_fashion_sample
from sklearn_semvis.descriptors._gist_dft import MAX_PRIME, _radices, plan_dft
from tests.descriptors import reference
from tests.images.forms import picture


def noise(size, n_images=2):
    return np.random.default_rng(size).integers(0, 256, (n_images, size, size, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("line", "parameters"), [(0, {}), (1, {"n_blocks": 3, "orientations": (6, 3)})]
)
def test_matches_lears_program(line, parameters):
    lines = Path(__file__).with_name("lear-gist.txt").read_text().splitlines()
    expected = np.loadtxt(lines[-2:][line].split())
    image = np.pad(np.dstack(load_fashion_sample().images[[0, 100, 200]]), [(2, 2), (2, 2), (0, 0)])
    assert_allclose(GISTTransformer(**parameters).transform([image])[0], expected, 0, 1e-4)
    assert_allclose(reference.gist(image[None], **parameters)[0], expected, 0, 1e-4)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("nblocks4", {}),
        ("nblocks2", {"n_blocks": 2}),
        ("ops_4_4_4", {"orientations": (4, 4, 4)}),
        ("ops_8_8_8", {"orientations": [8, 8, 8]}),
    ],
)
def test_matches_lears_program_on_a_photo(data, name, parameters):
    folder = data.DATA / "gist-reference"
    (row,) = GISTTransformer(96, **parameters).transform([np.load(folder / "scene.npy")])
    assert_allclose(row, np.loadtxt(folder / f"scene.{name}.result"), atol=1e-4, rtol=0)


# Two stages; one prime butterfly; odd radices in three stages; Bluestein's method.
@pytest.mark.parametrize("size", [32, 17, 105, 37])
def test_matches_the_plain_version(size):
    images = noise(size, 3)
    images[1] = images[1, ..., :1]  # Grey, between two in colour.
    assert_allclose(GISTTransformer(size).transform(images), reference.gist(images), atol=1e-6)


@pytest.mark.parametrize(("n_blocks", "orientations"), [(1, (1,)), (5, (6, 3, 2, 2)), (32, (3,))])
def test_other_grids_and_filter_banks(n_blocks, orientations):
    rows = GISTTransformer(32, n_blocks, orientations).transform(noise(32))
    assert_allclose(rows, reference.gist(noise(32), n_blocks, orientations), atol=1e-6)


def test_every_size_has_a_plan():
    for size in [*range(16, 300), 1021, 2048]:
        dft, frequencies = plan_dft(size)
        length = len(dft.roots) // 2
        assert np.prod(_radices(length)) == length and max(_radices(length)) <= MAX_PRIME
        assert length >= 2 * size - 1 if dft.chirps else length == size
        assert_array_equal(np.sort(frequencies), np.arange(size))


@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))  # The other tests use LANES.
def test_every_vector_width(lanes, tmp_path):
    script = (
        "import sys, numpy as np; from sklearn_semvis._utils import _simd as simd;"
        f"simd.LANES = {lanes}; simd._VECTOR = simd.ir.VectorType(simd.ir.FloatType(), {lanes});"
        "from sklearn_semvis.descriptors._gist_kernel import gist;"
        "np.save(sys.argv[1], gist(np.load(sys.argv[1]), 4, (8, 8, 4)))"
    )
    np.save(tmp_path / "x.npy", noise(18))
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script, tmp_path / "x.npy"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)
    assert_allclose(np.load(tmp_path / "x.npy"), reference.gist(noise(18)), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (300, 41)])
def test_a_photo_of_any_shape_is_resized(shape):
    image = Image.fromarray(picture(*shape))
    small = np.asarray(image.resize((32, 32), Image.Resampling.BICUBIC))
    assert_allclose(GISTTransformer().transform([image]), reference.gist(small[None]), atol=1e-5)


def test_without_colour_it_describes_luma():
    luma = np.asarray(Image.fromarray(picture(32, 32)).convert("L"))
    rows = GISTTransformer(color=False).transform([picture(32, 32)])
    assert_allclose(rows, reference.gist(luma[None, ..., None]), atol=1e-5)


def test_a_blank_image_is_zero():
    assert not GISTTransformer().transform([np.full((20, 20, 3), [0.1, 0.5, 1])]).any()


def test_the_layout_says_what_each_feature_responds_to():
    gist = GISTTransformer(color=False)
    layout = gist.layout()
    down, right = np.mgrid[:32, :32]
    for index, (frequency, angle) in enumerate(zip(layout.frequencies, layout.angles, strict=True)):
        wave = np.sin(2 * np.pi * frequency * (right * np.cos(angle) - down * np.sin(angle)))
        (row,) = gist.transform([0.5 + 0.1 * wave])
        assert row.reshape(layout.shape).sum(axis=(0, 2, 3)).argmax() == index

    top_right = np.where((down < 8) & (right >= 24), noise(32)[0, ..., 0], 128).astype(np.uint8)
    cells = gist.transform([top_right]).reshape(layout.shape).sum(axis=(0, 1))
    assert cells[3, 0] == cells.max()


@pytest.mark.parametrize(
    "parameters",
    [
        {"image_size": 15},
        {"image_size": 10**6},
        {"image_size": 32.0},
        {"n_blocks": 0},
        {"n_blocks": 33},
        {"orientations": 8},
        {"orientations": ()},
        {"orientations": (8, 0)},
        {"color": "no"},
    ],
)
def test_bad_parameters_are_named(parameters):
    gist = GISTTransformer(**parameters)
    for method in gist.fit, gist.transform:
        with pytest.raises(ValueError, match=next(iter(parameters))):
            method(noise(32))

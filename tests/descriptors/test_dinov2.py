"""DINOv2 on ONNX Runtime, against transformers and against the rows of earlier releases."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import load_file, save, save_file
from skimage.data import astronaut
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis import networks
from sklearn_semvis._utils import MEMORY, unit_rows
from sklearn_semvis.descriptors import LayerTransformer, describe
from sklearn_semvis.networks._patches import View, choose_patches
from tests.images.forms import picture
from tests.networks import save_dinov2

WEIGHTS = "model.safetensors"
IMAGES = [picture(40 + 9 * seed, 90 - 7 * seed, seed) for seed in range(8)]


def test_rows_are_those_that_pytorch_gave_in_the_first_release(dinov2, monkeypatch):
    monkeypatch.setitem(vars(networks), "TransformersNetwork", None)
    noise = np.random.default_rng(4).integers(0, 256, (301, 400, 3), dtype=np.uint8)
    images = [picture(60, 84, 0), picture(333, 251, 1), picture(1500, 1100, 2)]
    images += [picture(20, 300, 3)[..., 0], noise]
    expected = np.load(Path(__file__).with_name("embedding-reference.npy"))
    assert_allclose(sv.EmbeddingTransformer().transform(images), expected, atol=2e-4)


@pytest.mark.parametrize(
    "saved_as", ["model", "classifier", "shards", "float16", "bfloat16", "new names"]
)
def test_every_way_to_save_one_gives_the_tokens_of_transformers(
    tiny_dinov2, tmp_path, saved_as, monkeypatch
):
    torch, hf = pytest.importorskip("torch"), pytest.importorskip("transformers")
    kind = hf.Dinov2ForImageClassification if saved_as == "classifier" else hf.Dinov2Model
    model = kind.from_pretrained(tiny_dinov2).to(getattr(torch, saved_as, torch.float32))
    model.save_pretrained(tmp_path, max_shard_size="10KB" if saved_as == "shards" else "1GB")
    if saved_as == "new names":  # It loads under these, though it saves under the older ones.
        save_file({k: v.numpy() for k, v in model.state_dict().items()}, tmp_path / WEIGHTS)
        assert any("attention.q_proj" in name for name in model.state_dict())
    processor = hf.AutoImageProcessor.from_pretrained(tiny_dinov2, backend="pil")
    processor.save_pretrained(tmp_path)

    def tokens(image, **options):
        inputs = processor(images=Image.fromarray(image), return_tensors="pt", **options)
        return model.base_model.float()(**inputs).last_hidden_state[0].detach().numpy()

    monkeypatch.setitem(vars(networks), "TransformersNetwork", None)
    rows = sv.EmbeddingTransformer(tmp_path).transform(IMAGES)
    assert_allclose(rows, [tokens(image)[0] for image in IMAGES], atol=1e-4)

    wide = picture(24, 48)  # One side has fewer patches than the model was trained on, one more.
    expected = tokens(wide, do_resize=False, do_center_crop=False)[1:].reshape(6, 12, -1)
    assert_allclose(
        LayerTransformer(tmp_path, n_patches=72, precision="float32").patch_tokens(wide),
        expected,
        atol=1e-4,
    )


def test_bfloat16_needs_no_library_that_knows_it(tmp_path):
    exact, brief = (save_dinov2(tmp_path / name) for name in ("float32", "bfloat16"))
    bits = {k: v.view(np.uint32) >> 16 for k, v in load_file(exact / WEIGHTS).items()}
    save_file({k: (v << 16).view(np.float32) for k, v in bits.items()}, exact / WEIGHTS)
    content = save({k: v.astype(np.uint16) for k, v in bits.items()})
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].replace(b'"U16"', b'"BF16"')
    (brief / WEIGHTS).write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
    assert_array_equal(
        *(sv.EmbeddingTransformer(each).transform(IMAGES) for each in (exact, brief))
    )


@pytest.mark.parametrize("kind", [sv.EmbeddingTransformer, LayerTransformer])
def test_a_row_does_not_depend_on_the_threads(dinov2, kind, monkeypatch):
    monkeypatch.setenv("SEMVIS_CACHE_GB", "0")
    together = kind(n_jobs=2).transform(IMAGES[:2])
    MEMORY.clear()
    assert_allclose(kind(n_jobs=2).transform(IMAGES[:1])[0], together[0], atol=2e-5)


def test_patches_cover_any_image_within_the_number_allowed():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n_patches, (height, width) = rng.integers(36, 500), (2000 ** rng.random(2)).astype(int)
        grids = choose_patches(height, width, 14, n_patches)
        assert 0.7 * n_patches <= sum(len(grid.kept) for grid in grids) <= n_patches
        seen = np.zeros((60, 60), bool)
        for grid in grids:
            kept = np.isin(np.arange(grid.n_rows * grid.n_columns), grid.kept)
            seen |= np.asarray(Image.fromarray(kept.reshape(grid.n_rows, -1)).resize((60, 60), 0))
        assert seen.mean() > 0.85 and seen[[0, 0, -1, -1, 30], [0, -1, 0, -1, 30]].all()


def test_the_colour_block_is_the_histogram_of_a_plain_colour(tiny_dinov2):
    grey, red = (np.full((30, 30, 3), colour, np.uint8) for colour in ([85] * 3, [255, 0, 0]))
    bins = LayerTransformer(tiny_dinov2).transform([grey, red])[:, -343:].reshape(2, 7, 7, 7) ** 2
    assert bins[0, 2, 3, 3] == pytest.approx(1)
    assert_allclose(bins[1, 2, 6, 5:], [6 - 3 - 3 / 2**0.5, 3 + 3 / 2**0.5 - 5], atol=1e-5)


def test_patch_tokens_match_across_a_shift(dinov2):
    photo, layers = astronaut(), LayerTransformer(n_patches=100)
    left, right = (unit_rows(layers.patch_tokens(photo[:400, x : x + 400])) for x in (0, 80))
    best = np.einsum("abd,ijd->abij", left[:, 2:], right).reshape(10, 8, 100).argmax(axis=2)
    assert np.mean(best == np.arange(100).reshape(10, 10)[:, :8]) > 0.6


def test_new_weights_in_the_same_folder_are_never_served_old_rows(tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(8)]
    for file, image in zip(files, IMAGES, strict=True):
        Image.fromarray(image).save(file)
    pool = sv.BackgroundPool.build(
        files, np.arange(8) % 4, extractor=sv.ColorHistTransformer(), path=tmp_path / "pool"
    )

    def results(folder):
        extractor = sv.EmbeddingTransformer(folder)
        derived = pool.with_extractor(extractor)
        model = sv.ImageNetDistance(derived, n_neighbors=3).fit(IMAGES)
        queries = [picture(seed=seed) for seed in range(20, 32)]
        rows = extractor.transform(files), describe(extractor, files), derived.take(slice(8))
        return *rows, model.transform(queries)

    old = results(save_dinov2(tmp_path / "model", seed=1))
    expected = results(save_dinov2(tmp_path / "elsewhere", seed=2))
    new = results(save_dinov2(tmp_path / "model", seed=2))
    for before, after, fresh in zip(old, new, expected, strict=True):
        assert not np.allclose(before, after, atol=1e-3)
        assert_allclose(after, fresh, atol=1e-5)


@pytest.mark.parametrize("kind", [sv.EmbeddingTransformer, LayerTransformer])
def test_showing_a_pipeline_neither_downloads_nor_loads_its_model(kind, tiny_dinov2, monkeypatch):
    calls = []
    monkeypatch.setattr("sklearn_semvis.networks._files.download", calls.append)
    monkeypatch.setattr("sklearn_semvis.networks.Network.load", calls.append)
    for model in (tiny_dinov2, "nobody/nothing"):
        pipeline = make_pipeline(kind(model))
        assert kind.__name__ in pipeline._repr_html_() and "transform" in dir(pipeline[0])
    assert calls == []


@pytest.mark.parametrize("ground", [(255, 255, 255), (20, 90, 160)])
def test_the_patches_of_a_drawing_can_cover_all_of_its_lines(ground):
    drawing = np.full((266, 266, 3), ground, np.uint8)
    drawing[3:6] = drawing[:, 257:260] = 0  # At the edges, where patches would be coarse.
    view = View(14, None, 176, "layers", skip_ground=True)
    (grid,) = view.cut(drawing).grids
    rows, columns = np.divmod(grid.kept, grid.n_columns)
    assert len(grid.kept) == 176 and grid.n_columns >= 18
    assert sum(rows == 0) == grid.n_columns and sum(columns == grid.n_columns - 1) == grid.n_rows
    # With lines all over it, or with no plain ground, an image is cut as usual.
    drawing[::14] = 0
    for image in drawing, np.random.default_rng(0).random((266, 266, 3)):
        assert view.cut(image).grids == view._replace(skip_ground=False).cut(image).grids

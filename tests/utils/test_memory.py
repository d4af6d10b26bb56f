import numpy as np
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import MemoryCache
from sklearn_semvis.descriptors import describe


def test_the_least_recently_used_values_are_evicted():
    memo, computed = MemoryCache(max_bytes=30_000), []
    for key in "abcadab":
        value = memo.get(key, lambda: computed.append(key) or np.full(1000, ord(key)))  # noqa: B023
        assert value[0] == ord(key)
    assert computed == list("abcdb")


def test_a_rewritten_file_and_new_settings_are_described_anew(tmp_path):
    path = tmp_path / "a.png"
    for seed, n_blocks in [(0, 4), (1, 4), (1, 2)]:
        pixels = np.random.default_rng(seed).integers(0, 256, (32 + seed, 32), np.uint8)
        Image.fromarray(pixels).save(path)
        gist = GISTTransformer(n_blocks=n_blocks)
        np.testing.assert_array_equal(describe(gist, [path]), gist.transform([pixels]))


def test_a_users_own_extractor_is_always_called():
    scale = [1]
    extractor = FunctionTransformer(lambda images: np.reshape(images, (1, -1)) * scale[0])
    describe(extractor, [np.ones((8, 8))])
    scale[0] = 2
    assert describe(extractor, [np.ones((8, 8))]).max() == 2

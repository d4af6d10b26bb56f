import numpy as np
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from sklearn_semvis import GISTTransformer
from sklearn_semvis._utils import MemoryCache
from sklearn_semvis.descriptors import describe


def test_only_new_keys_are_computed_and_old_ones_are_evicted():
    memo, asked = MemoryCache(max_bytes=30_000), []

    def rows(keys):
        def compute(missing):
            asked.append(len(missing))
            return np.array([np.full(1000, keys[i][0], float) for i in missing])

        return memo.rows("job", keys, compute)[:, 0].tolist()

    assert rows([b"\1", b"\2", b"\1"]) == [1, 2, 1]
    assert rows([b"\2", b"\3"]) == [2, 3]
    assert rows([b"\4", b"\5", b"\6", b"\7"]) == [4, 5, 6, 7]
    assert rows([b"\1", b"\7"]) == [1, 7]
    assert asked == [2, 1, 4, 1]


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

import numpy as np
import pytest

from sklearn_semvis import BackgroundPool, BoVWTransformer, ColorHistTransformer, GISTTransformer
from sklearn_semvis.datasets import load_fashion_sample
from sklearn_semvis.images import read_image
from tests.photos import objects

from .helpers import clip_art, drawings


def words(seed):
    return BoVWTransformer(200, image_size=64, max_descriptors=5000, random_state=seed)


@pytest.fixture(scope="module")
def domains():
    (photos, classes), fashion = objects(8), load_fashion_sample()
    photos = np.stack([read_image(photo, size=64) for photo in photos])
    return {
        "photos": (photos[:200], classes[:200]),
        "other photos": (photos[200:], None),
        "grey": (photos[200:, ..., 1], None),
        "fashion": (fashion.background_images[::10], fashion.background_target[::10]),
        "drawings": (drawings(40), None),
        "clip art": (clip_art(40), None),
        "blank": (
            [np.full((32, 32, 3), (n, 255 - n, 9), np.uint8) for n in range(0, 255, 9)],
            None,
        ),
    }


@pytest.fixture(
    scope="module", params=[GISTTransformer(), ColorHistTransformer(), words(0)], ids=str
)
def pools(request, domains):
    return [
        BackgroundPool.build(*domains[name], extractor=request.param)
        for name in ("photos", "fashion")
    ]


def test_another_domain_is_never_refused(pools, domains):
    for pool in pools:
        for images, _ in domains.values():
            X = pool.extractor.transform(images[:40])
            for batch in (X, X[:1], X[:3], X[3:8], X[8:18], X[[5] * 20]):
                assert pool.check_features(batch).shape == batch.shape


@pytest.mark.parametrize("parameters", [(8, "lab"), (8, "rgb"), (4, "rgb")])
def test_arbitrary_colours_are_not_taken_for_shuffled_bins(domains, parameters):
    pool = BackgroundPool.build(*domains["photos"], extractor=ColorHistTransformer(*parameters))
    X = pool.extractor.transform(clip_art(60))
    for n_batches in (1, 6, 20):
        for batch in np.split(X, n_batches):
            assert pool.check_features(batch).shape == batch.shape


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_columns_are_refused(pools, domains, seed):
    X = pools[0].extractor.transform(domains["other photos"][0][:30])
    shuffled = X[:, np.random.default_rng(seed).permutation(X.shape[1])]
    with pytest.raises(ValueError, match=r"another extractor.*pool\.extractor"):
        pools[0].kneighbors(shuffled, 5)
    assert pools[0].kneighbors(shuffled, 5, check=False)[1].shape == (30, 5)


def test_a_refitted_vocabulary_is_refused(domains):
    pool = BackgroundPool.build(*domains["photos"], extractor=words(0))
    X = words(0).fit_transform(domains["other photos"][0])
    with pytest.raises(ValueError, match=r"pool\.extractor"):
        pool.check_features(X)
    with pytest.raises(ValueError, match=r"pool\.extractor"):
        pool.add(X, ["new"] * len(X))


@pytest.mark.parametrize("n_classes", [1, 2, 3, 10, 100])
@pytest.mark.parametrize("width", [5, 32, 64, 500])
def test_made_up_features_with_unseen_classes_are_never_refused(n_classes, width):
    def clusters(seed):
        rng = np.random.default_rng(seed)
        labels = np.arange(200) % n_classes
        return rng.gamma(1, size=(n_classes, width))[labels] + rng.random((200, width)), labels

    for seed in range(5):
        pool = BackgroundPool.from_features(*clusters(seed))
        assert pool.check_features(clusters(seed + 5)[0]).shape == (200, width)

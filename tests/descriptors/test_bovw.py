import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate1d
from scipy.spatial.distance import cdist
from skimage.feature import SIFT
from sklearn.cluster import KMeans

import sklearn_semvis as sv
from sklearn_semvis._utils import kmeans
from sklearn_semvis.descriptors._dense import orientation_maps
from sklearn_semvis.descriptors._local_features import CONTRAST_FLOOR, dense_features, sift_features
from sklearn_semvis.images import read_image
from tests.images.forms import picture

IMAGES = [picture(60 + seed, 80, seed) for seed in range(6)]
BLANK, TINY, THIN = np.zeros((50, 50)), np.ones((1, 1)), picture(2, 300, 0)


def pixels_and_places(pixels):
    y, x = np.mgrid[: pixels.shape[0] : 3, : pixels.shape[1] : 3].reshape(2, -1)
    return pixels[y, x] + np.sin(x + 0.3 * y)[:, None], np.column_stack([x, y])


def test_orientation_maps_add_up_to_the_strongest_gradient():
    planes = np.random.default_rng(0).random((3, 20, 20), np.float32)
    maps = orientation_maps(planes)[1:-1, :, 1:-1]
    dy, dx = 2 * np.array(np.gradient(planes, axis=(1, 2)))[..., 1:-1, 1:-1]
    strongest = np.take_along_axis(dx + 1j * dy, np.hypot(dx, dy).argmax(axis=0)[None], 0)[0]
    directions = np.exp(0.25j * np.pi * np.arange(8))
    assert_allclose(np.einsum("yox,o->yx", maps, directions), strongest, atol=1e-6)
    assert maps.min() >= 0 and np.count_nonzero(maps, axis=1).max() == 2


def test_dense_features_are_root_sift_with_bilinear_cells():
    grey = read_image(IMAGES[0], size=32, grey=True)
    maps = orientation_maps(np.float32(grey[None] / 255)).transpose(0, 2, 1)
    # A triangle that reaches 4 pixels to each side, centred between pixels 2i and 2i + 1.
    triangle = np.array([1, 3, 5, 7, 7, 5, 3, 1]) / 32
    cells = correlate1d(correlate1d(maps, triangle, 0), triangle, 1)[1::2, 1::2]
    roots = np.sqrt(cells[3:11:2, 5:13:2]).ravel()
    descriptors, positions = dense_features(grey, 32)
    expected = roots / np.sqrt(roots @ roots + 16 * CONTRAST_FLOOR)
    assert_allclose(descriptors.reshape(10, 10, 128)[3, 5], expected, atol=1e-5)
    assert_allclose(32 * positions.reshape(10, 10, 2)[3, 5], [17, 13])


def test_keypoint_features_are_root_sift():
    grey, sift = read_image(IMAGES[0], size=64, grey=True), SIFT(upsampling=1)
    sift.detect_and_extract(grey * np.float32(1 / 255))
    expected = sift.descriptors / sift.descriptors.sum(axis=1, keepdims=True)
    assert_allclose(sift_features(grey, 64)[0] ** 2, expected, atol=1e-6)


def test_kmeans_is_as_tight_as_scikit_learns():
    X = np.random.default_rng(0).random((5000, 6), np.float32)
    words = kmeans(X, 40, max_iter=10, random_state=np.random.RandomState(0))
    peer = KMeans(40, init="random", n_init=1, max_iter=10, random_state=0).fit(X)
    assert cdist(X, words, "sqeuclidean").min(axis=1).sum() < 1.02 * peer.inertia_


@pytest.mark.parametrize("offset", [0, 1e5])
def test_histogram_and_pyramid_match_brute_force(offset):
    def local(pixels):
        descriptors, places = pixels_and_places(pixels)
        return np.float32(descriptors + offset), places

    model = sv.BoVWTransformer(7, local, pyramid_levels=3, random_state=0).fit(IMAGES)
    descriptors, places = local(IMAGES[0])
    words = cdist(descriptors, model.vocabulary_).argmin(axis=1)
    height, width = IMAGES[0].shape[:2]
    points = np.column_stack([places[:, 1] / height, places[:, 0] / width, words])
    expected = [
        weight * np.histogramdd(points, (side, side, 7), [(0, 1), (0, 1), (0, 7)])[0].ravel()
        for side, weight in [(1, 0.25), (2, 0.25), (4, 0.5)]
    ]
    assert_allclose(model.transform(IMAGES[:1])[0], np.concatenate(expected) / len(words), 1e-6)


def test_vlad_matches_brute_force():
    model = sv.BoVWTransformer(4, pixels_and_places, "vlad", random_state=0).fit(IMAGES[:2])
    descriptors = pixels_and_places(IMAGES[0])[0]
    words = cdist(descriptors, model.vocabulary_).argmin(axis=1)
    sums = np.array([(descriptors[words == k] - model.vocabulary_[k]).sum(0) for k in range(4)])
    roots = np.sign(sums) * np.sqrt(np.abs(sums))
    roots /= np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-9)
    assert_allclose(model.transform(IMAGES[:1])[0], roots.ravel() / np.linalg.norm(roots), 1e-3)


def test_a_vlad_pyramid_shares_its_squared_norm_by_the_level_weights():
    model = sv.BoVWTransformer(4, pixels_and_places, "vlad", pyramid_levels=3, random_state=0)
    levels = np.split(model.fit_transform(IMAGES[:1])[0], [12, 60])
    assert_allclose([level @ level for level in levels], [0.25, 0.25, 0.5], 1e-5)


@pytest.mark.parametrize("kind", ["dense", "surf", "sift"])
def test_every_kind_describes_odd_images(kind):
    if kind == "surf":
        pytest.importorskip("mahotas")
    model = sv.BoVWTransformer(8, kind, pyramid_levels=2, random_state=0).fit(IMAGES[:3])
    rows = model.transform([IMAGES[0], BLANK, TINY, THIN])
    assert rows.shape == (4, 40) and rows.min() >= 0
    assert_allclose(rows[:3].sum(axis=1), [1, 1, 1] if kind == "dense" else [1, 0, 0], 1e-6)
    assert np.isfinite(model.set_params(encoding="vlad").transform([BLANK, TINY, THIN])).all()


def test_fewer_descriptors_than_words():
    model = sv.BoVWTransformer(random_state=0).fit([BLANK, TINY])
    assert model.n_words_ == 1
    assert_array_equal(model.transform(IMAGES[:1]), np.eye(1, 2000))


def test_the_vocabulary_does_not_depend_on_threads():
    one, two = (sv.BoVWTransformer(50, random_state=3, n_jobs=n).fit(IMAGES * 3) for n in (1, 2))
    assert_array_equal(one.vocabulary_, two.vocabulary_)


def test_fit_reads_a_bounded_sample():
    calls = []
    sv.BoVWTransformer(2, lambda p: calls.append(1) or p[0]).fit([TINY] * 3000)
    assert len(calls) == 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_words": 0}, "n_words"),
        ({"n_words": 50_000, "pyramid_levels": 5}, "limit"),
        ({"local_features": "orb"}, "local_features.* must be one of"),
        ({"encoding": "fisher"}, "encoding"),
        ({"image_size": 4}, "image_size"),
        ({"local_features": lambda p: None}, "No local descriptors"),
        ({"local_features": lambda p: p.ravel()}, "n_points, n_dimensions"),
        ({"local_features": lambda p: p[0] * np.nan}, "finite"),
        ({"local_features": lambda p: p[..., 0].T}, "same length"),
        ({"local_features": lambda p: (p[0], p[0])}, "positions"),
        ({"local_features": lambda p: p[0], "pyramid_levels": 2}, "pyramid needs"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        sv.BoVWTransformer(**{"n_words": 4, **options}).fit_transform(IMAGES)


def test_dense_words_tell_clothes_apart():
    sample = sv.datasets.load_fashion_sample()
    words = sv.BoVWTransformer(100, max_descriptors=10_000, random_state=0)
    rows = words.fit(sample.background_images[::27]).transform(sample.images)
    assert sv.DirectDistance().fit(rows).score(rows, sample.target) > 0.87


def test_dense_words_tell_real_categories_apart(data):
    photos = sorted(data.caltech().glob("*/*.jpg"))[::4]
    classes = [photo.parent.name for photo in photos]
    words = sv.BoVWTransformer(300, max_descriptors=20_000, random_state=0).fit(photos[:100])
    rows = words.transform(photos[100:])
    assert sv.DirectDistance().fit(rows).score(rows, classes[100:]) > 0.68

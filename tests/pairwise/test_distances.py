import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_semvis.pairwise import METRICS, _tiles, paired_distances, pairwise_distances
from tests.pairwise.reference import reference_distances

every_metric = pytest.mark.parametrize("metric", METRICS)


def features(n_rows, n_features, seed=0, dtype=np.float32):
    return (np.random.default_rng(seed).random((n_rows, n_features)) ** 3 + 1e-3).astype(dtype)


def assert_matches(X, Y, metric, rtol=1e-5):
    expected = reference_distances(X, Y, metric)
    atol = 1e-13 if metric == "cosine" else 0
    assert_allclose(pairwise_distances(X, Y, metric=metric), expected, rtol=rtol, atol=atol)


@every_metric
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (1, 1100, 70),
        (1100, 2, 70),
        (50, 43, 3),
        (37, 41, 200),
        (141, 67, 960),
        (9, 8301, 25),
    ],
)
def test_matches_the_definition(metric, dtype, rtol, shape):
    n_x, n_y, width = shape
    X, Y = features(n_x, width, 1, dtype), features(n_y, width, 2, dtype)
    assert pairwise_distances(X, Y, metric=metric).dtype == dtype
    assert_matches(X, Y, metric, rtol)


@every_metric
@pytest.mark.parametrize("x_scale", [1e-30, 1e-9, 1, 1e25])
@pytest.mark.parametrize("y_scale", [1e-30, 1, 1e25])
def test_any_scale(metric, x_scale, y_scale):
    assert_matches(features(40, 200, 1) * x_scale, features(41, 200, 2) * y_scale, metric)


@every_metric
def test_rows_of_very_different_sizes(metric):
    sizes = np.logspace(-15, 15, 90, dtype=np.float32)[:, None]
    assert_matches(features(90, 64, 1) * sizes, features(90, 64, 2) * sizes, metric)


@every_metric
@pytest.mark.parametrize("spread", [1, 0.3, 0.03, 1e-3])
def test_close_rows_keep_their_digits(metric, spread):
    centres = np.repeat(features(3, 200) + 1, 20, axis=0)
    X, Y = (centres + spread * features(60, 200, seed) for seed in (1, 2))
    assert_matches(X, Y, metric, rtol=2e-5)


@every_metric
def test_equal_rows_are_at_zero_and_the_matrix_is_symmetric(metric):
    X = features(1100, 33)
    X[1000:] = X[:100]
    D = pairwise_distances(X, metric=metric)
    assert_array_equal(D, D.T)
    assert_allclose(D, reference_distances(X, X, metric), rtol=1e-5, atol=1e-13)
    for matrix in D, pairwise_distances(X, X.copy(), metric=metric):
        assert not matrix.diagonal().any()
        assert not matrix.diagonal(1000).any()


@pytest.mark.parametrize("n_rows", [4, 80])
def test_cosine_of_zero_rows(n_rows):
    X = features(n_rows, 30) - 0.2
    X[:2] = 0
    D = pairwise_distances(X, metric="cosine")
    assert_array_equal(D[:2], [[0, 0] + [1] * (n_rows - 2)] * 2)
    assert_allclose(D[2:, 2:], reference_distances(X[2:], X[2:], "cosine"), atol=1e-6)


@every_metric
def test_threads_layout_and_mixed_types_change_nothing(metric):
    X, Y = features(600, 300, 1), features(200, 300, 2)
    expected = pairwise_distances(X, Y, metric=metric)
    assert_allclose(pairwise_distances(X, Y, metric=metric, n_jobs=2), expected, rtol=1e-6)
    assert_array_equal(pairwise_distances(np.asfortranarray(X), Y, metric=metric), expected)
    mixed = pairwise_distances(X, Y.tolist(), metric=metric)
    assert mixed.dtype == np.float64
    assert_allclose(mixed, expected, rtol=1e-5)


@every_metric
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_sparse_histograms(metric, container):
    X = np.random.default_rng(0).multinomial(12, np.full(500, 1 / 500), 150).astype("f4") / 12
    X[::2, :40] += features(75, 40)  # Some columns are well filled.
    X[1] = X[0]
    Y = X[::-1].copy()
    Y[0] = X[0]
    expected = reference_distances(X, Y, metric)
    D = pairwise_distances(container(X), container(Y), metric=metric, n_jobs=2)
    assert_allclose(D, expected, rtol=1e-5, atol=1e-13)
    assert D[0, 0] == D[1, 0] == 0
    assert_allclose(pairwise_distances(container(X), Y, metric=metric), D)
    paired = paired_distances(container(X), container(Y), metric=metric)
    assert_allclose(paired, expected.diagonal(), rtol=1e-5, atol=1e-13)


def test_sparse_rows_may_be_empty_unsorted_or_hold_explicit_zeros():
    X = sparse.csr_array(([1.0, 0.0, 2.0, 3.0, 0.0], [2, 1, 0, 0, 1], [0, 4, 4, 5]), shape=(3, 3))
    columns = X.indices.copy()
    assert_array_equal(pairwise_distances(X, metric="chi2"), [[0, 6, 6], [6, 0, 0], [6, 0, 0]])
    assert_array_equal(X.indices, columns)


def test_shapes_must_agree():
    with pytest.raises(ValueError, match="3 features, but Y has 4"):
        pairwise_distances(np.ones((2, 3)), np.ones((2, 4)), metric="l1")
    with pytest.raises(ValueError, match="as many rows"):
        paired_distances(np.ones((2, 3)), np.ones((3, 3)), metric="l1")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 32, 203])
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_numpy_gives_the_bits_of_the_kernels(monkeypatch, dtype, width, metric):
    rng = np.random.default_rng(0)
    spreads = 10 ** rng.uniform(-8, 1, (90, 1))  # From rounding errors to unrelated rows.
    X = ((1 + spreads * rng.normal(size=(90, width))) * 10 ** rng.uniform(-20, 20, (90, 1))).astype(
        dtype
    )
    X[::30], results = 0, []
    for allowance in np.inf, 0:
        monkeypatch.setattr(_tiles, "_numpy_allowance", allowance)
        pairs = [(X[:n], X) for n in (1, 5, 90)] + [(X, X[:2]), (features(50, width) + 1, X)]
        results.append([pairwise_distances(*pair, metric=metric).ravel() for pair in pairs])
        results[-1].append(paired_distances(X, X[::-1], metric=metric))
    assert_array_equal(*map(np.concatenate, results))

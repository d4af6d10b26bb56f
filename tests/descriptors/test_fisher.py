import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from sklearn_semvis.descriptors import FisherVectorTransformer, _fisher
from sklearn_semvis.descriptors._cues import CUES, PATCH_FLOOR
from sklearn_semvis.descriptors._dense import pool_cells
from sklearn_semvis.descriptors._mixture import (
    TEMPERATURE,
    Mixture,
    moments,
    symmetric_axes,
    with_squares,
)
from tests.images.forms import picture

IMAGES = [picture(48, 48, seed) for seed in range(4)]
SIGNS = np.float32([1, -1, -1, 1])


@pytest.fixture(scope="module")
def points():
    rng = np.random.default_rng(0)
    X = 4 * rng.normal(size=(3, 4))[rng.integers(3, size=1500)] + rng.normal(size=(1500, 4))
    return np.float32(np.vstack([X, X * SIGNS]))


def log_likelihood(X, weights, means, deviations):
    return logsumexp(norm.logpdf(X[:, None], means, deviations).sum(axis=2), b=weights.T, axis=1)


@pytest.mark.parametrize("name", CUES)
def test_a_mirror_only_rearranges_each_cue(name):
    cue, planes = CUES[name], np.random.default_rng(0).random((3, 36, 36), np.float32)
    plain, mirrored = cue.descriptors(planes), cue.descriptors(planes[..., ::-1].copy())
    side = round(len(plain) ** 0.5)
    expected = plain.reshape(side, side, -1)[:, ::-1, cue.mirror()]
    assert_allclose(mirrored, expected.reshape(plain.shape), atol=1e-3)


def test_patches_are_normalised_for_brightness_and_contrast():
    planes = np.random.default_rng(0).random((3, 15, 15), np.float32)
    patch = pool_cells(planes.transpose(1, 0, 2), 5).ravel()
    expected = (patch - patch.mean()) / np.sqrt(patch.size * (patch.var() + PATCH_FLOOR))
    assert_allclose(CUES["patches"].descriptors(planes), [expected], atol=1e-5)


@pytest.mark.parametrize("whitening", [0, 0.7, 1])
def test_the_axes_are_a_partly_whitened_pca(whitening):
    X, mirror = np.random.default_rng(0).normal(size=(500, 6)) * np.arange(1, 7), np.arange(6)[::-1]
    both = np.vstack([X, X[:, mirror]])
    expected = np.linalg.eigvalsh(np.cov(both.T))[:-4:-1] ** (1 - whitening)
    mean, axes, _ = symmetric_axes(X, mirror, 3, whitening)
    found = np.cov(((both - mean) @ axes).T)
    assert_allclose(found, np.diag(expected / expected.mean()), atol=0.02)


def test_the_mixture_fits_as_well_as_scikit_learns(points):
    weights, means, variances = Mixture.fit(points, SIGNS, 6, np.random.RandomState(0))
    peer = GaussianMixture(6, covariance_type="diag", random_state=0).fit(points)
    assert log_likelihood(points, weights, means, variances**0.5).mean() > peer.score(points) - 0.02
    assert_allclose(means[6:], means[:6] * SIGNS)


def test_a_fisher_vector_is_the_gradient_of_the_likelihood(points):
    mixture = Mixture.fit(points, SIGNS, 2, np.random.RandomState(0))
    X = points[:200] + np.float32(0.5)
    weights, means, deviations = (np.float64(a) for a in (*mixture[:2], mixture.variances**0.5))
    gradient = np.empty((4, 2, 4))
    for k, kind, axis in np.ndindex(gradient.shape):
        step = np.zeros((2, 4, 4))
        step[kind, k, axis] = 1e-4 * deviations[k, axis]
        up, down = (
            log_likelihood(X, weights, *np.add([means, deviations], s)) for s in (step, -step)
        )
        gradient[k, kind, axis] = np.sum(up - down) / (2**0.5 if kind else 1)
    gradient[2:, 0] *= SIGNS
    roots = (np.sign(gradient) * np.abs(gradient) ** 0.5).reshape(4, 8)
    left, right = (roots / np.linalg.norm(roots, axis=1, keepdims=True)).reshape(2, -1) / 8**0.5
    sums = moments(mixture.scorer(1), with_squares(X.T), 1.0)
    even, odd = mixture.fisher_vectors(sums[None], SIGNS)
    assert_allclose(np.vstack([even, odd]), [left + right, left - right], atol=2e-3)


def test_a_row_equals_the_plain_version():
    fisher = FisherVectorTransformer(8, image_size=48, mirror_weight=0.4, random_state=0)
    row = fisher.fit_transform(IMAGES)[0]
    # The rounding must be the transformer's, since it breaks ties between the channels' gradients.
    planes = IMAGES[0].transpose(2, 0, 1).copy() * np.float32(1 / 255)
    parts = {}
    for name, cue in CUES.items():
        axes, centre, signs, table = (
            getattr(fisher, f"{name}_{part}_") for part in ("axes", "centre", "signs", "mixture")
        )
        descriptors, xy = cue.descriptors(planes), cue.positions(48)
        weights = np.ones(len(xy))
        if cue.weighted_by_contrast:
            contrast = np.linalg.norm(descriptors, axis=1) ** 4
            mean = np.average(xy, 0, contrast**2)
            spread = np.sqrt(np.average((xy - mean) ** 2, 0, contrast**2) + 0.05**2)
            strength = _fisher.ALIGNMENT_STRENGTH
            xy, weights = (xy - strength * mean) * (xy.std() / spread) ** strength, contrast + 1e-4
        weights = weights * np.exp(-_fisher.CENTRE_BIAS * (xy**2).sum(axis=1))
        X = np.hstack([descriptors @ axes - centre, xy * cue.position_scale])
        mixture = Mixture(*np.split(table, [1, 1 + len(signs)], axis=1))
        densities = norm.logpdf(X[:, None], mixture.means, mixture.variances**0.5).sum(axis=2)
        posteriors = softmax((densities + np.log(mixture.weights.T)) / TEMPERATURE, axis=1)
        sums = posteriors.T * weights @ np.column_stack([X, X**2, np.ones(len(X))])
        parts[name] = np.vstack(mixture.fisher_vectors(sums[None], signs)) * (cue.weight / 7) ** 0.5
    expected = np.hstack([*(even for even, _ in parts.values()), 0.4 * parts["edges"][1]])
    assert_allclose(row, expected, atol=1e-3)


def test_a_mirror_keeps_the_symmetric_columns_and_negates_the_rest():
    fisher = FisherVectorTransformer(8, image_size=48, random_state=0).fit(IMAGES)
    image = np.random.default_rng(0).random((48, 48, 3))
    row, mirrored = fisher.transform([image, image[:, ::-1]])
    end = fisher.symmetric_blocks()[-1].stop
    assert_allclose(mirrored, np.concatenate([row[:end], -row[end:]]), atol=2e-3)
    assert np.abs(row[end:]).max() > 0.01


def test_blank_and_tiny_images():
    images = [np.zeros((30, 30)), np.ones((1, 1))]
    fisher = FisherVectorTransformer(8, image_size=24, random_state=0).fit(images)
    rows = fisher.transform([*images, IMAGES[0]])
    assert np.isfinite(rows).all() and rows.any(axis=1).all()


@pytest.mark.parametrize(
    "options",
    [{"cues": "edges"}, {"cues": ("edges", "edges")}, {"cues": ()}, {"mirror_weight": 2}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FisherVectorTransformer(**options).fit(IMAGES)


def test_the_mixtures_do_not_depend_on_threads():
    images = np.random.default_rng(0).random((12, 40, 40, 3))
    one, two = (FisherVectorTransformer(random_state=0, n_jobs=n).fit(images) for n in (1, 2))
    np.testing.assert_array_equal(one.edges_mixture_, two.edges_mixture_)

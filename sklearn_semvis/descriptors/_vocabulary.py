"""The sample of local descriptors from which a vocabulary is learned, and its principal axes."""

from collections.abc import Callable, Sequence

import numpy as np

from .._utils import parallel_map
from ..images import ImageLike


def sample_descriptors(
    describe: Callable[[ImageLike], np.ndarray],
    images: Sequence[ImageLike],
    *,
    n_images: int,
    n_descriptors: int,
    random_state: np.random.RandomState,
    n_jobs: int | None,
) -> list[np.ndarray]:
    """An equal share of ``n_descriptors`` from each of at most ``n_images`` random images."""
    chosen = np.sort(random_state.permutation(len(images))[:n_images]).tolist()
    share, seed = -(-n_descriptors // len(chosen)), random_state.randint(2**31 - 1)

    def draw(index: int) -> np.ndarray:
        found = describe(images[index])
        return found[np.random.default_rng([seed, index]).permutation(len(found))[:share]]

    return parallel_map(draw, chosen, n_jobs=n_jobs)


def principal_axes(X: np.ndarray, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest variances of ``X``, and their directions as columns."""
    centred = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(X))
    return np.maximum(variances[::-1][:n_components], 0), axes[:, ::-1][:, :n_components]

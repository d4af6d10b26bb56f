"""Learning a vocabulary of local descriptors, and looking descriptors up in it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._utils import group_sums, parallel_map
from ..images import ImageLike

_SCORES_PER_BLOCK = 2**17  # Half a megabyte of scores stays in the cache until argmax reads it.
_ROWS_PER_TASK = 4096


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


def word_scorer(words: np.ndarray) -> np.ndarray:
    """The matrix that takes ``[x, 1]`` to ``x·w - |w|² / 2``, which is largest at the nearest w."""
    return np.ascontiguousarray(np.vstack([words.T, -0.5 * np.einsum("ij,ij->i", words, words)]))


def nearest_words(X: np.ndarray, scorer: np.ndarray) -> np.ndarray:
    """The index of the word nearest to each row."""
    padded = np.ones((len(X), len(scorer)), np.float32)
    padded[:, :-1] = X
    step = max(16, _SCORES_PER_BLOCK // scorer.shape[1])
    scores = np.empty((step, scorer.shape[1]), np.float32)
    nearest = np.empty(len(X), np.intp)
    for start in range(0, len(X), step):
        block = padded[start : start + step]
        np.matmul(block, scorer, out=scores[: len(block)]).argmax(1, nearest[start : start + step])
    return nearest


def kmeans(
    X: np.ndarray,
    n_words: int,
    *,
    max_iter: int,
    random_state: np.random.RandomState,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Lloyd's algorithm, started from distinct rows. Too few of those give fewer than ``n_words``.

    Unlike scikit-learn's, its sums do not depend on the number of threads. Rounding differences
    grow from one iteration to the next, and would lead to a different vocabulary.
    """
    as_bytes = np.ascontiguousarray(X).view(f"V{X[0].nbytes}").ravel()
    distinct = np.sort(np.unique(as_bytes, return_index=True)[1])
    words = X[random_state.permutation(distinct)[:n_words]]
    blocks = np.split(X, range(_ROWS_PER_TASK, len(X), _ROWS_PER_TASK))
    for _ in range(max_iter):
        look_up = partial(nearest_words, scorer=word_scorer(words))
        nearest = np.concatenate(parallel_map(look_up, blocks, n_jobs=n_jobs))
        counts = np.bincount(nearest, minlength=len(words))[:, None]
        np.divide(group_sums(X, nearest, len(words)), counts, out=words, where=counts > 0)
    return words

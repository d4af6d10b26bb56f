"""Small operations on rows of features, and seeded samples of rows and of labelled images."""

import numpy as np

Seed = int | np.random.RandomState | None  # What scikit-learn takes as a ``random_state``.


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written. numba types it like a memory map, and so compiles once."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


def signed_root(X: np.ndarray) -> np.ndarray:
    """Power normalisation, which damps features that come in bursts (Perronnin et al., 2010)."""
    return np.copysign(np.sqrt(np.abs(X)), X)


def unit_rows(X: np.ndarray) -> np.ndarray:
    """``X`` with unit length along its last axis. Zeros stay zeros."""
    lengths = np.sqrt(np.einsum("...i,...i->...", X, X))[..., None]
    return X / np.where(lengths > 0, lengths, 1)


def group_sums(X: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """The sum of the rows in each group."""
    from scipy import sparse

    members = (np.ones(len(X), X.dtype), groups, np.arange(len(X) + 1))
    return sparse.csc_array(members, shape=(n_groups, len(X))) @ X


def class_means(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return group_sums(X, codes, codes.max() + 1) / np.bincount(codes)[:, None].astype(X.dtype)


def leading_axes(columns: np.ndarray, at_most: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of ``columns @ columns.T`` that are not zero, and their vectors."""
    tall = columns.shape[0] > columns.shape[1]
    gram = columns.T @ columns if tall else columns @ columns.T
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    kept = np.flatnonzero(values > max(1e-6 * values[-1], 0))[::-1][:at_most]
    values, vectors = values[kept], vectors[:, kept]
    vectors = columns @ (vectors / np.sqrt(values)).astype(columns.dtype) if tall else vectors
    # An eigenvector's sign is arbitrary, and would otherwise vary with rounding.
    return values, vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(kept))])


def standardised(X: np.ndarray) -> np.ndarray:
    """The columns that vary, about their medians and in units of their mean deviations."""
    offsets = X - np.median(X[:: -(-len(X) // 500)], axis=0)
    spreads = np.abs(offsets).mean(axis=0)
    return (offsets[:, spreads > 0] / spreads[spreads > 0]).astype(np.float32, order="C")


def as_generator(random_state: Seed) -> np.random.Generator:
    """A generator that follows from a ``random_state``."""
    from sklearn.utils import check_random_state

    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def sample_rows(n_rows: int, at_most: int, seed: int = 0) -> np.ndarray:
    """Sorted indices of up to ``at_most`` random rows."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(at_most, n_rows), replace=False))


def sample_per_class(codes: np.ndarray, per_class: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted indices of up to ``per_class`` random members of each class."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    sizes = np.bincount(codes)
    rank = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[rank < per_class])


def sample_for_pairs(codes: np.ndarray, max_images: int, seed: int = 0) -> np.ndarray:
    """Sorted indices of about ``max_images`` at most, in groups of one class.

    A plain random sample from thousands of classes would hold hardly any positive pair.
    """
    if len(codes) <= max_images:
        return np.arange(len(codes))
    rng = np.random.default_rng(seed)
    sizes = np.bincount(codes)
    per_class = max(5, max_images // int(np.count_nonzero(sizes)))
    classes = rng.permutation(len(sizes))
    classes = classes[np.argsort(sizes[classes] < 2, kind="stable")]  # Those with a pair first.
    classes = classes[np.cumsum(np.minimum(sizes[classes], per_class)) <= max_images]
    members = np.flatnonzero(np.isin(codes, classes))
    return members[sample_per_class(codes[members], per_class, rng)]

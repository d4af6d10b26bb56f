"""The best distance that needs no neural network."""

import os

from ..descriptors import FisherVectorTransformer
from ..distances import PoolProjection, SemanticDistance
from ..pool import BackgroundPool
from ._background import as_pool


def make_semantic_distance(
    background: BackgroundPool | str | os.PathLike[str],
    *,
    false_positive_rate: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> SemanticDistance:
    """The most accurate distance here that needs no neural network, unfitted.

    It compares Fisher vectors, as they are and through a projection learned from the background.
    The first ``fit`` describes up to 30,000 background images, and keeps what it learns in the
    pool's cache. Given labels, ``fit`` adapts to the user's classes; without them, it takes its
    weight from held-out background categories. Its name among the methods is ``best``.

    Parameters
    ----------
    background : BackgroundPool, path of one, or folder of class folders
        Labelled images of other categories. A pool without images is used with its own features.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress while the background is described.

    Returns
    -------
    SemanticDistance
        A distance like the others, with parameters such as ``extractor__n_words`` to search over.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = make_semantic_distance(BackgroundPool.from_features(X[y < 6], y[y < 6]))
    >>> model.fit(X[y >= 6], y[y >= 6]).projection_.n_components_
    5
    """
    pool = as_pool(background, n_jobs=n_jobs, verbose=verbose)
    return SemanticDistance(
        pool,
        None if pool.images is None else FisherVectorTransformer(random_state=0),
        projection=PoolProjection(n_components=200, shrinkage=2.0, power=0.33, max_images=30_000),
        false_positive_rate=false_positive_rate,
        n_jobs=n_jobs,
        verbose=verbose,
    )

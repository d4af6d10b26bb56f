"""The methods that ``semvis evaluate`` and ``semvis compare`` know by name."""

import os
from collections.abc import Hashable, Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from .. import descriptors, distances
from ..networks import DEFAULT_SIGLIP
from ..pool import BackgroundPool, has_images
from ..taxonomy import Taxonomy, UnresolvedConceptsError
from ._background import as_pool
from ._names import check_method_name, methods_needing

_FUSED_MODELS = "facebook/dinov2-small", DEFAULT_SIGLIP
_MAX_MARGIN_METRICS = {"gist-learned": "auto", "gist-learned-l1": "l1", "gist-learned-l2": "l2"}
_PAPER_K = 400


class MethodUnavailableError(ValueError):
    """A named method needs something that it was not given. The message says what."""


def make_method(
    name: str,
    background: BackgroundPool | None = None,
    *,
    paper: bool = False,
    mapping: Mapping[Any, Hashable] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BaseEstimator:
    """An unfitted model, from images to distances, for one of the names in ``METHODS``.

    Parameters
    ----------
    name : str
        Such as ``"gist"``, ``"imagenet-ch"`` or ``"best"``.
    background : BackgroundPool or None, default=None
        The pool, for the methods that look images up.
    paper : bool, default=False
        Use the settings of Deselaers and Ferrari: SURF words, k = 400, unconstrained weights.
    mapping : dict or None, default=None
        The WordNet concept of each pool label that is not one itself.
    device : str or None, default=None
        Where a network runs, such as ``"cuda"``.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress bars while a pool is described, or images go through the network.

    Examples
    --------
    >>> from sklearn_semvis.recipes import make_method
    >>> [type(step).__name__ for step in make_method("color")]
    ['ColorHistTransformer', 'DirectDistance']
    """
    check_method_name(name)
    running: dict[str, Any] = {"device": device, "n_jobs": n_jobs, "verbose": verbose}
    if name == "deep-learned":
        return distances.DeepDistance(**running)
    if name == "deep-fused":
        return distances.DeepDistance(**running).set_params(model=list(_FUSED_MODELS))
    if name == "imagenet-21k":
        classifier = distances.ImageNetClassifier(device=device)
        return distances.ImageNetDistance(classifier=classifier, n_jobs=n_jobs, verbose=verbose)
    if name == "deep":
        network = descriptors.EmbeddingTransformer(device=device, n_jobs=n_jobs)
        return make_pipeline(network, distances.DirectDistance(n_jobs=n_jobs))
    if name not in methods_needing("pool"):
        return make_pipeline(_descriptor(name, paper, n_jobs), _distance(name, paper, n_jobs))
    if background is None:
        raise MethodUnavailableError("it needs a background pool (--background)")
    if name == "best":
        return make_semantic_distance(background, n_jobs=n_jobs, verbose=verbose)

    def lookup(pool: BackgroundPool, **options: Any) -> BaseEstimator:
        # With the whole pool as neighbours, all images would have the same histogram.
        k = _PAPER_K if paper and len(pool) > _PAPER_K else "auto"
        return distances.ImageNetDistance(pool, n_neighbors=k, n_jobs=n_jobs, **options)

    if name == "imagenet-ch":
        return lookup(background)
    if name == "imagenet-soft":
        classifier = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.6)
        return lookup(background, classifier=classifier)
    if name == "imagenet-jc":
        try:
            Taxonomy.wordnet().resolve(background.classes.tolist(), mapping=mapping)
        except UnresolvedConceptsError as error:
            raise MethodUnavailableError(
                f"{len(error.candidates)} of the pool's labels, such as "
                f"{next(iter(error.candidates))!r}, do not name one WordNet concept (--synsets "
                "maps them)"
            ) from error
        return lookup(background, method="jcn", mapping=mapping)
    _require_images(background)
    members = []
    for kind in ("gist", "color", "bovw"):
        extractor = _descriptor(kind, paper, n_jobs)
        pool = background.with_extractor(extractor, n_jobs=n_jobs, verbose=verbose)
        members.append((kind, make_pipeline(pool.extractor, _distance(kind, paper, n_jobs))))
        members.append((f"{kind}_ch", lookup(pool)))
    return distances.CombinedDistance(members, n_jobs=n_jobs)


def check_pool_takes_images(name: str, pool: BackgroundPool | None) -> None:
    """Refuse a pool with which this method could compare features, but not images."""
    if pool is None or name not in methods_needing("pool") or name == "combined":
        return
    if pool.extractor is None:
        raise MethodUnavailableError("the pool has no extractor to describe images with")
    if name == "best" and pool.images is not None:
        _require_images(pool)


def _require_images(pool: BackgroundPool) -> None:
    if not has_images(pool):
        raise MethodUnavailableError("it needs the pool's images, which are not there")


def _descriptor(name: str, paper: bool, n_jobs: int | None) -> BaseEstimator:
    if name == "color":
        return descriptors.ColorHistTransformer(n_jobs=n_jobs)
    if name == "bovw":
        kind = "surf" if paper else "dense"
        return descriptors.BoVWTransformer(local_features=kind, random_state=0, n_jobs=n_jobs)
    return descriptors.GISTTransformer(n_jobs=n_jobs)


def _distance(name: str, paper: bool, n_jobs: int | None) -> BaseEstimator:
    if name in _MAX_MARGIN_METRICS:
        metric = _MAX_MARGIN_METRICS[name]
        return distances.MaxMarginDistance(metric, positive=not paper, n_jobs=n_jobs)
    if name == "gist-lmnn":
        lmnn = distances.LMNN(n_components=100, n_jobs=n_jobs)
        return lmnn.set_params(alpha=0) if paper else lmnn
    return distances.DirectDistance(n_jobs=n_jobs)


def make_semantic_distance(
    background: BackgroundPool | str | os.PathLike[str],
    *,
    false_positive_rate: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> "distances.SemanticDistance":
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
    projection = distances.PoolProjection(None, 200, shrinkage=2.0, power=0.33, max_images=30_000)
    return distances.SemanticDistance(
        pool,
        None if pool.images is None else descriptors.FisherVectorTransformer(random_state=0),
        projection=projection,
        false_positive_rate=false_positive_rate,
        n_jobs=n_jobs,
        verbose=verbose,
    )

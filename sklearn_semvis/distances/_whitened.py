"""Within-class whitening (Hatch et al., 2006), and the distances that take the cosine after it.

With ``W`` the within-class covariance, rows are multiplied by ``(I + W / ridge) ** -0.5``. That
matrix is ``I - DᵀD``, where ``D`` has a row for each leading eigenvector of ``W``, so that it suits
wide rows. Rows may consist of blocks of columns, such as the layers of one network or of several.
Each block is whitened by itself, and gets a weight.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import squareform
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags

from .._utils import (
    check_number,
    class_means,
    estimator_state,
    leading_axes,
    one_blas_thread,
    unit_rows,
    with_options,
)
from ..descriptors import FusedTransformer, LayerTransformer
from ..images import ImageArray, Samples, validate_input
from ..metrics import pair_auc
from ..model_selection import Fold, Labels, Target, class_folds, count_classes
from ..neighbors import ward_clusters
from ..networks import Model
from ._base import BaseDistance
from ._calibration import LabelledPairs, held_out_pairs
from ._leaks import training_sample, without_copies_or_outliers
from ._plain import COSINE, Matrix, PlainDistance, Step, by_block, run, step

_MAX_COLUMNS = 768  # At 3 KB a row, a large collection can be stored and searched.
_ROWS_PER_CLUSTER = 8
_PRIOR_CLASSES = 4  # Beside weights that are fitted to real classes, the prior is worth so many.
_SHRINKAGES = 1.0, 0.1, 0.01
_CLEAR_GAIN = 0.85  # A lower shrinkage must cut the held-out error to this share, or it is chance.
_MAX_WITHIN_RANK, _MAX_BETWEEN_RANK = 96, 64
# The ridge is this many mean eigenvalues, and more where the covariance rests on few rows.
_RIDGE, _RIDGE_ROWS = 0.4, 0.6
_MEAN_SHRINKAGE, _FEW_ROWS = 0.3, 10
# Variance along a direction between classes grows by up to this multiple, and by half of that
# where the classes' variance is the given multiple of the variance within them.
# It needs more than a few rows beyond the first of each class, or the class means are mostly noise.
_BETWEEN_GAIN, _HALF_GAIN_RATIO, _FEW_FREE_ROWS = 1.75, 3, 50
_PRIOR_ROWS = 60  # In choosing components, equal variance in all directions is worth so many rows.
_N_NEIGHBOURS = 3
# A block keeps 1 / e of its weight when, on average, this share of the rows lie nearer in it than
# the first block's nearest neighbours do.
_TOLERATED_RANK = 0.09
_TEMPERATURE = 1 / 30  # Of cosines, at weights that sum to one. The fit scales the weights too.


class BaseWhitenedDistance(ClassNamePrefixFeaturesOutMixin, BaseDistance):
    """What the two whitened distances share. Their `_fit_steps` gives what `_learn` returns."""

    metric_ = "cosine"
    _takes_pairs = _open_set = True

    def _fit(self, X: np.ndarray, y: Target | None) -> LabelledPairs | None:
        training: Any = self._fit_steps(X, y)
        folds = list(chain(*training.rounds))
        return training.held_out_pairs(folds, self.shrinkage_, self.weights_) if folds else None

    @one_blas_thread()  # These matrices are small, and on a busy machine threads stall each other.
    def _learn(
        self,
        X: np.ndarray,
        labels: Labels | None,
        sizes: list[int],
        priors: Sequence[Sequence[float]],
        shrinkages: Sequence[float],
        max_columns: int | None = None,
        images: np.ndarray | None = None,
    ) -> "_TrainingSet":
        """Fit to rows of blocks of these ``sizes``. Each network has a prior for its blocks."""
        if labels is not None and not labels.counts()[0]:
            labels = None  # Classes of one image show nothing of how a class varies.
        if labels is not None:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs, images)
        blocks = iter(split(X, sizes))
        trusted = [trusted_weights([*islice(blocks, len(p))], np.array(p)) for p in priors]
        weights = np.hstack(trusted) / len(priors)
        codes = _clusters(split(X, sizes), weights) if labels is None else labels.codes
        training = _TrainingSet(X, sizes, codes, labels, max_columns)

        shrinkage, folds = shrinkages[0], training.rounds[0] if training.rounds else []
        if folds and len(shrinkages) > 1:
            tried = (training.held_out_pairs(folds, value, weights) for value in shrinkages)
            errors = np.array([1 - pair_auc(pairs.same, pairs.distances) for pairs in tried])
            shrinkage = shrinkages[int(np.argmin(errors / _CLEAR_GAIN ** np.arange(len(errors))))]
        if labels is not None and folds and len(sizes) > 1:
            held = ((training.whitened(b, a, shrinkage), codes[b]) for a, b in folds)
            shares = _PRIOR_CLASSES, count_classes(labels)
            weights = np.average([weights, fitted_weights(held, weights)], axis=0, weights=shares)

        self.shrinkage_, self.weights_ = shrinkage, weights
        self._steps = training.steps(np.arange(len(X)), shrinkage, weights)
        self._n_features_out = run(self._steps, X[:1]).shape[1]
        return training


class WhitenedDistance(BaseWhitenedDistance):
    """The cosine between feature rows, after whitening them within classes.

    Directions in which one class varies count for less, and those in which classes differ count
    for more. Without ``y``, small clusters stand in for the classes. It learns from at most 1,500
    rows, of any width.

    Parameters
    ----------
    shrinkage : float or "auto", default="auto"
        Scales the ridge that is added to the within-class covariance. More of it whitens less.
        ``"auto"`` is 1, unless 0.1 or 0.01 is clearly better on held-out classes.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.

    Attributes
    ----------
    shrinkage_ : float
        The shrinkage in use.
    threshold_ : float
        The largest distance that is called the same category.

    Examples
    --------
    The first feature varies widely within each class, so it is all but ignored.

    >>> import numpy as np
    >>> from sklearn_semvis import DirectDistance, WhitenedDistance
    >>> rng, y = np.random.default_rng(0), np.arange(400) // 10
    >>> X = rng.normal(size=(40, 8))[y] + rng.normal(size=(400, 8)) * ([5] + [0.3] * 7)
    >>> for model in DirectDistance(), WhitenedDistance():
    ...     print(round(model.fit(X[:200], y[:200]).score(X[200:], y[200:]), 2))
    0.72
    0.99
    """

    def __init__(
        self,
        shrinkage: float | str = "auto",
        *,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shrinkage = shrinkage
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs

    def _fit_steps(self, X: np.ndarray, y: Target | None) -> "_TrainingSet":
        check_number(self.shrinkage, "shrinkage", 1e-6, also=["auto"])
        shrinkages = _SHRINKAGES if isinstance(self.shrinkage, str) else [self.shrinkage]
        return self._learn(*training_sample(X, y), [X.shape[1]], [[1]], shrinkages)


class DeepDistance(BaseWhitenedDistance):
    """The most accurate distance: DINOv2's layers, whitened and weighted for your images.

    It takes images, and fits with or without ``y``, on at most 1,500 of them. ``transform`` gives
    rows to compare by cosine, of 768 values with the default model. That is downloaded at first use
    (88 MB), and is no part of a pickle. In place of images, it also takes the rows of
    :meth:`descriptor`.

    Parameters
    ----------
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads. By default the network takes as many as BLAS does, usually one a core.
    model : str or path-like, or a list of them, default="facebook/dinov2-small"
        A DINOv2, a SigLIP or one of timm's plain ViTs: its name on the Hugging Face hub, or a
        folder. Of several, ``fit`` learns how much each counts. After ``fit``, it may be set to
        another place that holds the same weights.
    n_patches : int, default=176
        The most patches of an image that DINOv2 sees, from 36 to 1,024. Fewer are faster and less
        accurate.
    device : str, optional
        A PyTorch device. By default a GPU where PyTorch finds one, and otherwise ONNX Runtime.
    precision : {"int8", "float16", "float32"}, optional
        By default int8 on ONNX Runtime, float16 on a GPU where the rows agree, or else float32.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (7 * n_networks,)
        The share of each of :class:`~sklearn_semvis.descriptors.LayerTransformer`'s blocks, network
        by network.
    checksum_, revision_, precision_ : str, or a list for a list of networks
        The checksum of the network's weights, their commit on the hub (None for a folder), and its
        precision. The model keeps to them, and refuses other weights.
    threshold_ : float
        The largest distance that is called the same category.

    Examples
    --------
    >>> from sklearn_semvis import DeepDistance, datasets
    >>> mine = datasets.load_image_folder("photos")  # doctest: +SKIP
    >>> model = DeepDistance().fit(mine.images, mine.target)  # doctest: +SKIP
    >>> model.predict_pairs(["a.jpg"], ["b.jpg"])  # doctest: +SKIP
    array([ True])
    """

    _block_rows = 4096  # Fewer at a time would starve a GPU.

    def __init__(
        self,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
        *,
        model: Model | Sequence[Model] = "facebook/dinov2-small",
        n_patches: int = 176,
        device: str | None = None,
        precision: str | None = None,
        image_shape: Sequence[int] | None = None,
        verbose: bool = False,
    ) -> None:
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs
        self.model = model
        self.n_patches = n_patches
        self.device = device
        self.precision = precision
        self.image_shape = image_shape
        self.verbose = verbose

    def descriptor(self) -> LayerTransformer | FusedTransformer:
        """The transformer that gives this distance's rows before whitening, and patch tokens."""
        return self._joined(self._parts())

    def _parts(self) -> list[LayerTransformer]:
        """A transformer for each network. Once fitted, they keep their weights and precision."""
        networks = zip(self._models(), getattr(self, "_networks", self._new_parts()), strict=True)
        return [with_options(network, model=model) for model, network in networks]

    def _new_parts(self) -> list[LayerTransformer]:
        return [
            LayerTransformer(
                model, n_patches=self.n_patches, device=self.device, precision=self.precision
            )
            for model in self._models()
        ]

    def _models(self) -> list[Any]:
        models = list(self.model) if isinstance(self.model, list | tuple) else [self.model]
        if not models:
            raise ValueError("model is an empty list. Give at least one network.")
        return models

    def _joined(self, parts: list[LayerTransformer]) -> LayerTransformer | FusedTransformer:
        joined = FusedTransformer(parts) if len(parts) > 1 else parts[0]
        return with_options(joined, device=self.device, n_jobs=self.n_jobs)

    def _fit_steps(self, X: np.ndarray, y: Target | None) -> "_TrainingSet":
        networks = [network.pinned() for network in self._new_parts()]
        sizes = [size for network in networks for size in network.block_sizes()]
        priors = [network.block_weights() for network in networks]
        X, labels = training_sample(X, y)
        max_columns = max(_MAX_COLUMNS, 2 * max(sizes))  # A wider model needs room for its layers.
        rows = self._features(X, networks)
        training = self._learn(rows, labels, sizes, priors, [1.0], max_columns, X)
        records = [(each.checksum_, each.revision_, each.precision_) for each in networks]
        is_list = isinstance(self.model, list | tuple)
        recorded: Any = map(list, zip(*records, strict=True)) if is_list else records[0]
        self._networks, (self.checksum_, self.revision_, self.precision_) = networks, recorded
        return training

    def _extractor(self) -> LayerTransformer | FusedTransformer:
        return self.descriptor()

    def _features(self, X: np.ndarray, parts: list[LayerTransformer] | None = None) -> np.ndarray:
        parts = parts or self._parts()
        if isinstance(X, ImageArray):
            return np.asarray(with_options(self._joined(parts), verbose=self.verbose).transform(X))
        if X.shape[1] != (width := sum(sum(part.block_sizes()) for part in parts)):
            raise ValueError(
                f"DeepDistance takes images, or the {width} features of its descriptor(), but X "
                f"has {X.shape[1]} features. For flattened images, set image_shape. For features "
                "of your own, use WhitenedDistance."
            )
        return X

    @one_blas_thread()  # Or its idle threads would slow the network on the next images.
    def _run_block(self, steps: list[Step], features: np.ndarray) -> Matrix:
        return run(steps, features)

    def _validate(self, X: Samples, *, reset: bool) -> np.ndarray:
        shape = self.image_shape
        return validate_input(self, X, reset=reset, image_shape=shape, dtype=np.float32, order="C")

    def _content(self) -> object:
        return estimator_state(self), [part.checksum() for part in self._parts()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class _TrainingSet:
    """Rows and their classes, or else clusters, and the steps that any part of them teaches."""

    def __init__(
        self,
        X: np.ndarray,
        sizes: list[int],
        codes: np.ndarray,
        labels: Labels | None,
        max_columns: int | None,
    ) -> None:
        self.X, self.sizes, self.codes, self.labels = X, sizes, codes, labels
        self.max_columns, self.rounds = max_columns, [] if labels is None else class_folds(labels)
        self._whitenings: dict[tuple[bytes, float], list[list[Step]]] = {}

    def whitenings(self, train: np.ndarray, shrinkage: float) -> list[list[Step]]:
        """The steps for each block. They are kept, since a fold may serve more than once."""
        if (key := (train.tobytes(), shrinkage)) not in self._whitenings:
            codes = np.unique(self.codes[train], return_inverse=True)[1]
            self._whitenings[key] = [
                _block_steps(block, codes, shrinkage, are_classes=self.labels is not None)
                for block in split(self.X[train], self.sizes)
            ]
        return self._whitenings[key]

    def whitened(self, rows: np.ndarray, train: np.ndarray, shrinkage: float) -> list[np.ndarray]:
        """Each block of ``rows`` as unit rows, whitened as ``train`` teaches."""
        return list(map(run, self.whitenings(train, shrinkage), split(self.X[rows], self.sizes)))

    def steps(self, train: np.ndarray, shrinkage: float, weights: np.ndarray) -> list[Step]:
        """Whiten each block, reduce it, and give it its weight as squared length."""
        branches = self.whitenings(train, shrinkage)
        if self.max_columns is not None and sum(self.sizes) > self.max_columns:
            blocks = self.whitened(train, train, shrinkage)
            axes = _principal_axes(blocks, weights, self.max_columns)
            branches = [[*b, step("project", axes=a)] for b, a in zip(branches, axes, strict=True)]
        return [weighted_blocks(self.sizes, branches, weights), step("unit")]

    @one_blas_thread()
    def held_out_pairs(
        self, folds: list[Fold], shrinkage: float, weights: np.ndarray
    ) -> LabelledPairs:
        assert self.labels is not None
        models = (PlainDistance(self.steps(a, shrinkage, weights), COSINE).embed for a, _ in folds)
        return held_out_pairs(self.X, self.labels, folds, models)


def split(X: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Consecutive blocks of columns."""
    return np.split(X, np.cumsum(sizes)[:-1], axis=-1)


def weighted_blocks(
    sizes: Sequence[int], branches: Sequence[list[Step]], weights: Iterable[float]
) -> Step:
    """Joins the unit rows that the branches give, so that their cosines have these weights."""
    scales = (step("multiply", values=float(weight) ** 0.5) for weight in weights)
    return by_block(sizes, [[*b, scale] for b, scale in zip(branches, scales, strict=True)])


def whitening_factor(variances: np.ndarray, axes: np.ndarray, ridge: float) -> np.ndarray:
    """The matrix ``D``, from eigenvalues of the within-class covariance and their vectors."""
    removed = 1 - np.sqrt(ridge / (ridge + variances))
    return np.ascontiguousarray((axes * np.sqrt(removed)).T, np.float32)


def learn_whitening(X: np.ndarray, codes: np.ndarray, shrinkage: float, max_rank: int) -> Step:
    """The step that whitens centred rows within their classes.

    The ridge is ``shrinkage`` times one row's mean squared residual, and the scatter is summed
    over the rows. So the more rows there are, the stronger the whitening is.
    """
    rows = unit_rows(X)
    residuals = rows - class_means(rows, codes)[codes]
    ridge = shrinkage * float(np.vdot(residuals, residuals)) / len(X)
    factor = whitening_factor(*leading_axes(residuals.T, max_rank), ridge)
    return step("stretch", axes=factor, gain=-1)


def _block_steps(
    X: np.ndarray, codes: np.ndarray, shrinkage: float, are_classes: bool
) -> list[Step]:
    """Centre one block, whiten it within classes, and stretch it between them."""
    steps = [step("add", values=-_shrunk_mean(X)), step("unit")]
    rows, n_free = run(steps, X).astype(np.float32), max(1, len(X) - codes.max() - 1)
    ridge = shrinkage * len(X) * (_RIDGE / X.shape[1] + _RIDGE_ROWS / n_free)
    steps.append(learn_whitening(rows, codes, ridge, _MAX_WITHIN_RANK))
    if are_classes:  # Directions between clusters are only the principal ones, and gain nothing.
        steps.append(step("stretch", axes=_between_factor(run(steps[-1:], rows), codes), gain=1))
    return [*steps, step("unit")]


def _principal_axes(
    blocks: list[np.ndarray], weights: np.ndarray, n_columns: int
) -> list[np.ndarray]:
    """Each block's part of the principal axes that carry the most weighted variance."""
    variances, axes = [], []
    for block, weight in zip(blocks, weights, strict=True):
        values, vectors = np.linalg.eigh((block.T @ block).astype(np.float64))
        variances.append(weight * (values[::-1] + _PRIOR_ROWS / len(values)))
        axes.append(vectors.T[::-1])
    owners = np.arange(len(axes)).repeat(list(map(len, axes)))
    best = np.argsort(-np.hstack(variances), kind="stable")[:n_columns]
    counts = np.bincount(owners[best], minlength=len(axes))
    return [a[:count].astype(np.float32, "C") for a, count in zip(axes, counts, strict=True)]


def _trust(n_rows: int) -> float:
    """From 0 to 1. Centred on their own mean, any two rows would be opposites."""
    return 1 - np.exp(-((n_rows / _FEW_ROWS) ** 2))


def _shrunk_mean(X: np.ndarray) -> np.ndarray:
    """The mean, drawn to zero as far as it is short beside the rows' spread about it.

    A short mean says more about the classes at hand than about new ones.
    """
    mean = X.mean(axis=0, dtype=np.float64)
    length, variance = mean @ mean, X.var(axis=0, dtype=np.float64).sum()
    share = _trust(len(X)) * length / (length + _MEAN_SHRINKAGE * variance or 1)
    return (share * mean).astype(X.dtype)


def _between_factor(X: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``E``, such that ``I + EᵀE`` stretches the directions in which the class means differ."""
    means = class_means(X, codes)
    within = float(np.mean((X - means[codes]) ** 2))
    scatter, axes = leading_axes((means - means.mean(axis=0)).T, _MAX_BETWEEN_RANK)
    shares = scatter / (scatter + _HALF_GAIN_RATIO * within * len(means))
    gain = _BETWEEN_GAIN * (len(X) - len(means)) / (len(X) - len(means) + _FEW_FREE_ROWS)
    return (axes * np.sqrt(np.sqrt(1 + gain * shares) - 1)).T.astype(np.float32)


def _clusters(blocks: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Small clusters by Ward's method, to stand in for classes."""
    n_rows = len(blocks[0])
    if n_rows < 2 * _ROWS_PER_CLUSTER:
        return np.arange(n_rows)
    centred = (unit_rows(block - block.mean(axis=0)) for block in blocks)
    cosines = sum(weight * rows @ rows.T for rows, weight in zip(centred, weights, strict=True))
    distances = np.sqrt(np.maximum(1 - squareform(cosines, checks=False), 0))
    return ward_clusters(distances, [n_rows // _ROWS_PER_CLUSTER])[0]


def trusted_weights(blocks: Sequence[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """The prior, lowered for each block as far as it disagrees with the first about neighbours.

    Texture and colour help where they follow the subject, as on drawings or groceries. Where they
    follow the background, as on birds, they disagree with the class token and only add noise.
    """

    def cosines(block: np.ndarray) -> np.ndarray:
        rows = unit_rows(block - block.mean(axis=0))
        return rows @ rows.T - 3 * np.eye(len(rows), dtype=rows.dtype)  # Not its own neighbour.

    if len(blocks) == 1:
        return np.ones(1)
    nearest = np.argsort(-cosines(blocks[0]), axis=1, kind="stable")[:, :_N_NEIGHBOURS]
    ranks = np.zeros(len(blocks))
    for index, matrix in enumerate(map(cosines, blocks[1:]), start=1):
        theirs = np.take_along_axis(matrix, nearest, axis=1)
        ranks[index] = np.mean([np.mean(matrix > column[:, None]) for column in theirs.T])
    weights = prior * np.exp(-((ranks / _TOLERATED_RANK) ** 2))
    return weights / weights.sum()


def fitted_weights(
    folds: Iterable[tuple[Sequence[np.ndarray], np.ndarray]], start: np.ndarray
) -> np.ndarray:
    """The weights under which each positive pair best outscores its image's negative pairs.

    A fold holds the unit rows of each block, and their classes. This is a soft nearest-neighbour
    loss with one term for each positive pair (Sohn, 2016), which is convex in the weights.
    """
    problems = []
    for blocks, codes in folds:
        same = codes[:, None] == codes
        positive = same & ~np.eye(len(codes), dtype=bool)
        anchors = positive.any(axis=1)
        cosines = np.stack([block[anchors] @ block.T for block in blocks]) / _TEMPERATURE
        rows, columns = np.nonzero(positive[anchors])
        problems.append((cosines, ~same[anchors], rows, columns, 1 / np.bincount(rows)[rows]))
    n_anchors = sum(len(negative) for _, negative, *_ in problems)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = 0.0, np.zeros(len(weights))
        for cosines, negative, rows, columns, shares in problems:
            logits = np.tensordot(weights.astype(np.float32), cosines, 1)
            highest = logits.max(axis=1, where=negative, initial=-np.inf, keepdims=True)
            # The floor keeps out subnormal numbers, which are slow.
            odds = np.exp(np.clip(logits - highest, -50, 0)) * negative
            totals = odds.sum(axis=1)
            margins = (highest[:, 0] + np.log(totals))[rows] - logits[rows, columns]
            loss += shares @ np.logaddexp(0, margins)
            errors = shares * expit(margins)
            odds *= (np.bincount(rows, errors) / totals)[:, None]
            odds[rows, columns] = -errors
            gradient += cosines.reshape(len(weights), -1) @ odds.ravel()
        return loss / n_anchors, gradient / n_anchors

    bounds, options = [(0, 2)] * len(start), {"maxiter": 60, "ftol": 1e-6}
    weights = minimize(loss_and_gradient, start / 2, jac=True, bounds=bounds, options=options).x
    return weights / weights.sum() if weights.any() else start

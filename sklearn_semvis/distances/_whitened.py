"""Within-class whitening (Hatch et al., 2006), and the distances that take the cosine after it.

With ``W`` the within-class covariance, rows are multiplied by ``(I + W / ridge) ** -0.5``. That
matrix is ``I - DᵀD``, where ``D`` has a row for each leading eigenvector of ``W``, so that it suits
wide rows. Rows may consist of blocks of columns: the layers of one network, or of several. Each
block is whitened by itself, and gets a weight.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.linear_model import LinearRegression
from sklearn.utils import Tags

from .._utils import (
    check_number,
    class_means,
    estimator_state,
    leading_axes,
    one_blas_thread,
    sample_rows,
    unit_rows,
    with_options,
)
from ..descriptors import FusedTransformer, LayerTransformer
from ..images import ImageArray, Samples, validate_input
from ..metrics import pair_auc
from ..model_selection import Fold, Labels, Target, class_folds, count_classes
from ..networks import Model
from ._base import BaseDistance
from ._calibration import (
    Calibration,
    Embed,
    LabelledPairs,
    from_unlabelled,
    has_enough_unlabelled,
    held_out_pairs,
)
from ._leaks import training_sample, without_copies, without_copies_or_outliers
from ._plain import COSINE, Matrix, PlainDistance, Step, by_block, run, step

# These bound the size of a model and of its rows, and the time of a fit.
_MAX_RANK, _N_COMPONENTS, _MAX_COMPONENT_ROWS, _MAX_PAIRS = 96, 384, 768, 50_000
_SHRINKAGES = 1.0, 0.1, 0.01
_CLEAR_GAIN = 0.85  # A lower shrinkage must cut the held-out error to this share, or it is chance.
_FEW_ROWS = 10  # Centred on their own mean, two rows would be opposites. So few are hardly moved.

# The script whitening_constants.py tries other values of these, on four of the seven sets.
_MEAN_SHRINKAGE = 0.3
_N_NEIGHBOURS, _N_ROUNDS = 7, 3
_NEAR, _NEIGHBOUR_POWER = 0.6, 4  # A neighbour counts fully from this share of the best cosine.
_SHRINKAGE_PER_MISSING = 1.5  # For each neighbour that the median row lacks.
_CROWD = 0.25  # A row counts less in the mean if it is like more than this share of all rows.
_LEAST_SHARE = 0.4  # It keeps this much weight, since those rows may be many classes of one kind.
_POOLED_PRIOR = 3  # A network's pooled output starts with the weight of so many other blocks.
_AGREEMENT_POWER, _TRANSITIVITY_POWER = 3, 8
_BETWEEN_GAIN = 0.5
_PRIOR_CLASSES = 6  # What labels teach about other classes counts by half with so many.


class BaseWhitenedDistance(ClassNamePrefixFeaturesOutMixin, BaseDistance):
    """What the two whitened distances share. Their `_fit_steps` gives what `_learn` returns."""

    metric_ = "cosine"
    _takes_pairs = _open_set = True

    def _fit(self, X: np.ndarray, y: Target | None) -> LabelledPairs | Calibration | None:
        training: Any = self._fit_steps(X, y)
        if has_enough_unlabelled(X, y):
            fitted_on = partial(training.model, shrinkage=self.shrinkage_, weights=self.weights_)
            embed = PlainDistance(self._steps, COSINE).embed
            return from_unlabelled(training.X, embed, self.false_positive_rate, fitted_on)
        folds = list(chain(*training.rounds))
        return training.held_out_pairs(folds, self.shrinkage_, self.weights_) if folds else None

    @one_blas_thread()  # These matrices are small, and on a busy machine threads stall each other.
    def _learn(
        self,
        X: np.ndarray,
        labels: Labels | None,
        networks: list[list[int]],
        shrinkages: Sequence[float],
        images: np.ndarray | None = None,
    ) -> "_TrainingSet":
        """Fit to rows that hold blocks of these sizes, for each of the ``networks``."""
        if labels is not None and labels.counts()[0]:
            X, labels = without_copies_or_outliers(X, labels, self.n_jobs, images)
        elif labels is None:  # A row's copies would pass for its class.
            X = without_copies(X, self.n_jobs, images)
        training = _TrainingSet(X, networks, labels)
        weights = training.weights()

        shrinkage, folds = shrinkages[0], training.rounds[0] if training.rounds else []
        if folds and len(shrinkages) > 1:
            tried = (training.held_out_pairs(folds, value, weights) for value in shrinkages)
            errors = np.array([1 - pair_auc(pairs.same, pairs.distances) for pairs in tried])
            shrinkage = shrinkages[int(np.argmin(errors / _CLEAR_GAIN ** np.arange(len(errors))))]

        self.shrinkage_, self.weights_ = shrinkage, weights
        self._steps = training.steps(np.arange(len(X)), shrinkage, weights)
        self._n_features_out = run(self._steps, X[:1]).shape[1]
        return training


class WhitenedDistance(BaseWhitenedDistance):
    """The cosine between feature rows, after whitening them within classes.

    Directions in which one class varies count for less, and those in which classes differ count
    for more. Without ``y``, each row's nearest neighbours stand in for its class. It learns from at
    most 1,500 rows, of any width.

    Parameters
    ----------
    shrinkage : float or "auto", default="auto"
        Scales the ridge that is added to the within-class covariance. More of it whitens less.
        ``"auto"`` is 1, unless 0.1 or 0.01 is clearly better on held-out classes.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point, or without labels accepts a tenth.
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
        return self._learn(*training_sample(X, y), [[X.shape[1]]], shrinkages)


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
        threshold is the equal-error point, or without labels accepts a tenth.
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
        models, networks = self._models(), getattr(self, "_networks", self._new_parts())
        if len(models) != len(networks):
            raise ValueError("model has another number of networks than at fit. Fit it again.")
        return [with_options(a, model=b) for a, b in zip(networks, models, strict=True)]

    def _new_parts(self) -> list[LayerTransformer]:
        first = LayerTransformer(
            n_patches=self.n_patches, skip_ground=True, device=self.device, precision=self.precision
        )
        return [with_options(first, model=model) for model in self._models()]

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
        X, labels = training_sample(X, y)
        sizes = [network.block_sizes() for network in networks]
        training = self._learn(self._features(X, networks), labels, sizes, [1.0], X)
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
    """Rows and any labels, and the weights and the steps that they teach."""

    def __init__(self, X: np.ndarray, networks: list[list[int]], labels: Labels | None) -> None:
        self.X, self.networks, self.sizes = X, networks, list(chain(*networks))
        self.has_singletons = labels is not None and not labels.counts()[0]
        self.labels = None if self.has_singletons else labels
        self.rounds = [] if self.labels is None else class_folds(self.labels)

    def weights(self) -> np.ndarray:
        """The share of each block in the cosine."""
        if len(self.sizes) == 1:
            return np.ones(1)
        cosines = np.empty((len(self.sizes), len(self.X), len(self.X)), np.float32)
        for block, matrix in zip(split(self.X, self.sizes), cosines, strict=True):
            rows = run(_centring(block, len(block)), block).astype(np.float32)
            np.matmul(rows, rows.T, out=matrix)
        networks = np.split(cosines, np.cumsum(list(map(len, self.networks)))[:-1])
        weights = unlabelled_weights(networks, [sizes[0] for sizes in self.networks])
        if self.labels is None or not all(self.labels.counts()):
            return weights
        trust = _trust(self.labels)
        weights = (1 - trust) * weights + trust * fitted_weights(cosines, self.labels)
        return weights / weights.sum()

    def steps(self, train: np.ndarray, shrinkage: float, weights: np.ndarray) -> list[Step]:
        """The steps that the rows ``train`` teach."""
        X, labels = self.X[train], self.labels and self.labels.subset(train)
        # A large class must not become the origin, from which all others would look alike.
        if labels is not None:
            shares = 1 / np.bincount(labels.codes)[labels.codes]
        else:
            shares = None if self.has_singletons else _unlabelled_shares(X[:, : self.sizes[0]])
        centrings = [_centring(block, len(self.X), shares) for block in split(X, self.sizes)]
        rows = run([by_block(self.sizes, centrings)], X).astype(np.float32)

        def whitening(means: np.ndarray, n_free: int, shrinkage: float) -> list[Step]:
            blocks = zip(centrings, split(rows - means, self.sizes), strict=True)
            branches = [[*c, _whitening(b, n_free, shrinkage), step("unit")] for c, b in blocks]
            return [weighted_blocks(self.sizes, branches, weights)]

        if labels is not None or self.has_singletons:
            # Classes of one image show nothing of how a class varies. They are whitened as one
            # class, which tells the most alike of them apart.
            codes = np.zeros(len(X), int) if labels is None else labels.codes
            steps = whitening(class_means(rows, codes)[codes], len(X) - codes.max() - 1, shrinkage)
        else:
            # Each round finds truer neighbours. The first may be chosen by what varies most within
            # classes, so the early rounds leave some of their mean in the residual, to be damped.
            steps = [weighted_blocks(self.sizes, centrings, weights)]
            for share in np.arange(1, _N_ROUNDS + 1, dtype=np.float32) / _N_ROUNDS:
                likely = _likely_class(run(steps, X))
                steps = whitening(share * likely @ rows, len(X), shrinkage * _caution(likely))
        rows = run(steps, X)
        if len(self.sizes) > 1:
            steps.append(_reduction(rows, self.networks))
        if labels is not None:
            steps.append(_stretch_between(run(steps[1:], rows), labels))
        return [*steps, step("unit")]

    @one_blas_thread()
    def model(self, train: np.ndarray, shrinkage: float, weights: np.ndarray) -> Embed:
        return PlainDistance(self.steps(train, shrinkage, weights), COSINE).embed

    @one_blas_thread()
    def held_out_pairs(
        self, folds: list[Fold], shrinkage: float, weights: np.ndarray
    ) -> LabelledPairs:
        assert self.labels is not None
        models = (self.model(train, shrinkage, weights) for train, _ in folds)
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


def _whitening(residuals: np.ndarray, n_free: int, shrinkage: float) -> Step:
    """The same from residuals. The ridge is the mean eigenvalue, and more if there are few rows."""
    ridge = float(np.vdot(residuals, residuals)) * (1 / residuals.shape[1] + 1 / max(n_free, 1)) / 2
    factor = whitening_factor(*leading_axes(residuals.T, _MAX_RANK), shrinkage * ridge)
    return step("stretch", axes=factor, gain=-1)


def _neighbourhoods(cosines: np.ndarray) -> np.ndarray:
    """Each row and its nearest neighbours, in any order."""
    size = min(1 + _N_NEIGHBOURS, len(cosines))
    return np.argpartition(cosines, -size, axis=1)[:, -size:]


def _likely_class(whitened: np.ndarray) -> csr_array:
    """For each row, the weights in its class's mean. They sum to one.

    A neighbour counts less if its cosine is far below the nearest one's, since a small class has
    fewer members than a row has neighbours.
    """
    nearest = _neighbourhoods(cosines := whitened @ whitened.T)
    found = np.take_along_axis(cosines, nearest, axis=1).clip(1e-6)
    best = np.sort(found, axis=1)[:, -2:].min(axis=1, keepdims=True)
    weights = np.minimum(found / (_NEAR * best), 1).astype(np.float32) ** _NEIGHBOUR_POWER
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(nearest) + 1) * nearest.shape[1]
    return csr_array((weights.ravel(), nearest.ravel(), starts), cosines.shape)


def _caution(likely: csr_array) -> float:
    """A factor on the shrinkage, which grows with the neighbours that the rows seem to lack.

    Where classes are small, residuals also hold what tells them apart, which must not be whitened.
    """
    effective_sizes = 1 / likely.power(2).sum(axis=1)
    return 1 + _SHRINKAGE_PER_MISSING * float(np.median(np.diff(likely.indptr) - effective_sizes))


def _unlabelled_shares(X: np.ndarray) -> np.ndarray:
    """The rows' shares in the mean. They are equal unless a crowd of like rows would decide it.

    Two rows are alike if their cosine is nearer to that of neighbours than to that of strangers.
    """
    rows = unit_rows(X).astype(np.float32)
    cosines = rows @ rows.T
    sample = np.sort(cosines[sample_rows(len(X), 100)], axis=1)
    limit = (np.median(sample[:, -min(3, len(X))]) + np.quantile(sample, 0.1)) / 2
    sizes = np.sum(cosines > limit, axis=1).clip(1)
    shares = np.clip(_CROWD * len(X) / sizes, _LEAST_SHARE, 1)
    return np.where(sizes > 1, shares, shares.min())  # A stray must not gain by it.


def _trust(labels: Labels) -> float:
    """From 0 to 1: how far what tells these classes apart will do so for others."""
    return count_classes(labels) / (count_classes(labels) + _PRIOR_CLASSES)


def _stretch_between(rows: np.ndarray, labels: Labels) -> Step:
    """The step that lengthens the directions in which the class means differ."""
    means = class_means(rows, labels.codes)
    axes = leading_axes((means - means.mean(axis=0)).T, _MAX_RANK)[1].T.astype(np.float32, "C")
    return step("stretch", axes=axes, gain=_BETWEEN_GAIN * _trust(labels))


def _centring(X: np.ndarray, n_rows: int, shares: np.ndarray | None = None) -> list[Step]:
    """To unit rows about the mean, in which the rows have these ``shares``.

    The mean is drawn to zero as far as it is short beside the spread, since a short one says more
    about the classes at hand than about new ones. It is also shrunk if the whole fit has few rows.
    A fold goes by the same ``n_rows``, or its distances would have another scale.
    """
    mean = X.mean(axis=0, dtype=np.float64) if shares is None else shares @ X / shares.sum()
    length, variance = mean @ mean, np.average(np.square(X - mean).sum(axis=1), weights=shares)
    share = length / (length + _MEAN_SHRINKAGE * variance or 1)
    share *= 1 - np.exp(-((n_rows / _FEW_ROWS) ** 2))
    return [step("add", values=(-share * mean).astype(X.dtype)), step("unit")]


def _reduction(X: np.ndarray, networks: list[list[int]]) -> Step:
    """Keeps each network's pooled output whole, and the principal components of the rest."""
    is_pooled = np.hstack([np.arange(sum(sizes)) < sizes[0] for sizes in networks])
    pooled, rest = np.flatnonzero(is_pooled), np.flatnonzero(~is_pooled)
    sample = X[sample_rows(len(X), _MAX_COMPONENT_ROWS)]
    axes = leading_axes(sample[:, rest].T, _N_COMPONENTS)[1].T.astype(np.float32, "C")
    components = [
        step("gather", columns=rest),
        step("project", axes=axes),
        step("scatter", columns=np.arange(len(axes)), n_columns=_N_COMPONENTS),  # Always as wide.
    ]
    return step("join", branches=[[step("gather", columns=pooled)], components])


def unlabelled_weights(networks: Sequence[np.ndarray], widths: Sequence[int]) -> np.ndarray:
    """The blocks' weights, from their matrices of cosines, of which each network has a stack.

    A block counts as far as it agrees with its network's pooled output. Texture and colour do where
    they follow the subject, as on drawings, but not where they follow the background, as on birds.
    A network counts by its width, and by how clearly it sorts these images into groups.
    """
    weights = []
    for cosines, width in zip(networks, widths, strict=True):
        is_pair = np.tri(cosines.shape[1], k=-1, dtype=bool)
        pairs = np.array([matrix[is_pair] for matrix in cosines])
        pairs = unit_rows(pairs - pairs.sum(axis=1, keepdims=True) / max(pairs.shape[1], 1))
        shares = np.r_[_POOLED_PRIOR, (pairs[1:] @ pairs[0]).clip(0) ** _AGREEMENT_POWER]
        clarity = _transitivity(np.tensordot(shares.astype(np.float32), cosines, 1))
        weights.append(shares / shares.sum() * width * clarity**_TRANSITIVITY_POWER)
    return np.hstack(weights) / np.hstack(weights).sum()


def _transitivity(cosines: np.ndarray) -> float:
    """The share of the neighbours of a row's neighbours that are also its own, or itself."""
    nearest = _neighbourhoods(cosines)
    return float((nearest[nearest][..., None] == nearest[:, None, None]).any(axis=3).mean())


def fitted_weights(cosines: np.ndarray, labels: Labels) -> np.ndarray:
    """Fisher's discriminant of positive and negative pairs, by the blocks' ``cosines``.

    It is a least-squares fit in which both kinds count alike, here with no negative weight.
    """
    pairs = labels.pairs(_MAX_PAIRS, np.random.default_rng(0))
    balance = 1 / np.bincount(pairs.same)[pairs.same.astype(int)]
    X = cosines[:, pairs.left, pairs.right].T.astype(np.float64)
    weights = LinearRegression(positive=True).fit(X, pairs.same, balance).coef_
    return np.asarray(weights / (weights.sum() or 1))

"""The ImageNet distance of Deselaers and Ferrari (section 5.1)."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._utils import check_input_features, row_blocks, sample_for_pairs
from ..descriptors import GISTTransformer, describe
from ..images import UnreadableImageError, are_images, image_array
from ..metrics import all_pairs
from ..pool import BackgroundPool
from ..pool._copies import MAX_COPIES, count_copies
from ..pool._extractors import thaw
from ..pool._remembered import remembered_neighbors
from ..taxonomy import MEASURES, Taxonomy
from ._base import MAX_THRESHOLD_IMAGES, BaseDistance, LabelledPairs
from ._explanation import Explanation, readable_names, sort_neighbors, weigh_categories
from ._histograms import Neighbors, category_histograms, suitable_n_neighbors
from ._labels import ClassLabels
from ._queries import flattened_shape, one_query, opened
from ._semantic_sum import SemanticSum


class ImageNetDistance(BaseDistance):
    """Compare two images by the categories of their nearest neighbours in a labelled pool.

    ``X`` holds images, or features from the pool's extractor. ``transform`` gives the category
    histograms: the number of an image's neighbours in each of ``pool_.classes``.

    Parameters
    ----------
    background : BackgroundPool, path of one, or None, default=None
        The pool. By default the training data is the pool, and ``fit`` needs ``y``.
    extractor : transformer or None, default=None
        Describes both the queries and the pool's images. By default it is the pool's own, or GIST
        if the training images are the pool. ``extractor__image_size`` and the like vary that.
    n_neighbors : int or "auto", default="auto"
        The paper's k. ``"auto"`` grows with the pool's size and number of categories, up to 400.
    method : str, default="histogram"
        ``"histogram"`` is χ² between the histograms (eq. 6). ``"jcn"``, or any other measure of
        :class:`Taxonomy`, sums the semantic distance over all pairs of neighbours (eq. 5), and is
        not zero from an image to itself.
    taxonomy : Taxonomy or None, default=None
        The hierarchy for a semantic ``method``; WordNet by default.
    mapping : mapping or None, default=None
        The concept of each pool label that is not one itself, or is ambiguous.
    projection : transformer or None, default=None
        Search in this transformer's output, by cosine. A :class:`PoolProjection` is given the pool.
    exclude_copies : bool, default=True
        Leave a query's own copies (up to 32: identical, rescaled, recompressed) out of its
        neighbours. When the training data is the pool, identical ones are always left out.
    algorithm : {"auto", "exact", "shortlist", "nndescent"}, default="auto"
        See :meth:`BackgroundPool.kneighbors`.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    pool_ : BackgroundPool
        The pool in use. Its ``extractor`` describes the queries.
    projection_ : transformer or None
        The fitted projection.
    n_neighbors_ : int
        The k in use.
    threshold_ : float
        The largest distance that is called the same category. It comes from the training pairs,
        or from the pool's own categories if there are none.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> data = sv.datasets.load_fashion_sample()
    >>> pool = sv.BackgroundPool.build(
    ...     data.background_images, data.background_target, extractor=sv.GISTTransformer()
    ... )
    >>> model = sv.ImageNetDistance(pool).fit(data.images)
    >>> model.score(data.images, data.target) > 0.95
    True
    """

    metric_ = "chi2"  # Between histograms. The pool has the metric between descriptors.

    def __init__(
        self,
        background: BackgroundPool | str | os.PathLike[str] | None = None,
        extractor: Any = None,
        n_neighbors: int | str = "auto",
        method: str = "histogram",
        *,
        taxonomy: Taxonomy | None = None,
        mapping: Mapping[Any, Any] | None = None,
        projection: Any = None,
        exclude_copies: bool = True,
        algorithm: str = "auto",
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.background = background
        self.extractor = extractor
        self.n_neighbors = n_neighbors
        self.method = method
        self.taxonomy = taxonomy
        self.mapping = mapping
        self.projection = projection
        self.exclude_copies = exclude_copies
        self.algorithm = algorithm
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a default or frozen extractor are set on an unfitted copy."""
        extractor = params.get("extractor", self.extractor)
        if any(name.startswith("extractor__") for name in params):
            if extractor is None:
                pool = params.get("background", self.background)
                extractor = GISTTransformer() if pool is None else opened(pool).extractor
            if extractor is None:
                raise ValueError("This pool has no extractor to vary. Set extractor first.")
            is_frozen = isinstance(extractor, FrozenEstimator)
            params["extractor"] = clone(thaw(extractor)) if is_frozen else extractor
        return super().set_params(**params)

    def transform(self, X: Any) -> np.ndarray:
        """The category histogram of each image. Each row sums to ``n_neighbors_``."""
        return self._rows(X).toarray()

    def explain(self, a: Any, b: Any) -> Explanation:
        """The categories and pool images that bring two images together or keep them apart.

        Parameters
        ----------
        a, b : one image or one row of features each
        """
        check_is_fitted(self)
        a, b = one_query(a), one_query(b)
        shape = flattened_shape([a, b], self.pool_, self.extractor)
        is_image = shape is not None or are_images([a, b])
        # Two rows of a DataFrame are Series, and their column names are not checked.
        pair = image_array([a, b], shape) if is_image else np.vstack([a, b])
        neighbors = self._neighbors(self._search_features(pair))
        histograms = category_histograms(self.pool_, neighbors, self.n_neighbors_)
        labels, names = self.pool_.classes.tolist(), readable_names(self.pool_, self._semantic)
        return Explanation(
            a,
            b,
            float(self._paired(histograms[[0]], histograms[[1]])[0]),
            self.operating_point_,
            *weigh_categories(labels, names, histograms, self._semantic, self.operating_point_),
            *sort_neighbors(self.pool_, names, neighbors),
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The pool's categories, which are the columns of ``transform``."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        return self.pool_.classes.astype(str).astype(object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.background is None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _validate(self, X: Any, *, reset: bool) -> Any:
        pool = None if self.background is None else opened(self.background if reset else self.pool_)
        shape = flattened_shape(X, pool, self.extractor)
        if shape is None and not are_images(X):
            return self._validate_features(X, reset=reset)
        return self._validate_images(X, shape, reset=reset)

    def _fit(self, X: Any, y: np.ndarray | None) -> None:
        if self.method != "histogram" and self.method not in MEASURES:
            raise ValueError(
                f"method must be 'histogram' or one of {', '.join(MEASURES)}; got {self.method!r}."
            )
        self.pool_ = self._described_pool(X, y)
        self.n_neighbors_ = self._checked_n_neighbors()
        self._semantic = None
        if self.method != "histogram":
            taxonomy = Taxonomy.wordnet() if self.taxonomy is None else self.taxonomy
            self._semantic = SemanticSum(self.pool_, self.method, taxonomy, self.mapping)
        self.projection_, self._searched = None, self.pool_
        if self.projection is not None:
            projection = clone(self.projection)
            if "background" in projection.get_params(deep=False):
                projection.set_params(background=self.pool_)
                if self.background is None:  # Every pool row is a copy of a training image.
                    projection.set_params(exclude_copies=False)
            self.projection_ = projection.fit(self._features(X), y)
            self._searched = self.pool_.map_features(self.projection_, metric="cosine")
        else:  # Input that does not suit the pool should fail here, not later.
            self._features(X[:1] if are_images(X) else X)

    def _described_pool(self, X: Any, y: np.ndarray | None) -> BackgroundPool:
        pool = self.background
        if pool is None:
            if not are_images(X):
                return BackgroundPool.from_features(X, y)
            extractor = GISTTransformer() if self.extractor is None else self.extractor
            pool = BackgroundPool.build(
                X, y, extractor=extractor, n_jobs=self.n_jobs, verbose=self.verbose
            )
            if pool.skipped:  # A build goes on without it, but a fit must not.
                raise UnreadableImageError(pool.skipped[0][1])
            return pool
        pool = opened(pool)
        if self.extractor is None:
            return pool
        return pool.with_extractor(self.extractor, n_jobs=self.n_jobs, verbose=self.verbose)

    def _checked_n_neighbors(self) -> int:
        k = self.n_neighbors
        if k == "auto":
            return suitable_n_neighbors(self.pool_)
        if not isinstance(k, Integral) or not 1 <= int(k) <= len(self.pool_):
            raise ValueError(
                "n_neighbors must be 'auto' or an integer from 1 to the pool's size "
                f"(n_samples = {len(self.pool_)}); got {k!r}."
            )
        return int(k)

    def _features(self, X: Any) -> np.ndarray:
        if not are_images(X):
            return self.pool_.check_features(X, check=self.background is not None)
        if self.pool_.extractor is None:
            raise ValueError(
                "X holds images, but this pool has no extractor to describe them with. Pass "
                "features like the pool's, or make the pool with BackgroundPool.build."
            )
        return describe(self.pool_.extractor, X, n_jobs=self.n_jobs, verbose=self.verbose)

    def _search_features(self, X: Any) -> np.ndarray:
        features = self._features(X)
        return features if self.projection_ is None else self.projection_.transform(features)

    def _neighbors(self, features: np.ndarray, *, in_pool: bool = False) -> Neighbors:
        distances, indices = remembered_neighbors(
            self._searched,
            features,
            self.n_neighbors_ + MAX_COPIES,
            algorithm=self.algorithm,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        first = np.zeros(len(distances), int)
        if self.exclude_copies or in_pool or self.background is None:
            identical = not self.exclude_copies
            first = count_copies(self._searched, distances, indices, identical=identical)
        first = np.minimum(first, distances.shape[1] - 1)  # Someone has to vote.
        place = np.arange(distances.shape[1]) - first[:, None]
        return Neighbors(distances, indices, (place >= 0) & (place < self.n_neighbors_))

    def _histograms(self, features: np.ndarray, *, in_pool: bool = False) -> sparse.csr_array:
        features, k = np.asarray(features), self.n_neighbors_
        blocks = [
            category_histograms(self.pool_, self._neighbors(features[block], in_pool=in_pool), k)
            for block in row_blocks(len(features), 256 * max(k, 400))
        ]
        return sparse.vstack(blocks, format="csr")

    def _embed(self, X: Any) -> sparse.csr_array:
        return self._histograms(self._search_features(X))

    def _pairwise(self, first: Any, second: Any = None) -> np.ndarray:
        if self._semantic is None:
            return super()._pairwise(first, second)
        return self._semantic.pairwise(first, second)

    def _paired(self, first: Any, second: Any) -> np.ndarray:
        if self._semantic is None:
            return super()._paired(first, second)
        return self._semantic.paired(first, second)

    def _threshold_pairs(self, X: Any, y: np.ndarray | None) -> LabelledPairs | None:
        if y is not None and all(ClassLabels(y).counts()):
            return super()._threshold_pairs(X, y)
        chosen = sample_for_pairs(self.pool_.codes, MAX_THRESHOLD_IMAGES)
        histograms = self._histograms(self._searched.take(chosen), in_pool=True)
        return all_pairs(self._pairwise(histograms), self.pool_.codes[chosen])

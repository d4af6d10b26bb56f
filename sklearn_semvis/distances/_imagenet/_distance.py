"""The estimator: from an image to a histogram of categories, by a pool or by a network."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from itertools import chain
from numbers import Number
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._utils import (
    check_choice,
    check_input_features,
    check_number,
    sample_for_pairs,
    sample_rows,
    unfreeze,
    with_options,
)
from ...copies import IDENTICAL, LIKELY
from ...images import (
    ImageArray,
    ImageLike,
    Samples,
    are_images,
    image_array,
    is_image,
    validate_input,
)
from ...model_selection import ClassLabels, PairLabels, Target, as_labels, class_folds
from ...taxonomy import MEASURES, Taxonomy, imagenet_categories
from .._background import (
    Background,
    BackgroundMixin,
    are_of_pool_categories,
    describe_queries,
    is_flattened,
)
from .._base import BaseDistance
from .._calibration import (
    MIN_IMAGES_TO_CENTRE,
    Calibration,
    LabelledPairs,
    PoolReference,
    has_enough_classes,
    held_out_pairs,
    measured_pairs,
)
from .._histograms import counted_neighbors, suitable_n_neighbors
from .._leaks import are_repeats, learned_copies
from .._likeliest import as_histograms, imagenet_distances
from .._plain import Comparison, Embedding, Matrix, PlainDistance, Step, dense, own_step, run, step
from ._classifier import ImageNetClassifier, pretrained_classifier
from ._explanation import Explanation, in_words, sort_neighbors, weigh_categories
from ._pretrained import adapted_distance, histogram_distance
from ._probabilities import (
    MAX_POOL_ROWS,
    adapted_steps,
    fit_classifier,
    probability_steps,
    score_steps,
)
from ._semantic_sum import SemanticSum

_POOL_PARAMETERS = "background", "extractor", "mapping", "projection"


class ImageNetDistance(BackgroundMixin, BaseDistance):
    """Compare two images by their histograms over many labelled categories.

    With ``classifier=ImageNetClassifier()``, a histogram holds the probabilities of the likeliest
    of ImageNet's 21,843 categories. No pool is needed, and ``y`` is optional. Otherwise it counts
    the categories of the image's nearest neighbours in a labelled pool, as in the paper.

    ``X`` holds images, or features from the pool's extractor or the classifier's ``descriptor()``.
    ``transform`` gives the histograms, which for ImageNet's categories are a sparse array. A row
    sums to ``n_neighbors_``, or with a ``classifier`` to one.

    Parameters
    ----------
    background : BackgroundPool, path of one, or None, default=None
        The pool. By default the training data is the pool, and ``fit`` needs ``y``.
    extractor : transformer or None, default=None
        Describes both the queries and the pool's images. By default it is the pool's own, or GIST
        if the training images are the pool. ``extractor__image_size`` and the like vary that.
    n_neighbors : int or "auto", default="auto"
        The paper's k. ``"auto"`` grows with the pool's size and number of categories, up to 400.
        Of an :class:`ImageNetClassifier`'s categories, k are kept: 400, or 100 for eq. 5.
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
    classifier : classifier or None, default=None
        Its probabilities take the place of neighbour counts. Any but an :class:`ImageNetClassifier`
        is cloned and fitted on the pool, on square roots if its features are histograms.
    adapt : bool, default=True
        Adapt a ``classifier``'s distance to the training images: see the notes.
    zero_diagonal : bool, default=False
        For a semantic ``method``, subtract half of each image's sum with itself. The distance is
        then zero from an image to itself, and its kernel is positive definite.
    held_out : images, features or None, default=None
        The ``classifier`` learns from no pool copy of these, nor of the training images.
    exclude_copies : bool, default=True
        Leave a query's own copies (up to 32: identical, rescaled, recompressed) out of its
        neighbours. When the training data is the pool, identical ones are always left out.
    algorithm : {"auto", "exact", "ivf", "shortlist", "nndescent"}, default="auto"
        See :meth:`BackgroundPool.kneighbors`.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point, or without labels accepts a tenth.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    pool_ : BackgroundPool
        The pool in use, unless there is an :class:`ImageNetClassifier`.
        Its ``extractor`` describes the queries.
    projection_ : transformer or None
        The fitted projection.
    classifier_ : classifier or None
        The fitted classifier.
    adapted_ : bool
        Whether the distance is adapted to the training images.
    histogram_share_ : float
        The share of the distance that the histograms make up.
    n_neighbors_ : int
        The k in use.
    threshold_ : float
        The largest distance that is called the same category. It comes from the training images,
        or from the pool's own categories if those are few and resemble the pool's.

    Notes
    -----
    ``n_neighbors="auto"`` grows with the fourth root of the pool's size, and is smaller with under
    200 categories. It is 10 for 2,700 images in 10 categories, and 100 for 20,000 in 200.

    A neighbour is a copy if its distance is at most 0.3 times both that of the neighbour nine
    places further on, and the median distance between two pool images of one category (or less, for
    a small category whose images are unusually alike). The factor is √0.3 for L1 and L2, which grow
    more slowly than χ² and cosine. Leaving an image out of a score or of learning takes clearer
    evidence: a factor of 0.2 for a copy in the pool, and 0.07 for one among your own images. With
    few features, where a neighbour is often near by chance, both are lower.

    With an :class:`ImageNetClassifier` and 20 or more training images, the ``"histogram"`` distance
    is adapted to ``s h + (1 - s) c``. Here ``h`` is the squared Hellinger distance between the
    histograms, which is a quarter to a half of χ², and ``c`` is the cosine distance between the
    network's layers, whitened as in :class:`DeepDistance`. The share ``s`` is chosen on held-out
    classes, or else is a quarter. The histograms themselves never change, and nor does eq. 5.

    Another ``classifier`` is fitted once in a process, on up to 200,000 pool rows. The training
    images are taken to be of the pool's own categories if their neighbours agree on a category
    about as well as those of pool images do. Otherwise a few categories would attract every image,
    so the scores are then centred and whitened on the training images.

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

    _open_set = True
    _pretrained: PlainDistance | None  # The whole distance, where there is no pool.
    classifier_: Any
    _semantic: Any  # The distances between categories, for eq. 5.

    def __init__(
        self,
        background: Background | None = None,
        extractor: BaseEstimator | None = None,
        n_neighbors: int | str = "auto",
        method: str = "histogram",
        *,
        taxonomy: Taxonomy | None = None,
        mapping: Mapping[Any, Hashable] | None = None,
        projection: BaseEstimator | None = None,
        classifier: BaseEstimator | None = None,
        adapt: bool = True,
        zero_diagonal: bool = False,
        held_out: Samples | None = None,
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
        self.classifier = classifier
        self.adapt = adapt
        self.zero_diagonal = zero_diagonal
        self.held_out = held_out
        self.exclude_copies = exclude_copies
        self.algorithm = algorithm
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def explain(self, a: ImageLike, b: ImageLike) -> Explanation:
        """Why two images are near or far: categories, and words or pool images.

        Parameters
        ----------
        a, b : one image or one row of features each
        """
        check_is_fitted(self)
        a, b = _one_query(a), _one_query(b)
        as_images = are_images([a, b]) or is_flattened([a, b], self._image_shape)
        # Two rows of a DataFrame are Series, and their column names are not checked.
        pair = image_array([a, b], self._image_shape) if as_images else np.vstack([a, b])
        features, point = self._features(pair), self.operating_point_
        both, histograms = self._embedding(features), sparse.csr_array(self._histograms(features))
        share = self.histogram_share_ if self._pretrained and self.adapted_ else None
        options = self._semantic, self.zero_diagonal, share, point
        votes = weigh_categories(self._categories().tolist(), histograms, *options)
        found = a, b, float(both[:1].paired(both[1:])[0]), point, *votes
        if self._pretrained:
            return Explanation(*found, [], [], [], **in_words(self.classifier_, features))
        search = self._counting()
        del search["operation"]
        queries = np.asarray(run(self._projecting(), features))
        neighbors = counted_neighbors(X=queries, n_jobs=self.n_jobs, **search)
        return Explanation(*found, **sort_neighbors(self.pool_, self._semantic, neighbors))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The categories, which are the columns of ``transform``."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        return self._categories().astype(str).astype(object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required &= not self._has_network
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "pool_"):
            self.pool_.pin()  # A saved model needs its pool, even if the images are gone by then.
        return super().__getstate__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copy = type(self).__new__(type(self))  # Not through __getstate__: a copy is not saved.
        copy.__setstate__(deepcopy(vars(self), memo))
        return copy

    @property
    def _has_network(self) -> bool:
        return isinstance(unfreeze(self.classifier), ImageNetClassifier)

    @property
    def _takes_pairs(self) -> bool:  # type: ignore[override]
        return self.background is not None or self._has_network

    @property
    def _steps(self) -> list[Step]:  # type: ignore[override]
        """They follow ``n_neighbors_``, so that a study can vary that without a new fit."""
        return (self._pretrained or self._plain(self._transform_steps())).steps

    def _fit(self, X: np.ndarray, y: Any) -> LabelledPairs | Calibration | None:
        if self.background is None and not self._has_network:
            distinct = ~are_repeats(X, ClassLabels(y), self.n_jobs)
            self._fit_steps(X[distinct], y[distinct])
            return self._held_out_pairs(self._features(X[distinct]), ClassLabels(y[distinct]))
        held_out = self._fit_steps(X, y)
        if self.classifier_ is not None:
            return held_out
        if has_enough_classes(y):
            return None  # Nothing was learned from these labels, so the training pairs serve.
        rows, labels = np.arange(len(self.pool_)), ClassLabels(self.pool_.codes)
        pairs = measured_pairs(rows, labels, self._embedding_in_pool)
        return pairs._replace(reference=PoolReference(self.pool_))

    def _adapt(self, X: np.ndarray, y: Target | None) -> LabelledPairs | Calibration | None:
        """Adapt the classifier's scores, unless the images are of the pool's own categories."""
        if self._leaked(X).mean() > 0.5:
            return Calibration(
                refusal="has no threshold, since its classifier learned from the training images. "
                "Fit it on other images than the pool's, or with background=None."
            )
        features, pool, classifier = self._features(X), self.pool_, self.classifier_
        if not self.adapt or are_of_pool_categories(pool, features, self.n_jobs):
            return None
        labels = None if y is None else as_labels(y)
        if labels is not None:
            distinct = np.flatnonzero(~are_repeats(X, labels, self.n_jobs))
            features, labels = features[distinct], labels.subset(distinct)
        folds = [] if labels is None else list(chain(*class_folds(labels)))
        if not folds and len(X) < MIN_IMAGES_TO_CENTRE:
            features = pool.take(sample_rows(len(pool), 500))
        scores = run(score_steps(classifier, pool), features).astype(np.float32)
        codes = labels.codes if labels is not None and folds else None
        self.adapted_, self._classifying = True, adapted_steps(classifier, pool, scores, codes)
        if labels is None or not folds:
            return None
        fits = (
            adapted_steps(classifier, pool, scores[a], labels.subset(a).codes) for a, _ in folds
        )
        return held_out_pairs(features, labels, folds, (self._plain(fit).embed for fit in fits))

    def _fit_classifier(self, X: np.ndarray) -> BaseEstimator:
        rows = sample_for_pairs(self.pool_.codes, MAX_POOL_ROWS)
        if self.background is not None and self.exclude_copies:
            others = np.setdiff1d(rows, self._copies_to_leave_out(X, clear_only=True))
            # If the pool is little but the training images, they are meant to be learned from.
            if len(others) > len(rows) / 10 and len(np.unique(self.pool_.codes[others])) > 1:
                rows = others
        self._learned_from = np.isin(np.arange(len(self.pool_)), rows)
        return fit_classifier(self.classifier, self.pool_, rows)

    def _hold_out(self, X: Samples) -> None:
        self.held_out = None if self.classifier is None or self._has_network else X

    def _held_out_pairs(self, X: np.ndarray, labels: ClassLabels) -> LabelledPairs | None:
        """Pairs of some training classes, looked up in a pool of the others' features."""
        # Histograms over fewer classes overlap more, so a fold keeps nearly all of them.
        folds, y, k = list(chain(*class_folds(labels, 12))), labels.classes, self.n_neighbors_
        unfitted = clone(self).set_params(extractor=None)
        models = (
            clone(unfitted).set_params(n_neighbors=min(k, len(a)))._fit_fold(X[a], y[a])._embedding
            for a, _ in folds
        )
        return held_out_pairs(X, labels, folds, models) if folds else None

    def _leaked(self, X: np.ndarray) -> np.ndarray:
        leaked = np.zeros(len(X), bool)  # An image's own copies are left out of its neighbours.
        if self.background is not None and self.projection_ is not None:
            leaked |= learned_copies(self.projection_, self._features(X))
        if self.background is not None and self.classifier_ is not None and self.exclude_copies:
            leaked |= self._copies_learned_from(self._features(X))
        return leaked

    def _fit_pretrained(self, X: np.ndarray, y: Target | None) -> LabelledPairs | None:
        if given := [name for name in _POOL_PARAMETERS if getattr(self, name) is not None]:
            raise ValueError(f"An ImageNetClassifier needs no pool, so leave out {given[0]}.")
        measure = None if self.method == "histogram" else self.method
        k = (100 if measure else 400) if self.n_neighbors == "auto" else int(self.n_neighbors)
        check_number(k, "n_neighbors", 1, len(imagenet_categories()))
        classifier: Any = pretrained_classifier(self.classifier, self.taxonomy)
        classifier.n_jobs = classifier.n_jobs or self.n_jobs
        classifier.verbose = classifier.verbose or self.verbose
        classifier._features(X[:1])  # Unsuitable input fails here.
        network, pairs = classifier.descriptor(), None
        distance = histogram_distance(network, k, self.method, self.zero_diagonal)
        self._classifying = distance.steps
        self.adapted_ = bool(self.adapt) and not measure and len(X) >= MIN_IMAGES_TO_CENTRE
        if self.adapted_:
            distance, self.histogram_share_, pairs = adapted_distance(distance.steps, network, X, y)
        self.classifier_, self.n_neighbors_ = classifier, k
        self._pretrained, self._semantic = distance, measure and imagenet_distances(measure)
        return pairs

    def _fit_steps(self, X: np.ndarray, y: Target | None) -> LabelledPairs | Calibration | None:
        check_choice(self.method, "method", ("histogram", *MEASURES))
        check_number(self.n_neighbors, "n_neighbors", 1, also=["auto"])
        self._pretrained = self._semantic = self.classifier_ = self.projection_ = None
        self.adapted_, self.histogram_share_ = False, 1.0
        if self._has_network:
            return self._fit_pretrained(X, y)
        pool = self._pool(X, y)
        if self.background is not None and self.extractor is not None:
            pool = pool.with_extractor(self.extractor, n_jobs=self.n_jobs, verbose=self.verbose)
        self.pool_, k = pool, self.n_neighbors
        self.n_neighbors_ = suitable_n_neighbors(pool) if k == "auto" else int(k)
        if self.n_neighbors_ > len(pool):
            raise ValueError(f"n_neighbors={k} is over the pool's size (n_samples = {len(pool)}).")

        if self.method != "histogram":
            taxonomy = Taxonomy.wordnet() if self.taxonomy is None else self.taxonomy
            options = self.method, taxonomy, self.mapping, self.zero_diagonal
            self._semantic = SemanticSum(pool, *options)
        if self.classifier is not None and self.projection is not None:
            raise ValueError(
                "Set classifier or projection, not both: a classifier needs no search."
            )
        self._features(X[:1] if isinstance(X, ImageArray) else X)  # Unsuitable input fails here.
        self._searched = pool
        if self.classifier is not None:
            self.classifier_ = self._fit_classifier(X)
            self._classifying = probability_steps(self.classifier_, pool)
            return None if self.background is None else self._adapt(X, y)
        if self.projection is not None:
            self.projection_ = self._fitted_projection(X, None if isinstance(y, PairLabels) else y)
            # This distance looks for leaks itself, and it projects the pool's own rows too.
            self._projection_of_any = with_options(self.projection_, exclude_copies=False)
            self._searched = pool.map_features(self._projection_of_any, metric="cosine")
        return None

    def _fitted_projection(self, X: np.ndarray, y: np.ndarray | None) -> BaseEstimator:
        projection = clone(self.projection)
        if "background" in projection.get_params(deep=False):
            projection.set_params(background=self.pool_)
            if self.background is None:  # Every pool row is a copy of a training image.
                projection.set_params(exclude_copies=False)
        return projection.fit(self._features(X), y)

    def _embedding_in_pool(self, rows: np.ndarray) -> Embedding:
        plain = self._plain([self._counting(in_pool=True)])
        return plain.embed(self._searched.take(rows), self.n_jobs)

    def _extractor(self) -> BaseEstimator | None:
        return self.classifier_.descriptor() if self._pretrained else self.pool_.extractor

    def _categories(self) -> np.ndarray:
        return self.classifier_.classes_ if self._pretrained else self.pool_.classes

    def _validate(self, X: Samples, *, reset: bool) -> np.ndarray:
        if not self._has_network:
            return super()._validate(X, reset=reset)
        shape = self._image_shape = unfreeze(self.classifier).image_shape
        return validate_input(self, X, reset=reset, image_shape=shape, dtype=np.float32, order="C")

    def _histograms(self, X: np.ndarray) -> Any:
        rows: Any = self._run(self._transform_steps(), X)
        return as_histograms(rows) if self._pretrained else rows

    def _transformed(self, X: np.ndarray) -> Any:
        container = getattr(self, "_sklearn_output_config", {}).get("transform")
        is_table = (container or get_config()["transform_output"]) != "default"
        histograms = self._histograms(X)
        return histograms if self._pretrained and not is_table else dense(histograms)

    def _features(self, X: np.ndarray) -> np.ndarray:
        if self._pretrained:
            return self.classifier_._features(X)
        if not isinstance(X, ImageArray):
            return self.pool_.check_features(X, check=self.background is not None)
        return describe_queries(self.pool_.extractor, X, self.n_jobs, self.verbose)

    def _run(self, steps: list[Step], X: np.ndarray) -> Matrix:
        if self.classifier_ is not None:
            return super()._run(steps, self._features(X))
        # The search makes blocks of its own, and its histograms are sparse.
        return run(steps, self._features(X), self.n_jobs, verbose=self.verbose)

    def _transform_steps(self) -> list[Step]:
        is_search = self.classifier_ is None
        return [*self._projecting(), self._counting()] if is_search else self._classifying

    def _projecting(self) -> list[Step]:
        return [] if self.projection_ is None else [own_step(self._projection_of_any)]

    def _counting(self, in_pool: bool = False) -> Step:
        identical = IDENTICAL if in_pool or self.background is None else None
        ratio = LIKELY if self.exclude_copies else identical
        search = {"k": self.n_neighbors_, "copy_ratio": ratio, "algorithm": self.algorithm}
        return step("category counts", pool=self._searched, **search)

    def _plain(self, to_histograms: list[Step]) -> PlainDistance:
        """The distance between the histograms that these steps give."""
        if self._semantic is None:
            return PlainDistance(to_histograms, {"metric": self.metric_})
        total = self.n_neighbors_ if self.classifier_ is None else 1
        steps = to_histograms + self._semantic.steps(total)
        return PlainDistance(steps, self._semantic.comparison(total))

    def _comparison(self) -> Comparison:
        return (self._pretrained or self._plain([])).comparison


def _one_query(query: Any) -> Any:
    """One image or row, which may come as a batch of one."""
    if is_image(query) or len(query) != 1:
        return query
    inner = getattr(query, "iloc", query)[0]
    return query if isinstance(inner, Number) else inner

"""A classifier whose mistakes stay near the truth in a taxonomy."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import BaseCrossValidator, cross_validate
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._utils import ReleaseMixin, check_labels, check_number
from ..distances import BackOff, imagenet_tree, pretrained_classifier
from ..images import Samples
from ..model_selection import Fold
from ..taxonomy import CategoryDistances, Taxonomy, check_taxonomy

_LABEL_ODDS = 1000  # How much likelier an ImageNet category is taken to be if it is under a label.


class TaxonomyClassifier(ClassifierMixin, MetaEstimatorMixin, ReleaseMixin, BaseEstimator):
    """Predicts the class of least expected distance from the truth, or backs off to an ancestor.

    This is conditional risk minimisation (Karthik et al., 2021). It needs probabilities that are
    about calibrated: if they are nearly uniform, the classes with the most relatives always win.

    Parameters
    ----------
    estimator : classifier
        Any with ``predict_proba``, also a pipeline that takes images. A clone is fitted. A
        ``FrozenEstimator`` is used as it is, with no retraining. An :class:`ImageNetClassifier`
        needs no data: see the notes.
    taxonomy : Taxonomy, default=None
        The hierarchy that the classes are concepts of. By default, WordNet.
    confidence : float, default=None
        The share of answers that must be right, between 0 and 1. ``predict`` then answers "dog"
        where it cannot tell the breed, and such an answer is right for any dog. The share holds,
        with 95% certainty, for new images like those given to ``fit``. For a ``FrozenEstimator``,
        those must be images that it was not trained on.
    measure : str, default="lca_height"
        The taxonomy's measure that gives the cost of a mistake.
    mapping : dict, default=None
        The concept that a class name stands for.
    cv : int or cross-validation splitter, default=5
        The folds that give held-out predictions for ``confidence``. Their classifiers' mean
        probabilities are then used. A ``FrozenEstimator`` needs no folds.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted classifier, or one for each fold of ``cv``.
    classes_ : ndarray of shape (n_classes,)
        The classes.
    costs_ : ndarray of shape (n_classes, n_classes)
        The taxonomy distance between the classes. For ImageNet's, it is never held, and is None.
    threshold_ : float or None
        With ``confidence``, the calibrated probability that an answer must exceed.

    See Also
    --------
    sklearn_semvis.metrics.mistake_severity : The cost of the mistakes made.

    Notes
    -----
    With ``confidence``, an answer climbs from the predicted class to the first ancestor whose
    subtree holds more than ``threshold_`` of the probability, after temperature scaling. The
    threshold is the least that gives the confidence, and is at least one half.

    With an :class:`ImageNetClassifier`, an answer below an image's label is right too. Answers are
    WordNet ids, and with ``confidence`` names of concepts. After ``fit()`` the threshold is the
    confidence itself, which holds about as far as the images are photos of ImageNet's categories.
    For the guarantee, give ``fit`` some images and their labels, which may be any WordNet concepts.
    The categories under those are then favoured, which makes the answers more specific.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_semvis import Taxonomy, TaxonomyClassifier
    >>> pets = Taxonomy.from_paths(["pet/dog/pug", "pet/dog/corgi", "pet/cat/manx"])
    >>> X = np.random.default_rng(0).normal([0, 1, 9], 1, (100, 3)).reshape(-1, 1)
    >>> y = ["pug", "corgi", "manx"] * 100
    >>> model = TaxonomyClassifier(LogisticRegression(), pets, confidence=0.95).fit(X, y)
    >>> model.predict([[-3], [0.5], [9]]).tolist()
    ['pug', 'dog', 'manx']
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        taxonomy: Taxonomy | None = None,
        *,
        confidence: float | None = None,
        measure: str = "lca_height",
        mapping: Mapping[Any, Hashable] | None = None,
        cv: int | BaseCrossValidator | Iterable[Fold] = 5,
    ) -> None:
        self.estimator = estimator
        self.taxonomy = taxonomy
        self.confidence = confidence
        self.measure = measure
        self.mapping = mapping
        self.cv = cv

    def fit(self, X: Any = None, y: ArrayLike | None = None, **fit_params: object) -> Self:
        """Fit the classifier, which gets ``fit_params``, and calibrate ``confidence``."""
        taxonomy, confidence = check_taxonomy(self.taxonomy), self.confidence
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"estimator must give probabilities, and {self.estimator!r} has no predict_proba. "
                "Wrap it in CalibratedClassifierCV."
            )
        if not (confidence is None or (isinstance(confidence, Real) and 0 < float(confidence) < 1)):
            raise ValueError(f"confidence must be between 0 and 1, or None; got {confidence!r}.")
        self._back_off: BackOff | None = None
        self.threshold_: float | None = None
        self.costs_: np.ndarray | None = None
        self._pretrained = pretrained_classifier(self.estimator, taxonomy)
        if self._pretrained:
            return self._fit_pretrained(self._pretrained, X, y)
        y = check_labels(y if y is None else column_or_1d(y, warn=True), np.asarray(y).size)
        check_classification_targets(y)
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        # A name that is not in the taxonomy should fail before the training, not after it.
        taxonomy.resolve(self.estimator.classes_ if is_frozen else np.unique(y), self.mapping)

        if confidence is None or is_frozen:
            if get_config()["enable_metadata_routing"]:
                fit_params = process_routing(self, "fit", **fit_params).estimator.fit
            self.estimators_ = [clone(self.estimator).fit(X, y, **fit_params)]
            self.classes_ = np.asarray(self.estimators_[0].classes_)
            held_out = [np.arange(len(y))]
        else:
            # A model refitted on all the images would be surer of itself than those calibrated.
            self.classes_ = np.unique(y)
            options = {"cv": self.cv, "params": fit_params, "scoring": lambda *_: 0.0}
            returned = {"return_estimator": True, "return_indices": True}
            fits = cross_validate(self.estimator, X, y, error_score="raise", **options, **returned)
            self.estimators_, held_out = fits["estimator"], fits["indices"]["test"]
        self.costs_ = taxonomy.distance(self.classes_, measure=self.measure, mapping=self.mapping)
        if confidence is not None:
            true = self._positions(y[np.concatenate(held_out)])
            parts = [X] if is_frozen else (_safe_indexing(X, rows) for rows in held_out)
            probabilities = np.vstack(list(map(self._probabilities, self.estimators_, parts)))
            self._back_off = back_off = BackOff(taxonomy, self.classes_, self.mapping)
            back_off.fit_temperature(probabilities, true)
            climb = back_off.climb(probabilities, self._costs(probabilities).argmin(axis=1))
            is_right = self._are_right(climb.nodes, self.classes_[true])
            self.threshold_ = climb.threshold(is_right, confidence)
        return self

    def predict(self, X: Samples) -> np.ndarray:
        """The class of least expected cost or, with ``confidence``, perhaps an ancestor's name."""
        check_is_fitted(self)
        if self._back_off is None:
            return self.classes_[self._costs(self.predict_proba(X)).argmin(axis=1)]
        nodes, predicted = self._answers(X)
        if predicted is None:
            return self._back_off.names(nodes).astype(str)
        answers = self._back_off.names(nodes, [*self.classes_.tolist(), *dict(self.mapping or {})])
        # A class answers by its label. Two may be one concept, and then the predicted one is meant.
        label_of = dict(zip(self._back_off.nodes.tolist(), self.classes_.tolist(), strict=True))
        answers[:] = list(map(label_of.get, nodes.tolist(), answers))
        is_predicted = nodes == self._back_off.nodes[predicted]
        answers[is_predicted] = self.classes_[predicted[is_predicted]].tolist()
        are_text = all(isinstance(each, str) for each in (*label_of.values(), *answers))
        return answers.astype(str) if are_text else answers

    def predict_top_k(self, X: Samples, k: int = 5) -> np.ndarray:
        """For each image, the ``k`` classes of least expected cost, the cheapest first."""
        check_number(k, "k", 1)
        costs = self._costs(self.predict_proba(X))
        return self.classes_[np.argsort(costs, axis=1, kind="stable")[:, :k]]

    def predict_proba(self, X: Samples) -> np.ndarray:
        """The wrapped classifier's probabilities. The likeliest class need not be the cheapest."""
        check_is_fitted(self)
        if self._pretrained:
            return self._pretrained.predict_proba(X)
        total = sum(self._probabilities(each, X) for each in self.estimators_)
        return np.divide(total, len(self.estimators_))

    def decision_function(self, X: Samples) -> np.ndarray:
        """Minus each class's expected cost. For two classes, the second's less the first's."""
        scores = -self._costs(self.predict_proba(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of answers that are right. An ancestor of the true class is right."""
        check_is_fitted(self)
        if self._back_off is not None:
            nodes = self._answers(X)[0]
        elif self._pretrained:
            nodes = imagenet_tree().nodes[self._positions(self.predict(X))]
        else:
            return super().score(X, y, sample_weight)
        is_right = self._are_right(nodes[:, None], check_labels(y, len(nodes)))[:, 0]
        return float(np.average(is_right, weights=sample_weight))  # type: ignore[arg-type]

    def get_metadata_routing(self) -> MetadataRouter:
        """``fit`` passes metadata on to the classifier and to the splitter ``cv``."""
        to_fit, to_split = (MethodMapping().add(caller="fit", callee=m) for m in ("fit", "split"))
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(estimator=self.estimator, method_mapping=to_fit)
        return router.add(splitter=self.cv, method_mapping=to_split)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the wrapped classifier saw."""
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those features."""
        return self.estimators_[0].feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _fit_pretrained(self, classifier: Any, X: Samples | None, y: ArrayLike | None) -> Self:
        self.estimators_, self.classes_, self._prior = [classifier], classifier.classes_, 0
        if self.confidence is None:
            return self
        tree = imagenet_tree()
        self._back_off, self.threshold_ = tree, self.confidence
        if y is not None:
            concepts = tree.taxonomy.resolve(labels := check_labels(y, np.size(y)), self.mapping)
            is_label = np.isin(np.array(tree.concepts), np.array(concepts))
            self._prior = np.log(_LABEL_ODDS) * (tree.below @ is_label > 0)
            climb = classifier._climb(X, prior=self._prior)
            is_right = self._are_right(climb.nodes, check_labels(labels, len(climb.nodes)))
            self.threshold_ = climb.threshold(is_right, self.confidence)
        return self

    def _costs(self, probabilities: np.ndarray) -> np.ndarray:
        """Each class's expected cost. Of ImageNet's, only the likelier can be the truth."""
        if self.costs_ is not None:
            return probabilities @ self.costs_
        is_likely = probabilities >= probabilities.max(axis=1, keepdims=True) / 100
        costs = CategoryDistances(Taxonomy.wordnet(), self.classes_.tolist(), self.measure)
        return costs.towards(sparse.csr_array(probabilities * is_likely), slice(None))

    def _answers(self, X: Samples) -> tuple[np.ndarray, np.ndarray | None]:
        """The node of each answer, and the position of the class from which it was reached."""
        assert self._back_off is not None and self.threshold_ is not None
        if self._pretrained:
            climb = self._pretrained._climb(X, prior=self._prior)
            return climb.first_above(self.threshold_), None
        predicted = self._costs(probabilities := self.predict_proba(X)).argmin(axis=1)
        climb = self._back_off.climb(probabilities, predicted)
        return climb.first_above(self.threshold_), predicted

    def _are_right(self, nodes: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether each node in an image's row is its label or above it, or for ImageNet below."""
        tree = self._back_off or imagenet_tree()
        taxonomy, number = tree.taxonomy, tree.number
        if not self._pretrained:
            self._positions(y)  # It refuses other labels than the classes.
        is_right = np.zeros(nodes.shape, bool)
        for label in np.unique(y).tolist():
            kin = taxonomy.resolve([label], self.mapping) + taxonomy.ancestors(label, self.mapping)
            kin += taxonomy.descendants(label, self.mapping) if self._pretrained else []
            is_right[y == label] = np.isin(nodes[y == label], [number.get(c, -1) for c in kin])
        return is_right

    def _probabilities(self, estimator: BaseEstimator, X: Samples) -> np.ndarray:
        """A column for every class, although a fold may have lacked one."""
        known = estimator.predict_proba(X)
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, self._positions(np.asarray(estimator.classes_))] = known
        return probabilities

    def _positions(self, y: np.ndarray) -> np.ndarray:
        position = {label: i for i, label in enumerate(self.classes_.tolist())}
        if unknown := set(y.tolist()) - position.keys():
            raise ValueError(f"The classifier does not know the classes {sorted(unknown)[:5]}.")
        return np.array([position[label] for label in y.tolist()])

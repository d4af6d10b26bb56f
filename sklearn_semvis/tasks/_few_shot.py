"""Classification from a few examples a class, by the nearest class mean under any distance."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._utils import (
    are_unlabelled,
    check_labels,
    check_number,
    needs_classes,
    plain_column,
    row_blocks,
    sample_rows,
    unfreeze,
    unwrap,
)
from ..descriptors import describe
from ..distances import (
    MIN_CLASSES,
    DeepDistance,
    JobMixin,
    Reference,
    Traits,
    WhitenedDistance,
    distinct_sample,
    embed,
    fit_model,
    fit_temperature,
    holding_out,
    model_traits,
    nearest_class_threshold,
    reference_sample,
    refuse_leaks,
    running_on,
    split_descriptor,
)
from ..images import ImageArray, Samples, validate_inner_input
from ..model_selection import ClassLabels
from ._graph import ImageGraph
from ._spreading import Spreading, evenness
from ._transduction import Transduction

_N_FOLDS, _BLOCK_ROWS, _MAX_COPIED = 5, 4096, 10**8
_MAX_HELD_OUT = 500  # In one fold. More would not move a threshold or a temperature.
# The temperature's prior, as a multiple of the mean distance to the nearest other class.
_PRIOR_TEMPERATURE, _PRIOR_SPREAD = 0.1, 0.5
_PER_CLASS = 20  # So many images for each class show how even the classes are.
_EVENNESS_POWER = 6


class FewShotClassifier(ClassifierMixin, JobMixin, BaseEstimator):
    """Names an image after the class whose examples have the nearest mean, or says "unknown".

    It also learns from unlabelled images, even if the examples are of another kind than those, as
    a catalogue's pictures are beside photos of shelves. The more uneven the classes are, the less
    unlabelled images of the examples' kind count.

    Parameters
    ----------
    model : estimator or None, default=None
        A distance, or a pipeline that ends in one. A clone is fitted on the examples, and a
        ``FrozenEstimator`` is used as it is. The default is :class:`DeepDistance` for images and
        :class:`WhitenedDistance` for feature rows.
    unknown_label : object, default=None
        What ``predict`` gives for an image that is near no class. It needs four or more classes.
        With None, every image gets a class.
    unknown_rate : float, default=0.1
        The share of images from other classes that may get a known name. The threshold comes from
        leaving out some classes at a time, so it holds for classes as distinct as yours are.
    unlabelled : "auto", a label or a list of labels, default="auto"
        What marks an image in ``y`` as unlabelled. ``"auto"`` is ``""``, None and NaN, and also -1
        unless the labels are just -1 and 1. Any other value names the only marks, so None marks
        only None, and with ``[]`` every label is a class.
    device : str or None, default=None
        Where a network runs, such as ``"cuda"``. By default, where ``model`` would run it.
    n_jobs : int or None, default=None
        The descriptor's number of threads. By default, as many as ``model`` would take.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The known classes, without ``unknown_label``.
    model_ : estimator
        The distance, fitted on the labelled images.
    descriptor_ : transformer or None
        The descriptor that ``model`` starts with, if all images had labels. ``model_`` was then
        fitted on its rows.
    adapted_ : bool
        Whether the unlabelled images were of another kind than the examples. There is then a
        threshold for each kind, and the distances are shifted so that ``threshold_`` is both.
    threshold_ : float
        The largest distance to a class at which an image gets its name.
    temperature_ : float
        The scale of distances in the softmax, fitted on held-out examples.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_semvis import FewShotClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = FewShotClassifier().fit(X[:50], y[:50])
    >>> classifier.score(X[50:], y[50:]) > 0.75
    True
    """

    def __init__(
        self,
        model: BaseEstimator | None = None,
        *,
        unknown_label: Hashable = None,
        unknown_rate: float = 0.1,
        unlabelled: Hashable | Sequence[Hashable] = "auto",
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.unknown_label = unknown_label
        self.unknown_rate = unknown_rate
        self.unlabelled = unlabelled
        self.device = device
        self.n_jobs = n_jobs

    def fit(self, X: Samples, y: ArrayLike) -> Self:
        """Learn the classes ``y`` from the examples ``X``. One example of a class is enough."""
        X = validate_inner_input(self, X, reset=True)
        y = _as_column(y, len(X))
        is_labelled = self._checked_classes(y)[1]
        are_images = isinstance(X, ImageArray)
        default = DeepDistance() if are_images else WhitenedDistance()
        model = running_on(default if self.model is None else self.model, self.device, self.n_jobs)
        # Unlabelled images may be many, so their rows are left to the cache.
        keeps_rows = are_images and is_labelled.all()
        descriptor, model = split_descriptor(model) if keeps_rows else (None, model)
        if descriptor is not None:
            descriptor = running_on(clone(descriptor), self.device, self.n_jobs).fit(X, None)
        self._learn(model, self._features(descriptor, X), y)
        self.descriptor_ = descriptor
        return self

    def partial_fit(self, X: Samples, y: ArrayLike, classes: object = None) -> Self:
        """Add examples, of known classes or new ones, and learn from all the examples so far.

        The earlier images are not described again, unless the distance has a pool or ``fit`` had
        unlabelled images: then they must still be there. So must rows of over 100 million values
        with unlabelled ones among them, which are not copied. ``classes`` is ignored.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        X = self._features(self.descriptor_, validate_inner_input(self, X, reset=False))
        self._examples.distances(X[:1])  # This refuses other weights, and another kind of input.
        y = np.concatenate([self._y, _as_column(y, len(X))], dtype=object)
        return self._learn(self._model, _joined(self._X, X), y)

    def class_distances(self, X: Samples) -> np.ndarray:
        """The distance from each image to the mean of each class, in the order of ``classes_``.

        What unlabelled images have taught reorders the classes, and leaves the least distance.
        """
        return self._distances(self._queries(X))

    def predict(self, X: Samples) -> np.ndarray:
        """The nearest class of each image, or ``unknown_label`` if that is too far."""
        distances = self._distances(X := self._queries(X))
        nearest = distances.argmin(axis=1)
        if self.unknown_label is None:
            return self.classes_[nearest]
        nearest[distances.min(axis=1) > self.threshold_] = -1
        if np.mean(nearest < 0) > 0.5 and self._reference.is_another_kind(
            _traits(self.model_, distinct_sample(X), self.n_jobs)
        ):
            warnings.warn(
                "These images are of another kind than the examples, so those of known classes "
                f"are called {self.unknown_label!r} too. Give fit some images of this kind as "
                "well, with None for their labels, and it will adapt to them.",
                stacklevel=2,
            )
        # NumPy would turn numbers into text beside a text label.
        mixed = isinstance(self.unknown_label, str) != (self.classes_.dtype.kind == "U")
        answers = [*self.classes_.tolist(), self.unknown_label]
        return np.array(answers, object if mixed else None)[nearest]

    def predict_proba(self, X: Samples) -> np.ndarray:
        """The probability of each class, given that the image is of a known one."""
        return softmax(-self.class_distances(X) / self.temperature_, axis=1)

    def score(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. For an image of no known class, ``unknown_label`` is the right answer.

        Where all classes are known, a rejection is never right. So choose ``unknown_rate`` by
        :func:`open_set_scorer`. Unlabelled images do not count.
        """
        right, _, counts = _are_right(self.predict(X), y, self)
        weights = None if sample_weight is None else np.asarray(sample_weight)[counts]
        return float(np.average(right, weights=weights))

    def _features(self, descriptor: BaseEstimator | None, X: np.ndarray) -> np.ndarray:
        if descriptor is None:
            return X
        return describe(running_on(unfreeze(descriptor), self.device, None), X, n_jobs=self.n_jobs)

    def _queries(self, X: Samples) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self._features(self.descriptor_, validate_inner_input(self, X, reset=False))

    def _distances(self, X: np.ndarray) -> np.ndarray:
        refuse_leaks(self.model_, X)
        distances = self._examples.distances(X)
        if self._transduction is None:
            return distances
        logits, across_kinds = self._transduction.measure(X)
        nearest, share = distances.min(axis=1) + self._threshold_shift, self._share
        if self._kinds is not None:
            # Beside the other kind, whatever lies among the examples would seem near to a class.
            is_other_kind = self._kinds.distances(X).argmin(axis=1) == 1
            nearest, share = np.where(is_other_kind, across_kinds, nearest), ~is_other_kind[:, None]
        logits += share * (-distances / self.temperature_ - logits)  # Both are calibrated.
        return nearest[:, None] + self.temperature_ * (logits.max(axis=1, keepdims=True) - logits)

    def _are_unlabelled(self, y: np.ndarray) -> np.ndarray:
        if isinstance(self.unlabelled, str) and self.unlabelled == "auto":
            return are_unlabelled(y)
        marks = np.array(self.unlabelled, object).ravel().tolist()
        has_nan = any(mark != mark for mark in marks)
        return np.array([label in marks or (has_nan and label != label) for label in y.tolist()])

    def _checked_classes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the images that have one, and a mask of those."""
        check_number(self.unknown_rate, "unknown_rate", 1e-6, 1 - 1e-6)
        if not (is_labelled := ~self._are_unlabelled(y)).any():
            raise ValueError(
                "No image has a label: y holds only NaN or other marks of unlabelled images. "
                "select_images chooses some to label, and ZeroShotClassifier needs only names."
            )
        y = check_labels(y[is_labelled], is_labelled.sum())
        if y.dtype.kind in "fc":  # On other labels it would only warn that the classes are small.
            check_classification_targets(np.repeat(y, 2))
        classes = np.unique(y).tolist()
        if self.unknown_label in classes:
            raise ValueError(
                f"unknown_label={self.unknown_label!r} is also a class in y. Choose another label."
            )
        if self.unknown_label is not None and len(classes) < MIN_CLASSES:
            raise ValueError(
                f"unknown_label needs {MIN_CLASSES} or more classes, and there are {len(classes)}: "
                "some are left out in turn to learn how near an unknown image comes. Add classes, "
                "or give examples of other things as a class of their own and drop unknown_label."
            )
        return y, is_labelled

    def _learn(self, model: BaseEstimator, X: np.ndarray, y: np.ndarray) -> Self:
        labels, is_labelled = self._checked_classes(y)
        classes, codes = np.unique(labels, return_inverse=True)
        labelled = _safe_indexing(X, rows := np.flatnonzero(is_labelled))
        fitted = fit_model(model, labelled, ClassLabels(codes)).model
        examples = _ClassMeans(fitted, labelled, codes)
        temperature, threshold = self._calibrated(model, examples, labelled, codes)

        reference: Any = None
        share = 1.0  # Of the examples' own verdict, beside that from spreading.
        shift = 0.0  # From the examples' own threshold to that for another kind.
        transduction, kinds, adapted = None, None, False
        spreads = codes.any() and not is_labelled.all()
        if spreads or self.unknown_label is not None:
            some = reference_sample(len(codes), ClassLabels(codes))[0]
            traits = _traits(examples.model, _safe_indexing(labelled, some), self.n_jobs)
            reference = Reference(traits, codes[some])
        if spreads:
            some = np.flatnonzero(~is_labelled)[sample_rows(np.sum(~is_labelled), _MAX_HELD_OUT)]
            traits = _traits(examples.model, distinct_sample(_safe_indexing(X, some)), self.n_jobs)
            adapted = reference.is_another_kind(traits)
            metric = FrozenEstimator(examples.model) if needs_classes(model) else model
            is_default = self.model is None and isinstance(model, WhitenedDistance)
            graph = ImageGraph(None if is_default else metric, X, self.device, self.n_jobs)
            all_codes = np.full(len(X), -1)
            all_codes[rows] = codes
            # Held-out examples say nothing of how often images of another kind are mistaken.
            folds = [] if adapted else [rows[held] for held in _example_folds(codes)]
            transduction = Transduction(graph, all_codes, folds)
            if adapted and self.unknown_label is not None:
                shift = transduction.threshold(self.unknown_rate) - threshold
                reference = Reference(traits, None)
            if adapted:
                both = np.r_[rows[sample_rows(len(rows), _MAX_HELD_OUT)], some]
                kinds = _ClassMeans(examples.model, _safe_indexing(X, both), ~is_labelled[both])
            else:
                weight = _weight_of_spreading(examples, temperature, X, transduction.spreading)
                share = 1 - weight * np.mean(~is_labelled)

        self.classes_, self.model_, self.adapted_ = classes, examples.model, adapted
        self.temperature_, self.threshold_ = temperature, threshold + shift
        self._threshold_shift, self._kinds = shift, kinds
        self._examples, self._reference, self._transduction = examples, reference, transduction
        self._model, self._y, self._share = clone(model), y, share
        self._X = labelled if is_labelled.all() else X if X.size > _MAX_COPIED else X.copy()
        return self

    def _calibrated(
        self, model: BaseEstimator, examples: "_ClassMeans", X: np.ndarray, codes: np.ndarray
    ) -> tuple[float, float]:
        """The temperature and the threshold, from the labelled images alone."""
        sample = ClassLabels(codes).sample(_MAX_HELD_OUT)
        seen = examples.distances(_safe_indexing(X, sample))
        seen[np.arange(len(sample)), codes[sample]] = np.inf
        scale = np.abs(seen.min(axis=1)).mean() if codes.any() else 0
        temperature, to_own = _PRIOR_TEMPERATURE * float(scale or 1), None
        if known := [_held_out(model, X, codes, held) for held in _example_folds(codes)]:
            distances, true = map(np.concatenate, zip(*known, strict=True))
            temperature = fit_temperature(-distances, true, temperature, _PRIOR_SPREAD)
            if not examples.are_single:
                to_own = distances[np.arange(len(true)), true], true
        if self.unknown_label is None:
            return temperature, np.inf
        unknown = [_left_out(model, examples, X, codes, held) for held in _class_folds(codes)]
        nearest, true = map(np.concatenate, zip(*unknown, strict=True))
        return temperature, nearest_class_threshold((nearest, true), to_own, self.unknown_rate)


def open_set_scorer(estimator: BaseEstimator, X: Samples, y: ArrayLike) -> float:
    """The mean of the accuracy on known classes and the share of other images that get no name.

    It is a scorer for a :class:`FewShotClassifier`, or for a pipeline that ends in one. If ``y``
    has only known classes, as in most cross-validation, the second term is ``1 - unknown_rate``,
    to which the classifier was calibrated.
    """
    classifier = unwrap(estimator)[1]
    right, is_known, _ = _are_right(estimator.predict(X), y, classifier)
    if not is_known.any():
        raise ValueError("No image is of a known class. Use folds that keep some of each class.")
    expected = 0 if classifier.unknown_label is None else 1 - classifier.unknown_rate
    rejected = expected if is_known.all() else right[~is_known].mean()
    return float(right[is_known].mean() + rejected) / 2


def _are_right(
    predicted: np.ndarray, y: ArrayLike, classifier: FewShotClassifier
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each labelled image: is its answer right, and its class known? Then a mask of those."""
    labels, known = _as_column(y, len(predicted)), set(classifier.classes_.tolist())
    unknown = classifier.unknown_label
    answers = known if unknown is None else known | {unknown}
    counts = ~classifier._are_unlabelled(labels) | [label in answers for label in labels.tolist()]
    if not counts.any():
        raise ValueError("No image has a label, so there is nothing to score.")
    truth = [label if label in known else unknown for label in labels[counts].tolist()]
    right = [a == b for a, b in zip(predicted[counts].tolist(), truth, strict=True)]
    return np.array(right), np.array([label in known for label in truth]), counts


def _weight_of_spreading(
    examples: "_ClassMeans", temperature: float, X: np.ndarray, spreading: Spreading
) -> float:
    """From 1 for even classes down to 0, since it divides a large class among its look-alikes."""
    some = sample_rows(len(X), max(_MAX_HELD_OUT, _PER_CLASS * len(examples.counts)))
    sizes = softmax(-examples.distances(_safe_indexing(X, some)) / temperature, axis=1).sum(axis=0)
    in_graph = np.bincount(spreading.first_guesses, minlength=len(sizes))
    return (evenness(sizes) * evenness(in_graph)) ** _EVENNESS_POWER


def _traits(model: BaseEstimator, X: np.ndarray, n_jobs: int | None) -> Traits:
    """Features alone show the kind here, so that images and their rows get the same answer."""
    traits = model_traits(model, X, n_jobs)
    return traits._replace(appearance=traits.appearance[:, :0]) if traits.rows.size else traits


class _ClassMeans:
    """Examples under a fitted distance.

    The distance to a class is the mean distance to its examples, less half of the mean among them.
    For the cosine this is half the squared distance to their mean, and it needs no coordinates.
    """

    def __init__(self, model: BaseEstimator, X: Samples, codes: np.ndarray) -> None:
        self.model, self.counts = model, np.unique(codes, return_counts=True)[1]
        self.are_single = np.median(self.counts) < 2  # Most classes have one example.
        self.examples = embed(model, X)[np.argsort(codes, kind="stable")]
        self.starts = np.cumsum(self.counts) - self.counts
        members = map(slice, self.starts, self.starts + self.counts.clip(max=_MAX_HELD_OUT))
        self.spreads = np.array([self.examples[some].pairwise().mean() / 2 for some in members])

    def distances(self, X: np.ndarray) -> np.ndarray:
        sums = []
        for block in row_blocks(len(X), 16 * len(self.examples), max_rows=_BLOCK_ROWS):
            distances = embed(self.model, _safe_indexing(X, block)).pairwise(self.examples)
            sums.append(np.add.reduceat(distances, self.starts, 1, np.float64))
        return np.vstack(sums) / self.counts - self.spreads


def _fold(
    model: BaseEstimator, X: np.ndarray, codes: np.ndarray, held: np.ndarray
) -> tuple[BaseEstimator, np.ndarray]:
    """The model after a fit without the ``held`` examples, and the positions of some of those."""
    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    rows, labels = _safe_indexing(X, train), ClassLabels(codes[train])
    fitted = fit_model(holding_out(model, X), rows, labels, as_fold=True).model
    return fitted, test[ClassLabels(codes[test]).sample(_MAX_HELD_OUT)]


def _held_out(
    model: BaseEstimator, X: np.ndarray, codes: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out examples' distances to each class, and their own classes."""
    fitted, test = _fold(model, X, codes, held)
    others = _ClassMeans(fitted, _safe_indexing(X, np.flatnonzero(~held)), codes[~held])
    return others.distances(_safe_indexing(X, test)), codes[test]


def _left_out(
    model: BaseEstimator, examples: _ClassMeans, X: np.ndarray, codes: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distances from the examples of left-out classes to the nearest other, and their own."""
    fitted, test = _fold(model, X, codes, held)
    fold = _ClassMeans(fitted, X, codes)
    distances = fold.distances(_safe_indexing(X, test))
    distances[np.arange(len(test)), codes[test]] = np.inf
    if examples.are_single:  # A fit on so few images has another scale after a few more.
        kept = examples.starts[np.unique(codes[~held])[:_MAX_HELD_OUT]]
        final, own = (each.examples[kept].pairwise().mean() for each in (examples, fold))
        distances *= final / own if final * own > 0 else 1
    return distances.min(axis=1), codes[test]


def _example_folds(codes: np.ndarray) -> list[np.ndarray]:
    """Three masks of examples to hold out. Each class keeps its first."""
    order = np.argsort(codes, kind="stable")
    spare = order[1:][np.diff(codes[order]) == 0]
    folds = [np.isin(np.arange(len(codes)), spare[start :: _N_FOLDS - 1]) for start in range(3)]
    return [fold for fold in folds if fold.any() and codes.any()]


def _class_folds(codes: np.ndarray) -> list[np.ndarray]:
    """Masks of whole classes to hold out. Similar names are often similar classes, so they part."""
    return [codes % _N_FOLDS == fold for fold in range(min(_N_FOLDS, codes.max() + 1))]


def _as_column(y: ArrayLike, n_images: int) -> np.ndarray:
    """A label or a mark for each image. In a list, each keeps its own type."""
    y = plain_column(y) if hasattr(y, "to_pylist") else y
    if y is not None and not isinstance(y, list | tuple):
        y = column_or_1d(y, warn=True)
    column = np.array(y, object if isinstance(y, list | tuple) else None)
    check_labels(None if y is None else np.zeros(column.shape), n_images)
    return column.ravel()


def _joined(old: Any, new: Any) -> Any:
    if hasattr(old, "columns"):
        import pandas as pd

        return pd.concat([pd.DataFrame(old), pd.DataFrame(new, columns=old.columns)])
    return np.concatenate([old, new]).view(type(old))

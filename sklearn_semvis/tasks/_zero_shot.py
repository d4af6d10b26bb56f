"""Classification from the names of the classes, which unlabelled images refine."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, _safe_indexing, check_array, gen_batches
from sklearn.utils.validation import check_is_fitted

from .._utils import ReleaseMixin, are_unlabelled, check_labels, unit_rows
from ..descriptors import LayerTransformer
from ..distances import DeepDistance, ImageNetClassifier, running_on
from ..images import ImageArray, Samples, validate_inner_input
from ..networks import DEFAULT_SIGLIP, Model
from ..taxonomy import Taxonomy
from ._graph import ImageGraph
from ._spreading import Spreading, changes_too_many

_LOGIT_SCALE = 117  # SigLIP's own factor from a cosine to a logit.
# These were chosen on birds, satellite tiles and scenes, and the temperature also on groceries.
_NAME_WEIGHT, _TEMPERATURE = 0.5, 2.0
_LEAST_IMAGES, _LEAST_IN_A_CLASS = 16, 2  # With fewer, there is nothing to learn.
_BLOCK_ROWS = 2048


class ZeroShotClassifier(ClassifierMixin, ReleaseMixin, BaseEstimator):
    """Names images from the names of the classes alone, and improves on unlabelled images.

    Parameters
    ----------
    classes : list of str, or dict
        The names. A dict gives a description for each label, as ``{"AK": "a king penguin"}``.
    model : str, path-like or ImageNetClassifier, default=None
        A SigLIP, by its name on the Hugging Face hub or its folder. The default is SigLIP base
        (813 MB). An :class:`ImageNetClassifier` is smaller, and takes WordNet's nouns as names.
        It gives a noun its likeliest sense, and warns if in doubt. ``"crane.n.05"`` is exact.
    template : str, default="a photo of a {}."
        The text that SigLIP reads, with each name in place of the braces.
    distance : estimator or None, default=None
        Finds which of the unlabelled images are alike. The default is a :class:`DeepDistance` of
        ``model``'s network, joined by DINOv2-small where ``model`` is the default.
    device : str or None, default=None
        Where the networks run, such as ``"cuda"``.
    n_jobs : int or None, default=None
        Number of threads.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    refined_ : bool
        Whether ``fit`` learned from the images. It needs 16, and two for each class. It declines
        if it would change more labels than the names leave in doubt.

    Notes
    -----
    In place of images it takes rows that end in those of the network's
    :class:`~sklearn_semvis.descriptors.LayerTransformer`, as the default distance's
    ``descriptor()`` gives them, or SigLIP's own embeddings.

    Examples
    --------
    >>> from sklearn_semvis import ZeroShotClassifier
    >>> ZeroShotClassifier(["cat", "dog"]).fit(photos).predict(photos)  # doctest: +SKIP
    array(['dog', 'cat', 'cat', ...])
    """

    def __init__(
        self,
        classes: Sequence[str] | Mapping[str, str],
        model: Model | ImageNetClassifier | None = None,
        *,
        template: str = "a photo of a {}.",
        distance: BaseEstimator | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.classes = classes
        self.model = model
        self.template = template
        self.distance = distance
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Samples | None = None, y: object = None, *, labelled: ArrayLike | None = None
    ) -> Self:
        """Read the names, and refine them on any images ``X``.

        ``y`` is ignored, so that cross-validation measures the names alone. ``labelled`` gives any
        labels to refine them by, with ``""`` or None for the other images. Refining takes at least
        16 images, and two for each class.
        """
        self.classes_, names = _checked_names(self.classes)
        if isinstance(self.model, BaseEstimator):
            self._classifier = running_on(clone(self.model), self.device, self.n_jobs).fit()
            self._network, self._names = self._classifier.descriptor(), _as_concepts(names)
            self._priors(np.ones((1, sum(self._network.block_sizes()))))  # Refuses unknown names.
        else:
            if "{}" not in self.template:
                raise ValueError(f"template needs {{}} for the name, and is {self.template!r}.")
            network = LayerTransformer(self.model or DEFAULT_SIGLIP)
            self._classifier, self._network = None, network.pinned()
            texts = [self.template.replace("{}", _as_words(name)) for name in names]
            self._names = unit_rows(self._running().transform_text(texts))

        self._spreading, self.refined_ = None, False
        if X is None:
            return self
        X = validate_inner_input(self, X, reset=True)
        codes = self._codes(labelled, len(X))
        if len(X) >= max(_LEAST_IMAGES, _LEAST_IN_A_CLASS * len(names)):
            graph = ImageGraph(self._distance(X), X, self.device, self.n_jobs, self.verbose)
            self._spreading = _refined(graph, codes, self._priors(X))
            self.refined_ = self._spreading is not None
        return self

    def predict(self, X: Samples) -> np.ndarray:
        """The likeliest class of each image."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Samples) -> np.ndarray:
        """The probability of each class, given that the image is of one of them."""
        check_is_fitted(self, "refined_")
        X = validate_inner_input(self, X, reset=False)
        priors = self._priors(X)
        if self._spreading is None:
            return np.exp(priors)
        points = self._spreading.graph.embed(X)
        links = self._spreading.graph.links(points)
        scores = self._spreading.scores_of(points, links, _NAME_WEIGHT * priors)
        return softmax(scores / _TEMPERATURE, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _running(self) -> LayerTransformer:
        return running_on(self._network, self.device, self.n_jobs)

    def _distance(self, X: np.ndarray) -> BaseEstimator | None:
        """The user's, or the default for this input. None is that for plain rows."""
        if self.distance is not None:
            return self.distance
        networks, width = [self._network.model], sum(self._network.block_sizes())
        are_images = isinstance(X, ImageArray)
        if self.model is None and (are_images or X.shape[1] > width):
            networks.insert(0, DeepDistance().model)
        elif not are_images and X.shape[1] != width:
            return None
        return DeepDistance(model=networks, verbose=self.verbose)

    def _priors(self, X: np.ndarray) -> np.ndarray:
        """The log-probability of each class, by its name alone."""
        blocks = (self._rows(_safe_indexing(X, b)) for b in gen_batches(len(X), _BLOCK_ROWS))
        if self._classifier is None:
            width = self._names.shape[1]
            logits = [_LOGIT_SCALE * unit_rows(rows[:, :width]) @ self._names.T for rows in blocks]
        else:
            found = (self._classifier.concept_proba(rows, self._names.tolist()) for rows in blocks)
            logits = [np.log(probabilities + 1e-30) for probabilities in found]
        return log_softmax(np.vstack(logits).astype(np.float64), axis=1)

    def _rows(self, X: np.ndarray) -> np.ndarray:
        """The network's layers, or at least the first of them."""
        if isinstance(X, ImageArray):
            return np.asarray(self._running().transform(X))
        rows, sizes = check_array(X, dtype=np.float32), self._network.block_sizes()
        if rows.shape[1] < sum(sizes) and rows.shape[1] != sizes[0]:
            raise ValueError(
                f"ZeroShotClassifier takes images, or the {sum(sizes)} features of its network's "
                f"LayerTransformer, but X has {rows.shape[1]} features. Names mean nothing to "
                "other features: label a few rows, and use FewShotClassifier."
            )
        return rows[:, -sum(sizes) :]

    def _codes(self, labelled: ArrayLike | None, n_images: int) -> np.ndarray:
        labels = np.array([None] * n_images if labelled is None else labelled, object)
        check_labels(np.zeros(labels.shape), n_images)
        known, codes = ~are_unlabelled(labels), np.full(n_images, -1)
        if others := set(labels[known]) - set(self.classes_):
            raise ValueError(f"The label {others.pop()!r} is not among the classes. Add it there.")
        codes[known] = np.searchsorted(self.classes_, labels[known].astype(self.classes_.dtype))
        return codes


def _refined(graph: ImageGraph, codes: np.ndarray, priors: np.ndarray) -> Spreading | None:
    """None if it overrules the names too often. Where the labels do so, that does not count."""
    spreading = Spreading(graph, codes, _NAME_WEIGHT * priors)
    guesses = spreading.scores.argmax(axis=1)
    is_changed = (guesses != priors.argmax(axis=1)) & (guesses != spreading.first_guesses)
    return None if changes_too_many(is_changed & (codes < 0), np.exp(priors)) else spreading


def _checked_names(classes: Sequence[str] | Mapping[str, str]) -> tuple[np.ndarray, list[str]]:
    """The sorted labels, and the name of each."""
    labels = [] if isinstance(classes, str) else list(classes)
    names = dict(classes) if isinstance(classes, Mapping) else dict(zip(labels, labels))  # noqa: B905
    are_words = all(isinstance(name, str) and name.strip() for name in names.values())
    if len(labels) < 2 or len(set(names.values())) < len(labels) or not are_words:
        raise ValueError(
            "classes must be a list of two or more different names, such as ['cat', 'dog'], not "
            f"{classes!r:.80}."
        )
    ordered = np.sort(check_labels(labels, len(labels)))
    return ordered, [names[label] for label in ordered.tolist()]


def _as_concepts(names: list[str]) -> np.ndarray:
    """The names, with WordNet's likeliest concept in place of each that has several senses."""
    wordnet = Taxonomy.wordnet()
    chosen = wordnet.suggest([name for name in names if wordnet.senses(name)])
    for name, rivals in chosen.unsure.items():
        warnings.warn(
            f"{name!r} is read as {chosen[name]} ({wordnet.definition(chosen[name])}). To choose "
            f"its sense, give classes as a dict, with {name!r}: {[*rivals, chosen[name]][0]!r}.",
            stacklevel=3,
        )
    return np.array([chosen.get(name, name) for name in names])


def _as_words(name: str) -> str:
    """A folder's name, such as ``LivingRoom`` or ``sea_lion``, as words."""
    return re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])|[_-]", " ", name)

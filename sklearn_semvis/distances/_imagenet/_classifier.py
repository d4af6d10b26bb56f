"""A pretrained classifier over all of ImageNet, and the concepts that it is sure of."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_array

from ..._utils import (
    ReleaseMixin,
    check_labels,
    check_number,
    estimator_state,
    group_sums,
    unfreeze,
    with_options,
)
from ...descriptors import LayerTransformer
from ...images import Samples, are_images
from ...networks import Model, local_files
from ...taxonomy import Taxonomy, check_taxonomy, imagenet_categories
from .._back_off import BackOff, Climb

_BLOCK = 256  # So many images are classified at once. Each has 87 KB of logits.
# The published probabilities are too even to name concepts by: scripts/imagenet_temperature.py.
_TEMPERATURE = 0.8
# These and their ancestors say nothing of an image. Letters and noise are mostly "devices".
_VAGUE = "device.n.01", "organism.n.01", "matter.n.03", "abstraction.n.06"
_PAGE = "web_site.n.01"  # The network takes any page of text for one.


class ImageNetClassifier(ClassifierMixin, ReleaseMixin, BaseEstimator):
    """A pretrained vision transformer that knows ImageNet's 21,843 categories.

    Each category is a WordNet concept, so the classifier also knows every concept above them. It
    sees the whole image, and learns nothing from yours. In place of images, it also takes the rows
    of :meth:`descriptor`. The weights are downloaded at first use, and are no part of a pickle.

    Parameters
    ----------
    model : str or path-like, default="timm/vit_small_patch16_224.augreg_in21k"
        A name on the Hugging Face hub, or a folder. The default has 120 MB, and the more accurate
        ``timm/vit_base_patch16_224.augreg_in21k`` has 410 MB.
    device, precision, image_shape, n_jobs, verbose
        As in :class:`~sklearn_semvis.descriptors.LayerTransformer`.

    Attributes
    ----------
    classes_ : ndarray of shape (21843,)
        The WordNet ids, such as ``"n02958343"``. ``Taxonomy.wordnet().name`` makes one readable.

    Examples
    --------
    >>> from sklearn_semvis import ImageNetClassifier
    >>> model = ImageNetClassifier().fit()  # doctest: +SKIP
    >>> model.concept_proba(["a.jpg"], ["reptile", "furniture"]).shape  # doctest: +SKIP
    (1, 2)
    """

    def __init__(
        self,
        model: Model = "timm/vit_small_patch16_224.augreg_in21k",
        *,
        device: str | None = None,
        precision: str | None = None,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.device = device
        self.precision = precision
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Samples | None = None, y: ArrayLike | None = None) -> Self:
        """Record the weights and the precision, which are then kept. No data is needed."""
        self.__dict__.pop("_network", None)
        self._network, self.classes_ = self.descriptor(), np.array(imagenet_categories())
        return self

    def is_downloaded(self) -> bool:
        """Whether the model is on this machine. This never asks the hub."""
        return local_files(self.model) is not None

    def descriptor(self) -> LayerTransformer:
        """The transformer that gives the network's layers, from which the logits follow."""
        if hasattr(self, "_network"):
            return with_options(self._network, **self.get_params())
        network = LayerTransformer(**self.get_params()).pinned()
        n_classes = network.logits(np.zeros((1, network.block_sizes()[0]))).shape[1]
        if n_classes != len(imagenet_categories()):
            raise ValueError(
                f"{self.model!r} has {n_classes:,} classes, and not ImageNet's 21,843. Give one of "
                "timm's models whose name ends in augreg_in21k."
            )
        return network

    def predict(self, X: Samples) -> np.ndarray:
        """The WordNet id of each image's likeliest category."""
        likeliest = np.concatenate([logits.argmax(axis=1) for logits in self._logits(X)])
        return np.array(imagenet_categories())[likeliest]

    def predict_proba(self, X: Samples) -> np.ndarray:
        """Each category's probability, in float32: the softmax of the published model's logits."""
        return np.vstack([softmax(logits, axis=1) for logits in self._logits(X)])

    def concept_proba(
        self,
        X: Samples,
        concepts: Hashable | Iterable[Hashable],
        mapping: Mapping[Any, Hashable] | None = None,
    ) -> np.ndarray:
        """For each image and WordNet concept, the probability of that concept or one below it.

        Parameters
        ----------
        X : sequence of images
        concepts : list of concepts
            Names, synset names or ids, as :class:`Taxonomy` takes them.
        mapping : dict, optional
            The concept that a name with several senses stands for.

        Returns
        -------
        ndarray of shape (n_images, n_concepts)
        """
        wordnet, tree = Taxonomy.wordnet(), imagenet_tree()
        ids = wordnet.resolve(concepts, mapping)
        if absent := [wordnet.unique_name(each) for each in ids if each not in tree.number]:
            raise ValueError(
                f"ImageNet has no category at or below {', '.join(absent)}, so the network cannot "
                "find it. Try a broader concept, or another sense of the word."
            )
        below = tree.below[:, [tree.number[each] for each in ids]]
        sums = np.vstack([softmax(logits, axis=1) @ below for logits in self._logits(X)])
        return sums.clip(0, 1)

    def sure_concepts(
        self, X: Samples, confidence: float = 0.9, *, groups: ArrayLike | None = None
    ) -> list[str | None]:
        """The most specific concept that the network is sure of, for each image or group of them.

        Parameters
        ----------
        X : sequence of images
        confidence : float, default=0.9
            The calibrated probability that a concept must exceed.
        groups : array-like of shape (n_images,), optional
            A label for each image. There is then one answer for each label, in sorted order, from
            the mean probabilities of its images.

        Returns
        -------
        list of str or None
            A synset name, such as ``"terrier.n.01"``. It is None where the network does not know:
            it is sure of nothing narrower than "artifact" or the like, or it sees a page of text.
        """
        check_number(confidence, "confidence", 0.0, 1.0)
        wordnet, ids, vague = Taxonomy.wordnet(), imagenet_tree().concepts, vague_concepts()
        sure = (ids[node] for node in self._climb(X, groups).first_above(confidence))
        return [None if concept in vague else wordnet.unique_name(concept) for concept in sure]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _content(self) -> object:
        return estimator_state(self), self.descriptor().checksum()

    def _features(self, X: Samples) -> np.ndarray:
        network, X = self.descriptor(), list(X) if isinstance(X, Iterator) else X
        width = sum(network.block_sizes())
        if are_images(X) or (self.image_shape is not None and np.asarray(X).shape[-1] != width):
            return np.asarray(network.transform(X))
        rows = check_array(X, dtype=np.float32)
        if rows.shape[1] != width:
            raise ValueError(
                f"ImageNetClassifier takes images, or the {width} features of its descriptor(), "
                f"but X has {rows.shape[1]} features. For flattened images, set image_shape."
            )
        return rows

    def _logits(self, X: Samples) -> Iterator[np.ndarray]:
        network, rows = self.descriptor(), self._features(X)
        return map(network.logits, np.split(rows, range(_BLOCK, len(rows), _BLOCK)))

    def _climb(self, X: Samples, groups: ArrayLike | None = None, prior: Any = 0) -> Climb:
        """``prior`` is added to the logits."""
        rows = self._features(X)
        blocks: Iterable[Any] = (softmax(z / _TEMPERATURE + prior, 1) for z in self._logits(rows))
        if groups is not None:
            labels, codes = np.unique(check_labels(groups, len(rows)), return_inverse=True)
            parts = zip(blocks, np.split(codes, range(_BLOCK, len(rows), _BLOCK)), strict=True)
            # A climb scales each row to sum to one.
            blocks = [sum(group_sums(block, own, len(labels)) for block, own in parts)]
        climbs = [imagenet_tree().climb(block, block.argmax(axis=1)) for block in blocks]
        return Climb(*map(np.vstack, zip(*climbs, strict=True)))


def pretrained_classifier(estimator: object, taxonomy: object) -> ImageNetClassifier | None:
    """A fitted copy, if this is an `ImageNetClassifier`. A frozen one keeps its weights."""
    if not isinstance(unfreeze(estimator), ImageNetClassifier):
        return None
    if check_taxonomy(taxonomy) is not Taxonomy.wordnet():
        raise ValueError(
            "An ImageNetClassifier's categories are concepts of Taxonomy.wordnet(), so it takes no "
            "other taxonomy. For your own classes, train a classifier on its descriptor()."
        )
    classifier = copy(unfreeze(clone(estimator)))
    return classifier if hasattr(classifier, "classes_") else classifier.fit()


@cache
def imagenet_tree() -> BackOff:
    """ImageNet's categories and all the concepts above them."""
    return BackOff(Taxonomy.wordnet(), imagenet_categories())


@cache
def vague_concepts() -> frozenset[str]:
    """The ids of the concepts that mean that the network does not know."""
    wordnet = Taxonomy.wordnet()
    return frozenset(
        [*wordnet.subgraph(_VAGUE), *wordnet.resolve(_PAGE), *wordnet.descendants(_PAGE)]
    )

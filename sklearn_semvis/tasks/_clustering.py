"""Groups of like images, coarse groups of those, and the images that fit none."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from .._utils import (
    check_number,
    class_means,
    progress_bar,
    sample_rows,
)
from ..copies import copies_among_neighbors
from ..distances import ImageNetClassifier, JobMixin
from ..images import ImageArray, Samples, validate_inner_input
from ..neighbors import ward_clusters
from ..taxonomy import Taxonomy
from ._graph import ImageGraph
from ._partition import MAX_POINTS, Components, assign, find_centres, find_uneven_centres

# Numbers of groups are tried in steps of this ratio, and then so many around the best.
_COUNT_STEP, _N_FINE = 1.2, 17
_MIN_MEAN_SIZE, _SHARPNESS = 4, 3
# The silhouette prefers a few broad groups, so it is multiplied by this power of their number.
_FINER = 0.1
_CLEARLY_BETTER = 0.03  # It also prefers uneven groups, which must gain so much.
# A stray is below these shares of the usual similarity both to its group and to its neighbours.
_STRAY_IN_GROUP, _STRAY_IN_GRAPH = 0.55, 0.8
# A group is named after a concept if so many of its images have this mean probability of it.
_N_NAMING, _CONFIDENCE = 8, 0.7


@dataclass(frozen=True)
class Group:
    """One of the groups from :meth:`ImageClustering.describe`.

    Attributes
    ----------
    name, coarse : str
        Its name, which no other group has, and that of the coarse group which it is part of.
    members : ndarray of int
        The positions of its images, the most typical first and copies last, without the strays.
    """

    name: str
    coarse: str
    members: np.ndarray


class ImageClustering(ClusterMixin, JobMixin, BaseEstimator):
    """Sorts images that have no labels into groups, under any distance.

    It runs Ward's method on the images' leading principal components, and refines the result by
    k-means. Where groups of uneven sizes fit clearly better, it joins finer ones by average
    linkage. Time and memory are linear in the number of images, and the same input gives the same
    groups.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of groups. By default it is chosen by the silhouette, from 2 to 750.
    model : estimator or None, default=None
        A distance, or a pipeline that ends in one. A clone is fitted without labels, and a
        ``FrozenEstimator`` is used as it is. The default is :class:`DeepDistance` for images,
        :class:`WhitenedDistance` for rows of 16 features or more, and else the Euclidean distance.
    device : str or None, default=None
        Where a network runs, such as ``"cuda"``. By default, where ``model`` would run it.
    n_jobs : int or None, default=None
        Number of threads. By default, as many as ``model`` would take.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    labels_ : ndarray of int, of shape (n_images,)
        Each image's group. They are numbered from 0, the largest first.
    strays_ : ndarray of bool, of shape (n_images,)
        The images that fit no group. They shape none, and ``labels_`` gives them the nearest.
    typicality_ : ndarray of shape (n_images,)
        Each image's mean similarity to the others in its group. It is 1 if they are all the same.
    n_clusters_ : int
        The number of groups. It is less than was asked for only if too few images differ.
    parents_ : ndarray of int, of shape (``n_clusters_``,)
        Each group's coarse group, so that ``parents_[labels_]`` is each image's.
    model_ : estimator
        The fitted distance.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from sklearn_semvis import ImageClustering
    >>> X, y = load_digits(return_X_y=True)
    >>> round(adjusted_rand_score(y, ImageClustering(10).fit_predict(X)), 1)
    0.7
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        model: BaseEstimator | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.model = model
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Samples, y: object = None) -> Self:
        """Find the groups. ``y`` is ignored."""
        check_number(self.n_clusters, "n_clusters", 1, also=[None])
        X = validate_inner_input(self, X, reset=True)
        if (self.n_clusters or 1) > len(X):
            raise ValueError(f"There cannot be {self.n_clusters:,} groups of {len(X):,} samples.")
        graph = ImageGraph(self.model, X, self.device, self.n_jobs, self.verbose)
        self._space, self._components = graph.space, Components(graph.points, graph.space.metric)
        components = self._components.of(graph.points)
        width = graph.points.shape[1]
        self._is_copy = copies_among_neighbors(graph.similarities, graph.neighbors, width)

        centres = self._find_centres(graph, components)
        sizes = np.bincount(assign(components, centres))
        self._centres = centres[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]

        self.labels_ = assign(components, self._centres)
        self.typicality_ = _typicality(graph.points, self.labels_)
        self.strays_ = _are_strays(graph, self.labels_)
        self.parents_ = _coarse_groups(graph.space.centres(graph.points, self.labels_))
        self.n_clusters_, self.model_ = len(self._centres), graph.model
        return self

    def predict(self, X: Samples) -> np.ndarray:
        """The nearest group of each image."""
        check_is_fitted(self, "model_")
        points = self._space.embed(validate_inner_input(self, X, reset=False))
        return assign(self._components.of(points), self._centres)

    def describe(self, X: Samples) -> list[Group]:
        """The groups of the images ``X`` that were fitted on, by number, each with a name.

        A name is a concept such as "terrier" where :class:`ImageNetClassifier` is sure of one, and
        else such as "group 7". That network is used only if it has been downloaded.
        """
        check_is_fitted(self, "model_")
        X = validate_inner_input(self, X, reset=False)
        if len(X) != len(self.labels_):
            raise ValueError(f"Give the {len(self.labels_):,} images of the fit, not {len(X):,}.")
        order = np.lexsort([-self.typicality_, self._is_copy, self.strays_, self.labels_])
        members = np.split(order, np.cumsum(np.bincount(self.labels_))[:-1])
        # A name must suit the whole group, and not only its most typical images.
        fitting = [rows[: max(1, np.sum(~self.strays_[rows]))] for rows in members]
        some = np.concatenate([rows[:: -(-len(rows) // _N_NAMING)] for rows in fitting])
        names = self._names(X, some, self.labels_[some], "group")
        coarse = self._names(X, some, self.parents_[self.labels_[some]], "family")
        return [
            Group(name, coarse[parent], rows[~self.strays_[rows]])
            for name, parent, rows in zip(names, self.parents_, members, strict=True)
        ]

    def _find_centres(self, graph: ImageGraph, components: np.ndarray) -> np.ndarray:
        """Cluster twice: roughly, to find the strays, and then without them."""
        count, n_jobs = self.n_clusters, self.n_jobs
        is_distinct = ~self._is_copy  # Copies would pass for groups.
        most = max(2, min(int(is_distinct.sum()), MAX_POINTS) // _MIN_MEAN_SIZE)
        if count is None:
            counts = _counts(2, most, int(np.log(most) / np.log(_COUNT_STEP)))
            count = counts[_consensus(*self._tried(counts, graph.points, components, is_distinct))]
        codes = assign(components, find_centres(components, count, n_jobs))
        fits = ~_are_strays(graph, codes)
        if self.n_clusters is None:
            count = min(len(np.unique(codes[fits])), most)
            # The score alone prefers too few groups, so this search goes only a little lower.
            least = max(2, count / _COUNT_STEP**0.5)
            counts = _counts(least, min(count * _COUNT_STEP, most), _N_FINE)
            scores = self._tried(counts, graph.points, components, is_distinct & fits)[1]
            count = counts[np.argmax(scores)]
        even = find_centres(components[fits] if fits.sum() >= count else components, count, n_jobs)
        # Small classes pass for strays where they have no centre, so these come from all images.
        uneven = find_uneven_centres(components, count, n_jobs)
        some = np.flatnonzero(fits)[sample_rows(int(fits.sum()), MAX_POINTS)]
        first, second = (assign(components[some], centres) for centres in (even, uneven))
        gain = _silhouette(graph.points[some], second) - _silhouette(graph.points[some], first)
        is_better = gain > _CLEARLY_BETTER and len(np.unique(assign(components, uneven))) == count
        return uneven if is_better else even

    def _tried(
        self, counts: list[int], points: np.ndarray, components: np.ndarray, among: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The clusterings of a sample of the points for these counts, and a score for each."""
        rows = np.flatnonzero(among)[sample_rows(int(among.sum()), MAX_POINTS)]
        points, components = points[rows], components[rows]
        found, scores = [], []
        for count in progress_bar(counts, "Choosing the number of groups", shown=self.verbose):
            found.append(assign(components, find_centres(components, count, self.n_jobs)))
            scores.append(_silhouette(points, found[-1]) * count**_FINER)
        return found, np.array(scores)

    def _names(self, X: np.ndarray, rows: np.ndarray, codes: np.ndarray, noun: str) -> list[str]:
        classifier = ImageNetClassifier(
            device=self.device, n_jobs=self.n_jobs, verbose=self.verbose
        )
        names = [noun] * (codes.max() + 1)
        if isinstance(X, ImageArray) and classifier.is_downloaded():
            sure = classifier.sure_concepts(X[rows], _CONFIDENCE, groups=codes)
            names = [Taxonomy.wordnet().name(concept) if concept else noun for concept in sure]
        # Names become folders, and some file systems ignore case.
        uses = Counter(name.lower() for name in [noun, *names])
        return [f"{name} {k}" if uses[name.lower()] > 1 else name for k, name in enumerate(names)]


def _counts(least: float, most: float, n_counts: int) -> list[int]:
    return sorted(set(map(round, np.geomspace(least, max(least, most), n_counts).tolist())))


def _consensus(clusterings: list[np.ndarray], scores: np.ndarray) -> int:
    """The clustering that agrees best with those that score well, by the adjusted Rand index.

    Many levels often score about the same, and then the best of them is a matter of chance.
    """

    def together(codes: np.ndarray) -> float:
        sizes = np.unique(codes, return_counts=True)[1]
        return float(sizes @ (sizes - 1) / max(len(codes) * (len(codes) - 1), 1))

    both = np.array([[together(a * len(a) + b) for a in clusterings] for b in clusterings])
    each = np.diagonal(both)
    chance = np.outer(each, each)
    agreements = (both - chance) / ((each + each[:, None]) / 2 - chance).clip(1e-9)
    return int(np.argmax(agreements @ scores.clip(0) ** _SHARPNESS))


def _silhouette(points: np.ndarray, codes: np.ndarray) -> float:
    """The mean silhouette under squared distances, which follow from each cluster's moments."""
    codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)[1:]
    if len(sizes) < 2:
        return 0
    squares, own = np.sum(points**2, axis=1, keepdims=True), (np.arange(len(codes)), codes)
    means = squares + class_means(squares, codes).T - 2 * points @ class_means(points, codes).T
    within = means[own] * sizes[codes] / (sizes[codes] - 1).clip(1)
    means[own] = np.inf
    between = means.min(axis=1)
    widths = (between - within) / np.maximum(between, within).clip(1e-6)
    return float(np.mean(widths * (sizes[codes] > 1)))


def _typicality(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each point's mean similarity to the others in its cluster, or 0 if there are none."""
    codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)[1:]
    means, blocks = class_means(points, codes), gen_batches(len(points), MAX_POINTS)
    squares = np.hstack([np.sum((points[b] - means[codes[b]]) ** 2, axis=1) for b in blocks])
    sums = sizes[codes] * squares + np.bincount(codes, squares)[codes]
    return (1 - sums / (2 * sizes[codes] - 2).clip(1)) * (sizes[codes] > 1)


def _are_strays(graph: ImageGraph, codes: np.ndarray) -> np.ndarray:
    in_group, in_graph = _typicality(graph.points, codes), graph.similarities.mean(axis=1)
    is_apart = in_group < _STRAY_IN_GROUP * np.median(in_group).clip(0)
    return is_apart & (in_graph < _STRAY_IN_GRAPH * np.median(in_graph))


def _coarse_groups(centres: np.ndarray) -> np.ndarray:
    """Ward's clusters of the groups. There are about as many as the root of the groups' number."""
    if not 4 <= len(centres) <= MAX_POINTS:
        return np.zeros(len(centres), np.intp)
    root = len(centres) ** 0.5
    cuts = ward_clusters(pdist(centres), range(max(2, int(root / 2)), int(1.5 * root) + 1))
    best = max(cuts, key=lambda codes: _silhouette(centres, codes))
    firsts = np.unique(best, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[best]

"""Deselaers and Ferrari's sections 3 and 4, for one descriptor over one set of labelled images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ..._utils import check_choice, check_number
from ...pairwise import METRICS
from ...taxonomy import MEASURES, Taxonomy, check_taxonomy
from .._correlation import Seed
from ._curves import bin_pairs, visual_distances
from ._rows import Data, LabelledRows
from ._scale import Categories, scales_and_prototypes
from ._tables import Table, for_json, select
from ._verdicts import conclusions

PAPER_MIN_IMAGES = 100
_MAX_SHUFFLED_CLASSES = 500


@dataclass(frozen=True, eq=False, repr=False)
class HierarchyAnalysis:
    """What :func:`analyze_hierarchy` finds. A table is a dict of columns, for ``pd.DataFrame``.

    Attributes
    ----------
    categories : dict of ndarray
        A row for each class and each ancestor: ``concept``, ``name`` (a class keeps its own),
        ``depth``, ``n_images`` and
        ``n_classes`` (subtree included), ``scale`` (eq. 1), ``prototype`` (eq. 2, as an index
        into the images) and its ``q``.
    scale_by_depth : dict of ndarray
        Figure 3e: ``depth``, ``n_categories`` and their mean ``scale``.
    best_prototypes, worst_prototypes : dict of ndarray
        Figure 2: the rows of ``categories`` with the least and the greatest ``q``. Of several
        categories with the same images, only the most specific is listed.
    distance_curve : dict of ndarray
        Figure 4: a bin's central ``semantic_distance``, its mean ``visual_distance`` (eq. 4) and
        its ``n_pairs``. Empty bins are left out.
    span_curve : dict of ndarray
        Figure 5: ``span``, the mean visual distance ``within`` and ``between`` classes,
        ``difference`` (between less within), and ``share_within``, of all pairs.
    conclusions : list of dict
        The paper's three: ``name``, ``claim``, ``holds`` (None if the data cannot tell),
        ``statistic``, ``p_value`` and ``evidence``.
    metric, measure : str
        The visual and the semantic distance.
    n_images, n_classes : int
        The size of the data.
    min_images : int
        The smallest category whose prototype was ranked.
    """

    categories: Table
    scale_by_depth: Table
    best_prototypes: Table
    worst_prototypes: Table
    distance_curve: Table
    span_curve: Table
    conclusions: list[dict[str, Any]]
    metric: str
    measure: str
    n_images: int
    n_classes: int
    min_images: int

    def to_dict(self) -> dict[str, Any]:
        """The same in lists and numbers, for JSON."""
        return for_json(vars(self))

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{c['name']}={c['holds']}" for c in self.conclusions)
        return f"<HierarchyAnalysis of {self.n_classes:,} classes: {verdicts}>"


def analyze_hierarchy(
    X: Data,
    y: ArrayLike | None = None,
    *,
    taxonomy: Taxonomy | None = None,
    mapping: Mapping[Any, Any] | None = None,
    metric: str = "sqeuclidean",
    measure: str = "jcn",
    n_bins: int = 100,
    min_images: int | None = None,
    n_prototypes: int = 5,
    n_permutations: int = 999,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> HierarchyAnalysis:
    """Relate the way categories look to their places in a hierarchy, as Deselaers and Ferrari do.

    The categories are the classes and all their ancestors, each with the images of its subtree.
    A pool is read shard by shard, and no matrix over all pairs is ever held.

    Parameters
    ----------
    X : array-like of shape (n_images, n_features), or BackgroundPool
        The features. For the paper's bounding-box variant, those of the crops.
    y : array-like of shape (n_images,), optional
        Each image's class. A pool has its own.
    taxonomy : Taxonomy, optional
        WordNet by default.
    mapping : dict, optional
        The concept that a class name stands for.
    metric : {"sqeuclidean", "chi2", "l1", "l2", "cosine"}, default="sqeuclidean"
        The distance in eq. 4. The paper has the default for GIST, and χ² for histograms. All but
        the default compare every image with every category. Scales and prototypes always use the
        default.
    measure : str, default="jcn"
        The semantic distance, with information content from the image counts (eq. 3).
    n_bins : int, default=100
        Bins of semantic distance.
    min_images : int, optional
        The smallest category whose prototype is ranked. By default the paper's 100, or the median
        class size if that is less.
    n_prototypes : int, default=5
        How many of the best and of the worst to list.
    n_permutations : int, default=999
        Shuffles in the tests of the conclusions, which sample 500 classes if there are more.
    random_state : int, RandomState or None, default=0
        Seeds those tests. Nothing else is random.
    n_jobs : int, default=None
        Threads.

    Returns
    -------
    HierarchyAnalysis
        Tables for figures 2 to 5, and a verdict on each of the paper's conclusions.

    Notes
    -----
    A conclusion holds if its curve has the paper's shape and a Mantel test over pairs of classes
    gives p ≤ 0.05. The tests use the classes that have no subclasses.

    - ``scale``: the scale falls with depth (Spearman's ρ < 0). The test correlates the distance
      between two classes' means with the size of the smallest category that holds both.
    - ``distance``: ρ > 0 over the bins, which leave out pairs in which one category is above the
      other. The test correlates eq. 4 with semantic distance.
    - ``separability``: two categories at most ``span`` apart count as one class. Within is below
      between at 90% of the distinct spans, leaving out those that join over 90% of all pairs. The
      test correlates eq. 4 with lying further apart than the median span.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [12.0]]
    >>> result = analyze_hierarchy(X, ["cheetah"] * 3 + ["minivan"] * 2)
    >>> result.best_prototypes["name"][0], int(result.best_prototypes["prototype"][0])
    ('cheetah', 1)
    """
    check_choice(metric, "metric", ("sqeuclidean", *METRICS))
    check_choice(measure, "measure", MEASURES)
    check_number(n_bins, "n_bins", 1)
    check_number(n_prototypes, "n_prototypes", 0)
    check_number(n_permutations, "n_permutations", 1)
    data = LabelledRows.of(X, y)
    if min_images is None:
        min_images = int(np.clip(np.median(np.bincount(data.codes)), 2, PAPER_MIN_IMAGES))
    check_number(min_images, "min_images", 1)

    categories = Categories.of(data, check_taxonomy(taxonomy), mapping)
    table = _describe(categories, n_jobs)
    rng = check_random_state(random_state)
    sample = np.sort(rng.permutation(_leaves(categories.taxonomy))[:_MAX_SHUFFLED_CLASSES])
    visual = visual_distances(categories, table["scale"], metric)
    bins, sampled_visual = bin_pairs(
        categories, visual, measure=measure, n_bins=n_bins, sample=sample, n_jobs=n_jobs
    )
    curves = _by_depth(table), bins.distance_curve(), bins.span_curve()
    ranking = ranked_prototypes(table, table["n_images"] >= min_images)
    return HierarchyAnalysis(
        categories=table,
        scale_by_depth=curves[0],
        best_prototypes=select(table, ranking[:n_prototypes]),
        worst_prototypes=select(table, ranking[::-1][:n_prototypes]),
        distance_curve=curves[1],
        span_curve=curves[2],
        conclusions=conclusions(
            categories, curves, sample, sampled_visual, measure, n_permutations, rng
        ),
        metric=metric,
        measure=measure,
        n_images=len(data.codes),
        n_classes=len(data.classes),
        min_images=min_images,
    )


def readable_name(label: object, concept_name: str) -> str:
    """The user's own name for a class. A number or a WordNet id gets its concept's name."""
    is_id = re.fullmatch(r"n?\d+|.+\.n\.\d+", str(label))
    return concept_name if is_id else str(label)


def _describe(categories: Categories, n_jobs: int | None) -> Table:
    taxonomy = categories.taxonomy
    classes = zip(categories.data.classes.tolist(), categories.concepts, strict=True)
    names = {concept: readable_name(label, taxonomy.name(concept)) for label, concept in classes}
    scales, prototypes, q = scales_and_prototypes(categories, n_jobs)
    return {
        "concept": np.fromiter(taxonomy, object),
        "name": np.fromiter((names.get(c) or taxonomy.name(c) for c in taxonomy), object),
        "depth": np.fromiter(map(taxonomy.depth, taxonomy), np.int64),
        "n_images": categories.n_images,
        "n_classes": np.bincount(categories.membership.indices),
        "scale": scales,
        "prototype": prototypes,
        "q": q,
    }


def _leaves(taxonomy: Taxonomy) -> np.ndarray:
    parents = {parent for _, parent in taxonomy.edges()}
    return np.flatnonzero([concept not in parents for concept in taxonomy])


def _by_depth(table: Table) -> Table:
    n_categories = np.bincount(table["depth"])
    return {
        "depth": np.arange(len(n_categories)),
        "n_categories": n_categories,
        "scale": np.bincount(table["depth"], table["scale"]) / n_categories,
    }


def ranked_prototypes(table: Table, is_eligible: np.ndarray) -> np.ndarray:
    """Rows by increasing q. Of categories with the same images, only the deepest is kept."""
    eligible = np.flatnonzero(is_eligible)
    deepest_first = eligible[np.argsort(-table["depth"][eligible], kind="stable")]
    figures = np.column_stack([table[key][deepest_first] for key in ("q", "prototype", "n_images")])
    return deepest_first[np.unique(figures, axis=0, return_index=True)[1]]

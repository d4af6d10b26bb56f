"""Deselaers and Ferrari's analyses of a hierarchy, and whether their three conclusions hold.

Their curves alone cannot say. A broad category pools more images, so its scale is larger and its
mean nearer to every other, even where the hierarchy has nothing to do with the images. So a
conclusion holds only if its curve has the paper's shape *and* a Mantel test is significant.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from sklearn.utils import check_random_state

from .._utils import Seed, check_choice, check_number
from ..images import are_images
from ..pairwise import METRICS
from ..taxonomy import MEASURES, Taxonomy, check_taxonomy
from ._categories import Categories, Table
from ._correlation import ranks, significance
from ._sample import Data, Sample

PAPER_MIN_IMAGES = 100
_MAX_SHUFFLED_CLASSES = 500

# The paper excepts "the greatest spans". Here, those are the spans at which more than this share of
# all pairs lie within one class.
_MAX_SHARE_WITHIN = 0.9
_MIN_SEPARABLE_SHARE = 0.9  # Classes must be separable at this share of the other spans.
_CLAIMS = {
    "scale": "A category's visual variability grows with its semantic domain.",
    "distance": "Visual distance grows with semantic distance.",
    "separability": "Classes are visually separable across semantic boundaries.",
}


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
    if are_images(X):
        raise ValueError("X must be features or a BackgroundPool. For images, use study().")
    data = Sample.of(X, y)
    if min_images is None:
        min_images = int(np.clip(np.median(np.bincount(data.codes)), 2, PAPER_MIN_IMAGES))
    check_number(min_images, "min_images", 1)

    categories = Categories(data, check_taxonomy(taxonomy), mapping, n_jobs)
    by_depth = _by_depth(table := _describe(categories))
    rng = check_random_state(random_state)
    sample = np.sort(rng.permutation(_leaves(categories.taxonomy))[:_MAX_SHUFFLED_CLASSES])
    distance_curve, span_curve, visual = categories.curves(metric, measure, n_bins, sample)
    findings = (
        _scale_finding(by_depth),
        _distance_finding(distance_curve),
        _span_finding(span_curve),
    )
    tested = _tested_matrices(categories, sample, visual, measure)
    tests = [significance(a, b, n_permutations, rng) for a, b in tested]
    ranking = ranked_prototypes(table, table["n_images"] >= min_images)
    return HierarchyAnalysis(
        categories=table,
        scale_by_depth=by_depth,
        best_prototypes=_select(table, ranking[:n_prototypes]),
        worst_prototypes=_select(table, ranking[::-1][:n_prototypes]),
        distance_curve=distance_curve,
        span_curve=span_curve,
        conclusions=list(map(_verdict, _CLAIMS, findings, tests)),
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


def _describe(categories: Categories) -> Table:
    taxonomy = categories.taxonomy
    classes = zip(categories.data.classes.tolist(), categories.class_concepts, strict=True)
    names = {concept: readable_name(label, taxonomy.name(concept)) for label, concept in classes}
    return {
        "concept": np.fromiter(taxonomy, object),
        "name": np.fromiter((names.get(c) or taxonomy.name(c) for c in taxonomy), object),
        "depth": np.fromiter(map(taxonomy.depth, taxonomy), np.int64),
        "n_images": categories.n_images,
        "n_classes": np.bincount(categories.membership.indices),
        "scale": categories.scales,
        "prototype": categories.prototypes,
        "q": categories.q,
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


class _Finding(NamedTuple):
    """What one curve shows."""

    statistic: float
    as_in_paper: bool
    words: str


def _tested_matrices(
    categories: Categories, sample: np.ndarray, visual: np.ndarray, measure: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """What each conclusion's test correlates, over ``sample``: classes with no subclasses."""
    taxonomy, concepts = categories.taxonomy, list(categories.taxonomy)
    classes = [concepts[i] for i in sample]
    # Every class counts once. By image counts a small class is semantically far from all others,
    # and its noisy mean makes it visually far too, so the two would correlate even in pure noise.
    unit_counts = dict.fromkeys(categories.own_counts, 1)
    semantic = taxonomy.distance(classes, measure=measure, ic=unit_counts)
    shared_domain = -taxonomy.similarity(classes, measure="resnik", ic=unit_counts)
    visual = (visual + visual.T) / 2
    between_means = squareform(pdist(categories.means[sample], "sqeuclidean"))
    apart = _beyond_typical_span(semantic)
    return [(shared_domain, between_means), (semantic, visual), (apart, visual)]


def _verdict(name: str, finding: _Finding, test: tuple[float, bool | None]) -> dict[str, Any]:
    holds, (p, significant) = None, test
    if np.isnan(finding.statistic) or significant is None:
        words = "There are too few classes, levels or differences to test this."
    elif holds := bool(finding.as_in_paper and significant):
        words = f"The hierarchy fits better than with its classes shuffled (p = {p:.2g})."
    elif finding.as_in_paper:
        words = f"But shuffled classes too often fit as well (p = {p:.2g})."
    else:
        words = "That is not the paper's pattern."
    figures = for_json({"holds": holds, "statistic": finding.statistic, "p_value": p})
    evidence = f"{finding.words} {words}".strip()
    return {"name": name, "claim": _CLAIMS[name], **figures, "evidence": evidence}


def _trend(values: np.ndarray) -> float:
    """Spearman's ρ of a curve with its own order."""
    if len(values) < 2 or not np.ptp(values):
        return np.nan
    return float(np.corrcoef(ranks(values), np.arange(len(values)))[0, 1])


def _scale_finding(by_depth: Table) -> _Finding:
    scales, rho = by_depth["scale"], _trend(by_depth["scale"])
    words = (
        f"The mean scale goes from {scales[0]:.3g} at the root to {scales[-1]:.3g} at depth "
        f"{by_depth['depth'][-1]} (ρ = {rho:.2f} over depths)."
    )
    return _Finding(rho, rho < 0, "" if np.isnan(rho) else words)


def _distance_finding(curve: Table) -> _Finding:
    visual, rho = curve["visual_distance"], _trend(curve["visual_distance"])
    if np.isnan(rho):
        return _Finding(rho, False, "")
    near, far = (
        np.average(visual[part], weights=curve["n_pairs"][part])
        for part in (slice(-(-len(visual) // 4)), slice(-len(visual) // 4, None))
    )
    words = (
        f"Visual distance goes from {near:.3g} in the semantically nearest quarter of the bins to "
        f"{far:.3g} in the farthest (ρ = {rho:.2f} over bins)."
    )
    return _Finding(rho, rho > 0, words)


def _span_finding(curve: Table) -> _Finding:
    # A span that adds no within-class pair would repeat the previous comparison, so it is skipped.
    shares = curve["share_within"]
    judged = (np.diff(shares, prepend=0) > 0) & (shares <= _MAX_SHARE_WITHIN)
    separable = curve["difference"][judged] > 0
    if not separable.size:
        return _Finding(np.nan, False, "")
    words = (
        f"Distances within classes are below those between them at {separable.sum()} of "
        f"{separable.size} distinct spans, the greatest aside."
    )
    return _Finding(float(separable.mean()), separable.mean() >= _MIN_SEPARABLE_SHARE, words)


def _beyond_typical_span(semantic: np.ndarray) -> np.ndarray:
    """Which pairs lie in different classes, at the span that splits them most evenly."""
    rounded = semantic.round(9)
    spans, counts = np.unique(rounded[~np.eye(len(rounded), dtype=bool)], return_counts=True)
    if not spans.size:
        return rounded
    return rounded > spans[np.abs(np.cumsum(counts) / counts.sum() - 0.5).argmin()]


def _select(table: Table, rows: np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}


def records(table: Table, rows: np.ndarray) -> list[dict[str, Any]]:
    return [{name: column.item(row) for name, column in table.items()} for row in rows]


def for_json(value: object) -> Any:
    """The value in lists, dicts and Python's numbers, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value

"""Whether Deselaers and Ferrari's three conclusions hold on a data set.

Their curves alone cannot say. A broad category pools more images, so its scale is larger and its
mean nearer to every other, even where the hierarchy has nothing to do with the images. So a
conclusion holds only if its curve has the paper's shape *and* a Mantel test is significant.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .._correlation import Seed, Significance, ranks, significance
from ._scale import Categories
from ._tables import Table, for_json

# The paper excepts "the greatest spans". Here, those are the spans at which more than this share of
# all pairs lie within one class.
_MAX_SHARE_WITHIN = 0.9
_MIN_SEPARABLE_SHARE = 0.9  # Classes must be separable at this share of the other spans.
_CLAIMS = {
    "scale": "A category's visual variability grows with its semantic domain.",
    "distance": "Visual distance grows with semantic distance.",
    "separability": "Classes are visually separable across semantic boundaries.",
}


class _Finding(NamedTuple):
    """What one curve shows."""

    statistic: float
    as_in_paper: bool
    words: str


def conclusions(
    categories: Categories,
    tables: tuple[Table, Table, Table],
    sample: np.ndarray,
    sampled_visual: np.ndarray,
    measure: str,
    n_permutations: int,
    random_state: Seed,
) -> list[dict[str, Any]]:
    """Judge figures 3e, 4 and 5. The tests shuffle ``sample``: classes with no subclasses."""
    taxonomy, concepts = categories.taxonomy, list(categories.taxonomy)
    classes = [concepts[i] for i in sample]
    # Every class counts once. By image counts a small class is semantically far from all others,
    # and its noisy mean makes it visually far too, so the two would correlate even in pure noise.
    unit_counts = dict.fromkeys(categories.own_counts, 1)
    semantic = taxonomy.distance(classes, measure=measure, ic=unit_counts)
    shared_domain = -taxonomy.similarity(classes, measure="resnik", ic=unit_counts)
    visual = (sampled_visual + sampled_visual.T) / 2
    between_means = squareform(pdist(categories.means[sample], "sqeuclidean"))
    by_depth, distance_curve, span_curve = tables
    tests = {
        "scale": (_scale_finding(by_depth), shared_domain, between_means),
        "distance": (_distance_finding(distance_curve), semantic, visual),
        "separability": (_span_finding(span_curve), _beyond_typical_span(semantic), visual),
    }
    return [
        _verdict(name, finding, significance(a, b, n_permutations, random_state))
        for name, (finding, a, b) in tests.items()
    ]


def _verdict(name: str, finding: _Finding, test: Significance) -> dict[str, Any]:
    holds, p_value = None, f"(p = {test.p_value:.2g})"
    if np.isnan(finding.statistic) or test.significant is None:
        words = "There are too few classes, levels or differences to test this."
    elif holds := bool(finding.as_in_paper and test.significant):
        words = f"The hierarchy fits better than with its classes shuffled {p_value}."
    elif finding.as_in_paper:
        words = f"But shuffled classes too often fit as well {p_value}."
    else:
        words = "That is not the paper's pattern."
    figures = for_json({"holds": holds, "statistic": finding.statistic, "p_value": test.p_value})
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

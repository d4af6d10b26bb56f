"""What a study finds, as arrays and records."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._utils import check_choice, check_number
from .._correlation import Agreement
from .._hierarchy import HierarchyAnalysis, for_json, readable_name, records
from ._findings import conclusion, findings
from ._summary import StudySummary, pair_table

# Each kind of extreme pair has a sort key, a function of the visual rank minus the semantic one.
PAIR_ORDERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "agreeing": np.abs,
    "disagreeing": lambda gap: -np.abs(gap),
    "look_alike": np.negative,
    "look_different": np.positive,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StudyResult:
    """The outcome of :func:`study`. ``pandas.DataFrame`` takes each table and list of records.

    ``conclusion`` and ``findings`` rest on ``summary``. All other figures are the papers' own.

    Attributes
    ----------
    summary : StudySummary
        The figures by the best descriptor at hand.
    classes : ndarray of shape (n_classes,)
        The labels, sorted. Every matrix has its rows and columns in this order.
    concepts : list of str
        The name of each class's concept.
    senses : list of dict
        Each class's ``label``, and its concept's ``synset``, ``parent`` and ``definition``.
    class_counts : ndarray of shape (n_classes,)
        Each class's number of images in the data.
    n_images, n_compared : int
        The images in the data, and those that were compared with others.
    n_pairs : int
        The pairs of images that were compared.
    accuracy : float
        The mean over classes of the share of correct predictions, in the confusions.
    semantic : dict of ndarray of shape (n_classes, n_classes)
        S1 to S5: "rada", "resnik_depth", "maedche_staab", "sanchez" and "jcn", as similarities.
    visual : dict of ndarray of shape (n_classes, n_classes)
        V1 to V5: "mse", "mad", "ssim", "gist" and "confusion". Over features, "features" and
        "confusion".
    aggregates : dict of ndarray of shape (n_classes, n_classes)
        "V" and "S", the means of the rescaled measures; "SN", S with its classes shuffled; "SB",
        the identity baseline; and "V-", V without the confusions.
    semantic_agreement, visual_agreement, overview : Agreement
        Correlations within ``semantic``, within ``visual``, and among V, S, SN and SB.
    hypotheses : list of dict
        H1 to H3, each with ``name``, ``statement``, ``rho`` (diagonal included, as in the paper),
        ``rho_off_diagonal``, ``baseline`` (the identity matrix's ρ), Mantel's ``p_value`` and a
        ``verdict``: "supported", "weak" (significant, but no better than the baseline),
        "not supported" or "untestable" (no result could have been significant).
    hierarchy : dict of HierarchyAnalysis
        Deselaers and Ferrari's analyses, keyed by ``(descriptor, view)``. The view is "full" or
        "box". Their prototypes are rows of the data that :func:`study` was given.
    prototypes : dict of list of dict
        The "best" and "worst" of the first analysis, each with ``name``, ``q``, ``n_images``,
        ``n_classes``, the ``index`` in the data, its ``file``, and a small ``image`` (None
        over features).
    examples : dict of list of ndarray
        For each label, small copies of its most typical images. Empty over features.
    example_files : dict of list of str
        The paths of those images, or else their positions.
    notes : list of str
        What was sampled, resized, clipped or left out.
    """

    summary: StudySummary
    classes: np.ndarray
    concepts: list[str]
    senses: list[dict[str, Any]]
    class_counts: np.ndarray
    n_images: int
    n_compared: int
    n_pairs: int
    accuracy: float
    semantic: dict[str, np.ndarray]
    visual: dict[str, np.ndarray]
    aggregates: dict[str, np.ndarray]
    semantic_agreement: Agreement
    visual_agreement: Agreement
    overview: Agreement
    hypotheses: list[dict[str, Any]]
    hierarchy: dict[tuple[str, str], HierarchyAnalysis]
    prototypes: dict[str, list[dict[str, Any]]]
    examples: dict[Any, list[np.ndarray]]
    example_files: dict[Any, list[str]]
    notes: list[str]

    @property
    def sampled(self) -> bool:
        """Whether only a sample of the pairs of images was compared. ``notes`` has the details."""
        return self.n_pairs < math.comb(self.n_images, 2)

    @property
    def names(self) -> dict[Any, str]:
        """A readable name for each label. A number or a WordNet id gets its concept's name."""
        return {
            label: readable_name(label, concept)
            for label, concept in zip(self.classes.tolist(), self.concepts, strict=True)
        }

    @property
    def conclusion(self) -> list[str]:
        """What to conclude about the hierarchy and about the classes, and how sure that is."""
        return conclusion(self.summary)

    @property
    def findings(self) -> list[str]:
        """The results in plain words."""
        return findings(self.summary, self.names)

    @cached_property
    def pairs(self) -> dict[str, np.ndarray]:
        """A table of all pairs of different classes.

        Its columns are the labels ``first`` and ``second``; their ``visual`` and ``semantic``
        similarity (V and S); ``visual_rank`` and ``semantic_rank``, from 0 for the least similar
        pair to 1 for the most; and ``gap``, the visual rank minus the semantic one.
        """
        return pair_table(self.classes, self.aggregates["V"], self.aggregates["S"])

    def extreme_pairs(self, kind: str, n: int = 5) -> list[dict[str, Any]]:
        """Pick the class pairs whose visual and semantic ranks are closest, or furthest apart.

        Parameters
        ----------
        kind : {"agreeing", "disagreeing", "look_alike", "look_different"}
            The last two split the disagreement: pairs that look more alike than their meaning
            suggests, and pairs that look less so.
        n : int, default=5
            The most pairs to give.

        Returns
        -------
        list of dict
            Rows of :attr:`pairs`, the most extreme first.

        Notes
        -----
        A mean distance between images is small for a class of dull, even images, whatever it is
        compared with. Such a class can therefore fill the look-alikes, as gazelles do in Tiny
        ImageNet. The pairs in ``summary`` do not have this fault.
        """
        check_choice(kind, "kind", PAIR_ORDERS)
        check_number(n, "n", 0)
        keys = PAIR_ORDERS[kind](self.pairs["gap"])
        rows = np.argsort(keys, kind="stable")[:n]
        if kind != "agreeing":
            rows = rows[keys[rows] < 0]
        return records(self.pairs, rows)

    def to_dict(self) -> dict[str, Any]:
        """Give all but the pictures and class-by-class matrices, for JSON. NaN becomes None."""
        agreements = {key: getattr(self, key) for key in ("semantic_agreement", "visual_agreement")}
        correlations = {
            name: {"rho": a.rho, "rho_off_diagonal": a.rho_off_diagonal, **vars(a)}
            for name, a in agreements.items()
        }
        hierarchy: dict[str, dict[str, Any]] = {}
        for (descriptor, view), analysis in self.hierarchy.items():
            hierarchy.setdefault(descriptor, {})[view] = analysis.to_dict()
        scalars = ("n_images", "n_compared", "n_pairs", "sampled", "accuracy")
        summary = self.summary
        summarized = "descriptor", "n_images", "accuracy", "accuracy_interval", "auc", "hypotheses"
        return for_json(
            {
                "correlations": correlations | {h["name"]: h for h in self.hypotheses},
                "conclusion": self.conclusion,
                "findings": self.findings,
                "summary": {key: getattr(summary, key) for key in summarized}
                | {"hierarchy": summary.hierarchy and summary.hierarchy.conclusions},
                "notes": self.notes,
                **{key: getattr(self, key) for key in (*scalars, "classes", "concepts", "senses")},
                "overview": vars(self.overview),
                "pairs": summary.notable_pairs(),
                "paper_pairs": {kind: self.extreme_pairs(kind) for kind in PAIR_ORDERS},
                "hierarchy": hierarchy,
            }
        )

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{h['name'].upper()} {h['verdict']}" for h in self.hypotheses)
        return (
            f"<StudyResult of {self.n_images:,} images in {len(self.classes)} classes: {verdicts}>"
        )

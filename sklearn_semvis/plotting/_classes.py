"""Similarities between classes, and how they agree (Brust and Denzler's figures 1 to 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .._utils import axis_labels, check_choice, in_label_order
from ..experiments import Agreement, StudyResult, above_diagonal, ranks
from ..images import ImageLike
from ._base import GREY, LITERAL, Axes, BaseDisplay, short
from ._pictures import draw_picture, setup_gallery, write

_MEASURE_NAMES = {
    "rada": "Rada",
    "resnik_depth": "Resnik",
    "maedche_staab": "Maedche",
    "sanchez": "Sánchez",
    "jcn": "Jiang",
    "mse": "MSE",
    "mad": "MAD",
    "ssim": "SSIM",
    "gist": "GIST",
    "features": "Features",
    "confusion": "Confusion",
    "V": "Visual",
    "S": "Semantic",
    "SN": "Shuffled",
    "SB": "Identity",
}
MAX_NAMED_CLASSES = 30


def _name_cells(ax: Axes, names: Sequence[str], step: int = 1) -> None:
    ticks, style = (
        step * np.arange(len(names)),
        {"fontsize": 9 if len(names) <= 15 else 7, **LITERAL},
    )
    ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", **style)
    ax.set_yticks(ticks, names, **style)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


@dataclass(eq=False, repr=False)
class AgreementDisplay(BaseDisplay):
    """The rank correlation between every two measures (figures 2 and 3).

    Parameters
    ----------
    agreement : Agreement
        The correlations. A dash marks a measure that is constant.
    diagonal : bool, default=False
        Count each class's similarity to itself, as the paper does. It inflates the correlations.
    """

    agreement: Agreement
    _: KW_ONLY
    diagonal: bool = False

    figsize = 3.6, 3.5

    @classmethod
    def from_result(
        cls,
        result: StudyResult,
        kind: str = "overview",
        *,
        diagonal: bool = False,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a study's "semantic" or "visual" measures, or the "overview" with its baselines."""
        kinds = {
            "semantic": result.semantic_agreement,
            "visual": result.visual_agreement,
            "overview": result.overview,
        }
        check_choice(kind, "kind", kinds)
        return cls(kinds[kind], diagonal=diagonal).plot(ax)

    def _draw(self, ax: Axes) -> None:
        matrix = self.agreement.matrix if self.diagonal else self.agreement.matrix_off_diagonal
        self.im_ = ax.imshow(matrix, "RdBu", vmin=-1, vmax=1, interpolation="none")
        for (row, column), rho in np.ndenumerate(matrix):
            text = "–" if np.isnan(rho) else f"{rho:z.2f}"
            color = "white" if abs(rho) > 0.6 else "black"
            write(ax, text, column, row, va="center", color=color, fontsize=9)
        _name_cells(ax, [_MEASURE_NAMES.get(name, short(name)) for name in self.agreement.names])


@dataclass(eq=False, repr=False)
class ClassSimilarityDisplay(BaseDisplay):
    """A class-by-class similarity matrix, shaded by the rank of each pair.

    Parameters
    ----------
    similarity : ndarray of shape (n_classes, n_classes)
        A symmetric matrix. Its diagonal is left blank.
    names : sequence of str
        The classes. Beyond 30, only evenly spaced ones are named.
    """

    similarity: np.ndarray
    names: Sequence[str]

    figsize = 5.2, 4.2

    @classmethod
    def from_result(
        cls, result: StudyResult, measure: str = "V", *, ax: Axes | None = None
    ) -> Self:
        """Plot "V", "S", a measure or the "summary"'s looks, with related classes side by side."""
        matrices = result.aggregates | result.semantic | result.visual
        matrices["summary"] = result.summary.visual
        check_choice(measure, "measure", matrices)
        matrix, semantic = matrices[measure], matrices["S"]
        order = leaves_list(linkage(squareform(semantic.max() - semantic, checks=False), "average"))
        names = list(result.names.values())
        return cls(matrix[np.ix_(order, order)], [names[i] for i in order]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        # The names may be other words for a data frame's labels, in the frame's own order.
        are_labels = set(map(str, axis_labels(self.similarity) or ())) == set(map(str, self.names))
        matrix = in_label_order(self.similarity, self.names if are_labels else None, "similarity")
        order = ranks(above_diagonal(matrix))
        shades = squareform(100 * (order - 1) / max(len(order) - 1, 1))
        np.fill_diagonal(shades, np.nan)
        self.im_ = ax.imshow(
            shades, "viridis", vmin=0, vmax=100, aspect="auto", interpolation="none"
        )
        step = -(-len(self.names) // MAX_NAMED_CLASSES)
        _name_cells(ax, [short(name, 16) for name in self.names[::step]], step)
        bar = ax.figure.colorbar(self.im_, ax=ax, aspect=30, pad=0.03)
        bar.set_label("Similarity, percentile among pairs", fontsize=9)
        bar.outline.set_visible(False)


@dataclass(eq=False, repr=False)
class ClassPairsDisplay(BaseDisplay):
    """Pairs of classes with their typical images, and their two ranks (figures 1 and 4).

    Parameters
    ----------
    pairs : sequence of dict
        Records from ``StudyResult.extreme_pairs``.
    examples : mapping of label to sequence of images
        Up to three images of each class are shown.
    names : mapping of label to str, optional
        What to call the classes. By default their labels.
    """

    pairs: Sequence[Mapping[str, Any]]
    examples: Mapping[Any, Sequence[ImageLike]]
    _: KW_ONLY
    names: Mapping[Any, str] | None = None

    @classmethod
    def from_result(
        cls, result: StudyResult, kind: str = "disagreeing", *, n: int = 4, ax: Axes | None = None
    ) -> Self:
        """Plot the ``n`` most "agreeing", "disagreeing", "look_alike" or "look_different" pairs."""
        pairs = result.extreme_pairs(kind, n)
        return cls(pairs, result.examples, names=result.names).plot(ax)

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        return 6.6, 1.05 * len(self.pairs) + 0.5

    def _draw(self, ax: Axes) -> None:
        setup_gallery(ax, 8.8, 1.4 * len(self.pairs) + 0.5)
        write(ax, "Similarity, percentile", 7.6, 0.05, color=GREY)
        for row, pair in enumerate(self.pairs):
            y = 1.4 * row + 0.45
            for left, label in [(0, pair["first"]), (3.3, pair["second"])]:
                for column, image in enumerate(self.examples.get(label, [None] * 3)[:3]):
                    draw_picture(ax, image, left + column, y)
                name = short((self.names or {}).get(label, label), 30)
                write(ax, name, left + 1.5, y + 1, fontsize=9)
            visual, semantic = (100 * pair[f"{kind}_rank"] for kind in ("visual", "semantic"))
            text = f"visual {visual:.0f}\nsemantic {semantic:.0f}"
            write(ax, text, 7.6, y + 0.5, va="center", fontsize=9)

"""Similarities between classes, and how they agree (Brust and Denzler's figures 2 and 3)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from .._utils import axis_labels, check_choice, in_label_order
from ..experiments import Agreement, StudyResult, above_diagonal, ranks
from ._base import LITERAL, Axes, BaseDisplay, short
from ._galleries import write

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
    ticks = step * np.arange(len(names))
    style = {"fontsize": 9 if len(names) <= 15 else 7, **LITERAL}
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

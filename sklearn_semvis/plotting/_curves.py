"""Visual variability and distance along a hierarchy (Deselaers and Ferrari's figures 3 to 5)."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from ..experiments import HierarchyAnalysis, StudyResult
from ._base import COLORS, GREY, Artist, Axes, BaseDisplay, finish_chart, line_style, short

DESCRIPTOR_NAMES = {"gist": "GIST", "color": "Colour", "bovw": "Words", "features": "Features"}
VIEW_NAMES = {"full": "full images", "box": "boxes"}


def analysis_name(descriptor: str, view: str) -> str:
    """A readable name for a key of ``StudyResult.hierarchy``."""
    return f"{DESCRIPTOR_NAMES.get(descriptor, descriptor)}, {VIEW_NAMES[view]}"


def _select(
    result: StudyResult, descriptor: str | None, view: str | None
) -> dict[str, HierarchyAnalysis]:
    """The analyses of a descriptor and a view, under readable names. None stands for all."""
    chosen = {
        analysis_name(*key): analysis
        for key, analysis in result.hierarchy.items()
        if descriptor in (None, key[0]) and view in (None, key[1])
    }
    if not chosen:
        raise ValueError(
            f"The study has no analysis with descriptor={descriptor!r} and view={view!r}. "
            f"It has {list(result.hierarchy)}."
        )
    return chosen


def _first_descriptor(result: StudyResult) -> str | None:
    return next((descriptor for descriptor, _ in result.hierarchy), None)


def _running_mean(x: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if len(x) < 2:
        return y
    weights = counts * np.exp(-0.5 * ((x[:, None] - x) / (0.04 * np.ptp(x))) ** 2)
    return weights @ y / weights.sum(axis=1)


@dataclass(eq=False, repr=False)
class VisualScaleDisplay(BaseDisplay):
    """How much a category's images vary, against its depth in the hierarchy (figure 3).

    Parameters
    ----------
    analyses : mapping of str to HierarchyAnalysis
        A line for each, through the mean at each depth, over a dot for each category.
    depths : sequence of int, optional
        Draw instead the histogram of the scales at each of these depths.
    """

    analyses: Mapping[str, HierarchyAnalysis]
    _: KW_ONLY
    depths: Sequence[int] | None = None

    @classmethod
    def from_result(
        cls,
        result: StudyResult,
        *,
        descriptor: str | None = None,
        view: str | None = None,
        depths: Sequence[int] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a study's descriptor (by default its first), for "full", "box" or both views."""
        analyses = _select(result, descriptor or _first_descriptor(result), view)
        return cls(analyses, depths=depths).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.lines_: list[Artist] = []
        if self.depths is not None:
            self._draw_histograms(ax, self.depths)
            return
        for index, (name, analysis) in enumerate(self.analyses.items()):
            style, each, mean = line_style(index), analysis.categories, analysis.scale_by_depth
            shift = 0.2 * (index - (len(self.analyses) - 1) / 2)
            dots = {"s": 12, "alpha": 0.35, "linewidths": 0, "rasterized": len(each["depth"]) > 500}
            ax.scatter(each["depth"] + shift, each["scale"], color=style["color"], **dots)
            self.lines_ += ax.plot(mean["depth"], mean["scale"], label=short(name), **style)
        ax.locator_params(axis="x", integer=True)
        finish_chart(ax, "Depth in the hierarchy", "Visual scale", self.lines_)

    def _draw_histograms(self, ax: Axes, depths: Sequence[int]) -> None:
        groups = {
            f"{short(name)}, depth {depth}": a.categories["scale"][a.categories["depth"] == depth]
            for name, a in self.analyses.items()
            for depth in depths
        }
        if empty := [name for name, scales in groups.items() if not len(scales)]:
            raise ValueError(f"There is no category for {empty[0]}. See scale_by_depth.")
        edges = np.histogram_bin_edges(np.concatenate(list(groups.values())), "sturges")
        for index, (name, scales) in enumerate(groups.items()):
            style = line_style(index)
            counts = np.histogram(scales, edges)[0]
            self.lines_.append(ax.stairs(counts, edges, fill=True, alpha=0.45, label=name, **style))
            ax.axvline(scales.mean(), color=style["color"], linestyle="--", linewidth=1)
        ax.locator_params(axis="y", integer=True)
        finish_chart(ax, "Visual scale (dashed: the mean)", "Categories", self.lines_)


@dataclass(eq=False, repr=False)
class DistanceCurveDisplay(BaseDisplay):
    """Visual against semantic distance between categories (figure 4).

    A dot is one bin, larger for more pairs of categories. The line is their weighted running mean.

    Parameters
    ----------
    analyses : mapping of str to HierarchyAnalysis
        A line for each.
    relative : bool, default=False
        Divide each line by its mean over all pairs, since descriptors differ in their units.
    """

    analyses: Mapping[str, HierarchyAnalysis]
    _: KW_ONLY
    relative: bool = False

    @classmethod
    def from_result(
        cls,
        result: StudyResult,
        *,
        descriptor: str | None = None,
        view: str = "full",
        ax: Axes | None = None,
    ) -> Self:
        """Plot one view of a study: one descriptor in its own units, or all, relative."""
        analyses = _select(result, descriptor, view)
        return cls(analyses, relative=len(analyses) > 1).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.lines_: list[Artist] = []
        for index, (name, analysis) in enumerate(self.analyses.items()):
            curve, style = analysis.distance_curve, line_style(index)
            x, y, n_pairs = curve["semantic_distance"], curve["visual_distance"], curve["n_pairs"]
            if self.relative and y.any():
                y = y / np.average(y, weights=n_pairs)
            self.lines_ += ax.plot(x, _running_mean(x, y, n_pairs), label=short(name), **style)
            areas = 6 + 50 * np.sqrt(n_pairs / n_pairs.max(initial=1))
            ax.scatter(x, y, areas, color=style["color"], alpha=0.35, linewidths=0)
        ylabel = "Visual distance / its mean" if self.relative else "Visual distance"
        finish_chart(ax, "Semantic distance", ylabel, self.lines_)


@dataclass(eq=False, repr=False)
class SemanticSpanDisplay(BaseDisplay):
    """Distances within and between classes, as classes are made broader (figure 5).

    Parameters
    ----------
    analysis : HierarchyAnalysis
        The analysis whose ``span_curve`` to draw.
    """

    analysis: HierarchyAnalysis

    @classmethod
    def from_result(
        cls,
        result: StudyResult,
        *,
        descriptor: str | None = None,
        view: str = "full",
        ax: Axes | None = None,
    ) -> Self:
        """Plot a study's descriptor (by default its first), for the view "full" or "box"."""
        (analysis,) = _select(result, descriptor or _first_descriptor(result), view).values()
        return cls(analysis).plot(ax)

    def _draw(self, ax: Axes) -> None:
        curve = self.analysis.span_curve
        lines = [
            ("between", "Between classes", COLORS[1]),
            ("within", "Within a class", COLORS[0]),
            ("difference", "Their difference", COLORS[2]),
        ]
        self.lines_ = [
            ax.plot(curve["span"], curve[key], color=color, label=label, marker=".", ms=3)[0]
            for key, label, color in lines
        ]
        ax.axhline(0, color=GREY, linewidth=0.7, zorder=0)
        finish_chart(ax, "Semantic span of a class", "Visual distance", self.lines_)

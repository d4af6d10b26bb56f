"""How well distances tell pairs apart (Deselaers and Ferrari's figure 7)."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

from .._utils import check_choice
from ..experiments import MethodResult, PairEvaluation
from ._base import GREY, Axes, BaseDisplay, finish_chart, line_style, short


@dataclass(eq=False, repr=False)
class PairRocDisplay(BaseDisplay):
    """The ROC curve of each method over pairs of images, best first.

    Parameters
    ----------
    methods : mapping of str to MethodResult
        The methods to draw.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> data = sv.datasets.load_fashion_sample()
    >>> result = sv.experiments.evaluate_pairs(data.images, data.target, methods=["gist"], draws=1)
    >>> display = sv.plotting.PairRocDisplay.from_result(result)
    >>> len(display.lines_)
    1
    """

    methods: Mapping[str, MethodResult]

    figsize = 5.0, 4.6

    @classmethod
    def from_result(
        cls, result: PairEvaluation, *, methods: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot the result of ``evaluate_pairs``: all its methods, or those named."""
        for name in methods or ():
            check_choice(name, "Each of methods", result.methods)
        return cls({name: result.methods[name] for name in methods or result.methods}).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ranked = sorted(self.methods.items(), key=lambda item: -item[1].auc)
        self.lines_ = []
        for rank, (name, method) in enumerate(ranked):
            label = f"{short(name)} ({100 * method.auc:.1f})"
            self.lines_ += ax.plot(method.fpr, method.tpr, label=label, **line_style(rank))
        ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, zorder=0)
        ax.set(xlim=(0, 1), ylim=(0, 1.005))
        labels = "Different-class pairs accepted", "Same-class pairs accepted"
        finish_chart(ax, *labels, self.lines_, loc="lower right", title="Method (AUC %)")


@dataclass(eq=False, repr=False)
class NeighborsCurveDisplay(BaseDisplay):
    """The AUC of ImageNet distances against their number of neighbours.

    Parameters
    ----------
    auc_by_k : mapping of str to mapping of int to float
        For each method, its AUC (a fraction) at each k.
    reference : (str, float), optional
        A method with no k, and its AUC, drawn as a horizontal line.

    Examples
    --------
    >>> from sklearn_semvis.plotting import NeighborsCurveDisplay
    >>> display = NeighborsCurveDisplay({"mine": {1: 0.6, 10: 0.7, 100: 0.68}}).plot()
    """

    auc_by_k: Mapping[str, Mapping[int, float]]
    _: KW_ONLY
    reference: tuple[str, float] | None = None

    @classmethod
    def from_result(cls, result: PairEvaluation, *, ax: Axes | None = None) -> Self:
        """Plot the result of ``evaluate_pairs``, beside the direct distance if that was run."""
        if not result.auc_by_k:
            raise ValueError(
                "The result has no AUC by k. Evaluate an ImageNet distance, with sweep_k=True."
            )
        direct = [(n, m.auc) for n, m in result.methods.items() if n in ("gist", "direct")]
        return cls(result.auc_by_k, reference=direct[0] if direct else None).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.lines_ = []
        for index, (name, curve) in enumerate(self.auc_by_k.items()):
            ks = sorted(curve)
            aucs = [100 * curve[k] for k in ks]
            self.lines_ += ax.plot(ks, aucs, marker="o", label=short(name), **line_style(index))
        if self.reference:
            name, auc = self.reference
            self.lines_.append(ax.axhline(100 * auc, color=GREY, linestyle="--", label=short(name)))
        ticks = sorted({k for curve in self.auc_by_k.values() for k in curve})
        ax.set_xscale("log")
        ax.set_xticks(ticks, map(str, ticks))
        ax.minorticks_off()
        finish_chart(ax, "Neighbours in the pool, k", "AUC %", self.lines_)

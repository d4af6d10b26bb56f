"""What all displays share: their axes, their colours, and users' names kept as plain text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from .._utils import import_extra

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
else:  # Matplotlib is an extra, which is imported only to draw.
    Artist = Axes = object

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#6b7280"
# Text properties under which "$" and "\" in a name stand for themselves.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class BaseDisplay(ABC):
    """A figure's data, drawn on one axes by :meth:`plot`."""

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        return 5.0, 3.7

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw, and keep the axes as ``ax_`` and their figure as ``figure_``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default in a new figure.

        Returns
        -------
        self : object
            This display.
        """
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", extra="plot", needed_for="Plotting")
            _, ax = pyplot.subplots(figsize=self.figsize, layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None:
        """Fill the axes."""


def short(name: object, width: int = 24) -> str:
    """A name on one line, cut to ``width`` characters."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= width else text[: width - 1] + "…"


def line_style(index: int) -> dict[str, str]:
    """A colour for each line, and another dash each time the colours run out."""
    cycle, position = divmod(index, len(COLORS))
    return {"color": COLORS[position], "linestyle": ("-", "--", ":", "-.")[cycle % 4]}


def finish_chart(
    ax: Axes, xlabel: str, ylabel: str, lines: Sequence[Artist], **legend: Any
) -> None:
    """Label a line chart, and name its lines."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    if lines:
        # Names are set afterwards, since a legend would drop one that starts with an underscore.
        box = ax.legend(lines, ["-"] * len(lines), fontsize="small", edgecolor="none", **legend)
        for text, line in zip(box.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), **LITERAL)

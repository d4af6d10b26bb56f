"""The images that stand for their categories best and worst (Deselaers and Ferrari's figure 2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..experiments import HierarchyAnalysis, StudyResult
from ..images import ImageLike
from ._base import Axes, BaseDisplay, short
from ._pictures import draw_picture, setup_gallery, write, write_heading

_ROW_HEIGHT = 1.6


@dataclass(eq=False, repr=False)
class PrototypeDisplay(BaseDisplay):
    """Rows of categories, each shown by its most typical image and that image's q-score.

    Parameters
    ----------
    prototypes : mapping of str to sequence of dict
        Under each row's title, records with a ``name``, a ``q`` and an ``image``.
    """

    prototypes: Mapping[str, Sequence[Mapping[str, Any]]]

    @classmethod
    def from_result(cls, result: StudyResult, *, ax: Axes | None = None) -> Self:
        """Plot a study's best and worst prototypes."""
        if not any(result.prototypes.values()):
            raise ValueError("The study has no prototypes: it was run with no descriptors.")
        return cls({kind.capitalize(): row for kind, row in result.prototypes.items()}).plot(ax)

    @classmethod
    def from_analysis(
        cls, analysis: HierarchyAnalysis, images: Sequence[ImageLike], *, ax: Axes | None = None
    ) -> Self:
        """Plot the prototypes of an analysis. ``images`` has one for each row that it was given."""
        tables = {"Best": analysis.best_prototypes, "Worst": analysis.worst_prototypes}
        rows = {
            title: [
                {"name": name, "q": q, "image": images[row]}
                for name, q, row in zip(table["name"], table["q"], table["prototype"], strict=True)
            ]
            for title, table in tables.items()
        }
        return cls(rows).plot(ax)

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        return 1.2 * self._n_columns + 0.1, 1.2 * _ROW_HEIGHT * len(self.prototypes)

    @property
    def _n_columns(self) -> int:
        return max([1, *map(len, self.prototypes.values())])

    def _draw(self, ax: Axes) -> None:
        setup_gallery(ax, self._n_columns, _ROW_HEIGHT * len(self.prototypes))
        for row, (title, records) in enumerate(self.prototypes.items()):
            y = _ROW_HEIGHT * row + 0.25
            write_heading(ax, title, 0, y)
            for x, record in enumerate(records):
                draw_picture(ax, record["image"], x, y)
                write(ax, f"{short(record['name'], 17)}\nq = {record['q']:.3g}", x + 0.5, y + 1)

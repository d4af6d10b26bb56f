"""The pool images behind an ImageNet distance (Deselaers and Ferrari's figure 6)."""

import textwrap
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from .._utils import apply_steps, unwrap
from ..distances import Explanation, ImageNetDistance
from ..images import ImageLike, are_images
from ._base import Axes, BaseDisplay, short
from ._pictures import draw_picture, setup_gallery, write, write_heading

_ROW_HEIGHT = 1.6


@dataclass(eq=False, repr=False)
class SharedNeighborsDisplay(BaseDisplay):
    """Two images, the pool images that are neighbours of both, and those of each alone.

    Parameters
    ----------
    explanation : Explanation
        From ``ImageNetDistance.explain``. Grey squares stand for images known only as features.
    n_images : int, default=6
        The most neighbours in a row, nearest first.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> data = sv.datasets.load_fashion_sample()
    >>> pool = sv.BackgroundPool.build(
    ...     data.background_images[:200], data.background_target[:200],
    ...     extractor=sv.GISTTransformer())
    >>> model = sv.ImageNetDistance(pool).fit(data.images[:40], data.target[:40])
    >>> display = sv.plotting.SharedNeighborsDisplay.from_estimator(
    ...     model, data.images[41], data.images[51])
    """

    explanation: Explanation
    _: KW_ONLY
    n_images: int = 6

    @classmethod
    def from_estimator(
        cls,
        model: BaseEstimator,
        a: ImageLike,
        b: ImageLike,
        *,
        n_images: int = 6,
        ax: Axes | None = None,
    ) -> Self:
        """Explain and plot one pair, with a fitted ``ImageNetDistance``.

        ``model`` may also be a pipeline or a search that ends in one.
        """
        steps, distance = unwrap(model)
        if not isinstance(distance, ImageNetDistance):
            raise ValueError(
                f"Only an ImageNetDistance has neighbours to show, not {type(distance).__name__}."
            )
        pair = np.asarray(apply_steps(steps, [a, b])) if steps else [a, b]
        explanation = replace(distance.explain(*pair), a=a, b=b)
        if explanation.text:
            raise ValueError("An ImageNetClassifier has no neighbours to show. Use explain.")
        return cls(explanation, n_images=n_images).plot(ax)

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        return 0.95 * (self.n_images + 1.4), 0.95 * 3 * _ROW_HEIGHT + 0.4

    def _draw(self, ax: Axes) -> None:
        explanation, left = self.explanation, 1.4
        setup_gallery(ax, left + self.n_images, 3 * _ROW_HEIGHT)
        rows = [
            ("A alone", explanation.only_a),
            ("both", explanation.shared),
            ("B alone", explanation.only_b),
        ]
        for row, (whose, neighbors) in enumerate(rows):
            y = _ROW_HEIGHT * row + 0.3
            write_heading(ax, f"Neighbours of {whose}: {len(neighbors)}", left, y)
            for column, neighbor in enumerate(neighbors[: self.n_images]):
                draw_picture(ax, neighbor.image, left + column, y)
                name = textwrap.fill(short(neighbor.name), 12, max_lines=2, placeholder="…")
                write(ax, name, left + column + 0.5, y + 1)
        for name, query, y in [
            ("A", explanation.a, 0.3),
            ("B", explanation.b, 2 * _ROW_HEIGHT + 0.3),
        ]:
            write_heading(ax, name, 0, y)
            draw_picture(ax, query if are_images([query]) else None, 0, y)
        verdicts = {True: "\nSame\ncategory", False: "\nDifferent\ncategories", None: ""}
        text = f"Distance\n{explanation.distance:.3g}\n{verdicts[explanation.same]}"
        write(ax, text, 0.5, _ROW_HEIGHT + 0.7, va="center", fontsize=9)

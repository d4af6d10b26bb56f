"""Pictures and captions laid out on one axes, so that a gallery fits any subplot.

These are Deselaers and Ferrari's figures 3f, 2 and 6, and Brust and Denzler's 1 and 4.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._utils import apply_steps, unwrap
from ..descriptors import GISTTransformer
from ..distances import Explanation, ImageNetDistance
from ..experiments import HierarchyAnalysis, StudyResult
from ..images import ImageLike, are_images, read_image
from ._base import GREY, LITERAL, Axes, BaseDisplay, short

_SIDE = 0.92  # A picture takes up this share of its cell's side.

_ROW_HEIGHT = 1.6


def setup_gallery(ax: Axes, width: float, height: float) -> None:
    """Set coordinates in which a picture's cell is a unit square, counted from the top left."""
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    ax.set_autoscale_on(False)


def draw_picture(ax: Axes, image: ImageLike | None, x: float, y: float, *, size: float = 1) -> None:
    """Fit an image into the cell whose top left corner is (x, y). None gives a grey square."""
    pixels = np.full((1, 1, 3), 229) if image is None else read_image(image, max_side=256)
    rows, columns = (size * _SIDE / 2 * side / max(pixels.shape[:2]) for side in pixels.shape[:2])
    x, y = x + size / 2, y + size / 2
    ax.imshow(pixels, extent=(x - columns, x + columns, y + rows, y - rows))


def write(ax: Axes, text: str, x: float, y: float, **style: Any) -> None:
    """Write plain text, by default small and centred below (x, y)."""
    ax.text(x, y, text, **{"ha": "center", "va": "top", "fontsize": 8, **LITERAL, **style})


def write_heading(ax: Axes, text: str, x: float, y: float) -> None:
    """Write a heading above the cells whose top left corner is (x, y)."""
    write(ax, text, x + 0.04, y - 0.03, ha="left", va="bottom", fontsize=9, weight="bold")


@dataclass(eq=False, repr=False)
class GISTDisplay(BaseDisplay):
    """An image beside its GIST descriptor: each filter's mean response in each cell.

    A row is a scale. Each panel is labelled with the direction of the edges that its filter
    responds to, anticlockwise from the horizontal.

    Parameters
    ----------
    image : image
        What was described.
    responses : ndarray of shape (n_filters, n_blocks, n_blocks)
        By filter, row and column, averaged over the colour channels.
    scales, edge_angles : ndarray of shape (n_filters,)
        Each filter's scale, from 0 for the finest, and its edge direction in degrees.

    Examples
    --------
    >>> import sklearn_semvis as sv
    >>> image = sv.datasets.load_fashion_sample().images[0]
    >>> sv.plotting.GISTDisplay.from_image(image).responses.shape
    (20, 4, 4)
    """

    image: ImageLike
    responses: np.ndarray
    _: KW_ONLY
    scales: np.ndarray
    edge_angles: np.ndarray

    @classmethod
    def from_image(
        cls, image: ImageLike, *, extractor: GISTTransformer | None = None, ax: Axes | None = None
    ) -> Self:
        """Describe one image, by default with ``GISTTransformer()``, and plot it."""
        gist = GISTTransformer() if extractor is None else clone(extractor)
        layout = gist.layout()
        row = np.asarray(gist.transform([image]))
        responses = row.reshape(layout.shape).mean(axis=0).transpose(0, 2, 1)
        angles = np.round(np.degrees(layout.angles) + 90, 3) % 180
        return cls(image, responses, scales=layout.scales, edge_angles=angles).plot(ax)

    @property
    def figsize(self) -> tuple[float, float]:
        """The width and height in inches that suit this display."""
        counts = np.bincount(self.scales)
        return 0.65 * (counts.max() + 3.6), 0.8 * max(len(counts), 2.4) + 0.2

    def _draw(self, ax: Axes) -> None:
        counts = np.bincount(self.scales)
        left, row_height = 3.5, 1.25
        setup_gallery(ax, left + counts.max(), max(row_height * len(counts), 3))
        draw_picture(ax, self.image, 0, 0, size=3)
        brightest = self.responses.max() or 1
        for scale in range(len(counts)):
            filters, y = np.flatnonzero(self.scales == scale), row_height * scale + 0.1
            name = {len(counts) - 1: "coarse", 0: "fine"}.get(scale, "")
            write(ax, name, left - 0.2, y + 0.45, rotation=90, va="center", color=GREY)
            for column, index in enumerate(filters[np.argsort(self.edge_angles[filters])]):
                x = left + column
                extent = (x, x + 0.9, y + 0.9, y)
                ax.imshow(self.responses[index], "magma", vmin=0, vmax=brightest, extent=extent)
                write(ax, f"{self.edge_angles[index]:.0f}°", x + 0.45, y + 0.95, color=GREY)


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
        for name, query, row in ("A", explanation.a, 0), ("B", explanation.b, 2):
            write_heading(ax, name, 0, y := _ROW_HEIGHT * row + 0.3)
            draw_picture(ax, query if are_images([query]) else None, 0, y)
        verdicts = {True: "\nSame\ncategory", False: "\nDifferent\ncategories", None: ""}
        text = f"Distance\n{explanation.distance:.3g}\n{verdicts[explanation.same]}"
        write(ax, text, 0.5, _ROW_HEIGHT + 0.7, va="center", fontsize=9)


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

"""What GIST sees in an image (Deselaers and Ferrari's figure 3f)."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from sklearn.base import clone

from ..descriptors import GISTTransformer
from ..images import ImageLike
from ._base import GREY, Axes, BaseDisplay
from ._pictures import draw_picture, setup_gallery, write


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

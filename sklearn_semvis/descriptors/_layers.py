"""Several layers of DINOv2 as one row: an image's subject, shapes, textures and colours."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from .._utils import check_number, unit_rows
from ..images import ImageLike, read_image
from ._dinov2 import Dinov2, cut_patches, int8_is_usable, unsupported
from ._foveation import FINE, Grid, choose_patches, even_grid
from ._model_files import ModelFiles, cannot_load, local_files, model_files
from ._pretrained import Network, PretrainedTransformer

_DEPTHS = 4 / 12, 8 / 12, 11 / 12  # The early, middle and late layer, as shares of all blocks.
_CENTRE_SIGMA = 0.25  # Of the Gaussian that weights the patches, in sides of the image.
_COLOUR_BINS = 7
# From RGB to intensity, red against green, and yellow against blue. In integers, grey stays grey.
_OPPONENT_AXES = np.array([[4, 4, 4], [6, -6, 0], [3, 3, -6]], np.float32)


class LayerTransformer(PretrainedTransformer):
    """The rows that :class:`DeepDistance` whitens: seven blocks, each of unit length.

    They are DINOv2's class token; the mean of its patch tokens at a late, a middle and an early
    layer; their standard deviation and their trend from top to bottom at the middle layer; and a
    colour histogram. Patches near the centre weigh most. The network runs in int8 where the
    processor is right and fast at that, and otherwise in float32.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        DINOv2 small, base or large: its name on the Hugging Face hub, or a folder.
    n_patches : int, default=176
        The most patches of an image that the network sees. Its time is about proportional.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    n_jobs : int, optional
        Number of threads. By default as many as BLAS uses, which is usually one for each core.
    verbose : bool, default=False
        Show a progress bar.

    Examples
    --------
    >>> from sklearn_semvis.descriptors import LayerTransformer
    >>> LayerTransformer().transform(["a.jpg", "b.jpg"]).shape  # doctest: +SKIP
    (2, 2647)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        n_patches: int = 176,
        image_shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.n_patches = n_patches
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.verbose = verbose

    def block_sizes(self) -> list[int]:
        """The number of columns in each block. The class token comes first."""
        return _block_sizes(self._files())

    def patch_tokens(self, image: ImageLike) -> np.ndarray:
        """The network's output for an even grid of patches over the whole image.

        Its shape is (rows, columns, width). Regions that match have tokens of high cosine.
        """
        self._check_options()
        model = self._load(self._files(), 1)
        picture = self._read(image, model)
        grid = even_grid(picture.height, picture.width, self.n_patches)
        tokens = model(*_network_inputs(model, picture, [grid]), all_outputs=True)[-1]
        return tokens[1:].reshape(grid.n_rows, grid.n_columns, -1)

    @property
    def _n_features_out(self) -> int:
        """``repr`` and ``dir`` read this, so it must neither download nor load the model."""
        if (files := local_files(self.model)) and not unsupported(files):
            return sum(_block_sizes(files))
        raise AttributeError("_n_features_out")

    def _check_options(self) -> None:
        check_number(self.n_patches, "n_patches", 36, 1024)

    def _files(self) -> ModelFiles:
        return _checked(model_files(self.model))

    def _load(self, files: ModelFiles, n_threads: int) -> Dinov2:
        depth = _checked(files).config["num_hidden_layers"]
        layers = [min(round(share * depth), depth - 1) for share in _DEPTHS]
        return Dinov2.load(files, layers, int8=int8_is_usable(), n_threads=n_threads)

    def _read(self, image: ImageLike, model: Dinov2) -> Image.Image:
        # This is enough for the fine grid of an image four times as wide as it is high.
        max_side = 2 * model.patch_size * round((FINE * self.n_patches) ** 0.5)
        return Image.fromarray(read_image(image, max_side=max_side))

    def _network(self, files: ModelFiles, n_threads: int) -> Network:
        model = self._load(files, n_threads)

        def describe(images: Sequence[ImageLike]) -> np.ndarray:
            return np.array([_row(model, self._read(i, model), self.n_patches) for i in images])

        return Network(describe, sum(_block_sizes(files)), (self.n_patches, int8_is_usable()))


def _checked(files: ModelFiles) -> ModelFiles:
    if reason := unsupported(files):
        raise cannot_load(files.name, f"{reason}. EmbeddingTransformer runs such models")
    return files


def _block_sizes(files: ModelFiles) -> list[int]:
    return [files.config["hidden_size"]] * 6 + [_COLOUR_BINS**3]


def _network_inputs(
    model: Dinov2, picture: Image.Image, grids: Sequence[Grid]
) -> tuple[np.ndarray, np.ndarray]:
    """The patches of these grids, and their position embeddings."""
    patches, positions, side = [], [], model.patch_size
    for n_rows, n_columns, kept in grids:
        resized = picture.resize((n_columns * side, n_rows * side), Image.Resampling.BICUBIC)
        patches.append(cut_patches(np.asarray(resized), side)[kept])
        positions.append(model.positions(n_rows, n_columns)[kept])
    return np.vstack(patches), np.vstack(positions)


def _row(model: Dinov2, picture: Image.Image, n_patches: int) -> np.ndarray:
    grids = choose_patches(picture.height, picture.width, model.patch_size, n_patches)
    patches, positions = _network_inputs(model, picture, grids)
    *layers, output = model(patches, positions)
    early, middle, late = (tokens[1:] for tokens in layers)

    centres = np.vstack([grid.centres for grid in grids]).astype(np.float32)
    weights = np.exp(-np.sum(centres**2, axis=1) / (2 * _CENTRE_SIGMA**2))
    weights /= weights.sum()
    deviations = middle - weights @ middle
    blocks = [
        output[0],
        *(weights @ tokens for tokens in (late, middle, early)),
        np.sqrt(weights @ deviations**2),
        (weights * centres[:, 0]) @ deviations,
        _colour_histogram(patches.reshape(len(patches), model.patch_size, -1, 3), weights),
    ]
    return np.concatenate([unit_rows(block) for block in blocks])


def _colour_histogram(patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The square root of a histogram with linear interpolation, of every ninth pixel.

    DINOv2 was trained to ignore colour, which tells many fine categories apart.
    """
    pixels = patches[:, 1::3, 1::3].reshape(-1, 3)
    values = _OPPONENT_AXES @ pixels.T.astype(np.float32) / (12 * 255)
    # Most colours are near grey, so the bins of chroma are narrow there.
    values[1:] = 0.5 + np.copysign(np.sqrt(np.abs(values[1:]) / 2), values[1:])
    bins = np.arange(_COLOUR_BINS, dtype=np.float32)[:, None]
    intensity, first, second = np.maximum(
        1 - np.abs(values[:, None] * (_COLOUR_BINS - 1) - bins), 0
    )
    chroma = (first[:, None] * second).reshape(-1, len(pixels))
    return np.sqrt((intensity * weights.repeat(len(pixels) // len(weights))) @ chroma.T).ravel()

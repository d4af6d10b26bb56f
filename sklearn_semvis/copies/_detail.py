"""Which of two copies has more real detail, whatever their sizes and formats.

A compressed picture can be made again from its original, by rounding the cosine transform of each
block (a JPEG ghost: Farid, 2009). The original cannot be made from it.
"""

import numpy as np
from PIL import Image
from scipy.fft import dct

from ._copies import oriented
from ._survey import Survey
from ._versions import Match

_SIDE, _N_BLOCKS = 8, 128
_BASIS = np.kron(*[dct(np.eye(_SIDE, dtype=np.float32), norm="ortho")] * 2)
_STEPS = np.unique(np.rint(np.geomspace(1, 256, 40, dtype=np.float32)))[:, None, None]
_FEW_GREYS = 32
_INVISIBLE = 3  # A squared error, in levels.


def detail_ratio(survey: Survey, pair: Match) -> float:
    """What only the first image shows, over what only the second does, at the sizes of both."""
    palette = Image.fromarray(survey.full(pair.first)).convert("RGB").getcolors(256)
    if palette and (len(palette) <= _FEW_GREYS or any(np.ptp(colour) for _, colour in palette)):
        return 0  # Its dithering would pass for detail.
    first, second = _own_detail(survey, pair.reversed) + _own_detail(survey, pair)[::-1]
    return (first + _INVISIBLE) / (second + _INVISIBLE)


def _own_detail(survey: Survey, pair: Match) -> np.ndarray:
    """What the second image has that the first lacks, and the reverse, on the second's blocks."""
    fixed = Image.fromarray(survey.full(pair.second)).convert("L")
    laid = Image.fromarray(oriented(survey, pair)).convert("L")
    one, other = _blocks(fixed), _blocks(laid.resize(fixed.size, Image.Resampling.LANCZOS))
    changes = np.abs(one - other).sum(axis=1)
    changed = np.flatnonzero(changes >= changes.mean())
    one, other = (blocks[changed[:: -(-len(changed) // _N_BLOCKS)]] for blocks in (one, other))
    return np.array([_unexplained(one, other), _unexplained(other, one)])


def _blocks(grey: Image.Image) -> np.ndarray:
    """JPEG's blocks as rows, with its padding and its offset."""
    pixels = np.pad(np.array(grey), [(0, -grey.height % _SIDE), (0, -grey.width % _SIDE)], "edge")
    blocks = pixels.reshape(len(pixels) // _SIDE, _SIDE, -1, _SIDE).swapaxes(1, 2)
    return blocks.reshape(-1, _SIDE**2).astype(np.int16) - 128


def _unexplained(target: np.ndarray, source: np.ndarray) -> float:
    """The squared error that is left once each frequency of the source gets its best rounding."""
    rounded = np.rint(source @ _BASIS / _STEPS) * _STEPS
    best = np.sum((rounded - target @ _BASIS) ** 2, axis=1).argmin(axis=0)
    made = np.choose(best, rounded) @ _BASIS.T
    return float(np.mean((made.clip(-128, 127) - target) ** 2))

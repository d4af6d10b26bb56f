"""Whether an image shows nothing that another lacks, judged at its own full resolution.

A copy may be shrunk, recompressed, cropped, mirrored, turned by quarters or grey. In all else it
must agree with the kept image at every pixel, to within what compression and resampling change.
"""

from functools import partial

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter

from .._utils import row_blocks
from ._alignment import align, bands
from ._filters import blurred
from ._survey import WHOLE, Survey, to_unit
from ._versions import Match

_SLACK = 0.008  # How far a map between small pictures may be out, as a share of a side.
_ALIGNED_SIDE, _LANCZOS = 1024, Image.Resampling.LANCZOS
_MAX_CROSSINGS = 10  # Of a symbol's outline, by any vertical line or by any horizontal one.
_SIGMA, _CELL, _BAND_CELLS = 0.8, 8, 2**17
# In levels: JPEG at a quality of 50 changes a plain area by up to the first, and an edge by up to
# the second times the root of its contrast more.
_PLAIN_ERROR, _EDGE_ERROR = 5, 1.4
_OUTLYING = 3  # A change stands out from the errors elsewhere in the pair by this factor.
_MAX_SHARE = 0.2  # Of the greatest contrast. Faint pictures would otherwise all be alike.
_TINY_SIDE = 64  # Different pictures that are smaller than this come closer by chance.
_MAX_SHARPENING = 0.4  # A copy whose edges are stronger by more than this has detail of its own.


def lies_within(pair: Match) -> bool:
    """Whether the second picture covers the first, with their sides parallel."""
    askew = np.abs(pair.warp[:2, :2][pair.orientation == 0]).max()
    return max(askew, np.abs(_box(pair.warp) - 0.5).max() - 0.5) < _SLACK


def are_whole(pair: Match) -> bool:
    """Whether neither picture is cropped from the other."""
    return np.abs(_box(pair.warp) - WHOLE).max() < _SLACK


def oriented(survey: Survey, pair: Match) -> np.ndarray:
    """The pixels of the first image, mirrored and turned to lie as the second does."""
    pixels, (across, down) = survey.full(pair.first), pair.orientation.sum(axis=1).astype(int)
    return (pixels if pair.orientation[0, 0] else pixels.swapaxes(0, 1))[::down, ::across]


def might_be_copies(survey: Survey, pair: Match) -> bool:
    """A quick test at a small size, which spares most pairs from being read in full."""
    if np.abs(pair.warp - np.eye(3)).max() > _SLACK / 4:
        return lies_within(pair) or lies_within(pair.reversed)
    pictures = [Image.fromarray(survey.small(row)).convert("L") for row in pair[:2]]
    smaller, larger = sorted(pictures, key=lambda picture: picture.width * picture.height)
    return _planes_agree(smaller, larger.resize(smaller.size), are_colours=False)


def is_copy(survey: Survey, pair: Match) -> bool:
    """Whether the first image agrees everywhere with the part of the second that it shows."""
    if not lies_within(pair):
        return False
    box, is_whole = _box(pair.warp), are_whole(pair)
    if not (is_whole and pair.orientation.trace() == 2) and _is_symbol(survey, pair.first):
        return False  # It says something else if it is cut, mirrored or turned.
    copy, kept = oriented(survey, pair), survey.full(pair.second)
    # On a plain ground, grey may be the subject's own colour, as that of a shirt in a catalogue.
    agree = partial(_agree, may_be_grey=not survey.records["is_plain"][pair.first])
    if copy.size > kept.size:  # It may have been enlarged, and then has no finer detail.
        shrunk = np.asarray(Image.fromarray(copy).resize(kept.shape[1::-1], _LANCZOS))
        return is_whole and agree(copy, shrunk, WHOLE) and agree(shrunk, kept, WHOLE)
    if is_whole and agree(copy, kept, WHOLE):
        return True
    if np.abs(box - WHOLE).max() < _SLACK / 8 or _has_added_band(survey, pair.second, box):
        return False
    box = _refined(copy, kept, box)
    is_as_fine = np.prod((box[1] - box[0]) * kept.shape[1::-1] + 1) >= copy.size / 3
    return bool(is_as_fine) and agree(copy, kept, box)


def difference(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The difference of two blurred planes, less the part that unequal sharpness explains."""
    detail = (one + other - blurred(one + other, _SIGMA)) / 2
    terms = np.stack([detail, detail - blurred(detail, _SIGMA)]).reshape(2, -1)
    at_edges = np.flatnonzero(np.abs(detail) > 1)  # Compression treats faint noise otherwise.
    edges, plain = terms[:, at_edges], one - other
    gram = edges @ edges.T + np.eye(2, dtype=np.float32)
    weights = np.linalg.solve(gram, edges @ plain.ravel()[at_edges])
    weights /= max(1, weights @ gram[0] / gram[0, 0] / _MAX_SHARPENING)
    return plain - (weights @ terms).reshape(plain.shape)


def _box(warp: np.ndarray) -> np.ndarray:
    """The corners of the first picture in the second."""
    return np.sort(WHOLE @ warp[:2, :2].T + warp[:2, 2], axis=0)


def _is_symbol(survey: Survey, row: int) -> bool:
    """Whether a picture is one shape or line of text, with hard edges on a plain ground."""
    grey = survey.inner(row).sum(axis=0)
    is_dark, slopes = grey < (grey.min() + grey.max()) / 2, np.hypot(*np.gradient(grey))
    crossings = min(np.diff(is_dark, axis=axis).sum(axis=axis).max() for axis in (0, 1))
    is_drawn = np.sum(slopes > slopes.max() / 4) > 0.4 * np.sum(slopes > slopes.max() / 12)
    return bool(survey.records["is_plain"][row] and is_drawn and crossings <= _MAX_CROSSINGS)


def _has_added_band(survey: Survey, row: int, box: np.ndarray) -> bool:
    """Whether this image is the ``box`` plus a frame or a caption. The box is then the original."""
    small = survey.small(row).astype(np.int16)
    (left, top), (right, bottom) = np.rint(box.clip(0, 1) * small.shape[1::-1]).astype(int)
    is_outside = np.ones(small.shape[:2], bool)
    is_outside[top:bottom, left:right] = False
    if not is_outside.any():
        return False
    is_fill = np.abs(small - np.median(small[is_outside], axis=0)).max(axis=2) <= _PLAIN_ERROR
    return bool(is_fill[is_outside].mean() > 0.5 and is_fill[~is_outside].mean() < 0.25)


def _refined(copy: np.ndarray, kept: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The box of a crop, to a fraction of a pixel."""
    greys = [Image.fromarray(pixels).convert("L") for pixels in (copy, kept)]
    size = np.multiply(greys[0].size, min(1, _ALIGNED_SIDE / max(greys[0].size)))
    sizes = np.ceil([size, size / (box[1] - box[0])]).astype(int).tolist()
    part, whole = (np.asarray(g.resize(s), np.float32) for g, s in zip(greys, sizes, strict=True))
    guess = np.linalg.solve(to_unit(whole.shape), to_unit(part.shape, box))
    warp, _ = align(*bands(part, whole, guess), guess[None], 1 + max(part.shape) // 400, -1.0)
    return _box(to_unit(whole.shape) @ warp @ np.linalg.inv(to_unit(part.shape))).clip(0, 1)


def _agree(copy: np.ndarray, kept: np.ndarray, box: np.ndarray, *, may_be_grey: bool) -> bool:
    """Whether a picture is this box of another, in its brightness and in any colour that it has."""
    corners = tuple(np.ravel(box * kept.shape[1::-1]).tolist())
    laid = Image.fromarray(kept).resize(copy.shape[1::-1], _LANCZOS, corners)
    ours, theirs = (p.convert("YCbCr").split() for p in (Image.fromarray(copy), laid))
    is_grey = np.abs(np.subtract([plane.getextrema() for plane in ours[1:]], 128)).max() <= 2
    is_faded = may_be_grey and is_grey
    size = -(-laid.width // 3), -(-laid.height // 3)  # JPEG keeps colour at a lower resolution.
    colours = ((ours[plane].resize(size), theirs[plane].resize(size)) for plane in (1, 2))
    return _planes_agree(ours[0], theirs[0], are_colours=False) and (
        is_faded or all(_planes_agree(*pair, are_colours=True) for pair in colours)
    )


def _planes_agree(copy: Image.Image, kept: Image.Image, *, are_colours: bool) -> bool:
    padding = [(0, 0), (0, -copy.height % _CELL), (0, -copy.width % _CELL)]
    planes, parts = np.pad(np.array([copy, kept]), padding, "symmetric"), []
    if abs(planes[0].mean() - planes[1].mean()) > _PLAIN_ERROR / 2:  # Their errors average out.
        return False
    for band in row_blocks(planes.shape[1] // _CELL, 1, max_rows=_BAND_CELLS // copy.width + 1):
        start = max(band.start - 2, 0)  # Bands bound the memory, and overlap to hide their edges.
        cells = _cell_errors(*planes[:, _CELL * start : _CELL * (band.stop + 2)])
        parts.append(cells[:, band.start - start : band.stop - start])
    errors, contrasts = np.hstack(parts)
    allowed = _PLAIN_ERROR + _EDGE_ERROR * np.sqrt(contrasts)
    if not are_colours:
        usual = np.quantile(errors[contrasts >= contrasts.max() / 4], 0.9)
        allowed = allowed.clip(0, _PLAIN_ERROR + _OUTLYING * usual)
        allowed = allowed.clip(0, _MAX_SHARE * contrasts.max())
        allowed *= min(1, np.sqrt(copy.width * copy.height) / _TINY_SIDE)
    return bool(np.all(errors <= allowed))


def _cell_errors(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The greatest difference in each cell, and the contrast that both pictures have around it."""

    def peaks(plane: np.ndarray, reach: int) -> np.ndarray:
        plane = plane.reshape(-1, _CELL, plane.shape[1]).max(axis=1).T.copy()
        return maximum_filter(plane.reshape(-1, _CELL, plane.shape[1]).max(axis=1).T, reach)

    planes = [blurred(plane.astype(np.float32), _SIGMA) for plane in (one, other)]
    contrasts = np.minimum(*(peaks(plane, 3) + peaks(-plane, 3) for plane in planes))
    return np.stack([peaks(np.abs(difference(*planes)), 1), contrasts])

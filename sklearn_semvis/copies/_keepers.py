"""Which image to keep in place of each copy."""

import io
import os
from collections import Counter
from contextlib import suppress
from functools import partial

import numpy as np
from PIL import Image

from .._utils import parallel_map
from ..images import TIFF_SIGNATURES, EncodedImage, ImageLike, read_once, source_image
from ._copies import are_whole, is_copy, might_be_copies
from ._detail import detail_ratio
from ._survey import Survey
from ._versions import Match

# The likeliest pairs come first, so an image that has failed so often is not compared further.
_MAX_FAILURES = 2
# How many times the detail of a larger image, and of one as large, outweighs that one's merit.
_MARGINS = 1.2, 1.8
_DECISIVE = 2  # Added noise can give a ratio up to this, so below it both images stay.


def is_link(image: ImageLike) -> bool:
    source = source_image(image)
    return isinstance(source, str | os.PathLike) and os.path.islink(source)


def find_keepers(survey: Survey, components: list[list[Match]]) -> dict[int, Match]:
    """For each copy, its match with the image to keep. No image is in two ``components``."""
    title = "Comparing likely copies" if survey.verbose and components else None
    search = partial(_keepers, survey)
    found = parallel_map(search, components, n_jobs=survey.n_jobs, progress=title)
    return {pair.first: pair for pairs in found for pair in pairs}


def as_copy(survey: Survey, pair: Match) -> Match | None:
    """The pair with the copy first, or None if each image shows something that the other lacks."""
    files = {row: _file(survey, row) for row in (pair.first, pair.second)}
    both = sorted([pair, pair.reversed], key=lambda p: _merit(survey, p.first, files[p.first]))
    allowed = [p for p in both if not _has_pages(files[p.first])]
    for found in allowed:
        n_copy, n_kept = survey.full(found.first).size, survey.full(found.second).size
        if n_copy > n_kept or not is_copy(survey, found):
            continue
        ratio = detail_ratio(survey, found) if are_whole(found) else 0
        if ratio <= _MARGINS[n_copy == n_kept]:
            return found
        # The other was enlarged or saved again from a poor version, and only seems the better.
        is_spare = ratio > _DECISIVE and len(allowed) == 2 and is_copy(survey, found.reversed)
        return found.reversed if is_spare else None
    return None


def _keepers(survey: Survey, pairs: list[Match]) -> list[Match]:
    kept_for = {row: Match(row, row) for pair in pairs for row in pair[:2]}
    members = {row: [row] for row in kept_for}
    failures: Counter[int] = Counter()
    verified = set()
    for pair in pairs:
        one, other = kept_for[pair.first], kept_for[pair.second]
        pair = Match(one.second, other.second, other.warp @ pair.warp @ np.linalg.inv(one.warp))
        is_open = min(failures[pair.first], failures[pair.second]) < _MAX_FAILURES
        if pair.first == pair.second or not is_open or not might_be_copies(survey, pair):
            continue
        if (found := as_copy(survey, pair)) is None:
            failures.update(pair[:2])
            continue
        verified.add(found[:2])
        for row in members.pop(found.first):
            kept_for[row] = Match(row, found.second, found.warp @ kept_for[row].warp)
            members[found.second].append(row)
    # A copy of a copy must itself be a copy of the image that stays.
    copies = [pair for pair in kept_for.values() if pair.first != pair.second]
    return [pair for pair in copies if pair[:2] in verified or is_copy(survey, pair)]


def _file(survey: Survey, row: int) -> bytes:
    """The bytes of the image's file. Pixels in memory are encoded, so that length shows detail."""
    if isinstance(held := source_image(read_once(survey.images[row])[1]), EncodedImage):
        return held.content
    Image.fromarray(survey.small(row)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _merit(survey: Survey, row: int, file: bytes) -> tuple[int, bool, int, int, int]:
    """The best has the most pixels, is a real file, is the least compressed, and comes first."""
    fidelity = file.startswith((b"\x89PNG", b"BM", *TIFF_SIGNATURES)) - file.startswith(b"GIF")
    return survey.full(row).size, not is_link(survey.images[row]), fidelity, len(file), -row


def _has_pages(file: bytes) -> bool:
    """Whether a file may hold more than was compared. A JPEG's further images are previews."""
    with suppress(OSError), Image.open(io.BytesIO(file)) as opened:
        return opened.format != "MPO" and getattr(opened, "is_animated", False)
    return file.startswith(TIFF_SIGNATURES)

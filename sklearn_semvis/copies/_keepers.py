"""Which image to keep in place of each copy."""

import io
import os
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from .._utils import parallel_map
from ..images import TIFF_SIGNATURES, EncodedImage, ImageLike, exif_tag, read_once, source_image
from ._copies import are_whole, is_copy, might_be_copies
from ._detail import detail_ratio
from ._survey import Survey
from ._versions import Match

# The likeliest pairs come first, so an image that has failed so often is not compared further.
_MAX_FAILURES = 2
# How many times the detail of a larger image, and of one as large, outweighs that one's merit.
_MARGINS = 1.2, 1.8
_DECISIVE = 2  # Added noise can give a ratio up to this, so below it both images stay.
_CLEAR_SLACK = 0.005  # Resizing changes the transparent share of a picture by less.


class _File(NamedTuple):
    """How a file stores its picture. ``extras`` names what the compared 8-bit pixels leave out."""

    is_from_camera: bool
    fidelity: int
    n_bytes: int
    extras: set[str]
    clear_share: float = 0

    def may_give_way_to(self, other: "_File") -> bool:
        is_as_clear = self.clear_share <= other.clear_share + _CLEAR_SLACK
        return is_as_clear and self.extras <= other.extras - {"pages"}  # Other pages may differ.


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
    files = {row: _inspected(survey, row) for row in (pair.first, pair.second)}
    both = sorted([pair, pair.reversed], key=lambda p: _merit(survey, p.first, files[p.first]))
    allowed = [p for p in both if files[p.first].may_give_way_to(files[p.second])]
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


def _content(survey: Survey, row: int) -> bytes:
    """The bytes of the image's file. Pixels in memory are encoded, so that length shows detail."""
    if isinstance(held := source_image(read_once(survey.images[row])[1]), EncodedImage):
        return held.content
    Image.fromarray(survey.small(row)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _merit(survey: Survey, row: int, file: _File) -> tuple[int, ...]:
    """The best has most pixels, is a real file, has a camera's tags, and is least compressed."""
    return survey.full(row).size, not is_link(survey.images[row]), *file[:3], -row


def _inspected(survey: Survey, row: int) -> _File:
    content = _content(survey, row)
    is_tiff = content.startswith(TIFF_SIGNATURES)
    with suppress(OSError), Image.open(io.BytesIO(content)) as opened:
        # Pillow gives 16-bit colour the mode RGB, so only the decoder's arguments show it.
        is_deep = opened.mode in ("I", "F") or ";16" in str(opened.tile)
        # The further images of a JPEG file are previews.
        has_pages = opened.format != "MPO" and getattr(opened, "is_animated", False)
        alpha = opened.convert("RGBA").getchannel("A") if opened.has_transparency_data else 255
        clear = 1 - float(np.mean(np.asarray(alpha))) / 255
        extras = {"depth": is_deep, "pages": has_pages, "transparency": clear > 0}
        # A palette may hold all the colours of a drawing, but not those of a photo.
        is_reduced = opened.mode == "P" and not survey.records["is_plain"][row]
        is_lossless = is_tiff or opened.format in ("PNG", "BMP")
        fidelity = -1 if is_reduced or opened.format == "GIF" else int(is_lossless)
        has_tags = exif_tag(opened, ExifTags.Base.Make) is not None
        return _File(has_tags, fidelity, len(content), set(filter(extras.get, extras)), clear)
    return _File(False, int(is_tiff), len(content), {"depth", "pages"} if is_tiff else set())

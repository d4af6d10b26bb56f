"""Which image to keep in place of each copy."""

import io
import os
from collections import Counter

import numpy as np
from PIL import Image

from .._utils import parallel_map
from ..images import (
    TIFF_SIGNATURES,
    EncodedImage,
    ImageLike,
    read_once,
    source_image,
)
from ._copies import is_copy, might_be_copies
from ._survey import Survey
from ._versions import Match

# The likeliest pairs come first, so an image that has failed so often is not compared further.
_MAX_FAILURES = 2


def is_link(image: ImageLike) -> bool:
    source = source_image(image)
    return isinstance(source, str | os.PathLike) and os.path.islink(source)


def find_keepers(survey: Survey, families: list[list[Match]]) -> dict[int, Match]:
    """For each copy, its match with the image to keep. No image is in two of the ``families``."""
    title = "Comparing likely copies" if survey.verbose and families else None
    found = parallel_map(
        lambda pairs: _keepers(survey, pairs), families, n_jobs=survey.n_jobs, progress=title
    )
    return {pair.first: pair for pairs in found for pair in pairs}


def as_copy(survey: Survey, pair: Match) -> Match | None:
    """The pair with the copy first, or None if each image shows something that the other lacks."""
    both = sorted([pair, pair.reversed], key=lambda each: _merit(survey, each.first))
    return next((each for each in both if is_copy(survey, each)), None)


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


def _merit(survey: Survey, row: int) -> tuple[int, bool, bool, int, int]:
    """The best has the most pixels, is a real file, is the least compressed, and comes first."""
    image = survey.images[row]
    held = source_image(read_once(image)[1])
    if isinstance(held, EncodedImage):
        content = held.content
    else:  # Pixels with more detail make a longer file.
        Image.fromarray(survey.small(row)).save(file := io.BytesIO(), "JPEG", quality=90)
        content = file.getvalue()
    is_lossless = content.startswith((b"\x89PNG", b"BM", *TIFF_SIGNATURES))
    return survey.full(row).size, not is_link(image), is_lossless, len(content), -row

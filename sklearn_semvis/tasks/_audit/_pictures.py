"""The findings that need only pixels: copies, near duplicates and poor pictures."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ...copies import Matches, Relations, Survey, members_of

# A picture is poor if its lightest level, the depth of its shades or its sharpness is under this
# share of what is usual, both in the set and in its class, and so many deviations below it.
_DARK, _BLOWN_OUT, _BLURRED, _DEVIATIONS = 0.35, 0.4, 0.47, 4
_MIN_CLASS = 5  # Fewer images say too little about what is usual.
# A misfiled copy is an exception. A mirror or a turn that joins two classes in so many pictures,
# and in this share of the smaller class, is what tells the two apart, as with b and d.
_MIN_MIRRORED, _MIN_MIRRORED_SHARE = 3, 0.2


class Pictures(NamedTuple):
    """See `Audit`. ``versions`` has a number for each image, which its edited versions share."""

    groups: np.ndarray
    versions: np.ndarray
    copies: list[np.ndarray]
    near_duplicates: list[np.ndarray]
    poor: list[np.ndarray]
    mirrored_classes: list[list[int]]


def inspect(survey: Survey, codes: np.ndarray) -> Pictures:
    """A code of -1 is no class. Blank images are a finding of their own, and no copies."""
    matches = Matches(survey)
    mirrored = _drop_mirrored_classes(matches, codes)
    relations = Relations(matches)
    copies = [rows for rows in relations.copies() if survey.has_detail[rows[0]]]
    groups, keepers = relations.near_duplicates(), relations.keepers
    near = [
        rows
        for rows in members_of(groups, 2)
        if len(set(keepers[rows])) > 1 and len(set(survey.files[rows])) > 1
    ]
    copies, near = (sorted(found, key=len, reverse=True) for found in (copies, near))
    return Pictures(groups, relations.versions(), copies, near, _poor(survey, codes), mirrored)


def _poor(survey: Survey, codes: np.ndarray) -> list[np.ndarray]:
    """The dark, the blown-out and the blurred images, the worst first. None is listed twice."""
    rows = np.flatnonzero(survey.has_detail)
    if not len(rows):
        return [rows] * 3
    quality, codes = survey.records["quality"][rows], codes[rows]
    lower, median = np.quantile(quality, [0.25, 0.5], axis=0)
    limits = np.minimum([_DARK, _BLOWN_OUT, _BLURRED], (lower / median) ** (_DEVIATIONS / 0.675))
    shares = quality / median / limits
    for code in np.flatnonzero(np.bincount(codes[codes >= 0]) >= _MIN_CLASS):
        members = codes == code
        shares[members] *= np.maximum(median / np.median(quality[members], axis=0), 1)
    order = np.argsort(shares.min(axis=1), kind="stable")
    kinds = np.where(shares.min(axis=1) < 1, np.argmax(shares < 1, axis=1), -1)[order]
    return [rows[order[kinds == kind]] for kind in range(3)]


def _drop_mirrored_classes(matches: Matches, codes: np.ndarray) -> list[list[int]]:
    """Remove the mirrored or turned matches of classes that differ in that way, and list those."""
    turned = [pair for pair in matches.pairs if pair.orientation.trace() < 2]
    counts = Counter(tuple(sorted(codes[list(pair[:2])].tolist())) for pair in turned)
    sizes = np.bincount(codes[codes >= 0])
    mirrored = [
        [a, b]
        for (a, b), count in sorted(counts.items())
        if 0 <= a < b and count >= max(_MIN_MIRRORED, _MIN_MIRRORED_SHARE * sizes[[a, b]].min())
    ]
    is_affected = np.isin(codes, mirrored)
    dropped = {id(pair) for pair in turned if is_affected[list(pair[:2])].all()}
    matches.pairs = [pair for pair in matches.pairs if id(pair) not in dropped]
    return mirrored

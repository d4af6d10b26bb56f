"""What users and fits ask: which images are copies, and which belong together."""

from itertools import combinations
from typing import Any

import numpy as np

from .._utils import MEMORY, content_key
from ..images import check_images
from ._keepers import as_copy
from ._relations import Matches, Relations
from ._survey import Survey
from ._versions import Match

_MAX_FULLY_PAIRED = 100


def find_duplicates(
    X: Any, *, keep_first: bool = False, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """Find the pairs of images of which one may be deleted with nothing lost.

    A copy shows nothing that the other image lacks, judged at its own full resolution. It may be
    recompressed, shrunk, stretched, mirrored, turned by quarters, cropped to about half of its
    area, or a photo made grey. No file is a copy of itself, so a link is none. No network is used.

    Parameters
    ----------
    X : sequence of images
        Paths, Pillow images or arrays, of any sizes.
    keep_first : bool, default=False
        Give each copy once, after the image to keep in its place: the least cropped, with the most
        real detail, and a real file. The whole second column may then be deleted.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    pairs : ndarray of int, of shape (n_pairs, 2)
        Positions in ``X``, sorted, and by default with the lower one first. If a picture has over
        100 copies, each pairs only with the one to keep.

    See Also
    --------
    near_duplicate_groups : Also joins edited and marked versions, and repeat shots.
    audit : Gives both in groups, and also lists the files that cannot be read.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from sklearn_semvis import find_duplicates
    >>> temple, flower = load_sample_images().images
    >>> find_duplicates([temple[50:, ::-1], flower, temple], keep_first=True)
    array([[2, 0]])
    """
    survey = Survey(check_images(X), strict=True, n_jobs=n_jobs, verbose=verbose)
    relations, pairs = Relations(Matches(survey)), []
    for kept, *copies in relations.copies():
        pairs += [(kept, copy) for copy in copies]
        if not keep_first and len(copies) < _MAX_FULLY_PAIRED:
            pairs += [p for p in combinations(copies, 2) if _are_copies(survey, relations, *p)]
    found = np.array(pairs, np.intp).reshape(-1, 2)
    return np.unique(found if keep_first else np.sort(found, axis=1), axis=0)


def near_duplicate_groups(
    X: Any, *, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """Number the groups of images that belong on one side of a split.

    Copies share a group, and so do edited, marked or captioned versions, overlapping frames, repeat
    shots of one scene, and parts of one file. What many different pictures share, such as the
    template of a form, joins none of them. No network is used.

    Parameters
    ----------
    X : sequence of images
        Paths, Pillow images or arrays, of any sizes.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    groups : ndarray of int, of shape (n_images,)
        For the ``groups`` of scikit-learn's splitters, numbered from 0 in order of appearance.

    See Also
    --------
    find_duplicates : Only the copies, which may be deleted.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from sklearn_semvis import near_duplicate_groups
    >>> temple, flower = load_sample_images().images
    >>> near_duplicate_groups([temple[:, :400], flower, temple[:, 150:]])
    array([0, 1, 0])
    """
    survey = Survey(check_images(X), strict=True, n_jobs=n_jobs, verbose=verbose)
    return Relations(Matches(survey)).near_duplicates()


def repeated_images(images: Any, codes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Which images are versions of an earlier one in their class. Unreadable ones are not."""
    survey = Survey(images, strict=False, n_jobs=n_jobs, verbose=False)

    def find() -> np.ndarray:
        matches = Matches(survey, codes)
        pictures = Relations(matches).versions() if matches.pairs else survey.twins
        return np.unique(np.c_[pictures, codes], axis=0, return_index=True)[1]

    # A search over parameters asks about each fold many times.
    key = Matches, content_key(survey.records["key"], codes)
    return ~np.isin(np.arange(len(images)), MEMORY.get(key, find))


def _are_copies(survey: Survey, relations: Relations, first: int, second: int) -> bool:
    """Whether two copies of one image are also copies of each other."""
    if survey.files[first] == survey.files[second]:
        return False
    rows = first, second = survey.twins[[first, second]].tolist()
    one, other = (relations.kept_for.get(row, Match(row, row)).warp for row in rows)
    pair = Match(first, second, np.linalg.solve(other, one))
    return first == second or bool(as_copy(survey, pair))

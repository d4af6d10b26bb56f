"""The audit: copies first, and then the labels, so that no copy vouches for another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..._utils import check_labels
from ...copies import Survey, members_of
from ...distances import DeepDistance, WhitenedDistance
from ...images import UnreadableImageError, are_images, image_array
from ._classes import classes_to_merge, classes_to_split, without
from ._evidence import Evidence, gather_evidence
from ._labels import label_doubt, outliers
from ._pictures import Pictures, inspect
from ._result import Audit


def audit(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    device: str | None = None,
    n_jobs: int | None = None,
    splits: Any = None,
    unlabelled: Any = None,
    verbose: bool = False,
) -> Audit:
    """Find wrong labels, copies, leaks, poor and stray images, and classes to merge or split.

    Each image is judged by a model that was fitted without it and its copies. Blank and unreadable
    images are listed, and take no part. No file is changed.

    Parameters
    ----------
    X : sequence of images, or {array-like, sparse matrix} of shape (n_images, n_features)
        Paths, Pillow images or arrays. Rows of features are not searched for copies.
    y : array-like of shape (n_images,), optional
        The class of each image. Without it, only the pixels are checked, and each label is ``""``.
    model : estimator or None, default=None
        A distance, or a pipeline that ends in one. Clones of it are fitted five times, unless it
        is a ``FrozenEstimator``. By default :class:`DeepDistance`, or for rows of features
        :class:`WhitenedDistance`.
    device : str, default=None
        Where the default model's network runs. See :class:`DeepDistance`.
    n_jobs : int, default=None
        The number of threads.
    splits : array-like of shape (n_images,), optional
        The split of each image, such as "train" or "test". Near duplicates across splits are
        ``leaks``.
    unlabelled : optional
        The value in ``y`` of images that have no class, by default ``""``. Only their pixels are
        checked.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    Audit
        The findings. Its ``label_doubt`` is the probability that each label is wrong.

    See Also
    --------
    find_duplicates : Only the copies, which needs neither labels nor a network.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from sklearn_semvis import audit
    >>> X, y = make_blobs(200, n_features=20, centers=8, random_state=0)
    >>> y[7] = (y[7] + 1) % 8
    >>> audit(X, y).wrong_labels
    array([7])
    """
    has_pixels = are_images(X := list(X) if isinstance(X, Iterator) else X)
    if has_pixels:
        X = image_array(X)
    elif not hasattr(X, "iloc"):  # A pipeline may select a table's columns by name.
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
    y = np.full(len(X), "") if y is None and has_pixels else y
    labels = check_labels(y, X.shape[0])
    splits = None if splits is None else _check_splits(splits, len(labels))
    has_label = np.not_equal(labels.astype(object), "" if unlabelled is None else unlabelled)
    if model is None and has_pixels:
        model = DeepDistance(device=device, n_jobs=n_jobs, verbose=verbose)
    elif model is None:
        model = WhitenedDistance(n_jobs=n_jobs)

    survey = Survey(X, strict=False, n_jobs=n_jobs, verbose=verbose) if has_pixels else None
    unreadable = dict(sorted(survey.unreadable.items())) if survey else {}
    if len(unreadable) == len(labels):
        raise UnreadableImageError(f"None of the images could be read. The first: {unreadable[0]}")
    rows = np.arange(len(labels))
    has_detail = survey.has_detail if survey else np.ones(len(labels), bool)
    is_usable = has_label & has_detail
    names, codes = np.unique(labels[is_usable]), np.full(len(labels), -1)
    codes[is_usable] = np.searchsorted(names, labels[is_usable])
    found = inspect(survey, codes) if survey else Pictures(rows, rows, [], [], [rows[:0]] * 3, [])
    del survey  # It takes 6 KB an image.
    evidence = gather_evidence(model, X, codes, _originals(found.versions, codes), n_jobs, verbose)

    doubt, judged, strays = label_doubt(evidence), evidence.judged, outliers(evidence)
    ranked = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 0.5)]
    likely_label = labels.copy()
    likely_label[judged] = names[evidence.best[judged]]
    trusted = without(evidence, ranked)  # A wrong label says nothing about its class.
    groups = [g for g in members_of(found.groups, 2) if has_detail[g].any()]
    groups.sort(key=len, reverse=True)
    return Audit(
        labels=labels,
        splits=splits,
        label_doubt=doubt,
        judged=judged,
        likely_label=likely_label,
        neighbors=np.where(judged[:, None], evidence.neighbors, -1),
        wrong_labels=ranked[~np.isin(ranked, strays)],
        outliers=strays,
        copies=found.copies,
        groups=found.groups,
        near_duplicates=found.near_duplicates,
        leaks=[] if splits is None else [g for g in groups if len(set(splits[g])) > 1],
        conflicts=[g for g in found.copies if len(set(labels[g[has_label[g]]])) > 1],
        dark=found.poor[0],
        blown_out=found.poor[1],
        blurred=found.poor[2],
        blank=np.setdiff1d(rows[~has_detail], list(unreadable)),
        unreadable=unreadable,
        classes_to_merge=classes_to_merge(trusted, names.tolist()),
        classes_to_split=classes_to_split(trusted, names.tolist()),
        notes=_notes(evidence, labels, is_usable, has_pixels) + _mirror_notes(found, names),
    )


def _check_splits(splits: Any, n_images: int) -> np.ndarray:
    try:
        return check_labels(splits, n_images)
    except ValueError as error:
        raise ValueError(f"splits must name the split of each of {n_images:,} images.") from error


def _originals(versions: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each image, the one that stands for its versions: the first with the commonest label."""
    originals = np.arange(len(codes))
    for group in members_of(versions, 2):
        if len(labelled := group[codes[group] >= 0]):
            originals[group] = labelled[np.argmax(np.bincount(codes[labelled])[codes[labelled]])]
    return originals


def _notes(
    evidence: Evidence, labels: np.ndarray, is_usable: np.ndarray, has_pixels: bool
) -> list[str]:
    notes = [] if has_pixels else ["Copies were not looked for, since X holds no images."]
    if not evidence.judged.any():
        notes.append(
            "No label was judged. That takes two classes of at least two pictures each, and six "
            "labelled pictures in all. Copies count once."
        )
    elif len(alone := labels[is_usable & ~evidence.judged]):
        notes.append(
            f"{len(alone):,} label(s) were not judged, since the class has no other picture, such "
            f"as {alone.tolist()[0]!r}. Versions of one picture count once."
        )
    return notes


def _mirror_notes(found: Pictures, names: np.ndarray) -> list[str]:
    listing = ", ".join(f"{names[a]} and {names[b]}" for a, b in found.mirrored_classes)
    note = f"Some classes mirror or turn into each other, so such matches are no copies: {listing}."
    return [note] if listing else []

"""The findings of an audit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._utils import counted


class ClassMerge(NamedTuple):
    """Two classes that look like one, and typical images of each."""

    labels: tuple[Any, Any]
    examples: list[np.ndarray]
    overlap: float


class ClassSplit(NamedTuple):
    """A class that looks like two, and images of each part, the most typical first."""

    label: Any
    parts: list[np.ndarray]
    overlap: float


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of :func:`audit`. Images are given by their position in ``X``.

    Attributes
    ----------
    labels, splits : ndarray of shape (n_images,)
        As they were given. ``splits`` may be None.
    label_doubt : ndarray of shape (n_images,)
        The probability that each label is wrong. It is 0 where ``judged`` is False.
    judged : ndarray of bool, of shape (n_images,)
        False for an image that is blank, unreadable, unlabelled or alone in its class.
    likely_label : ndarray of shape (n_images,)
        The class that each image fits best.
    neighbors : ndarray of shape (n_images, 3)
        The nearest images of that class. Where it has too few, the rest are -1.
    wrong_labels : ndarray
        The images whose label is more likely wrong than right, the most doubtful first.
    outliers : ndarray
        The images that fit no class, the worst first. They are not among ``wrong_labels``.
    copies : list of ndarray
        The groups of copies, the largest first. Each starts with the image to keep, and the others
        may be deleted with nothing lost.
    groups : ndarray of shape (n_images,)
        A number for each image, as from :func:`near_duplicate_groups`.
    near_duplicates : list of ndarray
        Those of the ``groups`` that hold more than copies of one picture, the largest first.
    leaks : list of ndarray
        Those of the ``groups`` that span several splits: copies and near duplicates alike.
    conflicts : list of ndarray
        The groups of copies that have several labels.
    dark, blown_out, blurred : ndarray
        The images that are far more so than their set and their class, the worst first.
    blank : ndarray
        The images of one plain colour.
    unreadable : dict
        The reason for each image that cannot be read.
    classes_to_merge : list of (labels, examples, overlap)
        Pairs of classes whose images are not told apart, the likeliest first. An ``overlap`` is
        from 0 to 1, and near 1 for a class that was divided at random.
    classes_to_split : list of (label, parts, overlap)
        Classes that fall into two distinct parts, the clearest first. Of a large class, the parts
        hold a sample.
    notes : list of str
        What could not be checked.
    """

    labels: np.ndarray
    splits: np.ndarray | None
    label_doubt: np.ndarray
    judged: np.ndarray
    likely_label: np.ndarray
    neighbors: np.ndarray
    wrong_labels: np.ndarray
    outliers: np.ndarray
    copies: list[np.ndarray]
    groups: np.ndarray
    near_duplicates: list[np.ndarray]
    leaks: list[np.ndarray]
    conflicts: list[np.ndarray]
    dark: np.ndarray
    blown_out: np.ndarray
    blurred: np.ndarray
    blank: np.ndarray
    unreadable: dict[int, str]
    classes_to_merge: list[ClassMerge]
    classes_to_split: list[ClassSplit]
    notes: list[str]

    def counts(self) -> dict[str, int]:
        """The number of findings of each kind, by the name of its attribute."""
        kinds = ["leaks", "conflicts", "wrong_labels", "unreadable", "blank", "dark", "blown_out"]
        kinds += ["blurred", "outliers", "classes_to_merge", "classes_to_split", "copies"]
        kinds += ["near_duplicates"]
        return {kind: len(getattr(self, kind)) for kind in kinds}

    def proposed_keep(self) -> np.ndarray:
        """A mask of the images to keep: all but the unreadable ones and the spare copies."""
        spare = [row for rows in self.copies for row in rows[1:]]
        return ~np.isin(np.arange(len(self.labels)), [*spare, *self.unreadable])

    def proposed_labels(self) -> np.ndarray:
        """The labels, with the likely one for each that is likely wrong.

        Copies all get the least doubtful label among them, so none is lost with a spare copy.
        """
        labels = self.labels.copy()
        labels[self.wrong_labels] = self.likely_label[self.wrong_labels]
        for rows in self.copies:
            doubts = np.where(self.judged[rows], self.label_doubt[rows], 2 + (labels[rows] == ""))
            labels[rows] = labels[rows[doubts.argmin()]]
        return labels

    def __repr__(self) -> str:
        found = [f"{kind}: {count:,}" for kind, count in self.counts().items() if count]
        size = counted(len(self.labels), "image")
        return f"<Audit of {size}. {', '.join(found) or 'No findings'}>"

"""Why the ImageNet distance finds two images near or far."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from operator import eq
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...images import ImageLike
from ...metrics import OperatingPoint
from ...pool import BackgroundPool
from ...taxonomy import CategoryDistances, Taxonomy
from .._histograms import Neighbors
from ._classifier import ImageNetClassifier, vague_concepts

_PROBABLE = 0.8  # At a lower confidence, many letters and satellite tiles would get a name.


class CategoryVotes(NamedTuple):
    """One category: each image's count or probability, and its term of the distance."""

    label: Hashable
    name: str
    count_a: float
    count_b: float
    contribution: float


class PoolImage(NamedTuple):
    """A neighbour, with its visual distance to each image (NaN where it is not a neighbour)."""

    row: int
    label: Hashable
    name: str
    image: ImageLike | None
    distance_a: float
    distance_b: float


@dataclass(frozen=True)
class Explanation:
    """The result of :meth:`ImageNetDistance.explain`. Each list goes straight into a DataFrame.

    Attributes
    ----------
    a, b : image or features
        What was compared.
    distance : float
        The sum of the contributions in ``together`` and ``apart``. An adapted distance with an
        :class:`ImageNetClassifier` adds that of the network's layers.
    operating_point : OperatingPoint or None
        The model's threshold, and how often it is right and wrong.
    together, apart : list of CategoryVotes
        The categories that bring the images together or keep them apart, strongest first.
    shared, only_a, only_b : list of PoolImage
        The pool images that are neighbours of both or of one, nearest first. ``image`` is None in
        a pool that was made from features.
    shows : pair of str or None
        With an :class:`ImageNetClassifier`, the name of the most specific concept that it finds
        probable (0.8) for each image. It is None where the network does not know.
    common : str or None
        The name of the most specific concept that covers both, unless that says nothing.
    text : str
        The same in sentences. It is empty with a pool.
    """

    a: ImageLike
    b: ImageLike
    distance: float
    operating_point: OperatingPoint | None
    together: list[CategoryVotes]
    apart: list[CategoryVotes]
    shared: list[PoolImage]
    only_a: list[PoolImage]
    only_b: list[PoolImage]
    shows: tuple[str | None, str | None] = (None, None)
    common: str | None = None
    text: str = ""

    @property
    def same(self) -> bool | None:
        """The verdict, or None if the model has no threshold."""
        point = self.operating_point
        return None if point is None else self.distance <= point.threshold


def in_words(classifier: ImageNetClassifier, rows: np.ndarray) -> dict[str, Any]:
    """What two images show, as the fields ``shows``, ``common`` and ``text``."""
    wordnet, found = Taxonomy.wordnet(), classifier.sure_concepts(rows, _PROBABLE)
    shows, common = tuple(concept and wordnet.name(concept) for concept in found), None
    are_sure = map(eq, found, classifier.sure_concepts(rows))
    guesses = map(wordnet.name, classifier.predict(rows))
    sentences = [
        f"{side} {'shows' if is_sure else 'probably shows'}: {name}."
        if name
        else f"The network does not know what {side} shows (its best guess: {guess})."
        for side, name, is_sure, guess in zip("AB", shows, are_sure, guesses, strict=True)
    ]
    if all(found):
        if (ancestor := wordnet.common_ancestor(found[0], found[1])) in vague_concepts():
            sentences.append("They are different kinds of thing.")
        else:
            sentences.append(f"Both are kinds of {(common := wordnet.name(ancestor))}.")
    return {"shows": shows, "common": common, "text": " ".join(sentences)}


def readable_name(label: Hashable, semantic: CategoryDistances | None) -> str:
    """Labels are readable already, unless they are ImageNet ids."""
    if not re.fullmatch(r"n\d{8}", name := str(label)):
        return name
    taxonomy = Taxonomy.wordnet() if semantic is None else semantic.taxonomy
    return taxonomy.name(name) if name in taxonomy else name


def weigh_categories(
    labels: list[Hashable],
    histograms: sparse.csr_array,
    semantic: CategoryDistances | None,
    zero_diagonal: bool,
    hellinger_share: float | None,
    point: OperatingPoint | None,
) -> tuple[list[CategoryVotes], list[CategoryVotes]]:
    """Split the categories of two histograms into those that lower and raise the distance."""
    used = np.unique(histograms.indices)
    a, b = histograms[:, used].toarray().astype(np.float64)
    if hellinger_share is not None:
        contribution = hellinger_share * (a**0.5 - b**0.5) ** 2 / 2
        expected = hellinger_share * (a + b) / 4
    elif semantic is None:
        contribution = (a - b) ** 2 / (a + b)
        expected = (a + b) / 2  # Halfway between evenly shared votes and unshared ones.
    else:
        if (axes := getattr(semantic, "axes", None)) is not None:
            contribution = (a - b) * (axes.T[used] @ ((a - b) @ axes.T[used]))
        else:
            from_a, from_b = semantic.towards(histograms, used)
            contribution = (a * from_b + b * from_a - zero_diagonal * (a * from_a + b * from_b)) / 2
        # A category keeps the images apart if it adds more than its share of the threshold.
        neutral = contribution.sum() if point is None else max(point.threshold, 0)
        expected = neutral * (a + b) / (a + b).sum()
    excess = contribution - expected
    together: list[CategoryVotes] = []
    apart: list[CategoryVotes] = []
    for i in np.argsort(-np.abs(excess), kind="stable"):
        label, numbers = labels[used[i]], (float(a[i]), float(b[i]), float(contribution[i]))
        votes = CategoryVotes(label, readable_name(label, semantic), *numbers)
        (apart if excess[i] > 0 else together).append(votes)
    return together, apart


def sort_neighbors(
    pool: BackgroundPool, semantic: CategoryDistances | None, neighbors: Neighbors
) -> dict[str, Any]:
    """The neighbours of both of two queries, of the first alone and of the second alone."""
    a, b = (
        dict(zip(indices[counted].tolist(), distances[counted].tolist(), strict=True))
        for distances, indices, counted in zip(*neighbors, strict=True)
    )
    labels = pool.classes.tolist()
    names = [readable_name(label, semantic) for label in labels]

    def record(row: int) -> PoolImage:
        code, image = pool.codes[row], None if pool.images is None else pool.images[row]
        return PoolImage(
            row, labels[code], names[code], image, a.get(row, np.nan), b.get(row, np.nan)
        )

    groups = (a.keys() & b.keys(), a.keys() - b.keys(), b.keys() - a.keys())
    return {
        field: [record(row) for row in sorted(rows, key=lambda n: (a.get(n, 0) + b.get(n, 0), n))]
        for field, rows in zip(("shared", "only_a", "only_b"), groups, strict=True)
    }

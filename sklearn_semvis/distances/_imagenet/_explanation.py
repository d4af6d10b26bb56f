"""Why the ImageNet distance finds two images near or far."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...images import ImageLike
from ...metrics import OperatingPoint
from ...pool import BackgroundPool
from ...taxonomy import Taxonomy
from .._histograms import Neighbors
from ._semantic_sum import SemanticSum


class CategoryVotes(NamedTuple):
    """One pool category: each image's neighbours in it, and its term of the distance."""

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
        The sum of the contributions in ``together`` and ``apart``.
    operating_point : OperatingPoint or None
        The model's threshold, and how often it is right and wrong.
    together, apart : list of CategoryVotes
        The categories that bring the images together or keep them apart, strongest first.
    shared, only_a, only_b : list of PoolImage
        The pool images that are neighbours of both or of one, nearest first. ``image`` is None in
        a pool that was made from features.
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

    @property
    def same(self) -> bool | None:
        """The verdict, or None if the model has no threshold."""
        point = self.operating_point
        return None if point is None else self.distance <= point.threshold


def readable_names(pool: BackgroundPool, semantic: SemanticSum | None) -> list[str]:
    """A name for each category. Labels are readable already, unless they are ImageNet ids."""
    names = []
    for label in pool.classes.tolist():
        name = str(label)
        if re.fullmatch(r"n\d{8}", name):
            taxonomy = Taxonomy.wordnet() if semantic is None else semantic.taxonomy
            name = taxonomy.name(name) if name in taxonomy else name
        names.append(name)
    return names


def weigh_categories(
    labels: list[Hashable],
    names: list[str],
    histograms: sparse.csr_array,
    semantic: SemanticSum | None,
    point: OperatingPoint | None,
) -> tuple[list[CategoryVotes], list[CategoryVotes]]:
    """Split the categories of two histograms into those that lower and raise the distance."""
    used = np.unique(histograms.indices)
    a, b = histograms[:, used].toarray().astype(np.float64)
    if semantic is None:
        contribution = (a - b) ** 2 / (a + b)
        expected = (a + b) / 2  # Halfway between evenly shared votes and unshared ones.
    else:
        if semantic.axes is not None:
            factor = semantic.axes.T[used]
            contribution = (a - b) * (factor @ ((a - b) @ factor))
        else:
            from_a, from_b = semantic.towards(histograms, used)
            contribution = (a * from_b + b * from_a) / 2
        # A category keeps the images apart if it adds more than its share of the threshold.
        neutral = contribution.sum() if point is None else max(point.threshold, 0)
        expected = neutral * (a + b) / (a + b).sum()
    excess = contribution - expected
    together: list[CategoryVotes] = []
    apart: list[CategoryVotes] = []
    for i in np.argsort(-np.abs(excess), kind="stable"):
        numbers = float(a[i]), float(b[i]), float(contribution[i])
        votes = CategoryVotes(labels[used[i]], names[used[i]], *numbers)
        (apart if excess[i] > 0 else together).append(votes)
    return together, apart


def sort_neighbors(
    pool: BackgroundPool, names: list[str], neighbors: Neighbors
) -> list[list[PoolImage]]:
    """The neighbours of both of two queries, of the first alone and of the second alone."""
    a, b = (
        dict(zip(indices[counted].tolist(), distances[counted].tolist(), strict=True))
        for distances, indices, counted in zip(*neighbors, strict=True)
    )
    labels = pool.classes.tolist()

    def record(row: int) -> PoolImage:
        code, image = pool.codes[row], None if pool.images is None else pool.images[row]
        return PoolImage(
            row, labels[code], names[code], image, a.get(row, np.nan), b.get(row, np.nan)
        )

    groups = (a.keys() & b.keys(), a.keys() - b.keys(), b.keys() - a.keys())
    return [
        [record(row) for row in sorted(rows, key=lambda row: (a.get(row, 0) + b.get(row, 0), row))]
        for rows in groups
    ]

"""Scores of rankings and predictions by how near to the true class they come in a taxonomy."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import axis_labels, check_choice, check_labels, check_number, in_label_order
from ..taxonomy import Taxonomy, check_taxonomy
from ._all_pairs import pair_blocks
from ._retrieval import Distances, distance_blocks, ranked_ties


def hierarchical_precision(
    distances: Distances,
    y: ArrayLike,
    taxonomy: Taxonomy,
    *,
    k: int = 250,
    y_gallery: ArrayLike | None = None,
    mapping: Mapping[Any, Hashable] | None = None,
    summary: str = "mean",
) -> float | np.ndarray:
    """How well a ranking puts the query's class first, and then its relatives.

    As in Barz and Denzler (2019), two classes have the similarity ``1 - lca_height / max_depth``.
    HP@k is its sum over the first k results, divided by the best sum possible. Results at one
    distance share their mean similarity. A query with no relative to find is left out.

    Parameters
    ----------
    distances : array-like of shape (n_queries, n_gallery), or callable
        A callable takes a slice of the queries and returns their rows, so that the whole matrix is
        never held.
    y : array-like of shape (n_queries,)
        The class of each query.
    taxonomy : Taxonomy
        For WordNet, ``wordnet.subgraph(classes)`` gives heights among your classes alone.
    k : int, default=250
        The number of results, or all of them if there are fewer.
    y_gallery : array-like of shape (n_gallery,), optional
        The classes of the images that are searched. By default each query searches the others.
    mapping : dict, optional
        The concept that a class name stands for.
    summary : {"mean", "last", "curve"}, default="mean"
        "mean" is mAHP@k, the area under HP@1 to HP@k in trapezoids of width ``1 / k``, which is at
        most ``1 - 1 / k``. "last" is HP@k, and "curve" is HP@1 to HP@k.

    Returns
    -------
    float, or ndarray of shape (k,)
        The mean over the queries.

    See Also
    --------
    sklearn_semvis.hierarchical_precision_scorer : The same for a fitted distance.

    Examples
    --------
    >>> from sklearn_semvis import Taxonomy
    >>> pets = Taxonomy.from_paths(["dog/pug", "dog/corgi", "cat/manx"])
    >>> gallery = ["pug", "corgi", "manx"]
    >>> hierarchical_precision([[2, 1, 3]], ["pug"], pets, y_gallery=gallery, summary="curve")
    array([0.5, 1. , 1. ])
    """
    check_number(k, "k", 1)
    check_choice(summary, "summary", ("mean", "last", "curve"))
    taxonomy = check_taxonomy(taxonomy)
    leave_one_out = y_gallery is None
    if hasattr(distances, "columns") and hasattr(distances, "index"):
        rows: Any = distances.index
        y = in_label_order(y, axis_labels(distances) if leave_one_out else list(rows), "y")
        y_gallery = in_label_order(y_gallery, list(distances.columns), "y_gallery")
        distances = in_label_order(distances, None, "distances") if leave_one_out else distances
    queries = check_labels(y, np.size(y))
    gallery = queries if y_gallery is None else check_labels(y_gallery, np.size(y_gallery))
    concepts, (query_codes, codes) = _encode(taxonomy, mapping, queries, gallery)
    if (k := min(k, len(gallery) - leave_one_out)) < 1 or not len(queries):
        raise ValueError("There is nothing to rank. Give at least two images.")

    counts = np.bincount(codes, minlength=len(concepts))
    total, n_scored = np.zeros(k), 0
    for block, rows in distance_blocks(distances, len(queries), len(gallery), leave_one_out):
        classes, members = np.unique(query_codes[block], return_inverse=True)
        heights = taxonomy.distance([concepts[c] for c in classes], concepts, measure="lca_height")
        similarity = 1 - heights / max(1, taxonomy.max_depth)
        # The query itself is the first of its own best results, and is skipped.
        best = np.array([_best_gains(row, counts, k + leave_one_out) for row in similarity])
        best = best[:, leave_one_out:].cumsum(axis=1)[members]
        ties = ranked_ties(rows, similarity[members], codes, k)
        found, scored = (ties.gains / ties.sizes).cumsum(axis=1), best[:, 0] > 0
        total += (found[scored] / best[scored]).sum(axis=0)
        n_scored += int(scored.sum())
    if not n_scored:
        raise ValueError("No query has an image of its own class, or of a related one, to find.")
    curve = total / n_scored
    if summary == "mean":
        return float(curve.sum() - (curve[0] + curve[-1]) / 2) / k
    return float(curve[-1]) if summary == "last" else curve


def mistake_severity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    taxonomy: Taxonomy,
    *,
    measure: str = "lca_height",
    mapping: Mapping[Any, Hashable] | None = None,
) -> float:
    """The mean taxonomy distance of the wrong predictions from the truth. Lower is better.

    These are the two measures of Bertinetto et al. (2020). As a scorer, it is
    ``make_scorer(mistake_severity, greater_is_better=False, taxonomy=taxonomy)``.

    Parameters
    ----------
    y_true : array-like of shape (n_images,)
        The true classes.
    y_pred : array-like of shape (n_images,) or (n_images, k)
        One prediction an image gives the mean over the mistakes, and 0 if there is none. The top
        k give the mean over all of them, right or wrong: the average hierarchical distance at k.
    taxonomy : Taxonomy
        The hierarchy that the classes are concepts of.
    measure : str, default="lca_height"
        Any of the taxonomy's measures, as a distance.
    mapping : dict, optional
        The concept that a class name stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> from sklearn_semvis import Taxonomy
    >>> pets = Taxonomy.from_paths(["dog/pug", "dog/corgi", "cat/manx"])
    >>> mistake_severity(["pug", "pug", "pug"], ["pug", "corgi", "manx"], pets)
    1.5
    """
    taxonomy = check_taxonomy(taxonomy)
    predictions = np.asarray(y_pred, dtype=object)  # An ancestor's name may stand among numbers.
    if predictions.ndim not in (1, 2) or not predictions.size:
        raise ValueError(
            f"y_pred must hold a class, or a row of classes, for each image, but has the shape "
            f"{predictions.shape}."
        )
    truth = check_labels(y_true, len(predictions))
    concepts, (true, predicted) = _encode(taxonomy, mapping, truth, predictions.ravel())
    true = true.repeat(predictions.size // len(truth))
    wrong = true != predicted
    order = np.argsort(true[wrong])
    true, predicted = true[wrong][order], predicted[wrong][order]
    classes, members = np.unique(true, return_inverse=True)
    total = 0.0
    for block in pair_blocks(len(classes), len(concepts)):
        costs = taxonomy.distance([concepts[c] for c in classes[block]], concepts, measure=measure)
        part = slice(*np.searchsorted(members, [block.start, block.stop]))
        total += float(costs[members[part] - block.start, predicted[part]].sum())
    return total / (predictions.size if predictions.ndim == 2 else max(1, len(true)))


def _encode(
    taxonomy: Taxonomy, mapping: Mapping[Any, Hashable] | None, *labels: np.ndarray
) -> tuple[list[Hashable], list[np.ndarray]]:
    """The distinct concepts, and each label's position in them."""
    lists = [array.tolist() for array in labels]
    names = list(dict.fromkeys(name for names in lists for name in names))
    positions: dict[Hashable, int] = {}
    resolved = zip(names, taxonomy.resolve(names, mapping), strict=True)
    code = {name: positions.setdefault(concept, len(positions)) for name, concept in resolved}
    return list(positions), [np.fromiter(map(code.get, names), np.intp) for names in lists]


def _best_gains(similarity: np.ndarray, counts: np.ndarray, k: int) -> np.ndarray:
    """The similarities of the first ``k`` results of a perfect ranking."""
    order = np.argsort(-similarity)
    return similarity[order[np.searchsorted(counts[order].cumsum(), np.arange(k), side="right")]]

"""A fitted distance as data: the steps from images to rows, and the comparison of such rows.

This is the only forward pass: ``transform`` runs the steps that an index stores. They are defined
in docs/index-format.md, and none may ever change its meaning. A step is a dictionary of its
``operation`` and the arguments, and a comparison is one of its ``metric`` and the arguments.

A search of an index imports this module, so whatever is slow to import waits until a step needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from .. import _utils, descriptors, pairwise
from .._utils import Arrays, row_blocks, signed_root, unit_rows, with_options
from ..images import Samples, are_images

if TYPE_CHECKING:
    from scipy import sparse
    from sklearn.base import BaseEstimator

    from ..pool import BackgroundPool

Step = dict[str, Any]
Comparison = dict[str, Any]
Matrix: TypeAlias = "np.ndarray | sparse.csr_array | SideBySide"

COSINE: Comparison = {"metric": "cosine"}
_METRICS = "chi2", "l1", "l2", "cosine"


def step(operation: str, **arguments: object) -> Step:
    return {"operation": operation, **arguments}


def own_step(estimator: BaseEstimator, method: str = "transform") -> Step:
    """A call of a fitted estimator. Only if `plain_distance` can translate it can it be stored."""
    return step("own", estimator=estimator, method=method)


def own_comparison(distance: BaseEstimator) -> Comparison:
    """A call of a fitted distance's comparison. It too must be translated to be stored."""
    return {"metric": "own", "distance": distance}


def by_block(sizes: Sequence[int], branches: Sequence[list[Step]]) -> Step:
    """The step that takes consecutive blocks of columns through a branch each."""
    spans = [step("columns", **span) for span in _spans(sizes)]
    return step("join", branches=[[a, *b] for a, b in zip(spans, branches, strict=True)])


def weighted_sum(
    sizes: Sequence[int], parts: Sequence[Comparison], weights: Sequence[float], root: bool = False
) -> Comparison:
    """The sum of a comparison of each block of columns, or with ``root`` its signed square root."""
    terms = [
        {**span, "weight": float(weight), "comparison": part}
        for span, part, weight in zip(_spans(sizes), parts, weights, strict=True)
    ]
    return {"metric": "sum", "terms": terms, "root": root}


def _spans(sizes: Sequence[int]) -> list[dict[str, int]]:
    return [{"start": b - a, "stop": b} for a, b in zip(sizes, accumulate(sizes), strict=True)]


class SideBySide:
    """Blocks of columns that are not copied into one array, so that each keeps its kind."""

    def __init__(self, blocks: Sequence[Matrix]) -> None:
        self.blocks, self.sizes = blocks, [block.shape[1] for block in blocks]
        self.shape: tuple[int, int] = blocks[0].shape[0], sum(self.sizes)

    def __getitem__(self, rows: np.ndarray | slice) -> SideBySide:
        return SideBySide([block[rows] for block in self.blocks])

    def toarray(self) -> np.ndarray:
        return np.hstack(list(map(dense, self.blocks)))


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


def _columns(X: Matrix, start: int, stop: int) -> Matrix:
    if isinstance(X, SideBySide):  # A comparison only ever asks for one whole block.
        return X.blocks[_spans(X.sizes).index({"start": start, "stop": stop})]
    return X[:, start:stop]


def _softmax(X: np.ndarray) -> np.ndarray:
    odds = np.exp(X - X.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _remainder(X: np.ndarray) -> np.ndarray:
    squares = (X.astype(np.float64) ** 2).sum(axis=1)[:, None]
    return np.sqrt(np.maximum(1 - squares, 0)).astype(X.dtype)


def _scatter(X: np.ndarray, columns: np.ndarray, n_columns: int) -> np.ndarray:
    rows = np.zeros((len(X), n_columns), X.dtype)
    rows[:, columns] = X
    return rows


_ARITHMETIC: dict[str, Callable[..., Matrix]] = {
    "add": lambda X, values: X + values,
    "centre": lambda X: X - X.mean(axis=1, keepdims=True),
    "clip": lambda X, low, high: np.clip(X, low, high),
    "columns": _columns,
    "gather": lambda X, columns: X[:, columns],
    "length": lambda X: np.linalg.norm(X, axis=1, keepdims=True),
    "log": np.log,
    "maximum": lambda X: X.max(axis=1, keepdims=True),
    "multiply": lambda X, values: X * values,
    "project": lambda X, axes: X @ axes.T,
    "remainder": _remainder,
    "root": signed_root,
    "scatter": _scatter,
    "softmax": _softmax,
    "stretch": lambda X, axes, gain: X + gain * (X @ axes.T) @ axes,
    "unit": unit_rows,
}
_TAKE_SPARSE_ROWS = "multiply", "project", "remainder"
_HISTOGRAMS = "category counts", "likeliest categories"
_OPERATIONS = (*_ARITHMETIC, *_HISTOGRAMS, "describe", "describe each", "join", "sum")
_COMPARISONS = (*_METRICS, "squared l2", "bilinear", "likeliest categories", "sum")


def run(
    steps: Sequence[Step],
    X: Samples,
    n_jobs: int | None = None,
    device: str | None = None,
    verbose: bool = False,
) -> Any:
    """The rows that ``steps`` make of images or of other rows."""
    return Pass(n_jobs, device, verbose).run(steps, X)


class Pass:
    """One forward pass. Branches that start with the same estimator share its output."""

    def __init__(
        self, n_jobs: int | None, device: str | None = None, verbose: bool = False
    ) -> None:
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose
        self.outputs: dict[tuple[int, int, str | None], tuple[object, object]] = {}

    def run(self, steps: Sequence[Step], X: Any) -> Any:
        for arguments in map(dict, steps):
            match operation := arguments.pop("operation"):
                case "describe" | "own":
                    estimator = arguments.get("descriptor", arguments.get("estimator"))
                    key = id(X), id(estimator), arguments.get("method")
                    if key not in self.outputs:  # Keeping X keeps its id from being used again.
                        is_own = operation == "own"
                        found = self.own(X, **arguments) if is_own else self.describe(X, arguments)
                        self.outputs[key] = X, found
                    X = self.outputs[key][1]
                case "describe each":
                    X = self.describe(X, *(branch[0] for branch in arguments["branches"]))
                case "category counts":
                    from ._histograms import category_counts

                    arguments |= {"n_jobs": self.n_jobs, "verbose": self.verbose}
                    X = category_counts(dense(_matrix(X)), **arguments)
                case "likeliest categories":
                    from ._likeliest import likeliest_categories

                    X = likeliest_categories(dense(_matrix(X)), **arguments)
                case "join":
                    blocks = [_matrix(self.run(each, X)) for each in arguments["branches"]]
                    are_floats = all(type(b) is np.ndarray and b.dtype.kind == "f" for b in blocks)
                    X = np.hstack(blocks) if are_floats else SideBySide(blocks)
                case "sum":
                    X = sum(dense(_matrix(self.run(each, X))) for each in arguments["branches"])
                case _:
                    stays = hasattr(X, "tocsr") and operation in _TAKE_SPARSE_ROWS
                    X = _ARITHMETIC[operation](X if stays else dense(_matrix(X)), **arguments)
        return X

    def describe(self, X: Any, *steps: Step) -> Matrix:
        """The rows of one descriptor, or of several networks side by side."""
        shape = steps[0]["descriptor"].image_shape
        if not are_images(X) and (shape is None or np.shape(X)[1] != np.prod(shape)):
            return X  # An earlier step has described them.
        running = []
        for each in steps:
            device = self.device or getattr(each["descriptor"], "device", None)
            running.append(with_options(each["descriptor"], n_jobs=self.n_jobs, device=device))
            if each.get("checksum"):
                running[-1].checksum_ = each["checksum"]  # It then refuses other weights.
        if len(running) > 1:
            return descriptors.joined_rows(running, X)
        return np.asarray(running[0].transform(X))

    def own(self, X: Any, estimator: BaseEstimator, method: str) -> object:
        if method == "describe":
            return descriptors.describe(estimator, X, n_jobs=self.n_jobs)
        X = descriptors.as_input(None, X) if isinstance(X, list) else X
        return getattr(estimator, method)(X)


def _matrix(X: Any) -> Any:
    """A step's output as a matrix. Images that no step has described yet are refused."""
    if len(getattr(X, "shape", ())) == 2 and not hasattr(X, "columns"):
        return X
    if are_images(X):
        raise ValueError(
            "This model takes rows of features, not images. Put a descriptor before it, as in "
            "make_pipeline(GISTTransformer(), DirectDistance())."
        )
    return np.asarray(X)


def compare(
    comparison: Comparison,
    X: Matrix,
    Y: Matrix | None,
    paired: bool = False,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The distance from each row of ``X`` to all rows of ``Y`` or of ``X``, or to its partner."""
    match metric := comparison["metric"]:
        case "own":
            distance = comparison["distance"]
            return np.asarray(distance._paired(X, Y) if paired else distance._pairwise(X, Y))
        case "squared l2":
            lengths = compare({"metric": "l2"}, X, Y, paired, n_jobs)
            return np.square(lengths, dtype=comparison.get("dtype"))
        case "bilinear":
            distances = _bilinear(comparison["matrix"], X, X if Y is None else Y, paired)
            # The two orders round differently, and clustering refuses an asymmetric matrix.
            return np.minimum(distances, distances.T) if Y is None else distances
        case "likeliest categories":
            return _between_likeliest(comparison["method"], X, Y, paired, n_jobs)
        case "sum":
            total: Any = 0
            for term in comparison["terms"]:
                span = term["start"], term["stop"]
                sides = _columns(X, *span), None if Y is None else _columns(Y, *span)
                total = total + term["weight"] * compare(term["comparison"], *sides, paired, n_jobs)
            return signed_root(total) if comparison["root"] else total
    if paired:
        return pairwise.paired_distances(X, Y, metric=metric)
    return pairwise.pairwise_distances(X, Y, metric=metric, n_jobs=n_jobs)


def _bilinear(matrix: Any, X: Any, Y: Any, paired: bool) -> np.ndarray:
    """``x matrix yᵀ`` without the last column. A large matrix multiplies by its ``towards``."""
    X, Y = (_columns(rows, 0, rows.shape[1] - 1) for rows in (X, Y))
    distances = np.empty(X.shape[0] if paired else (X.shape[0], Y.shape[0]), np.float32)
    for block in row_blocks(X.shape[0], 16 * sum(Y.shape), max_rows=2048):
        others = Y[block] if paired else Y
        used = np.unique(others.indices) if hasattr(others, "tocsr") else slice(None)
        if isinstance(matrix, np.ndarray):
            towards = (X[block] @ matrix[:, used]).astype(np.float64)
        else:
            towards = matrix.towards(X[block], used)
        others = others[:, used]
        distances[block] = (others * towards).sum(axis=1) if paired else towards @ others.T
    return distances


def _between_likeliest(method: str, X: Any, Y: Any, paired: bool, n_jobs: int | None) -> np.ndarray:
    """The distance between rows of likeliest categories: Hellinger's, eq. 6, or else eq. 5."""
    from ._likeliest import as_histograms, hellinger, imagenet_distances

    first, second = (None if rows is None else as_histograms(rows, spare=1) for rows in (X, Y))
    if method == "hellinger":
        return hellinger(first, first if Y is None else second, paired)
    if method == "histogram":
        return compare({"metric": "chi2"}, first, second, paired, n_jobs)
    bilinear = {"metric": "bilinear", "matrix": imagenet_distances(method)}
    own = (X[:, -1] if paired else X[:, -1:]) + (X if Y is None else Y)[:, -1]
    return np.maximum(compare(bilinear, first, second, paired) - own, 0)


def check_paired(n_first: int, n_second: int) -> None:
    if n_first != n_second:
        raise ValueError(
            f"X has {n_first} rows and Y has {n_second}, so they do not pair up. "
            "To compare each with each, use pairwise_distances."
        )


@dataclass(frozen=True)
class Embedding:
    """Some images as the rows that a distance compares. Indexing it selects images."""

    rows: Matrix
    comparison: Comparison

    def __len__(self) -> int:
        return self.rows.shape[0]

    def __getitem__(self, images: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[images])

    def pairwise(self, others: Embedding | None = None) -> np.ndarray:
        """The distance from every image to each of ``others``, or to each of these."""
        return compare(self.comparison, self.rows, None if others is None else others.rows)

    def paired(self, others: Embedding) -> np.ndarray:
        """The distance from each image to the one at its position in ``others``."""
        check_paired(len(self), len(others))
        return compare(self.comparison, self.rows, others.rows, paired=True)

    def listed(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distances of the pairs of images at these positions, in bounded memory."""
        if len(self) ** 2 <= min(40 * len(left) + 1, 2**22):  # Then the whole matrix is quicker.
            return self.pairwise()[left, right]
        blocks = row_blocks(len(left), 16 * self.rows.shape[1], max_rows=2048)
        return np.concatenate([self[left[b]].paired(self[right[b]]) for b in blocks])


@dataclass(frozen=True)
class PlainDistance:
    """The ``steps`` from images to rows and their ``comparison``, without an estimator."""

    steps: list[Step]
    comparison: Comparison

    def embed(self, X: Samples, n_jobs: int | None = None) -> Embedding:
        return Embedding(run(self.steps, X, n_jobs), self.comparison)

    def rows(
        self, images: Samples, n_jobs: int | None = None, device: str | None = None
    ) -> np.ndarray:
        """The rows as an index stores them: dense, and in float32."""
        output = _matrix(run(self.steps, images, n_jobs, device))
        return dense(output).astype(np.float32, copy=False)

    def between(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The distance from every row of ``X`` to every row of ``Y``."""
        return compare(self.comparison, X, Y)

    @property
    def ranking_metric(self) -> str | None:
        """The metric that ranks rows as the model does, from `ranking_queries`, if any does."""
        if (metric := self.comparison["metric"]) in ("squared l2", "bilinear"):
            return "l2"
        return metric if metric in _METRICS else None

    def ranking_queries(self, X: np.ndarray) -> np.ndarray:
        """Queries for a search under `ranking_metric`.

        The rows of a bilinear comparison have unit length, so the least inner product with a vector
        is the least distance from its opposite (Bachrach et al., 2014). They also sum to one, but
        for the last column, so a constant may be taken from the vector.
        """
        if self.comparison["metric"] != "bilinear":
            return X
        towards = (X[:, :-1] @ self.comparison["matrix"]).astype(np.float64)
        opposite = unit_rows(towards.mean(axis=1, keepdims=True) - towards)
        return np.pad(opposite, [(0, 0), (0, 1)]).astype(np.float32)

    def stored(self) -> tuple[dict[str, Any], Arrays, dict[str, BackgroundPool]] | None:
        """JSON, and the arrays and pools that it names. None if there is a user's code in it."""
        arrays: Arrays = {}
        pools: dict[str, BackgroundPool] = {}

        def encode(value: Any) -> Any:
            match value:
                case {"operation": "own"} | {"metric": "own"}:
                    raise _OwnCodeError
                case {"descriptor": descriptor}:
                    record, state = descriptors.to_plain(descriptor) or (None, None)
                    return {**value, "descriptor": {"extractor": record, "state": encode(state)}}
                case dict():
                    return {name: encode(inner) for name, inner in value.items()}
                case list():
                    return list(map(encode, value))
                case np.ndarray():  # Named by content, so that equal ones are kept once.
                    arrays[name := str(_utils.content_key(value))[:16]] = value
                    return {"array": name}
                case _ if hasattr(value, "fingerprint"):
                    pools[name := value.fingerprint[:16]] = value
                    return {"pool": name}
            return value.item() if isinstance(value, np.generic) else value

        try:
            return encode({"steps": self.steps, "comparison": self.comparison}), arrays, pools
        except _OwnCodeError:
            return None

    @classmethod
    def restore(
        cls,
        record: dict[str, Any],
        arrays: Mapping[str, np.ndarray],
        open_pool: Callable[[str], BackgroundPool],
    ) -> Self:
        """The inverse of `stored`. It runs no stored code, and makes only built-in descriptors."""
        made: dict[str, BaseEstimator] = {}  # Branches share a descriptor, so that it runs once.

        def decode(value: object) -> Any:
            match value:
                case list():
                    return list(map(decode, value))
                case {"array": str(name)}:
                    return arrays[name]
                case {"pool": str(name)}:
                    return open_pool(name)
                case {"extractor": plain, "state": state}:
                    descriptor = descriptors.restored(plain, decode(state))
                    return made.setdefault(repr(value), descriptor)
                case {"operation": name} if name not in _OPERATIONS:
                    raise ValueError(f"{name!r} is not a known step")
                case {"metric": name} if name not in _COMPARISONS:
                    raise ValueError(f"{name!r} is not a known comparison")
                case dict():
                    return {name: decode(inner) for name, inner in value.items()}
            return value

        return cls(decode(record["steps"]), decode(record["comparison"]))


class _OwnCodeError(Exception):
    pass

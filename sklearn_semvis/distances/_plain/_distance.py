"""The plain form of a whole model, and the JSON, arrays and pools that it is stored as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._utils import Arrays, content_key, unfreeze
from ...descriptors import ImageTransformer, from_plain, to_plain
from ...pool import BackgroundPool
from ._comparisons import COMPARISONS, Comparison, compare, ranking_metric, ranking_queries
from ._step import Step, step
from ._steps import OPERATIONS, apply


class _OwnCodeError(Exception):
    pass


@dataclass(frozen=True)
class PlainDistance:
    """A fitted distance as ``steps`` from images to rows, and a ``comparison`` of those."""

    steps: list[Step]
    comparison: Comparison
    n_columns: int = 0  # Of a row. Only `sum` needs it, so it is not stored.

    @classmethod
    def sum(cls, parts: Sequence[Self], weights: Sequence[float], *, root: bool = False) -> Self:
        """A weighted sum of distances, or with ``root`` its signed square root."""
        metrics = {part.comparison["metric"] for part in parts}
        branches, terms, stop = [part.steps for part in parts], [], 0
        for part, weight in zip(parts, weights, strict=True):
            columns = {"start": stop, "stop": (stop := stop + part.n_columns)}
            terms.append({**columns, "weight": float(weight), "comparison": part.comparison})
        comparison = {"metric": "sum", "terms": terms, "root": root}
        # These two grow in proportion to their rows, so their sum is one metric.
        if metrics in ({"chi2"}, {"l1"}) and min(weights) > 0 and not root:
            scales = (step("multiply", values=float(weight)) for weight in weights)
            branches = [[*steps, scale] for steps, scale in zip(branches, scales, strict=True)]
            comparison = parts[0].comparison
        return cls([step("join", branches=branches)], comparison, stop)

    def after(self, steps: list[Step]) -> Self:
        return replace(self, steps=[*steps, *self.steps])

    def rows(self, images: Any, n_jobs: int | None = None) -> np.ndarray:
        return apply(self.steps, images, n_jobs)

    def between(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """The model's distance from every row of ``X`` to every row of ``Y``."""
        return compare(self.comparison, X, Y)

    @property
    def ranking_metric(self) -> str | None:
        """The metric that ranks rows as the model does, from `ranking_queries`, if any does."""
        return ranking_metric(self.comparison)

    def ranking_queries(self, X: np.ndarray) -> np.ndarray:
        return ranking_queries(self.comparison, X)

    def stored(self) -> tuple[dict[str, Any], Arrays, dict[str, BackgroundPool]] | None:
        """JSON, and the arrays and pools that it names. None if there is a user's code in it."""
        arrays: Arrays = {}
        pools: dict[str, BackgroundPool] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: encode(inner) for name, inner in value.items()}
            if isinstance(value, list):
                return list(map(encode, value))
            if isinstance(value, np.ndarray):  # Named by content, so that equal ones are kept once.
                arrays[name := str(content_key(value))[:16]] = value
                return {"array": name}
            if isinstance(value, BackgroundPool):
                pools[name := value.fingerprint[:16]] = value
                return {"pool": name}
            if isinstance(value, ImageTransformer) and (plain := to_plain(value)):
                return {"extractor": plain[0], "state": encode(plain[1])}
            if callable(value):
                raise _OwnCodeError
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
        """The inverse of `stored`. It imports nothing, and makes only built-in descriptors."""
        descriptors: dict[str, Any] = {}

        def decode(value: Any) -> Any:
            match value:
                case list():
                    return list(map(decode, value))
                case {"array": str(name)}:
                    return arrays[name]
                case {"pool": str(name)}:
                    return open_pool(name)
                case {"extractor": plain, "state": state}:
                    descriptor = unfreeze(from_plain(plain, decode(state)))
                    return descriptors.setdefault(repr(value), descriptor)
                case {"operation": name} if name not in OPERATIONS:
                    raise ValueError(f"{name!r} is not a known step")
                case {"metric": name} if name not in COMPARISONS:
                    raise ValueError(f"{name!r} is not a known comparison")
                case dict():
                    return {name: decode(inner) for name, inner in value.items()}
            return value

        return cls(decode(record["steps"]), decode(record["comparison"]))

"""What all shards of a pool must agree on."""

from dataclasses import dataclass

import numpy as np

from .._utils import check_choice
from ..pairwise import METRICS, check_features
from ._shards import Chunk

SHARD_BYTES = 2**26  # Of features, unless the caller sets a shard size.


@dataclass
class Schema:
    """The metric, the width and the type of the labels, as the first rows settle them."""

    metric: str = "auto"
    n_features: int | None = None
    text_labels: bool | None = None
    signed: bool = False
    is_empty: bool = True
    first_failure: str | None = None

    def __post_init__(self) -> None:
        check_choice(self.metric, "metric", ("auto", *METRICS))

    def check_form(self, n_features: int, labels: np.ndarray) -> None:
        if self.n_features not in (None, n_features):
            raise ValueError(
                f"These rows have {n_features} features, but the pool's have {self.n_features}. "
                "Describe all images with the same extractor."
            )
        text_labels = labels.dtype.kind == "U"
        if labels.dtype.kind not in "biufU" or self.text_labels not in (None, text_labels):
            raise ValueError("A pool's labels must be all numbers or all strings. Convert them.")
        self.n_features, self.text_labels = n_features, text_labels

    def admit(self, chunk: Chunk) -> Chunk:
        """Refuse a chunk that does not fit those before it."""
        if len(chunk.rows):
            self.check_form(chunk.rows.shape[1], chunk.labels)
            check_features(chunk.rows, "l2" if self.metric == "auto" else self.metric)
            self.signed = self.signed or bool(chunk.rows.min() < 0)
            self.is_empty = False
        elif chunk.skipped:
            self.first_failure = self.first_failure or chunk.skipped[0].reason
        return chunk

    def final_metric(self) -> str:
        """The metric for all rows admitted, of which there must be some."""
        if self.is_empty:
            raise ValueError(
                f"None of the images could be read. The first: {self.first_failure}"
                if self.first_failure
                else "A pool needs at least one image, and none was given."
            )
        if self.metric != "auto":
            return self.metric
        return "cosine" if self.signed else "chi2"

"""A table of all pairs of classes, with their ranks by looks and by meaning."""

from typing import Any

import numpy as np

from .._correlation import above_diagonal, ranks


def pair_table(classes: np.ndarray, V: np.ndarray, S: np.ndarray) -> dict[str, np.ndarray]:
    first, second = classes.astype(object)[np.array(np.triu_indices(len(classes), 1))]
    visual, semantic = above_diagonal(V), above_diagonal(S)
    visual_rank, semantic_rank = ((ranks(v) - 1) / (len(v) - 1) for v in (visual, semantic))
    return {
        "first": first,
        "second": second,
        "visual": visual,
        "semantic": semantic,
        "visual_rank": visual_rank,
        "semantic_rank": semantic_rank,
        "gap": visual_rank - semantic_rank,
    }


def records(table: dict[str, np.ndarray], rows: np.ndarray) -> list[dict[str, Any]]:
    return [{name: column.item(row) for name, column in table.items()} for row in rows]

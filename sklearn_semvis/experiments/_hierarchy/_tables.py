"""Results as dicts of columns, as records, and as JSON."""

import math
from typing import Any

import numpy as np

Table = dict[str, np.ndarray]


def select(table: Table, rows: np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}


def records(table: Table, rows: np.ndarray) -> list[dict[str, Any]]:
    return [{name: column.item(row) for name, column in table.items()} for row in rows]


def for_json(value: object) -> Any:
    """The value in lists, dicts and Python's numbers, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value

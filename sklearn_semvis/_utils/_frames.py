"""The columns of data frames, and square matrices whose rows and columns may carry labels."""

from collections.abc import Sequence
from typing import Any


def plain_column(values: Any) -> Any:
    """An Arrow or pandas column as a list with None for a missing value, and all else as it is.

    Converted to NumPy, a missing value makes integers floats, or takes another Arrow category.
    """
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    if hasattr(values, "isna") and values.ndim == 1:
        return [None if gap else value for value, gap in zip(values, values.isna(), strict=True)]
    return values


def axis_labels(values: object) -> list[Any] | None:
    """The row labels of a data frame or series, or else its column labels.

    It is None for an array. pandas's default numbering counts only where there is nothing else.
    """
    axes = [list(axis) for axis in getattr(values, "axes", ())]
    return min(axes, key=_is_numbering, default=None)


def in_label_order(
    values: Any, labels: Sequence[object] | None, name: str, *, fill: float | None = None
) -> Any:
    """A data frame or series as an array, with each axis in the order of ``labels``.

    ``labels=None`` stands for its own. Labels match as text, since a CSV file's header is always
    text. With ``fill``, some may be absent. Anything without labels is returned as it is.
    """
    if not hasattr(values, "axes"):
        return values
    own = axis_labels(values) or []
    if labels is None or (_is_numbering(labels) and not _same_set(labels, own) and fill is None):
        labels = own
    wanted = list(map(_text, labels))
    for dimension, axis in enumerate(map(list, values.axes)):
        given = list(map(_text, axis))
        if _is_numbering(axis) and len(axis) == len(labels) and not _same_set(axis, labels):
            # Rows that are only numbered are in the order of the columns, and the reverse.
            given = list(map(_text, own)) if _same_set(own, labels) else wanted
        if given == wanted:
            continue
        if len(set(given)) < len(given):
            raise ValueError(f"{name} repeats a label, so it cannot be put in order by its labels.")
        if stray := set(given) - set(wanted) if fill is not None else set(given) ^ set(wanted):
            raise ValueError(
                f"The labels of {name} do not match: {sorted(stray)[:5]} are on one side only. "
                "Label rows and columns alike, or pass an array to go by position."
            )
        values = values.set_axis(given, axis=dimension)
        values = values.reindex(wanted, axis=dimension, fill_value=fill)
    return values.to_numpy()


def _is_numbering(labels: Sequence[object]) -> bool:
    return list(map(_text, labels)) == list(map(str, range(len(labels))))


def _same_set(a: Sequence[object], b: Sequence[object]) -> bool:
    return set(map(_text, a)) == set(map(_text, b))


def _text(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)

"""Nearest neighbours among stored rows: exact, by codes in cells or in one list, or by a graph."""

from ._ivf import prepare_ivf
from ._kneighbors import kneighbors, suits_ivf
from ._measured import search_by
from ._others import nearest_others
from ._tasks import Run

__all__ = ["Run", "kneighbors", "nearest_others", "prepare_ivf", "search_by", "suits_ivf"]

"""Search by inverted file: rows are grouped into cells, and a query scans only the near cells."""

from ._search import has_cells, ivf_search, prepare_ivf

__all__ = ["has_cells", "ivf_search", "prepare_ivf"]

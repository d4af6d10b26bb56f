"""A bounded memo of per-image results, one for the process.

Cross-validation clones estimators and regroups the same images, so results are kept by the content
of each image rather than on an estimator or by batch.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

MAX_BYTES = 256 * 2**20
_ENTRY_OVERHEAD = 400  # The key, the array header and the dictionary's slot.


class RowMemo:
    """Rows by key. The least recently used go first when ``max_bytes`` is passed."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._lock = threading.Lock()
        self._rows: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._n_bytes = 0

    def rows(
        self, job: Hashable, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """One row for each key. ``compute`` gets the positions that ``job`` has not met yet."""
        found = {}
        with self._lock:
            for key in keys:
                if (job, key) in self._rows:
                    self._rows.move_to_end((job, key))
                    found[key] = self._rows[job, key]
        missing = {key: position for position, key in enumerate(keys) if key not in found}
        if missing:
            for key, row in zip(missing, compute(list(missing.values())), strict=True):
                found[key] = row
                self._keep((job, key), row.copy())  # A view would keep its whole batch alive.
        return np.stack([found[key] for key in keys])

    def clear(self) -> None:
        with self._lock:
            self._rows.clear()
            self._n_bytes = 0

    def _keep(self, key: Hashable, row: np.ndarray) -> None:
        with self._lock:
            if self._rows.setdefault(key, row) is row:
                self._n_bytes += row.nbytes + _ENTRY_OVERHEAD
            while self._n_bytes > self.max_bytes:
                self._n_bytes -= self._rows.popitem(last=False)[1].nbytes + _ENTRY_OVERHEAD


MEMO = RowMemo(MAX_BYTES)

"""Recognising features that come from another extractor than the pool's."""

from typing import Any

import numpy as np


def check_same_extractor(pool: Any, X: np.ndarray) -> None:
    """Refuse rows whose columns plainly do not mean what the pool's do."""

"""Where the package keeps what it can fetch or compute again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_home() -> Path:
    """The folder named by ``SEMVIS_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("SEMVIS_CACHE") or user_cache_path("sklearn-semvis"))

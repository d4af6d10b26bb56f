"""Decoding images on worker processes, which is the only way to keep a GPU busy.

A fifth of that work holds the GIL, so threads gain nothing beyond about five cores. A batch goes
both ways through a temporary file, since the one pipe that all workers share would be the limit.
"""

import os
import pickle
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from joblib.externals.loky import ProcessPoolExecutor
from PIL import Image

from ..images import ImageLike
from ._patches import Patches, View

_IDLE_SECONDS = 60
_STARTING = Lock()


def cut_on_a_worker(view: View, images: Sequence[ImageLike], n_workers: int) -> list[Patches]:
    """``view.cut`` of each image. Threads call this at once, each with its own batch."""
    try:
        with _STARTING:
            workers = _workers(n_workers, os.getpid())
        with TemporaryDirectory(prefix="semvis-") as folder:
            _write(file := Path(folder, "batch"), (view, images, Image.MAX_IMAGE_PIXELS))
            workers.submit(_cut_in_place, file).result()
            with open(file, "rb") as result:
                return pickle.load(result)
    except Exception:  # A worker lacks the user's Pillow plugins, and a daemon may start none.
        return [view.cut(image) for image in images]


@lru_cache(maxsize=1)
def _workers(n_workers: int, parent: int) -> ProcessPoolExecutor:
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    return ProcessPoolExecutor(n_workers, timeout=_IDLE_SECONDS, env=one_thread)


def _cut_in_place(file: Path) -> None:
    view, images, Image.MAX_IMAGE_PIXELS = pickle.loads(file.read_bytes())
    _write(file, [view.cut(image) for image in images])


def _write(file: Path, value: object) -> None:
    with open(file, "wb") as opened:
        pickle.dump(value, opened, protocol=5)  # This protocol writes arrays without a copy.

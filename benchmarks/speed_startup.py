"""Start-up, as whole processes.

The import is the best of five, beside the parts of scikit-learn that the package needs. The demo
runs `semvis evaluate` with an empty cache of compiled kernels, and then again.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks._timing import duration, race, seconds

SCIKIT_LEARN = "import sklearn.base, sklearn.frozen, sklearn.model_selection, sklearn.pipeline"


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


def run():
    for work, code, target in [
        ("`import sklearn_semvis`", "import sklearn_semvis", "0.3 s more"),
        ("The same, and `ImageNetDistance`", "from sklearn_semvis import ImageNetDistance", ""),
    ]:
        ours, peer = race(partial(python, "-c", code), partial(python, "-c", SCIKIT_LEARN))
        yield {
            "Work": work,
            "Time": duration(ours),
            "scikit-learn's import": duration(peer),
            "Target": target,
        }
    with tempfile.TemporaryDirectory() as cache:
        demo = partial(python, "-m", "sklearn_semvis", "evaluate", NUMBA_CACHE_DIR=cache)
        for work, target in [("The demo's first run", "45 s"), ("The demo after that", "10 s")]:
            yield {"Work": work, "Time": duration(seconds(demo)), "Target": target}

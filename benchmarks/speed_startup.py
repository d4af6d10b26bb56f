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
    for work, code in [
        ("`import sklearn_semvis`", "import sklearn_semvis"),
        ("The same, and `ImageNetDistance`", "from sklearn_semvis import ImageNetDistance"),
    ]:
        ours, peer = race(partial(python, "-c", code), partial(python, "-c", SCIKIT_LEARN))
        yield {"Work": work, "Time": duration(ours), "scikit-learn's import": duration(peer)}
    with tempfile.TemporaryDirectory() as cache:
        demo = partial(python, "-m", "sklearn_semvis", "evaluate", NUMBA_CACHE_DIR=cache)
        for work in "The demo's first run", "The demo after that":
            yield {"Work": work, "Time": duration(seconds(demo))}

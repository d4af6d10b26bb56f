import functools
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_semvis as sv
from sklearn_semvis._utils import content_key, file_checksum
from sklearn_semvis.images import image_key
from tests.pool.helpers import Thumbnail

ROOT = Path(__file__).parents[2]
X = np.random.default_rng(0).random((20, 5))


def defined(source):
    module = {"__name__": "users_module", "np": np, "functools": functools}
    exec(source, module)
    return module["f"]


def distinct_values():
    yield from (None, 0, 0.0, False, "0", b"0", [], [[]], [0], [[0]], {0}, {0: 0}, ["a", "b"], "ab")
    yield from (X, X.T, X.astype("f4"), X.reshape(10, 10), np.ma.masked_less(X, 0.5))
    yield from (sparse.csr_array(X), pd.DataFrame(X), pd.DataFrame(X).add_prefix("x"))
    yield from (np.sqrt, np.cbrt, np.sum, np.mean, functools.partial(np.round, decimals=1))
    yield from (PCA(2), PCA(3), PCA(2).fit(X), PCA(2).fit(X[1:]), Thumbnail(), Thumbnail(2))
    yield make_pipeline(sv.GISTTransformer(), FunctionTransformer(np.log1p), sv.DirectDistance())
    for n in (1, 2):
        yield defined(f"def f(x): return x + {n}")
        yield defined(f"def f(x, n={n}): return x + n")
        yield defined(f"N = {n}\ndef f(x): return [value + N for value in x]")
        yield defined(f"def g(x): return f(x) + {n}\ndef f(x): return g(x)")
        yield defined(f"f = (lambda n: lambda x: x + n)({n})")
        yield defined(f"@functools.cache\ndef f(x): return x + {n}")
        yield defined(f"@functools.wraps(np.sum)\ndef f(x): return x + {n}")
        yield defined(f"class A:\n  def __call__(self): return {n}\nclass B(A): pass\nf = B()")
        yield defined(f"class A:\n  n = property(lambda self: {n})\nf = A()")


def test_different_values_have_different_keys():
    keys = list(map(content_key, distinct_values()))
    assert None not in keys and len(set(keys)) == len(keys)


def test_keys_are_the_same_in_another_process():
    script = "from tests.utils.test_keys import *; print(*map(content_key, distinct_values()))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.split() == list(map(content_key, distinct_values()))


def test_equal_copies_have_one_key():
    fitted = make_pipeline(PCA(2), sv.DirectDistance()).fit(X)
    assert content_key(fitted) == content_key(pickle.loads(pickle.dumps(fitted)))
    assert content_key(clone(fitted)) == content_key(clone(fitted).set_params(verbose=True))
    assert content_key(X) == content_key(np.asfortranarray(X))


def test_state_that_cannot_be_read_has_no_key():
    lock = threading.Lock()
    assert content_key(FunctionTransformer(lambda X: lock and X)) is None


def test_an_image_is_known_by_its_content(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"first")
    key, status = image_key(path), path.stat()
    path.chmod(0o600)
    assert image_key(path) == image_key(shutil.copy(path, tmp_path / "b.png")) == key
    for content in (b"other", b"third"):  # Of the same size and time, and in quick succession.
        before = file_checksum(path)
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert file_checksum(path) != before and image_key(path) != key


@pytest.mark.parametrize("disabled", [False, True])
def test_compiled_kernels_follow_the_source(tmp_path, disabled):
    """A kernel in one file inlines a function from another, which an upgrade then changes."""
    package = tmp_path / "sklearn_semvis"
    shutil.copytree(ROOT / "sklearn_semvis" / "_utils", package / "_utils")
    (package / "__init__.py").touch()
    header = "from ._utils import kernel\n"
    (package / "outer.py").write_text(
        f"{header}from .inner import g\n@kernel()\ndef f(): return g()"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": str(int(disabled)), "NUMBA_CACHE_DIR": ""}
    for value in ("1",) if disabled else ("1", "22"):
        (package / "inner.py").write_text(f"{header}@kernel()\ndef g(): return {value}")
        command = [sys.executable, "-c", "from sklearn_semvis.outer import f; print(f())"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        if disabled:
            assert "cannot run with NUMBA_DISABLE_JIT set" in done.stderr
        else:
            assert done.stdout.strip() == value and list(package.glob("__pycache__/outer.f*.nbi"))


def test_code_that_cannot_be_read_has_no_key():
    assert content_key(np.frompyfunc(lambda x: x + 1, 1, 1)) is None
    assert content_key(special.expit) not in (None, content_key(special.logit))


@pytest.mark.parametrize(
    ("statement", "has_key"),
    [
        ("import tests.pool.helpers", False),
        ("from . import helpers", False),
        ("import not_installed_anywhere", False),
        ("import math, scipy.special; from sklearn_semvis.images import read_image", True),
    ],
)
def test_a_function_that_imports_a_users_module_has_no_key(statement, has_key):
    for source in (f"def f(x): {statement}", f"def f(x):\n  def g(): {statement}"):
        assert (content_key(defined(source)) is not None) == has_key


def test_a_users_names_are_not_taken_for_ours():
    source = "class A:\n  def _content(self): return 0\nf = A()\nf.n = "
    assert content_key(defined(f"{source}1")) != content_key(defined(f"{source}2"))

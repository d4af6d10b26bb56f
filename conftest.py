from importlib.util import find_spec

import pytest

# Collecting doctests imports every module, and these import torch.
collect_ignore_glob = [] if find_spec("torch") else ["sklearn_semvis/*/_*_network.py"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests and doctests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMVIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", "agg")
        yield

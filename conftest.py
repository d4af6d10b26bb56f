from importlib.util import find_spec

import pytest
from joblib.externals.loky import get_reusable_executor

from sklearn_semvis._utils import MEMORY, NETWORKS
from sklearn_semvis.networks._network import _int8_is_right

# Collecting doctests imports every module, and these import torch.
_NEED_THE_EXTRA = ["*/_resnet_network.py", "*/networks/_torch.py", "*/networks/_transformers.py"]
collect_ignore_glob = [] if find_spec("torch") and find_spec("transformers") else _NEED_THE_EXTRA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests and doctests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMVIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MPLBACKEND", "agg")
        yield


@pytest.fixture(scope="module", autouse=True)
def fresh_state(tmp_path_factory):
    """Start each file with nothing cached, since which files ran before it varies between runs."""
    MEMORY.clear()
    NETWORKS.clear()
    _int8_is_right.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMVIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
    # Workers that are kept for reuse would go on with this file's cache and environment.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)

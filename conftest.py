from importlib.util import find_spec

import pytest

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

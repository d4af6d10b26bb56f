import gc
import os

import numpy as np
import pytest

from sklearn_semvis import EmbeddingTransformer
from tests import networks, real_data


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Spare each collection what earlier modules have loaded, such as PyTorch and NLTK's nouns."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The module that finds the real data. Its absence skips a test, except in CI."""
    if not real_data.DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no test data in {real_data.DATA}: set SEMVIS_TEST_DATA")
    return real_data


@pytest.fixture(scope="session")
def dinov2():
    """The name of the real model. Without it and a network a test is skipped, except in CI."""
    try:
        return EmbeddingTransformer(device="cpu").fit([np.eye(2)]).model
    except ConnectionError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    """The folder of a very small DINOv2 with random weights."""
    return networks.save_dinov2(tmp_path_factory.mktemp("dinov2"))

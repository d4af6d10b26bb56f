import os

import pytest

from tests import real_data


@pytest.fixture(scope="session")
def data():
    """The module that finds the real data. Its absence skips a test, except in CI."""
    if not real_data.DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no test data in {real_data.DATA}: set SEMVIS_TEST_DATA")
    return real_data

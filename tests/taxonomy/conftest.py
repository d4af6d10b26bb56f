import pytest

from sklearn_semvis import Taxonomy


@pytest.fixture(scope="session")
def wordnet():
    return Taxonomy.wordnet()

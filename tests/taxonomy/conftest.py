import warnings

import pytest

from sklearn_semvis import Taxonomy


@pytest.fixture(scope="session")
def wordnet():
    return Taxonomy.wordnet()


@pytest.fixture(scope="session")
def corpus(data):
    """NLTK's lazy corpus readers, pointed at the test data."""
    import nltk.corpus

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        patch.setattr(nltk.data, "path", [str(data.nltk_data())])
        warnings.filterwarnings("ignore", "The multilingual functions")
        nltk.corpus.wordnet.ensure_loaded()
        yield nltk.corpus

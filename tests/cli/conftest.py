import pytest

from sklearn_semvis.cli import main


@pytest.fixture
def semvis(capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments)]) == status
        return capsys.readouterr()

    return run

import pytest

from pytest_executorch.cli.main import main


@pytest.fixture
def et_hil(capsys, cache_dir, monkeypatch):
    monkeypatch.setenv("HIL_CACHE", str(cache_dir))

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run

import pytest


@pytest.fixture
def run_pytest(pytester, cache_dir, monkeypatch):
    """Runs pytest. A process of its own, with `apart`, costs seconds of imports."""

    def run(*arguments, apart=False):
        if apart:
            return pytester.runpytest_subprocess(*arguments, timeout=600)
        return pytester.runpytest_inprocess(*arguments)

    monkeypatch.setenv("HIL_CACHE", str(cache_dir))
    return run

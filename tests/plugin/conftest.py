import pytest


@pytest.fixture
def run_pytest(pytester, cache_dir, monkeypatch):
    """Runs pytest in a process of its own, as a user would."""
    monkeypatch.setenv("HIL_CACHE", str(cache_dir))
    monkeypatch.delenv("HIL_EXECUTORCH_SDK", raising=False)
    return lambda *arguments: pytester.runpytest_subprocess(*arguments, timeout=600)

import pytest

from pytest_executorch import Harness
from tests.firmware.executorch_runtime.programs import SDKS, needs_sdk


@pytest.fixture(scope="session")
def on_libraries(cache_dir):
    return Harness("corstone-300", runtime="executorch", sdks=SDKS, cache_dir=cache_dir)


@pytest.fixture(scope="session")
def on_bundled(cache_dir):
    return Harness("corstone-300", launcher="qemu", runtime="bundled", cache_dir=cache_dir)


@pytest.fixture(params=["on_bundled", "host", pytest.param("on_libraries", marks=needs_sdk)])
def each_runtime(request, cache_dir):
    """It names the cache itself, which puts its tests in the slow tier."""
    return request.getfixturevalue(request.param)

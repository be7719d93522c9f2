import pytest

from .cases import RECIPES
from .sandbox import Driver, build


@pytest.fixture(scope="session")
def sanitized(tmp_path_factory):
    """The folder of the sanitized executables."""
    folder = tmp_path_factory.mktemp("sanitized")
    build(folder, RECIPES)
    return folder


@pytest.fixture(scope="session")
def driver(sanitized):
    running = Driver(sanitized / "driver")
    yield running
    running.close()

import shutil

import pytest

from pytest_executorch.cache import Cache
from tests.fakes.sdk import StandInSdk


@pytest.fixture(scope="session")
def build_cache(cache_dir):
    return Cache(cache_dir)


@pytest.fixture(scope="session")
def pristine_sdk(tmp_path_factory):
    return StandInSdk.create(tmp_path_factory.mktemp("sdk") / "m55")


@pytest.fixture
def sdk(pristine_sdk, tmp_path):
    """A Cortex-M55 install prefix that the test may damage."""
    root = tmp_path / "my sdk"
    shutil.copytree(pristine_sdk.root, root, symlinks=True)
    return StandInSdk(root)

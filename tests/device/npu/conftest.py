import pytest
from torch import nn

from pytest_executorch import Harness
from pytest_executorch.frontend.inputs.randomness import seeded
from tests.support import randn


@pytest.fixture(scope="session")
def modelled(cache_dir):
    return Harness("corstone-300", launcher="npu-model", cache_dir=cache_dir, advice=False)


@pytest.fixture(scope="session")
def example():
    with seeded(0):
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Sigmoid(), nn.Conv2d(8, 4, 1))
    return model, (randn(1, 3, 8, 8),)


@pytest.fixture(scope="session")
def checked(modelled, example):
    return modelled.check(*example, flow="ethos-u")


@pytest.fixture(scope="session")
def blob(checked):
    return bytes(checked.program.method().delegates[0].blob)

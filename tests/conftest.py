import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from models.known_faults import CASES
from pytest_executorch import Harness

PROGRAMS = Path(__file__).parents[1] / ".ci" / "programs.txt"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_sessionstart():
    # ser2net is in /usr/sbin, which Debian leaves off a user's PATH.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    require_programs(PROGRAMS)


def require_programs(listing):
    rows = (line.split() for line in listing.read_text().splitlines() if line[:1] not in ("", "#"))
    missing = [f"{name} (package {package})" for name, package in rows if not shutil.which(name)]
    if missing:
        raise pytest.UsageError(
            f"the tests need {', '.join(missing)}. On Debian or Ubuntu, run: make system-packages"
        )


@pytest.fixture(scope="session", autouse=True)
def _no_tools_from_the_environment():
    """A test that wants the developer's SDK reads the variable when it is collected."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("HIL_EXECUTORCH_SDK", "HIL_FVP"):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Empty at the start of a run unless HIL_CACHE names one, and shared by its xdist workers."""
    if kept := os.environ.get("HIL_CACHE"):
        return Path(kept)
    base = tmp_path_factory.getbasetemp()
    return (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "hil-cache"


@pytest.fixture(scope="session")
def corstone(cache_dir):
    return Harness("corstone-300", launcher="qemu", cache_dir=cache_dir)


@pytest.fixture(scope="session")
def host(cache_dir):
    return Harness("host", cache_dir=cache_dir)


@pytest.fixture(scope="session")
def conv_program(corstone):
    """An int8 convolution for Cortex-M55, and its inputs."""
    model, inputs = CASES["control_conv_relu"]()
    return corstone.compile(model, inputs), inputs


@pytest.fixture(scope="session")
def relu_program(corstone):
    """A float ReLU, which every target can run, and its inputs."""
    inputs = (torch.linspace(-1, 1, 12),)
    return corstone.compile(torch.nn.ReLU(), inputs, flow="portable"), inputs

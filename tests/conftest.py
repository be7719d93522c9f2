import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from _pytest.pytester import SysModulesSnapshot
from hypothesis import HealthCheck, settings

from models.known_faults import CASES
from pytest_executorch import Harness
from tests.support import listed_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)
# At Python's default of 700, walking torch's million objects takes a fifth of a run.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


def pytest_configure(config):
    config.pluginmanager.import_plugin("tests.tiers")


def pytest_sessionstart():
    # ser2net is in /usr/sbin, which Debian leaves off a user's PATH.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    rows = listed_programs(Path(__file__).parents[1]).items()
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


@pytest.fixture(scope="session", autouse=True)
def _no_bytecode_from_child_processes():
    """A test may rewrite a file within the second, which would leave its bytecode looking fresh."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def _pytester_keeps_libraries(tmp_path_factory):
    """It would forget each module that a run imports, and torch's cannot be imported twice."""

    def is_library(name):
        file = getattr(sys.modules.get(name.partition(".")[0]), "__file__", None)
        return not (file or "").startswith(temporary)

    temporary = str(tmp_path_factory.getbasetemp())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "_pytest.pytester.SysModulesSnapshot", lambda preserve: SysModulesSnapshot(is_library)
        )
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
    return Harness("corstone-300", launcher="qemu", cache_dir=cache_dir, advice=False)


@pytest.fixture(scope="session")
def advising(cache_dir):
    """With the default, which compiles a model again after each failure."""
    return Harness("corstone-300", launcher="qemu", cache_dir=cache_dir)


@pytest.fixture(scope="session")
def host(cache_dir):
    return Harness("host", cache_dir=cache_dir, advice=False)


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

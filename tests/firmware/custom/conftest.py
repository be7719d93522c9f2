import pytest
import torch

from tests.firmware.executorch_runtime.conftest import pristine_sdk  # noqa: F401
from tests.report.conftest import project  # noqa: F401
from tests.support import randn

from .operators import KERNEL, SoftClip


@pytest.fixture(scope="session")
def clip_program(host):
    """The example's operator between two built-in ones, and its inputs."""
    model = torch.nn.Sequential(torch.nn.Tanh(), SoftClip(), torch.nn.Sigmoid())
    inputs = (randn(12),)
    return host.compile(model, inputs, flow="portable"), inputs


@pytest.fixture(scope="session")
def wrong_kernel(tmp_path_factory):
    """It also has warnings, and lies where a shell would trip."""
    path = tmp_path_factory.mktemp("bob's kernels") / "soft clip.cpp"
    text = KERNEL.read_text().replace("std::fabs(x[i])", "x[i] * x[i]")
    path.write_text(f"\ufeff#warning unfinished\nstatic int unused;\n{text}", newline="\r\n")
    return path

"""Whole checks on the executorch runtime: on the host, and on a Cortex-M55 if an SDK is given."""

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, FirmwareError, Harness
from pytest_executorch.firmware.executorch.wheel import installed_wheel

from .programs import SDKS, needs_sdk

has_1_5_faults = pytest.mark.skipif(
    not installed_wheel().version.startswith("1.5."), reason="seen with ExecuTorch 1.5"
)


@pytest.fixture(scope="module", params=["host", pytest.param("corstone-300", marks=needs_sdk)])
def harness(request, build_cache):
    return Harness(request.param, runtime="executorch", sdks=SDKS, cache_dir=build_cache.root)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def channels_last(*shape):
    return torch.randn(shape).to(memory_format=torch.channels_last)


class JoinedBranches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv2d(3, 4, 1), nn.Conv2d(3, 2, 1)

    def forward(self, x):
        return torch.cat([self.left(x), self.right(x)], dim=1)


def test_the_hosts_borrowed_kernels_resize_their_outputs(build_cache):
    batches = [(torch.randn(rows, 6),) for rows in (2, 8, 1)]
    result = Harness("host", cache_dir=build_cache.root).check(
        nn.Linear(6, 3).eval(),
        batches[0],
        samples=batches[1:],
        calibration=batches,
        dynamic_shapes=({0: torch.export.Dim("batch", max=8)},),
        ops={"cortex_m::quantized_linear": 1},
    )
    assert (result.runtime, result.outputs.shape) == ("executorch", (2, 3))


@has_1_5_faults
def test_a_wrong_kernel_is_blamed(harness):
    with pytest.raises(CheckFailed, match=r"aten::cat\.out") as raised:
        harness.check(JoinedBranches().eval(), (channels_last(1, 3, 4, 5),))
    assert raised.value.stage == "device"


@has_1_5_faults
def test_a_refused_dim_order_comes_with_its_log_line(harness):
    with pytest.raises(FirmwareError, match="Expected tensor to have default or channels last"):
        harness.check(nn.Conv2d(1, 4, 3).eval(), (channels_last(1, 1, 10, 8),), flow="portable")

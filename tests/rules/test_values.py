"""The rules that a run's own values decide, on the bundled kernels and on the real ones."""

import pytest
import torch
from torch import nn

from pytest_executorch import CheckFailed, FirmwareError

pytestmark = pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")


@pytest.fixture(params=["bundled", "real"])
def hil(request, corstone, real):
    torch.manual_seed(0)
    return corstone if request.param == "bundled" else real("Helium")


def broken_rule(hil, *arguments, **options):
    with pytest.raises((CheckFailed, FirmwareError)) as caught:
        hil.check(*arguments, **options)
    return caught.value.fault.rule


class Masked(nn.Module):
    def __init__(self, is_inside):
        super().__init__()
        self.fc, self.is_inside = nn.Linear(32, 4), is_inside

    def forward(self, x):
        return self.fc(x.abs() if self.is_inside else x)


@pytest.mark.parametrize("is_inside", [False, True], ids=["input", "inside"])
def test_a_value_far_outside_the_range_wraps(hil, is_inside):
    model, x = Masked(is_inside), torch.rand(1, 32)
    options = {"calibration": [(x,)], "min_sqnr_db": None}
    step = float(x.max()) / 255
    hil.check(model, (x,), samples=[(x.clone().fill_(30_000 * step),)], **options)
    far = [(x.clone().fill_(40_000 * step),)]
    assert broken_rule(hil, model, (x,), samples=far, **options) == "quantize-overflow"


def test_a_long_flat_softmax_overflows(hil):
    peaked = torch.randn(1, 5000) * 3
    options = {"min_sqnr_db": None, "calibration": [(peaked,)]}
    hil.check(nn.Softmax(-1), (peaked,), **options)
    assert broken_rule(hil, nn.Softmax(-1), (peaked / 1000,), **options) == "softmax-overflow"


def test_a_dynamic_result_is_right_only_at_its_bound(hil):
    model, x = nn.Linear(8, 4), torch.randn(4, 8)
    shapes = ({0: torch.export.Dim("batch", max=4)},)
    hil.check(model, (x,), dynamic_shapes=shapes)
    assert (
        broken_rule(hil, model, (x,), dynamic_shapes=shapes, samples=[(x[:2],)]) == "dynamic-shape"
    )

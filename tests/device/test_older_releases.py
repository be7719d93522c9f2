"""Programs that earlier releases of ExecuTorch wrote. Each file names its release."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from pytest_executorch import ConfigError, FirmwareError, Program, WeakCheckWarning
from pytest_executorch.pte.releases import _ARGUMENTS, changed_operators
from tests.firmware.kernels.pte import Writer

RELEASED = Path(__file__).parents[1] / "pte" / "released"
CODES = torch.arange(8, dtype=torch.int32).view(2, 4)
IMAGE = torch.linspace(-1, 1, 32).view(1, 2, 4, 4)


def linear(x):
    """The layer that the programs were exported with."""
    weight = torch.arange(12.0).view(3, 4) / 8 - 0.5
    return x.float() @ weight.T + torch.tensor([1.0, -1.0, 0.5])


def test_a_program_with_state_and_no_dim_order_operators(each_runtime):
    y = linear(CODES).relu()
    expected = [{"total": 2 * calls * y, "sum": y.sum()} for calls in (1, 2)]
    result = each_runtime.check(RELEASED / "0.4-float.pte", (CODES,), samples=[(CODES,)])
    assert_close(result.sample_outputs, expected)
    assert "aten::_to_copy.out" in result.kernels


def test_the_first_format_of_a_ptd(each_runtime):
    path, x = RELEASED / "0.6-external.pte", CODES.float()
    assert_close(each_runtime.run(path, (x,), data=path.with_suffix(".ptd")).outputs, linear(x))


def test_int8_operators_that_have_not_changed(each_runtime):
    x = CODES / 8 - 0.5
    result = each_runtime.check(RELEASED / "1.2-int8.pte", (x,))
    assert_close(result.outputs, linear(x).square().T.softmax(-1), atol=0.02, rtol=0)
    assert "cortex_m::quantized_linear.out" in result.kernels


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("conv", r"quantized_conv2d.out changed in 1.4 \(it passes 13, and the kernel takes 14\)"),
        ("conv", "quantized_add.out changed in 1.3"),
        ("pad", "pad.out changed in 1.3"),
    ],
)
def test_an_operator_that_has_changed_is_refused(name, cause, corstone, host):
    for call in (corstone.run, corstone.check, host.run):
        with pytest.raises(ConfigError, match=f"export it again: .*arguments of cortex_m::{cause}"):
            call(RELEASED / f"1.2-{name}.pte", (IMAGE,))


def test_the_counts_of_arguments_are_the_installed_releases():
    import tests.firmware.kernels.cases.quantized  # noqa: F401

    for name, (_, count) in _ARGUMENTS.items():
        operator = getattr(torch.ops.cortex_m, name.partition("::")[2].removesuffix(".out"))
        assert len(operator.out._schema.arguments) == count


@pytest.mark.parametrize(("padding", "is_old"), [([0, 0, 1, 0], False), ([0, 0, 0, 1], True)])
def test_the_padding_of_one_channel_is_told_by_its_result(padding, is_old):
    writer = Writer()
    x, out = (writer.tensor(torch.int8, (1, 1, 4, width)) for width in (4, 5))
    writer.call("cortex_m::pad.out", x, *map(writer.literal, (padding, [0] * 4, 0)), out, out)
    method = Program.load(writer.serialize()).method()
    assert ("now in memory order" in (changed_operators(method) or "")) == is_old


def test_constants_inside_the_flatbuffer_run_only_on_the_bundled_runtime(on_bundled, host):
    writer, x = Writer(), CODES.float()
    given, out = writer.tensor(x.dtype, x.shape), writer.tensor(x.dtype, x.shape)
    writer.call("aten::mul.out", given, writer.stored(x), out, out)
    writer.plan.inputs, writer.plan.outputs = [given], [out]
    pte = writer.serialize(segments=False)
    with pytest.warns(WeakCheckWarning, match=r"a release before ExecuTorch 0\.4"):
        assert not on_bundled.check(pte, (x,), expected=x * x).host_checked
    with pytest.raises(FirmwareError, match="re-export"):
        host.run(pte, (x,))

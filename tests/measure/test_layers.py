import re
from itertools import combinations

import pytest
from torch import nn

from models.building import channels_last, seeded
from models.networks import resnet8
from pytest_executorch import BuildError, CheckFailed, Harness
from pytest_executorch.api import Observer
from pytest_executorch.measure.layers import judged_on_device, layers_of
from pytest_executorch.pte.lifetimes import alive_at, lifetimes
from tests.fakes.kernels import sabotaged
from tests.support import randn, write_target

CONV = "cortex_m::quantized_conv2d.out"


@seeded()
def convnet():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    return model, (channels_last(randn(1, 3, 16, 16)),)


def with_one_wrong_code(folder):
    """A target on which the second convolution is 9 steps off, once, in channel 5."""
    body = """
        real(call);
        int8_t *code = (int8_t *)result->data + 5;
        if (result->sizes[2] == 12) *code += *code > 0 ? -9 : 9;
    """
    return sabotaged(folder, CONV, body)


def with_little_ram(folder):
    memory = {"ram": {"origin": 0x20000000, "size": "20K"}}
    return write_target(folder, extends="cortex-m4", memory=memory, layout={"stack": "8K"})


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Tanh()

    def forward(self, x):
        return self.inner(x) + x


def test_layers_have_their_modules_costs_and_memory(corstone):
    result = corstone.check(*convnet())
    convolutions = [layer for layer in result.layers if "conv2d" in layer.operator]
    assert [layer.module for layer in convolutions] == ["0", "2"]
    assert sum(layer.cost for layer in result.layers) == result.metrics.cost
    assert 0 < max(layer.live_bytes for layer in result.layers) <= result.metrics.planned_bytes
    assert result.layers[0].live_bytes == 3 * 16 * 16 * (4 + 1)
    # Each has its weights, and for each channel a bias, a multiplier and a shift.
    assert [layer.weight_bytes for layer in convolutions] == [216 + 96, 576 + 96]
    assert convolutions[0].cost < convolutions[1].cost
    assert {layer.error for layer in result.layers} == {None}


def test_a_layer_has_its_line_and_the_kernel_that_its_cost_belongs_to(corstone, host):
    result = corstone.check(Branches(), (randn(8),), flow="portable")
    line = f"test_layers.py:{Branches.forward.__code__.co_firstlineno + 1}"
    found = [(one.module, one.module_type, one.source, one.kernel) for one in result.layers]
    assert found == [("inner", "Tanh", line, "bundled"), ("", "Branches", line, "bundled")]
    assert set(result.kernels.values()) == {"executorch"}  # But only in the cross-check.
    assert "They do not predict the cost of ExecuTorch's." in result.profile()

    on_host = host.run(result.program.pte, (randn(8),))
    assert {(one.module, one.source, one.cost) for one in on_host.layers} == {(None, None, None)}
    assert "No cost was measured." in on_host.profile()


def test_tensors_that_are_alive_together_lie_apart_in_executorchs_plan(corstone):
    method = corstone.compile(*resnet8()).method()
    plan = lifetimes(method)
    for at in range(len(method.instructions)):
        for one, other in combinations(alive_at(plan, at), 2):
            assert one.offset + one.size <= other.offset or other.offset + other.size <= one.offset
    assert max(one.offset + one.size for one in plan) == method.planned_bytes


def test_each_layer_up_to_a_fault_has_its_own_error(cache_dir, tmp_path):
    verdicts = []
    harness = Harness(with_one_wrong_code(tmp_path), cache_dir=cache_dir)
    with harness, pytest.raises(CheckFailed):
        harness.observed_by(Observer(verdicts.append)).check(*convnet())
    *right, wrong, last = layers_of(verdicts[0])
    assert (wrong.module, wrong.is_blamed, wrong.is_error_in_steps) == ("2", True, True)
    assert wrong.error == pytest.approx(9, abs=1)
    assert all(layer.error <= 1 and not layer.is_blamed for layer in right)
    assert (last.error, last.is_blamed) == (None, False)
    assert judged_on_device(verdicts[0]).where == "sabotaged (qemu, bundled runtime)"


def test_a_misfit_names_the_peak_its_tensors_and_the_rest_of_the_ram(cache_dir, tmp_path):
    with pytest.raises(BuildError) as caught:
        Harness(with_little_ram(tmp_path), cache_dir=cache_dir).check(*convnet())
    first, *layers, rest = str(caught.value).splitlines()
    assert layers == [
        "  Planned memory peaks at instruction 3, cortex_m::dequantize_per_tensor.out from "
        "module '2' (Conv2d).",
        "  Alive there, 5,760 bytes:",
        "    4,608  float32[1, 8, 12, 12], its result",
        f"    1,152  int8[1, 8, 12, 12], the result of instruction 2, {CONV} from "
        "module '2' (Conv2d)",
    ]
    size, taken, stack, heap, static = numbers(rest)
    assert (size, stack, heap) == (20480, 8192, 4096)
    assert taken == stack + heap + static == size - numbers(first)[-1]


def numbers(line):
    return [int(word.replace(",", "")) for word in re.findall(r"\d[\d,]*", line)]

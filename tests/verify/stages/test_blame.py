import pytest
import torch

from models.networks import resnet8
from pytest_executorch import CheckFailed, Harness
from pytest_executorch.device.trace import Tracer
from tests.fakes.kernels import sabotaged
from tests.support import Function, randn

CONV = "cortex_m::quantized_conv2d.out"


@pytest.mark.parametrize("extends", ["corstone-300", "host"], ids=["bundled", "executorch"])
def test_a_fault_in_the_middle_of_resnet8_is_pinned_on_its_instruction(
    extends, cache_dir, tmp_path
):
    body = """
        static int calls;
        real(call);
        if (++calls == 5)
          for (size_t i = 0; i < 4096; i += 2) ((int8_t *)result->data)[i] ^= 64;
    """
    harness = Harness(sabotaged(tmp_path, CONV, body, extends), cache_dir=cache_dir)
    model, inputs = resnet8()
    instructions = harness.compile(model, inputs).method().instructions
    fifth = [index for index, step in enumerate(instructions) if step.name == CONV][4]

    with pytest.raises(CheckFailed) as caught:
        harness.check(model, inputs)

    message = str(caught.value)
    assert caught.value.stage == "device"
    assert f"disagree with the host: instruction {fifth} of {len(instructions)}, {CONV}" in message
    assert "(Conv2d)" in message
    assert "dim order (0, 2, 3, 1)" in message
    assert len(message.splitlines()) < 30


def test_blame_follows_control_flow_in_a_later_sample(cache_dir, tmp_path):
    target = sabotaged(tmp_path, "aten::cos.out", "real(call); *(float *)result->data += 1;")
    model = Function(lambda x: torch.cond(x.sum() > 0, torch.sin, lambda v: v.cos() * 2, (x,)))
    x = randn(4).abs()
    with pytest.raises(CheckFailed, match=r"disagree with the host: .*aten::cos\.out") as caught:
        Harness(target, cache_dir=cache_dir).check(model, (x,), flow="portable", samples=[(-x,)])
    assert "output of sample 1" in str(caught.value)


def test_a_pass_pays_for_no_diagnosis(corstone, monkeypatch):
    monkeypatch.setattr(Tracer, "traces", None)
    monkeypatch.setattr(
        "pytest_executorch.frontend.compiler.compilation.Compilation.lowered_outputs", None
    )
    result = corstone.check(torch.nn.Tanh(), (randn(16),))
    assert 0 <= result.metrics.tolerance_used <= 1

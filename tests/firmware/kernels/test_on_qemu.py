"""Every kernel on Cortex-M cores: other word sizes, alignment rules and maths libraries."""

import random

import pytest
from torch.utils._pytree import tree_leaves

from pytest_executorch import FirmwareError, Harness

from .cases import RECIPES, Case
from .effort import EFFORT
from .pte import Writer
from .test_executor import X, adder, row_stacker

# 2 KiB for a kernel, and the rest for the request loop and the executor.
STACK_LIMIT = 2048 + 1024


@pytest.fixture(scope="module", params=["corstone-300", "cortex-m0plus"])
def harness(request, cache_dir):
    return Harness(request.param, launcher="qemu", runtime="bundled", cache_dir=cache_dir)


def draw_for_core(operator: str, source: random.Random, helium: bool) -> Case:
    """The harness takes a linear layer with a kernel sum on Helium, and without one elsewhere."""
    while True:
        case = Case.draw(operator, source)
        if (
            operator != "cortex_m::quantized_linear.out"
            or (case.arguments[3] is not None) == helium
        ):
            return case


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
@pytest.mark.parametrize("sample", range(3 * EFFORT))
def test_every_kernel_agrees_with_its_python_version(harness, sample):
    source, helium = random.Random(sample), harness.target.name == "corstone-300"
    cases = [draw_for_core(operator, source, helium) for operator in sorted(RECIPES)]
    writer = Writer()
    for case in cases:
        case.write(writer)
    result = harness.run(writer.serialize())
    outputs = iter(tree_leaves(result.outputs))
    for case in cases:
        case.check([next(outputs) for _ in case.expected])
    assert result.metrics.stack_bytes <= STACK_LIMIT


def test_a_loop_stacks_its_results(harness):
    assert tree_leaves(harness.run(row_stacker().serialize()).outputs)[0].equal(X)


def test_a_refusal_reaches_the_host(harness):
    writer = adder()
    writer.call("aten::add.out", 0, 2, 3, 2, 2)
    with pytest.raises(FirmwareError, match="writes to a constant tensor"):
        harness.run(writer.serialize(), (X,))

"""A kernel may write only its own results and scratch, and has to write its results."""

import re

import pytest
import torch

from pytest_executorch import CheckFailed, FirmwareError, Harness
from pytest_executorch.protocol.results import fresh_results
from pytest_executorch.pte.method import Instruction, Method, TensorSpec
from tests.fakes.kernels import RELU, sabotaged
from tests.support import Function, write_target

# The ReLU does as its input's first element says, so that one image serves every case.
ORDERS = {
    "overrun": "job.planned.data[job.planned.size - 64] ^= 1;",
    "long overrun": "memset(result->data, 1, 4000);",
    "underrun": "job.planned.data[63] ^= 1;",
    "past the .pte": "job.memory.program.data[job.memory.program.size + 2] ^= 1;",
    "past the costs": "job.costs.data[job.costs.size] ^= 1;",
    "past the work": "job.memory.work.data[job.memory.work.size + 63] ^= 1;",
    "past the input": "char *in = call->args[0]->tensor->data; in[result->capacity] ^= 1;",
    "into the costs": "job.costs.data[7] ^= 64;",
    "into the results": "job.results.data[4] ^= 1;",
    "into the .pte": "job.memory.program.data[job.memory.program.size - 1] ^= 1;",
    "overrun and fault": "job.planned.data[63] ^= 1; __builtin_trap();",
}
X = torch.linspace(1, 2, 8)


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act = torch.nn.ReLU()

    def forward(self, x):
        return -self.act(x)


def straying(folder, cache_dir, extends):
    cases = "".join(
        f"case {100 + n}: {{ {code} }} break;" for n, code in enumerate(ORDERS.values())
    )
    body = f"""
        int order = (int)*(float *)call->args[0]->tensor->data;
        real(call);
        #define job hil_current_job
        switch (order) {{ {cases} }}
    """
    target = sabotaged(folder, RELU, body, extends, headers=["string.h", "../agent/job.h"])
    return Harness(target, runtime="bundled", cache_dir=cache_dir)


def ordering(order):
    return (X + 99 + list(ORDERS).index(order),)


@pytest.fixture(scope="module", params=["corstone-300", "host"])
def stray(request, tmp_path_factory, cache_dir):
    return straying(tmp_path_factory.mktemp("stray"), cache_dir, request.param)


@pytest.fixture(scope="module")
def layers(corstone):
    return corstone.compile(Layers(), (X,), flow="portable")


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ("overrun", r"reached byte 1 past the end of the planned memory \(64 bytes\)"),
        ("underrun", "reached byte 1 before the start of the planned memory"),
        ("past the .pte", r"reached byte 3 past the end of the \.pte"),
        ("past the costs", "reached byte 1 past the end of the runner's table of costs"),
        ("past the work", "reached byte 64 past the end of the work memory"),
        ("into the costs", "changed the runner's table of costs"),
        ("into the results", "changed the runner's table of results"),
        ("into the .pte", r"changed the \.pte"),
        ("overrun and fault", "before the start of the planned memory.*\n.*sabotage.c"),
    ],
)
def test_a_stray_write_names_its_instruction(order, message, stray, layers):
    with pytest.raises(FirmwareError, match=f"a stray write on sabotaged .*{message}") as caught:
        stray.run(layers, ordering(order))
    origin = r"from .*act.*test_guards.py:\d+"
    assert re.search(rf"In instruction 0 of 2, {RELU}\n +{origin}", str(caught.value))
    assert torch.equal(stray.run(layers, (X,)).outputs, -X)


@pytest.mark.parametrize("order", ["overrun", "into the .pte"])
def test_a_stray_write_names_its_sample(order, stray, layers):
    with pytest.raises(FirmwareError, match=r"That was on sample 2\.$"):
        stray.run(layers, (X,), samples=[(X,), ordering(order), (X,)])


@pytest.mark.parametrize("stray", ["corstone-300"], indirect=True)
def test_an_overrun_through_several_buffers_names_the_first(stray, layers):
    with pytest.raises(FirmwareError, match="byte 1 past the end of the planned memory"):
        stray.run(layers, ordering("long overrun"))


def test_an_input_that_is_not_planned_has_its_own_zones(stray, corstone):
    from executorch.exir import ExecutorchBackendConfig
    from executorch.exir.passes import MemoryPlanningPass

    plan = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False))
    program = corstone.compile(Layers(), (X,), flow="portable", backend_config=plan)
    with pytest.raises(FirmwareError, match=r"byte 1 past the end of an input .* \(32 bytes\)"):
        stray.run(program, ordering("past the input"))


@pytest.mark.parametrize("extends", ["corstone-300", "cortex-m4", "cortex-m0plus"])
def test_a_small_stack_is_named_with_its_size(extends, cache_dir, tmp_path, relu_program):
    target = write_target(tmp_path, extends=extends, layout={"stack": "1K"})
    with pytest.raises(FirmwareError, match=r"^stack overflow .* more than its 1,024 bytes"):
        Harness(target, cache_dir=cache_dir).run(*relu_program)


@pytest.fixture(scope="module")
def idle_relu(tmp_path_factory, cache_dir):
    return Harness(sabotaged(tmp_path_factory.mktemp("idle"), RELU, ""), cache_dir=cache_dir)


@pytest.mark.parametrize(
    ("function", "index"),
    [
        (lambda x: torch.relu(x.neg().neg().neg()), 3),
        (lambda x: torch.relu(x.neg().neg().neg()).view(2, 4) * 2, 3),
        (lambda x: -x + (torch.relu(-x) > 0), 2),
    ],
    ids=["its memory held the answer", "read through a view", "no output shows it"],
)
def test_a_result_that_was_never_written_is_named(function, index, idle_relu):
    model, inputs = Function(function), (-X,)
    named = rf"instruction {index} of \d, {RELU}"
    with pytest.raises(CheckFailed, match=named) as caught:
        idle_relu.check(model, inputs, flow="portable")
    assert caught.value.stage == "device"
    with pytest.raises(FirmwareError, match=f"never wrote a result: {named}"):
        idle_relu.run(idle_relu.compile(model, inputs, flow="portable"), inputs)


def test_a_right_result_that_looks_like_the_poison_passes(corstone):
    poisons = [(torch.full((2,), -code, dtype=torch.int8),) for code in (0x7B, 0x84 - 256)]
    corstone.check(
        Function(lambda x: x.neg().neg().neg()), poisons[0], samples=poisons[1:], flow="portable"
    )


def tensor(offset):
    return TensorSpec(6, (4,), (0,), planned_offset=offset)


def call(name, *args):
    return Instruction("kernel", name, args)


VIEW = "executorch_prim::et_view.default"
NEG = call("aten::neg.out", 0, 1, 1)


@pytest.mark.parametrize(
    ("instructions", "offsets", "expected"),
    [
        ([NEG], [0, 16], [(0, 1)]),
        ([NEG], [0, 8], []),
        ([call("aten::add.out", 0, 1, 1, 1)], [0, 16], []),
        ([call("aten::copy_", 1, 0, 1)], [0, 16], []),
        ([call("aten::empty.out", 1, 1)], [0, 16], []),
        ([call(VIEW, 0, 2), call("aten::neg.out", 2, 1, 1)], [0, 0, None], []),
        ([call(VIEW, 0, 2), call("aten::neg.out", 2, 1, 1)], [0, 16, None], [(1, 1)]),
        ([Instruction("move", "move", (0, 2)), call("aten::neg.out", 2, 1, 1)], [0, 0, 32], []),
        ([call("aten::neg.out", 0, 2, 2), NEG], [0, 16, 32], [(1, 1)]),
        ([call("aten::neg.out", 0, 2, 2)], [0, 16, 16], [(0, 2)]),
        ([Instruction("delegate", "Npu", (0, 2, 1))], [0, 16, 32], [(0, 1)]),
    ],
    ids=[
        *("plain", "over its operand", "out is read", "in place", "empty"),
        *("over a view's base", "beside a view's base", "over what was moved"),
        *("unused", "read through a resolved view", "a delegate's state"),
    ],
)
def test_only_results_that_a_right_kernel_writes_whole_are_poisoned(
    instructions, offsets, expected
):
    values = tuple(map(tensor, offsets))
    method = Method("forward", values, (0,), (1,), tuple(instructions), (), (), (48,), "", "")
    assert fresh_results(method) == expected

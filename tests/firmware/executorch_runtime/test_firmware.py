"""The firmware on real ExecuTorch: the wheel's, and an SDK's on a Cortex-M55 if one is given."""

from dataclasses import fields, replace
from functools import cache

import pytest
import torch
from torch.testing import assert_close

from pytest_executorch.config.settings import Settings
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.firmware_device import FirmwareDevice
from pytest_executorch.errors import FirmwareError
from pytest_executorch.firmware.placement import place
from pytest_executorch.frontend.graph.tensors import to_torch
from pytest_executorch.protocol import script
from pytest_executorch.protocol.load import Load
from pytest_executorch.protocol.messages import Usage
from pytest_executorch.pte.method import Method
from pytest_executorch.pte.program import Program
from tests.support import write_target

from .programs import SDKS, execute, export, needs_sdk, outputs

X = torch.arange(12.0).reshape(3, 4) - 5
SETTINGS = Settings(runtime="executorch", sdks=tuple(SDKS))
WIDE = torch.arange(500.0).flip(0)


@pytest.fixture(scope="module", params=["host", pytest.param("corstone-300", marks=needs_sdk)])
def device(request, build_cache):
    return FirmwareDevice(load_target(request.param), SETTINGS, build_cache)


@cache
def gelu():
    return export(torch.nn.functional.gelu, (X,))


@cache
def top_three():
    """topk is one of the few kernels that take temporary memory."""
    return export(lambda x: x.topk(3)[0], (WIDE,))


def with_scratch(program, size):
    class WithScratch(Method):
        scratch_bytes = size

    method = program.method()
    return WithScratch(**{one.name: getattr(method, one.name) for one in fields(method)})


def assert_exact(actual, expected):
    assert_close(actual, expected, atol=0, rtol=0)


def failure(device, program, *samples, **options):
    with pytest.raises(FirmwareError) as raised:
        execute(device, program, *samples, **options)
    return str(raised.value)


def test_scalars_and_empty_and_0d_tensors_go_in_and_out(device):
    def model(x, empty, point, count, factor, flag):
        return x * factor + count, empty + 1, point * 2, x, count, flag

    inputs = (X, torch.empty(0, 3), torch.tensor(1.5), 3, 0.5, True)
    assert_exact(outputs(device, export(model, inputs), inputs), [list(model(*inputs))])


@pytest.mark.parametrize("planned", [True, False], ids=["planned", "unplanned"])
def test_dynamic_shapes_shrink_and_grow_again(device, planned):
    from executorch.exir.passes import MemoryPlanningPass

    def model(x):
        doubled = x + x
        return doubled, x, doubled

    program = export(
        model,
        (X,),
        dynamic_shapes=(({0: torch.export.Dim("rows", min=0, max=6)},),),
        memory_planning_pass=MemoryPlanningPass(
            alloc_graph_input=planned, alloc_graph_output=planned
        ),
    )
    assert (program.method().inputs[0].planned_offset is not None) == planned
    samples = [(X,), (X[:0],), (X[:1],), (torch.cat([X, -X]),)]
    assert_exact(outputs(device, program, *samples), [list(model(*each)) for each in samples])


def test_a_method_without_instructions_ends_at_once(device):
    execution = execute(device, export(lambda x: x, (X,)), (X,))
    assert execution.lengths == [0]
    assert_exact(to_torch(execution.outputs[0][0]), X)


def test_a_stored_first_state_is_loaded_and_carries_over(device):
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    class Accumulator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.full((3, 4), 6.0))

        def forward(self, x):
            return self.total.add_(x) * 1

    program = export(Accumulator(), (X,), passes=[InitializedMutableBufferPass(["total"])])
    first, second = outputs(device, program, (X,), (X,))
    assert_exact([first[-1], second[-1]], [6 + X, 6 + 2 * X])


def test_stepping_follows_a_branch_and_reads_intermediate_values(device):
    def model(x):
        return torch.cond(x.sum() > 0, lambda x: x + x, lambda x: x * x, (x,)) + x

    program = export(model, (X,))
    method = program.method()
    for x, branch in ((X, X + X), (-X, X * X)):
        with device.open(Load(program, (method,)), ()) as session:
            [steps] = session.run([[x.numpy()]]).lengths
            (traced,) = session.traces([0])
        trace = traced.instructions
        written = [to_torch(value) for step in trace for value in step.after.values()]
        assert len(trace) == steps < len(method.instructions)
        assert_exact(written[0], x.sum())
        assert_exact(written[-2:], [branch, branch + x])


def test_a_second_load_forgets_the_first_method(device):
    program, method = top_three(), top_three().method()
    fresh = execute(device, program, (WIDE,))
    load, work_bytes = Load(program, (method,)), device.runtime.work_bytes(device.target, method)

    def requests():
        yield from script.begin(load, method, [WIDE.numpy()])
        yield script.run_one_instruction()
        yield from script.load(load, placement)
        yield script.read_usage("after the load")
        yield from script.begin(load, method, [WIDE.numpy()])
        yield script.run()
        yield from script.read_output(method, 0, "output")
        yield script.read_usage("after the run")

    image = device.builder.image(program, method, *device.launcher.links)
    placement = place(device.target, image, load, work_bytes)
    with device.open(load, ()) as session:
        transcript = session.send(requests, samples=2)
    loaded, ran = (
        Usage.parse(bytes(transcript.results[key])) for key in ("after the load", "after the run")
    )
    assert loaded.work_bytes < ran.work_bytes == fresh.usage.work_bytes
    assert script.take_value(transcript, "output").tolist() == fresh.outputs[0][0].tolist()


def test_a_kernels_refusal_names_the_error_and_its_cause(device):
    table, indices = torch.ones(4, 2), torch.tensor([1])
    program = export(lambda table, at: torch.nn.functional.embedding(at, table), (table, indices))
    headline, *rest = failure(device, program, (table, indices + 76)).splitlines()
    assert "Error::InvalidArgument (0x12)" in headline
    assert "77 >= weight.size(0) 4" in headline
    assert any("E op_embedding.cpp:" in line for line in rest)
    assert any("failed at instruction 0:0 in operator aten::embedding.out" in line for line in rest)


def test_a_failed_load_names_the_error(device):
    program = replace(gelu(), pte=gelu().pte.replace(b"aten::gelu", b"aten::nope"))
    assert "could not load the method, with Error::OperatorMissing (0x14)" in failure(
        device, program, (X,)
    )


def test_an_abort_becomes_an_error(device):
    # gelu takes a string where tril takes a number.
    program = Program.load(gelu().pte.replace(b"aten::gelu", b"aten::tril"))
    headline = failure(device, program, (X,)).splitlines()[0]
    assert "ExecuTorch aborted" in headline
    assert "EValue is not an int" in headline


def test_executorch_checks_the_shape_of_an_input(device):
    with pytest.raises(FirmwareError, match=r"Expected shape \(3, 4\), but received \(4, 3\)"):
        execute(device, gelu(), (X.T,))


def test_the_work_mark_includes_a_kernels_temporaries(device):
    in_work = execute(device, top_three(), (WIDE,)).usage
    elsewhere = execute(device, top_three(), (WIDE,), method=with_scratch(top_three(), 9000)).usage
    # The kernel sorts pairs of a float and an int64.
    assert (in_work.scratch_bytes, elsewhere.scratch_bytes) == (0, 16 * len(WIDE))
    assert in_work.work_bytes - elsewhere.work_bytes == pytest.approx(16 * len(WIDE), abs=256)


def test_a_kernel_beside_a_delegate_is_not_held_to_its_scratch(device):
    execution = execute(device, top_three(), (WIDE,), method=with_scratch(top_three(), 64))
    assert execution.usage.scratch_bytes == 0
    assert execution.usage.work_bytes > 16 * len(WIDE)


@pytest.mark.parametrize(
    ("area", "name"),
    [
        ("TEMPORARY", r"a kernel's temporary memory \(7,996 bytes"),
        ("UNPLANNED", r"an input or output that is not planned \(8 bytes"),
        ("PLANNED", "the planned memory"),
    ],
)
def test_a_kernel_that_outruns_its_memory_is_named(device, area, name, tmp_path):
    from executorch.exir.passes import MemoryPlanningPass

    # The zone is moved into the buffer's last element, which a right kernel writes.
    (tmp_path / "short.c").write_text(f"""
        #include "hil/guard.h"
        void __real_hil_guard(hil_area area, uint8_t *data, size_t size);
        void __wrap_hil_guard(hil_area area, uint8_t *data, size_t size) {{
          size_t cut = area != HIL_AREA_{area} ? 0 : area == HIL_AREA_PLANNED ? 16 : 4;
          __real_hil_guard(area, data, size - cut);
        }}
    """)
    keys = {"extends": device.target.name, "sources": "short.c", "ldflags": "-Wl,--wrap=hil_guard"}
    short = FirmwareDevice(load_target(write_target(tmp_path, **keys)), SETTINGS, device.cache)
    plan = MemoryPlanningPass(alloc_graph_output=False)
    program = export(lambda x: x.topk(3)[0], (WIDE,), memory_planning_pass=plan)
    with pytest.raises(FirmwareError, match=f"past the end of {name}.*\nIn instruction 0 .*topk"):
        execute(short, program, (WIDE,))


def test_the_estimate_of_work_memory_is_a_close_upper_bound(device):
    def model(x):
        for _ in range(12):
            x = torch.cat([x, x]).permute(1, 0).sum(1, keepdim=True).permute(1, 0)
        return x

    for program in (gelu(), export(model, (X,))):
        estimate = device.runtime.work_bytes(device.target, program.method())
        used = execute(device, program, (X,)).usage.work_bytes
        assert used <= estimate <= 2 * used + 1024

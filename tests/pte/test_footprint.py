"""Lifetimes and stored bytes, on programs whose right figures can be counted by hand."""

import pytest
import torch
from executorch.exir import schema

from pytest_executorch import Program
from pytest_executorch.pte.lifetimes import lifetimes, live_bytes
from pytest_executorch.pte.storage import storage_of
from tests.firmware.kernels.pte import Writer


def tensors(writer, *sizes):
    return [writer.tensor(torch.int8, [size]) for size in sizes]


def step(writer, result, *operands):
    writer.call("aten::add.out", *operands, result, result)


def live(writer, inputs, outputs):
    writer.plan.inputs, writer.plan.outputs = inputs, outputs
    method = Program.load(writer.serialize()).method()
    return live_bytes(lifetimes(method), len(method.instructions))


def test_a_skip_connection_an_early_output_and_state_stay_alive():
    writer = Writer()
    x, early, skip, middle, late, state = tensors(writer, 1, 2, 4, 8, 16, 32)
    step(writer, early, x)
    step(writer, skip, x, state)
    step(writer, middle, early)
    step(writer, late, middle, skip)
    assert live(writer, [x], [early, late]) == [32 + 3, 32 + 7, 32 + 14, 32 + 30]


@pytest.mark.parametrize("is_resolved", [True, False])
def test_a_view_keeps_its_source_alive_and_takes_no_room(is_resolved):
    writer = Writer()
    x, source, other, out = tensors(writer, 1, 16, 2, 4)
    view = writer.tensor(torch.int8, [4, 4], planned=False)
    step(writer, source, x)
    if is_resolved:
        writer[view].allocation_info = writer[source].allocation_info
    else:
        writer.call("executorch_prim::et_view.default", source, writer.literal([4, 4]), view)
    step(writer, other, x)
    step(writer, out, view, other)
    assert live(writer, [x], [out])[-2:] == [19, 22]


def test_what_a_loop_reads_is_alive_until_it_ends():
    writer = Writer()
    x, inner, out = tensors(writer, 1, 2, 4)
    outer = writer.tensor(torch.int8, [8])
    step(writer, outer, x)
    step(writer, inner, outer)
    step(writer, out, inner)
    writer.emit(schema.JumpFalseCall(writer.literal(True), 1))
    assert live(writer, [x], [out]) == [9, 10, 14, 12]


def test_stored_bytes_count_once_and_only_what_nothing_reads_is_unread():
    writer = Writer()
    x, middle, out = tensors(writer, 1, 1, 1)
    shared, listed, returned, _, twin = (
        writer.stored(torch.ones(size, dtype=torch.int8)) for size in (100, 20, 3, 4000, 100)
    )
    writer[twin].data_buffer_idx = writer[shared].data_buffer_idx  # As the emitter shares them.
    step(writer, middle, x, shared)
    step(writer, out, middle, shared, writer.add(schema.TensorList([listed])))
    writer.plan.inputs, writer.plan.outputs = [x], [out, returned]
    storage = storage_of(Program.load(writer.serialize()))
    assert storage.weight_bytes == {("forward", 0): 100, ("forward", 1): 20}
    assert storage.unread_bytes == 4000

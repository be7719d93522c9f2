"""Loading a method, its memory, its inputs and its control flow."""

import copy

import pytest
import torch
from executorch.exir import schema

from pytest_executorch.protocol.messages import GUARD_BYTES

from .pte import Writer
from .sandbox import RefusedError

X = torch.tensor([[1.0, -2.0, 3.0], [4.0, 5.0, -6.0]])


def adder(planned=True, dynamic=False) -> Writer:
    """Adds the constant X to its input. Its values are the input, the output, X and alpha."""
    writer = Writer()
    x, out = (writer.tensor(X.dtype, X.shape, planned=planned, dynamic=dynamic) for _ in range(2))
    writer.call("aten::add.out", x, writer.stored(X), writer.literal(1), out, out)
    writer.plan.inputs, writer.plan.outputs = [x], [out]
    return writer


@pytest.mark.parametrize("segments", [True, False])
@pytest.mark.parametrize("planned", [True, False])
def test_constants_and_tensors_may_lie_in_either_place(driver, segments, planned):
    driver.load(adder(planned).serialize(segments))
    assert torch.equal(driver.run(X * 2)[0], X * 3)


def test_each_arena_starts_aligned_after_the_last(driver):
    writer = adder()
    writer.plan.non_const_buffer_sizes = [0, 24, 24]
    writer[1].allocation_info = schema.AllocationDetails(2, 0, 0)
    driver.load(writer.serialize(), planned=32 + 24 + 4 * GUARD_BYTES)
    assert torch.equal(driver.run(X)[0], X * 2)
    with pytest.raises(RefusedError, match="arenas need more than 311 bytes"):
        driver.load(writer.serialize(), planned=32 + 23 + 4 * GUARD_BYTES)


def test_a_method_is_chosen_by_its_whole_name(driver):
    writer = adder()
    other = copy.deepcopy(writer.plan)
    other.name, other.operators[0].name = "forward_back", "aten::sub"
    pte = writer.serialize(more_plans=[other])
    for method, expected in [("forward_back", X), ("forward", X * 3)]:
        driver.load(pte, method)
        assert torch.equal(driver.run(X * 2)[0], expected)
    with pytest.raises(RefusedError, match="no method 'for'"):
        driver.load(pte, "for")
    with pytest.raises(RefusedError, match="no method is loaded"):
        driver.output(0)


def test_state_starts_from_its_initial_data_and_lasts_until_the_next_load(driver):
    writer = Writer()
    state, out = writer.stored(X, mutable=True), writer.tensor(X.dtype, X.shape)
    writer.call("aten::mul.Scalar_out", state, writer.literal(2), out, out)
    writer.call("aten::copy_", state, out, writer.literal(False), state)
    writer.plan.outputs = [out]
    for _ in range(2):
        driver.load(writer.serialize())
        assert [driver.run()[0][0, 0] for _ in range(3)] == [2, 4, 8]


def test_a_dynamic_input_shrinks_and_grows_again_up_to_its_bound(driver):
    writer = Writer()
    x, out = (writer.tensor(X.dtype, X.shape, dynamic=True) for _ in range(2))
    writer.call("aten::neg.out", x, out, out)
    writer.plan.inputs, writer.plan.outputs = [x], [out]
    driver.load(writer.serialize())
    for rows in (1, 0, 2):
        assert torch.equal(driver.run(X[:rows])[0], -X[:rows])
    with pytest.raises(RefusedError, match=r"size 3 in dimension 0, .* at most 2"):
        driver.set_input(0, X.T)


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, X[:1], "size 1 in dimension 0, but the method takes 2"),
        (0, X[0], "float32 of rank 1, but the method takes float32 of rank 2"),
        (0, X.int(), "int32 of rank 2, but the method takes float32"),
        (0, 1, "not of the kind"),
        (1, 2, "differs from the value that it was exported with"),
        (2, X, "writes to a constant"),
        (3, X, "no input 3"),
    ],
)
def test_a_wrong_input_is_refused(driver, index, value, message):
    writer = adder()
    writer.plan.inputs += [3, 2]
    driver.load(writer.serialize())
    driver.set_input(1, 1)
    with pytest.raises(RefusedError, match=message):
        driver.set_input(index, value)


def test_a_branch_moves_one_of_two_values(driver):
    writer = Writer()
    flag, result = writer.tensor(torch.bool, [1]), writer.literal(None)
    yes, no = writer.stored(X), writer.stored(-X)
    writer.emit(schema.MoveCall(no, result))
    writer.emit(schema.JumpFalseCall(flag, 4))
    writer.emit(schema.MoveCall(yes, result))
    writer.emit(schema.FreeCall(no))
    writer.plan.inputs, writer.plan.outputs = [flag], [result]
    driver.load(writer.serialize())
    for taken in (True, False, True):
        assert torch.equal(driver.run(torch.tensor([taken]))[0], X if taken else -X)


def row_stacker() -> Writer:
    """Selects each row of X in a loop, and stacks them again."""
    writer = Writer()
    turn, done = writer.literal(0), writer.literal(False)
    row, rows = writer.tensor(X.dtype, [3]), writer.tensor(X.dtype, [6, 1], dynamic=True)
    writer.call("aten::select_copy.int_out", writer.stored(X), writer.literal(0), turn, row, row)
    writer.call("executorch_prim::et_copy_index.tensor", rows, row, turn)
    writer.call("executorch_prim::add.Scalar", turn, writer.literal(1), turn)
    writer.call("executorch_prim::eq.Scalar", turn, writer.literal(len(X)), done)
    writer.emit(schema.JumpFalseCall(done, 0))
    writer.plan.outputs = [rows]
    return writer


def test_a_loop_stacks_its_results(driver):
    driver.load(row_stacker().serialize())
    assert torch.equal(driver.run()[0], X)


def test_working_memory_is_exactly_what_the_runtime_reports(driver):
    pte = adder(planned=False).serialize()
    reported = driver.load(pte)
    used = reported + 4 * GUARD_BYTES  # Round the input and the output.
    assert driver.load(pte, work=used) == reported
    assert torch.equal(driver.run(X)[0], X * 2)
    with pytest.raises(RefusedError, match=f"more than its {used - 1} bytes of working memory"):
        driver.load(pte, work=used - 1)


def change(number, **fields):
    return lambda writer: vars(writer[number]).update(fields)


def change_call(**fields):
    return lambda writer: vars(writer.instructions[0].instr_args).update(fields)


def emit(instruction):
    return lambda writer: writer.emit(instruction)


def delegate(writer):
    data = schema.BackendDelegateDataReference(schema.DataLocation.INLINE, 0)
    writer.plan.delegates.append(schema.BackendDelegate("EthosUBackend", data, []))
    writer.emit(schema.DelegateCall(0, []))


def write_through_view(writer):
    writer.call("executorch_prim::et_view.default", 2, writer.literal([2, 3]), 1)
    writer.call("aten::neg.out", 0, 1, 1)


EXTERNAL = schema.ExtraTensorInfo(0, "fc.weight", schema.TensorDataLocation.EXTERNAL)
DAMAGE = {
    "calls EthosUBackend": delegate,
    "named data lacks the 24 bytes of 'fc.weight'": change(2, extra_tensor_info=EXTERNAL),
    "no kernel for aten::linear.out": lambda writer: writer.call("aten::linear.out"),
    "no kernel for aten::add$": lambda writer: writer.call("aten::add"),
    "no dtype bfloat16": change(2, scalar_type=schema.ScalarType.BFLOAT16),
    "no dtype complex64": change(2, scalar_type=schema.ScalarType.COMPLEX64),
    "rank 9; the limit is 8": change(1, sizes=[1] * 9, dim_order=list(range(9))),
    "no sparse layouts": change(1, layout=1),
    "storage offsets": change(1, storage_offset=1),
    "not a permutation": change(1, dim_order=[1, 1]),
    "size -1 is out of range": change(1, sizes=[-1, 3]),
    "size 17179869184 is out of range": change(1, sizes=[65536, 65536]),
    "outside its arena": change(1, allocation_info=schema.AllocationDetails(1, 0, 1)),
    "reserved arena": change(1, allocation_info=schema.AllocationDetails(0, 0, 0)),
    "misaligned": change(1, allocation_info=schema.AllocationDetails(1, 2, 0)),
    "outside its segment": change(2, sizes=[200, 3]),
    "item 7 of 2": change(2, data_buffer_idx=7),
    "needs 24 bytes, but the output has 12": change(1, sizes=[1, 3]),
    "the output has rank 1": change(1, sizes=[6], dim_order=[0]),
    "operator 1 of 1": change_call(op_index=1),
    "value 4 of 4": change_call(args=[0, 2, 4, 1, 1]),
    "item 2 is missing": change_call(args=[0, 2]),
    "expected 5 arguments or items, got 6": change_call(args=[0, 2, 3, 1, 1, 1]),
    "item 3 is an int, not a tensor": change_call(args=[0, 2, 3, 3, 3]),
    "writes to a constant": change_call(args=[0, 2, 3, 2, 2]),
    "writes to a constant tensor": write_through_view,
    "value 9 of 4": emit(schema.MoveCall(0, 9)),
    "value 8 of 4": emit(schema.FreeCall(8)),
    "tensor of bool, got float32": emit(schema.JumpFalseCall(0, 0)),
    "leaves the method": lambda w: w.emit(schema.JumpFalseCall(w.literal(False), 3)),
    "2 chains": lambda writer: writer.plan.chains.append(writer.plan.chains[0]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_an_unsupported_or_damaged_program_is_refused_by_name(driver, message):
    writer = adder()
    DAMAGE[message](writer)
    with pytest.raises(RefusedError, match=message):
        driver.load(writer.serialize()), driver.run(X)


def test_a_program_cut_short_anywhere_is_refused(driver):
    pte = adder().serialize()
    for size in range(len(pte)):
        with pytest.raises(RefusedError, match=r"damaged program|not an ExecuTorch program"):
            driver.load(pte[:size])

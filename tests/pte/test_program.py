import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_executorch import ConfigError, Program
from pytest_executorch.pte.method import TensorSpec
from pytest_executorch.pte.values import pack, unpack
from tests.protocol.test_frames import EFFORT, mutate


def test_the_reader_agrees_with_executorchs_own(conv_program):
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = conv_program[0]
    (plan,) = deserialize_pte_binary(program.pte).program.execution_plan
    method = program.method()
    assert program.operators == sorted(f"{op.name}.{op.overload}" for op in plan.operators)
    assert list(method.arena_sizes) == plan.non_const_buffer_sizes[1:]
    assert [list(step.args) for step in method.instructions] == [
        step.instr_args.args for step in plan.chains[0].instructions
    ]
    assert str(method.inputs[0]) == "float32[1, 3, 8, 8] dim order (0, 2, 3, 1)"
    assert str(method.outputs[0]) == "float32[1, 4, 6, 6] dim order (0, 2, 3, 1)"
    assert method.state == {}


@given(st.permutations(range(4)), st.permutations(range(4)))
def test_tensors_are_packed_by_dim_order_whatever_their_strides(dim_order, memory_order):
    values = torch.arange(120, dtype=torch.int16).view(2, 3, 4, 5)
    strided = torch.empty_permuted(values.shape, memory_order, dtype=torch.int16).copy_(values)
    data = pack(strided.numpy(), tuple(dim_order))
    assert data == values.numpy().transpose(dim_order).tobytes()
    assert unpack(TensorSpec(2, (2, 3, 4, 5), tuple(dim_order)), data).tolist() == values.tolist()


def test_a_contiguous_input_to_a_channels_last_program_gives_the_same(corstone, conv_program):
    program, (image,) = conv_program
    expected = corstone.run(program, (image,)).outputs
    assert torch.equal(corstone.run(program.pte, (image.contiguous(),)).outputs, expected)


@pytest.mark.parametrize("content", [b"", b"PK\3\4" + bytes(100), b"not a program at all"])
def test_a_foreign_file_is_named_as_such(content, tmp_path):
    (tmp_path / "model.pte").write_bytes(content)
    with pytest.raises(ConfigError, match=r"model\.pte is not an ExecuTorch program"):
        Program.load(tmp_path / "model.pte")


def test_every_truncation_is_refused(conv_program):
    pte = conv_program[0].pte
    for size in range(8, len(pte), 7):
        with pytest.raises(ConfigError, match="truncated or damaged"):
            Program.load(pte[:size])


def test_fuzzed_programs_are_read_or_refused(conv_program):
    rng, refused = random.Random(0), 0
    for _ in range(500 * EFFORT):
        try:
            for method in Program.load(mutate(conv_program[0].pte, rng)).methods.values():
                assert set(method.state) <= set(range(len(method.values)))
        except ConfigError:
            refused += 1
    assert refused > 100


def test_an_unknown_method_lists_the_known_ones(corstone, relu_program):
    with pytest.raises(ConfigError, match=r"no method 'encode'\. It has: forward"):
        corstone.run(*relu_program, method="encode")

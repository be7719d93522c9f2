"""The .ptd reader, on files that ExecuTorch's own writer made."""

import random
import struct
from pathlib import Path

import pytest
import torch
from executorch.exir import schema
from executorch.exir._serialize.data_serializer import DataEntry, DataPayload
from executorch.exir.tensor import scalar_type_enum
from executorch.exir.tensor_layout import TensorLayout
from executorch.extension.flat_tensor.serialize.serialize import FlatTensorSerializer

from pytest_executorch import ConfigError, Program
from pytest_executorch.protocol.payload import payload
from pytest_executorch.pte import named_data
from tests.firmware.kernels.pte import Writer, dim_order, to_bytes
from tests.protocol.test_frames import EFFORT, mutate

WEIGHT, BIAS = torch.arange(6.0).view(2, 3), torch.tensor([1.0, -2.0, 3.0])


def ptd_of(cut=0, **tensors):
    layouts = {
        key: TensorLayout(scalar_type_enum(one.dtype), list(one.shape), dim_order(one))
        for key, one in tensors.items()
    }
    entries = {key: DataEntry(at, 16, layouts[key]) for at, key in enumerate(tensors)}
    buffers = [to_bytes(one)[cut:] for one in tensors.values()]
    return bytes(FlatTensorSerializer().serialize(DataPayload(buffers, entries)))


def external(writer, key, like, planned=False):
    number = writer.tensor(like.dtype, like.shape, planned=planned)
    location = schema.TensorDataLocation.EXTERNAL
    writer[number].extra_tensor_info = schema.ExtraTensorInfo(0, key, location)
    return number


def affine(weight=WEIGHT):
    """x * weight + bias, with both in a .ptd."""
    writer = Writer()
    x = writer.tensor(torch.float32, weight.shape[-1:])
    product, out = (writer.tensor(torch.float32, weight.shape) for _ in range(2))
    writer.call("aten::mul.out", x, external(writer, "weight", weight), product, product)
    bias = external(writer, "bias", torch.zeros(weight.shape[-1]))
    writer.call("aten::add.out", product, bias, writer.literal(1), out, out)
    writer.plan.inputs, writer.plan.outputs = [x], [out]
    return writer.serialize()


@pytest.fixture(scope="module")
def pte():
    return affine()


@pytest.fixture(scope="module")
def ptd():
    return ptd_of(weight=WEIGHT, bias=BIAS)


def test_tensors_come_from_a_path_or_bytes_or_several(pte, ptd, tmp_path):
    (tmp_path / "all.ptd").write_bytes(ptd)
    halves = [ptd_of(weight=WEIGHT), bytearray(ptd_of(bias=BIAS, unused=BIAS))]
    for data in (ptd, tmp_path / "all.ptd", str(tmp_path / "all.ptd"), halves, (ptd, halves[0])):
        for source in (pte, Program.load(pte)):
            stored = {key: one.stored for key, one in Program.load(source, data).external.items()}
            assert stored == {"weight": to_bytes(WEIGHT), "bias": to_bytes(BIAS)}


def test_without_its_data_a_program_is_as_large_but_does_not_run(pte, ptd, corstone):
    bare = Program.load(pte)
    assert bare.method().unplanned_bytes == 0
    assert len(payload(bare)) == len(payload(Program.load(pte, ptd))) > len(pte) + WEIGHT.nbytes
    with pytest.raises(ConfigError, match=r"'weight' and 1 more in a \.ptd .*data=.*--data"):
        corstone.run(bare, (BIAS,))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({}, "needs the tensor 'weight', which is not in the data"),
        ({"weight": WEIGHT.view(3, 2)}, r"'weight' is float32\[3, 2\], .* needs float32\[2, 3\]"),
        ({"weight": WEIGHT.int()}, r"'weight' is int32\[2, 3\], .* needs float32"),
        ({"weight": WEIGHT.view(3, 2).T}, r"'weight' is float32\[2, 3\] dim order \(1, 0\), "),
        ({"weight": WEIGHT, "cut": 4}, "'weight' is 20 bytes, where the program needs 24"),
    ],
)
def test_data_of_another_program_is_refused(pte, tensors, cause):
    with pytest.raises(ConfigError, match=cause):
        Program.load(pte, ptd_of(**tensors, bias=BIAS))


def test_what_is_not_this_programs_one_set_of_data_is_named(pte, ptd, relu_program, tmp_path):
    for data, cause in [
        ([ptd, ptd_of(bias=-BIAS)], "hold different data for 'bias'"),
        (pte, r"not an ExecuTorch \.ptd file: it is a program"),
        (b"PK\3\4" + bytes(100), r"not an ExecuTorch \.ptd file"),
        (tmp_path / "absent.ptd", r"absent\.ptd"),
        (3, "a list of them, not a int"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            Program.load(pte, data)
    with pytest.raises(ConfigError, match="the program, which holds all of its tensors"):
        Program.load(relu_program[0], ptd)


@pytest.mark.parametrize(
    ("limit", "size"), [("MAX_DATA_BYTES", 100), ("MAX_KEYS", 1), ("MAX_KEY_BYTES", 5)]
)
def test_each_limit_is_named(pte, ptd, monkeypatch, limit, size):
    monkeypatch.setattr(named_data, limit, size)
    with pytest.raises(ConfigError, match=rf"limit (is|of) {size}\b"):
        Program.load(pte, ptd)


def test_every_truncation_is_refused(pte, ptd):
    program = Program.load(pte)
    end = sum(struct.unpack_from("<QQ", ptd, 32))
    for size in range(8, end):
        with pytest.raises(ConfigError, match="truncated or damaged"):
            Program.load(program, ptd[:size])


def test_fuzzed_data_is_read_or_refused(pte, ptd):
    folder = Path(__file__).with_name("released")
    old = (Program.load(folder / "0.6-external.pte"), (folder / "0.6-external.ptd").read_bytes())
    rng, outcomes = random.Random(0), set()
    for program, data in [(Program.load(pte), ptd), old] * 400 * EFFORT:
        try:
            loaded = Program.load(program, mutate(data, rng))
        except ConfigError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert all(len(one.stored) == one.nbytes for one in loaded.external.values())
            assert payload(loaded).startswith(program.pte)
    assert outcomes == {"read", "refused"}

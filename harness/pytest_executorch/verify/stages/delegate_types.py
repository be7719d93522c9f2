"""Finds an Ethos-U delegate that has integers where the rest of the program has floats."""

from collections.abc import Iterator
from contextlib import suppress

from ...device.npu.blob import read_blob
from ...device.npu.problems import StreamProblem
from ...fault import Fault, Kind, Site
from ...pte.ethos_u import BACKEND
from ...pte.explain import describe_instruction, site_of
from ...pte.method import Method, TensorSpec
from ...pte.program import Program
from ...pte.values import numpy_dtype

_CAUSE = "ExecuTorch's partitioner left a conversion in the delegate, and its driver refuses that."
_WAY_OUT = (
    'It does so for padding="same" with an even kernel. Way out: pad with a ZeroPad2d, and give '
    "the convolution no padding."
)


def floats_at_delegates(program: Program, method: Method) -> Iterator[Fault]:
    for at, instruction in enumerate(method.instructions):
        if instruction.delegate is None or (index := _unconverted(method, at)) is None:
            continue
        heading, *lines = describe_instruction(program, method, at)
        sites, feeds_a_convolution = [site_of(program, method, at)], False
        for other, reader in enumerate(method.instructions):
            if other != at and index in method.operands(reader):
                sites.append(Site(origin=site_of(program, method, other).origin))
                origin = f", from {sites[-1].origin}" if sites[-1].origin else ""
                lines.append(f"  read by   instruction {other}, {reader.name}{origin}")
                feeds_a_convolution |= reader.operator == "aten::convolution"
        hints = (_CAUSE, _WAY_OUT) if feeds_a_convolution else (_CAUSE,)
        summary = f"the NPU has integers where the program has a float tensor: {heading}"
        yield Fault("audit", Kind.FLOAT_INTO_INT8, summary, tuple(lines), hints, tuple(sites))
        return


def _unconverted(method: Method, at: int) -> int | None:
    instruction = method.instructions[at]
    delegate = method.delegates[instruction.delegate or 0]
    floats = {
        position: numpy_dtype(spec.dtype).itemsize
        for position, index in enumerate(instruction.args)
        if isinstance(spec := method.values[index], TensorSpec) and spec.is_float
    }
    if delegate.backend == BACKEND and floats:
        with suppress(StreamProblem):  # The stage that runs it says what is wrong with it.
            blob = read_blob(bytes(delegate.blob or b""))
            for position, slot in enumerate((*blob.inputs, *blob.outputs)):
                if floats.get(position, slot.element_bytes) != slot.element_bytes:
                    return instruction.args[position]
    return None

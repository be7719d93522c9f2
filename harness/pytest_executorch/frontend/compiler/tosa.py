"""Reads and runs the TOSA graph that Vela was given for a delegate."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...errors import CompileError
from ...pte.values import Array, pack
from ..graph.phases import native_output_dropped

_TYPES = {"INT8": np.int8, "INT16": np.int16, "INT32": np.int32, "BOOL": np.bool_}
_OUTPUTS_FIELD = 12  # Its place in the table of a block.


def block_of(graph: bytes | bytearray) -> Any:
    from tosa.TosaGraph import TosaGraph

    return TosaGraph.GetRootAs(graph).Regions(0).Blocks(0)


def result_names(graph: bytes) -> list[str]:
    """Of each operator, in order."""
    block = block_of(graph)
    return [block.Operators(at).Outputs(0).decode() for at in range(block.OperatorsLength())]


def input_types(graph: bytes) -> list[tuple[list[int], Any]]:
    """The shape and the type of each."""
    from tosa.DType import DType

    block, types = block_of(graph), {getattr(DType, name): kind for name, kind in _TYPES.items()}
    tensors = {one.Name(): one for one in map(block.Tensors, range(block.TensorsLength()))}
    inputs = (tensors[block.Inputs(at)] for at in range(block.InputsLength()))
    return [([*map(one.Shape, range(one.ShapeLength()))], types[one.Type()]) for one in inputs]


def run_reference(
    graph: bytes, inputs: Sequence[bytes], results: Sequence[str] = ()
) -> list[Array]:
    """The graph's outputs, or else these of its tensors."""
    import tosa_reference_model as reference

    given = zip(inputs, input_types(graph), strict=True)
    arrays = [np.frombuffer(data, kind).reshape(shape) for data, (shape, kind) in given]
    with native_output_dropped():
        outputs, status = reference.run(_returning(graph, results) if results else graph, arrays)
    if status != reference.GraphStatus.TOSA_VALID:
        raise CompileError("the TOSA reference model finds the graph or its inputs invalid")
    return list(outputs)


def run_as_planned(graph: bytes, call: Any, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """A delegate takes and gives bytes, in the dim orders that the node of its call records.

    ExecuTorch's own helper goes by Python's strides and drops the results' layout, so a second
    delegate behind a channels-last first one would get its bytes in the wrong order.
    """
    orders = (node.meta["val"].dim_order() for node in call.args[1:])
    stored = [pack(one.numpy(force=True), order) for one, order in zip(inputs, orders, strict=True)]
    results = []
    for array, planned in zip(run_reference(graph, stored), call.meta["val"], strict=True):
        flat = torch.frombuffer(bytearray(array.tobytes()), dtype=planned.dtype)
        result = torch.empty_permuted(planned.shape, planned.dim_order(), dtype=planned.dtype)
        # The view refuses an output of another size, which as_strided would cut short.
        results.append(flat.view(result.numel()).as_strided(result.shape, result.stride()))
    return results


def _returning(graph: bytes, names: Sequence[str]) -> bytes:
    """The block's list of outputs is pointed at a new one, behind the end of the file."""
    table = block_of(graph)._tab
    field, edited = (
        table.Pos + table.Offset(_OUTPUTS_FIELD),
        bytearray(graph + bytes(-len(graph) % 4)),
    )
    start = len(edited)
    struct.pack_into("<I", edited, field, start - field)
    edited += struct.pack("<I", len(names)) + bytes(4 * len(names))
    for place, name in zip(range(start + 4, len(edited), 4), map(str.encode, names), strict=True):
        struct.pack_into("<I", edited, place, len(edited) - place)
        edited += struct.pack("<I", len(name)) + name + bytes(4 - len(name) % 4)
    return bytes(edited)

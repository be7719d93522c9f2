"""Computes one instruction of a .pte with torch and ExecuTorch's Python operators."""

from collections.abc import Mapping
from typing import Any

import torch

from ...pte.method import DTYPES, Instruction, Method, TensorSpec, ValueList
from ...pte.values import HostValue, unpack
from ..compiler import executorch_calls  # noqa: F401  (registers the cortex_m operators)
from ..graph.allowed_operators import require_allowed_in_program
from ..graph.phases import quiet
from ..graph.tensors import to_numpy, to_torch
from .integer_kernels import exact_convolutions

_MEMORY_FORMATS = {0: torch.contiguous_format, 1: torch.preserve_format, 2: torch.channels_last}


def recompute(
    method: Method, instruction: Instruction, current: Mapping[int, HostValue]
) -> list[Any]:
    """The results, given the values that the device held. Raises if Python has no such operator."""

    def value_of(index: int) -> Any:
        value = method.values[index] if index >= 0 else None
        if index in current:
            return to_torch(current[index])
        if isinstance(value, ValueList):
            return [value_of(item) for item in value.indices]
        if isinstance(value, TensorSpec):
            return to_torch(unpack(value, value.stored or bytes(value.nbytes)))
        return list(value) if isinstance(value, tuple) else value

    operator = operator_of(instruction)
    namespace, _, name = instruction.operator.partition("::")
    positional, keywords, outs = [], {}, {}
    for argument, index in zip(operator._schema.arguments, instruction.args, strict=False):
        value = _convert(str(argument.real_type), value_of(index))
        if argument.is_out:
            outs[argument.name] = value
        elif argument.kwarg_only:
            keywords[argument.name] = value
        else:
            positional.append(value)

    with quiet(), torch.no_grad(), exact_convolutions():
        if namespace == "aten" and not name.startswith("max_pool2d"):
            results = operator(*positional, **keywords, **outs)
            results = list(outs.values()) if results is None else results
        else:
            results = _functional(operator.overloadpacket, name, positional, keywords, outs)
    return [to_numpy(result) for result in torch.utils._pytree.tree_leaves(results)]


def operator_of(instruction: Instruction) -> Any:
    require_allowed_in_program(instruction.name)
    namespace, _, rest = instruction.name.partition("::")
    name, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


def named_arguments(instruction: Instruction) -> dict[str, int]:
    """The index of each argument's value."""
    arguments = operator_of(instruction)._schema.arguments
    return {one.name: index for one, index in zip(arguments, instruction.args, strict=False)}


def _functional(
    packet: Any, name: str, positional: list[Any], keywords: dict[str, Any], outs: dict[str, Any]
) -> Any:
    """ExecuTorch's own operators have a Python body only in their functional form."""
    out = next(iter(outs.values()))
    if name in ("_to_dim_order_copy", "_clone_dim_order"):
        return positional[0].to(out.dtype)
    if name.startswith("max_pool2d"):  # Torch refuses large int8 planes.
        values, indices = packet(positional[0].double(), *positional[1:])
        return values.to(out.dtype), indices
    return packet(*positional, **keywords)


def _convert(schema_type: str, value: Any) -> Any:
    """A .pte holds enumerations as numbers."""
    if value is not None and "ScalarType" in schema_type:
        return getattr(torch, DTYPES[value][0])
    if value is not None and "MemoryFormat" in schema_type:
        return _MEMORY_FORMATS[value]
    return value

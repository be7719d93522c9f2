"""Writes values as Python expressions. Text from the user goes through repr() and nowhere else."""

import inspect
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

import torch

from .values import Value, has_plain_strides, is_channels_last

_LIBRARIES = ("torch", "torchao", "executorch")
_MOST_LISTED = 96  # More numbers than this are written as their bytes.
_HEX_COLUMNS = 88
_DEEPEST = 6


class Unwritable(Exception):
    """Only the user's own code could make this value."""


class Code(str):
    """An expression that is written already."""


def literal(value: Any, imports: set[str] | None = None) -> str:
    """With `imports`, also the libraries' own objects. It gains the lines that they need."""
    if isinstance(value, Code | torch.dtype | torch.layout | torch.memory_format):
        return str(value)
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{value}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return "torch.nan" if math.isnan(value) else f"{'-' * (value < 0)}torch.inf"
    plain: tuple[Any, ...] = (bool, int, float, complex, str)
    for kind in plain:
        if isinstance(value, kind) and not isinstance(value, Enum):
            return repr(kind(value))
    if value is None:
        return "None"
    if isinstance(value, list | tuple):
        items = ", ".join(literal(item, imports) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Mapping):
        pairs = (f"{literal(k, imports)}: {literal(v, imports)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if imports is None:
        raise Unwritable(type(value).__name__)
    return _library_object(value, imports)


def tensor_source(value: Value) -> str:
    tensor, draw, shape = value.tensor, value.draw, list(value.tensor.shape)
    if draw:
        is_float = tensor.is_floating_point()
        text = f"{'uniform' if is_float else 'integers'}({draw.seed}, {draw.low}, {draw.high}, "
        text += f"{shape})"
        if tensor.dtype != (torch.float32 if is_float else torch.int64):
            text += f".to({tensor.dtype})"
    elif tensor.numel() <= _MOST_LISTED:
        numbers = literal([_shortest(number, tensor.dtype) for number in tensor.flatten().tolist()])
        text = f"torch.tensor({numbers}, dtype={tensor.dtype}).reshape({shape})"
    else:
        digits = tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes().hex()
        starts = range(0, len(digits), _HEX_COLUMNS)
        rows = "".join(f'\n    "{digits[at : at + _HEX_COLUMNS]}"' for at in starts)
        text = f"torch.frombuffer(bytearray.fromhex({rows}\n), dtype={tensor.dtype})"
        text += f".reshape({shape})"
    if has_plain_strides(tensor):
        return text
    usual = is_channels_last(tensor) and torch.empty_like(tensor, memory_format=torch.channels_last)
    if usual is not False and usual.stride() == tensor.stride():
        return f"{text}.clone(memory_format=torch.channels_last)"
    strides = list(tensor.stride())
    return f"torch.empty_strided({shape}, {strides}, dtype={tensor.dtype}).copy_({text})"


def _shortest(number: Any, dtype: torch.dtype) -> Any:
    """Nine digits give any float32 back."""
    return float(f"{number:.9g}") if dtype.is_floating_point and dtype.itemsize <= 4 else number


def _library_object(value: Any, imports: set[str]) -> str:
    """As a call of its class, with the arguments that differ from the defaults."""
    kind = type(value)
    if kind.__module__.partition(".")[0] not in _LIBRARIES or "<" in kind.__qualname__:
        raise Unwritable(getattr(value, "__name__", kind.__name__))
    imports.add(f"from {kind.__module__} import {kind.__name__}")
    if isinstance(value, Enum):
        return f"{kind.__name__}.{value.name}"
    parameters = inspect.signature(kind).parameters.values()
    if not all(hasattr(value, one.name) for one in parameters):
        raise Unwritable(kind.__name__)
    given = {one.name: getattr(value, one.name) for one in parameters}
    needed = {one.name: given[one.name] for one in parameters if one.default is one.empty}
    default = kind(**needed)
    arguments = (
        f"{name}={literal(one, imports)}"
        for name, one in given.items()
        if name in needed or not _is_alike(one, getattr(default, name))
    )
    return f"{kind.__name__}({', '.join(arguments)})"


def _is_alike(one: Any, other: Any, depth: int = 0) -> bool:
    """Passes have no __eq__."""
    if one is other or type(one) is not type(other) or depth > _DEEPEST:
        return one is other
    if isinstance(one, list | tuple):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(_is_alike(a, b, depth + 1) for a, b in pairs)
    if inspect.isroutine(one) or not hasattr(one, "__dict__"):
        return bool(one == other)
    return _is_alike(list(vars(one).items()), list(vars(other).items()), depth)

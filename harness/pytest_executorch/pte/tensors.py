"""Between torch's values and the bytes that a program reads and writes."""

from dataclasses import dataclass

import torch

from ..errors import ConfigError
from .method import Method, TensorSpec, Value
from .program import Program
from .values import Leaf, dtype_name


@dataclass(frozen=True)
class RawTensor:
    spec: TensorSpec
    data: bytes


RawValue = RawTensor | int | float | bool | str | None


def pack(tensor: torch.Tensor, dim_order: tuple[int, ...]) -> bytes:
    """The elements in the program's dim order, whatever the tensor's own strides are."""
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    ordered = tensor.detach().permute(dim_order)
    flat.view(ordered.shape).copy_(ordered)
    return flat.view(torch.uint8).numpy().tobytes()


def unpack(value: RawValue) -> Leaf:
    if not isinstance(value, RawTensor):
        return value
    spec = value.spec
    dtype = getattr(torch, spec.dtype)
    if spec.nbytes == 0:
        return torch.empty(spec.shape, dtype=dtype)
    flat = torch.frombuffer(bytearray(value.data[: spec.nbytes]), dtype=dtype)
    stored = flat.view([spec.shape[dim] for dim in spec.dim_order])
    return stored.permute([spec.dim_order.index(dim) for dim in range(len(spec.shape))])


def pack_inputs(program: Program, method: Method, leaves: list[Leaf]) -> list[RawValue]:
    """Refuses inputs that the method does not take."""
    if len(leaves) != len(method.inputs):
        raise ConfigError(
            f"method '{method.name}' takes {len(method.inputs)} inputs, but got {len(leaves)}"
        )
    dynamic_dims = program.compiled.dynamic_dims if program.compiled else {}
    texts = program.compiled.text_inputs if program.compiled else {}
    return [
        _pack_input(
            f"input {position}", texts.get(position, expected), leaf, dynamic_dims.get(position)
        )
        for position, (expected, leaf) in enumerate(zip(method.inputs, leaves, strict=True))
    ]


def _pack_input(name: str, expected: Value, given: Leaf, dynamic: list[int] | None) -> RawValue:
    if not isinstance(expected, TensorSpec):
        if (
            isinstance(given, torch.Tensor)
            or type(given) is not type(expected)
            or given != expected
        ):
            raise ConfigError(
                f"{name} is {given!r}, but a Python scalar is fixed at export, and this one was "
                f"{expected!r}. Pass that value, or make the input a tensor."
            )
        return given
    if not isinstance(given, torch.Tensor):
        raise ConfigError(f"{name} is a {type(given).__name__}, but the program takes {expected}")
    dtype = dtype_name(given)
    if dtype != expected.dtype:
        raise ConfigError(f"{name} has dtype {dtype}, but the program takes {expected.dtype}")
    _check_shape(name, expected, tuple(given.shape), dynamic)
    spec = TensorSpec(expected.scalar_type, tuple(given.shape), expected.dim_order)
    return RawTensor(spec, pack(given, expected.dim_order))


def _check_shape(
    name: str, expected: TensorSpec, shape: tuple[int, ...], dynamic: list[int] | None
) -> None:
    if dynamic is None:  # A bare .pte does not say which of a dynamic tensor's sizes may vary.
        dynamic = list(range(len(expected.shape))) if expected.dynamic else []
    fits = len(shape) == len(expected.shape) and all(
        size <= bound if dim in dynamic else size == bound
        for dim, (size, bound) in enumerate(zip(shape, expected.shape, strict=True))
    )
    if not fits:
        bounds = ", ".join(
            f"at most {bound}" if dim in dynamic else str(bound)
            for dim, bound in enumerate(expected.shape)
        )
        hint = ". A Dim's max sets a bound; with none, the example's size does." if dynamic else ""
        raise ConfigError(f"{name} has shape {list(shape)}, but the program takes [{bounds}]{hint}")

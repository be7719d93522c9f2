"""Refuses inputs that a method does not take."""

import numpy as np

from ..errors import ConfigError
from .method import Method, TensorSpec, Value
from .program import Program
from .values import HostValue, Sample


def check_inputs(program: Program, method: Method, sample: Sample) -> Sample:
    program.require_runnable(method)
    if len(sample) != len(method.inputs):
        raise ConfigError(
            f"method '{method.name}' takes {len(method.inputs)} inputs, but got {len(sample)}"
        )
    dynamic_dims = program.compiled.dynamic_dims if program.compiled else {}
    texts = program.compiled.text_inputs if program.compiled else {}
    for position, (expected, given) in enumerate(zip(method.inputs, sample, strict=True)):
        if program.compiled is None and expected is None and isinstance(given, str):
            continue  # Text is fixed at export, and a bare .pte holds None in its place.
        _check(
            f"input {position}", texts.get(position, expected), given, dynamic_dims.get(position)
        )
    return sample


def _check(name: str, expected: Value, given: HostValue, dynamic: list[int] | None) -> None:
    if not isinstance(expected, TensorSpec):
        if type(given) is not type(expected) or given != expected:
            raise ConfigError(
                f"{name} is {given!r}, but a Python scalar is fixed at export, and this one was "
                f"{expected!r}. Pass that value, or make the input a tensor."
            )
    elif not isinstance(given, np.ndarray):
        raise ConfigError(f"{name} is a {type(given).__name__}, but the program takes {expected}")
    elif given.dtype.name != expected.dtype or not given.dtype.isnative:
        raise ConfigError(f"{name} has dtype {given.dtype}, but the program takes {expected.dtype}")
    else:
        _check_shape(name, expected, given.shape, dynamic)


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

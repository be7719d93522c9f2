"""The CPU's share of a program that runs on the model of the NPU."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import CannotRun
from ...pte.grid import Grid, real_values
from ...pte.method import Instruction, Method
from ...pte.values import Array, HostValue
from ..interpreter.program import Kernels

_NAMESPACES = ("cortex_m", "quantized_decomposed")
_CONVERSIONS = [f"{one}::{way}quantize_per_tensor.out" for one in _NAMESPACES for way in ("", "de")]


def with_conversions(others: Kernels | None) -> Kernels:
    """Most programs have no other operators, and so run without torch."""

    def call(
        method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        source, result = current.get(instruction.args[0]), method.values[instruction.args[-1]]
        grid: list[Any] = [method.values[index] for index in instruction.args[1:5]]
        if instruction.name in _CONVERSIONS and isinstance(source, np.ndarray):
            dtype = getattr(result, "dtype", "")
            if "::dequantize" in instruction.name:
                return [real_values(source, *grid[:2]).astype(dtype)]
            with np.errstate(invalid="ignore", over="ignore"):
                return [Grid(*grid).codes(source, dtype)]
        if others is None:
            raise CannotRun(f"{instruction.name} needs torch and executorch")
        return others(method, instruction, current)

    return call

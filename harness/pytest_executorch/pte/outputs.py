"""Which of a method's outputs the model returns, and what to call them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .grid import Grid, real_values
from .method import Method
from .values import Array, HostValue, Sample, is_float


@dataclass(frozen=True)
class Output:
    name: str
    step: float | None = None  # None for an output that is not quantized.
    limits: tuple[float, float] | None = None  # Of its quantized range, if that is known.
    zero_point: int | None = None  # Only if the program returns its codes.
    is_input: bool = False  # One that the program writes to. The model does not return it.

    def real(self, value: HostValue) -> HostValue:
        """What codes stand for. Any other value is left as it is."""
        if self.zero_point is None or not isinstance(value, np.ndarray) or is_float(value):
            return value
        return real_values(value, self.step or 1, self.zero_point)

    def is_at_an_end(self, values: Array) -> Array:
        """For each real value, whether it is the lowest or the highest that the output can hold."""
        if not (self.limits and self.step):
            return np.zeros(values.shape, bool)
        low, high = self.limits
        return (values < low + self.step / 2) | (values > high - self.step / 2)


def on_grid(name: str, grid: Grid, returns_codes: bool) -> Output:
    return Output(name, grid.scale, grid.limits, grid.zero_point if returns_codes else None)


def returned_outputs(method: Method) -> list[Output]:
    """All of the method's outputs, less the inputs that it changes in place, which come first."""
    count = len(method.outputs)
    try:
        paths = list(_paths(json.loads(method.output_structure)[1]))
    except (ValueError, LookupError, TypeError, RecursionError):
        paths = None
    # A training method has more after those of its structure: gradients and parameters.
    changed_inputs = method.output_indices[: count - len(paths or ())]
    if paths is None or len(paths) > count or not {*changed_inputs} <= {*method.input_indices}:
        paths = [""] if count == 1 else [f"[{position}]" for position in range(count)]
    return [Output(f"output{path}") for path in paths]


def with_text(method: Method, values: Sample) -> Sample:
    """Takes the method's last outputs. Text is a constant of the .pte, which no runner sends."""
    declared = method.last_outputs(len(values))
    return [one if isinstance(one, str) else got for one, got in zip(declared, values, strict=True)]


def _paths(node: dict[str, Any]) -> Iterator[str]:
    """As in "['a'][0]", from torch's serialized form of a nest of containers."""
    if node["type"] is None:
        yield ""
    children = node["children_spec"]
    keys = json.loads(node["context"]) if node["type"] == "builtins.dict" else range(len(children))
    for key, child in zip(keys, children, strict=True):
        yield from (f"[{key!r}]{path}" for path in _paths(child))

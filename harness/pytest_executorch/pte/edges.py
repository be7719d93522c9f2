"""The scales at a method's inputs and outputs, as far as the .pte tells them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import ConfigError
from .ethos_u import BACKEND
from .grid import CODE_TYPES, Grid, real_values
from .method import VIEW, Method, TensorSpec, Value
from .outputs import Output, on_grid
from .program import Program
from .values import HostValue, Sample, is_float

_GRID_KEYS = ("scale", "zp", "quant_min", "quant_max")
_ONLY_MOVES = (
    *(f"aten::{name}_copy" for name in ("view", "permute", "squeeze", "unsqueeze", "alias")),
    *(f"aten::{name}_copy" for name in ("slice", "select", "expand", "transpose", "t", "detach")),
    *("aten::clone", "dim_order_ops::_clone_dim_order", VIEW),
)


@dataclass(frozen=True)
class Edges:
    """By position: the grids of the inputs, and of the outputs that the model returns."""

    inputs: dict[int, Grid] = field(default_factory=dict)
    outputs: dict[int, Grid] = field(default_factory=dict)

    def completed_by(self, other: "Edges") -> "Edges":
        return Edges(other.inputs | self.inputs, other.outputs | self.outputs)


def has_quantized_operators(method: Method) -> bool:
    kernels = any(name.startswith("cortex_m::") or "quantize" in name for name in method.operators)
    return kernels or any(delegate.backend == BACKEND for delegate in method.delegates)


def read_edges(program: Program, method: Method) -> Edges:
    """ExecuTorch's QuantizeInputs and QuantizeOutputs leave the scales in constant methods."""
    count = len(program.outputs(method))
    indices = method.output_indices[len(method.outputs) - count :]
    inputs = {
        position: grid
        for position, spec in enumerate(method.inputs)
        if _holds_codes(spec) and (grid := _declared(program, method, f"input{position}"))
    }
    # QuantizeOutputs also counts what is written back to buffers and inputs, which comes first.
    numbered = range(len(method.outputs) + len(method.state))
    declared = {n: grid for n in numbered if (grid := _declared(program, method, f"output{n}"))}
    coded = {at for at, index in enumerate(indices) if _holds_codes(method.values[index])}
    shift = next((n for n in numbered if {at - n for at in declared} <= coded), None)
    outputs = {} if shift is None else {at - shift: grid for at, grid in declared.items()}
    for position, index in enumerate(indices):
        if grid := _dequantized(method, index):
            outputs[position] = grid
    return Edges(inputs, outputs)


def stepped_outputs(program: Program, method: Method, edges: Edges) -> list[Output]:
    outputs = program.outputs(method)
    if program.compiled:
        return outputs
    specs = method.last_outputs(len(outputs))
    stepped = []
    for position, (output, spec) in enumerate(zip(outputs, specs, strict=True)):
        if position in edges.outputs:
            output = on_grid(output.name, edges.outputs[position], _holds_codes(spec))
        elif _holds_codes(spec) and has_quantized_operators(method):
            output = replace(output, step=1, zero_point=0)  # Codes of an unknown scale.
        stepped.append(output)
    return stepped


def written_inputs(program: Program, method: Method) -> dict[int, Output]:
    """By position, the inputs that it changes in place. They are the first of its outputs."""
    indices = method.output_indices[: len(method.outputs) - len(program.outputs(method))]
    grids, found = read_edges(program, method).inputs if indices else {}, {}
    for position in (method.input_indices.index(i) for i in indices if i in method.input_indices):
        name = f"input {position}"
        output = on_grid(name, grids[position], True) if position in grids else Output(name)
        found[position] = replace(output, is_input=True)
    return found if len(found) == len(indices) else {}


def input_grids(program: Program, method: Method) -> dict[int, Grid]:
    """Also of float inputs that are quantized as they are, or after they were moved about."""
    found = read_edges(program, method).inputs
    positions = {index: position for position, index in enumerate(method.input_indices)}
    for instruction in (one for one in method.instructions if one.args):
        source = instruction.args[0]
        if (position := positions.get(method.views.get(source, source))) is None:
            continue
        if instruction.operator in _ONLY_MOVES:
            positions |= dict.fromkeys(method.results(instruction), position)
        elif instruction.name.endswith("::quantize_per_tensor.out") and (
            grid := _grid([method.values[one] for one in instruction.args[1:5]])
        ):
            found.setdefault(position, grid)
    return found


def program_inputs(method: Method, edges: Edges, sample: Sample) -> Sample:
    """Float values for an int8 input become its codes. All others stay as they are."""
    converted = list(sample)
    for position, (spec, value) in enumerate(zip(method.inputs, sample, strict=False)):
        if not (_holds_codes(spec) and isinstance(value, np.ndarray) and is_float(value)):
            continue
        assert isinstance(spec, TensorSpec)
        if position in edges.inputs:
            if np.isnan(value).any():
                raise ConfigError(f"input {position} holds NaN, which {spec.dtype} cannot")
            converted[position] = edges.inputs[position].codes(value, spec.dtype)
        elif has_quantized_operators(method):
            raise unknown_scale(f"input {position}", spec.dtype)
    return converted


def real_inputs(edges: Edges, sample: Sample) -> Sample:
    """As a model takes them."""
    return [_real(value, edges.inputs.get(position)) for position, value in enumerate(sample)]


def unknown_scale(name: str, dtype: str) -> ConfigError:
    return ConfigError(
        f"{name} is {dtype} in the program, which does not store its scale, so float values "
        f"cannot be converted. Give {dtype} values, pass the converted model as reference=, or "
        "export with ExecuTorch's QuantizeInputs and QuantizeOutputs passes."
    )


def _real(value: HostValue, grid: Grid | None) -> HostValue:
    if grid and isinstance(value, np.ndarray) and value.dtype.name in CODE_TYPES:
        return real_values(value, grid.scale, grid.zero_point)
    return value


def _holds_codes(value: Value) -> bool:
    return isinstance(value, TensorSpec) and value.dtype in CODE_TYPES


def _declared(program: Program, method: Method, edge: str) -> Grid | None:
    # With no method's name, they can only be told to belong to the main one.
    runnable = [name for name, one in program.methods.items() if one.instructions]
    is_main = method.name == "forward" or runnable == [method.name]
    for prefix in (f"{method.name}_", *[""] * is_main):
        found = [program.methods.get(f"{prefix}{edge}_{key}") for key in _GRID_KEYS]
        if grid := _grid([one.outputs[0] for one in found if one and one.outputs]):
            return grid
    return None


def _dequantized(method: Method, index: int) -> Grid | None:
    """The grid of a float value that is dequantized, and then at most moved about."""
    for instruction in reversed(method.instructions):
        if method.views.get(index, index) not in method.results(instruction):
            continue
        if instruction.name.endswith("::dequantize_per_tensor.out"):
            return _grid([method.values[one] for one in instruction.args[1:5]])
        if instruction.operator not in _ONLY_MOVES:
            break
        index = instruction.args[0]
    return None


def _grid(values: list[Value]) -> Grid | None:
    match values:
        case [float(scale), int(zero_point), int(lowest), int(highest)] if 0 < scale < math.inf:
            return Grid(scale, zero_point, lowest, highest)
    return None

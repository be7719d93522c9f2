"""Finds the first intermediate value at which the lowered graph parts from its reference."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter, Node

from ..pte.outputs import Output
from ..pte.values import Sample, Samples, type_of
from ..verify.compare import Comparison, Tolerance, compare
from ..verify.finding import Finding
from .compiler import Compilation
from .model import preserved_state
from .phases import quiet
from .provenance import is_quantize, root_name, source_locations
from .tensors import copied, to_numpy

_FUSABLE = ("relu", "hardtanh", "clamp", "hardsigmoid", "hardswish")
# Of a value's range. Below it, a difference may be rounding from earlier layers.
_GROSS_SHARE = 0.02


class _Recorder(Interpreter):
    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.values: dict[Node, torch.Tensor] = {}

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if node.op == "call_function" and isinstance(value, torch.Tensor):
            self.values[node] = copied(value)
        return value


def blame_lowering(
    compilation: Compilation, samples: Samples, number: int, tolerance: Tolerance
) -> Finding:
    """Values are matched by the node of the model that they stem from."""
    lowered, unmatched = compilation.lowered, "The graphs cannot be matched value by value"
    if not isinstance(lowered, GraphModule):
        return Finding("lower", f"{unmatched}: a delegate hides its intermediates.")
    try:
        with quiet():
            reference = compilation.quantized or compilation.model.graph()
            expected = _record(compilation, reference, islice(samples, number + 1))
            actual = _record(compilation, lowered, islice(samples, number + 1))
    except Exception as error:
        return Finding("lower", f"{unmatched}: {type(error).__name__}")

    # A node that is decomposed ends in its last piece; conversions inherit their source's name.
    last_pieces = {
        root_name(node): node for node in actual if "quantize_per_" not in _operator(node)
    }
    sources = {root_name(node): node for node in expected if "quantize_per_" not in _operator(node)}
    locations = source_locations(compilation.model.exported.graph)
    findings = []
    for node, value in actual.items():
        root = root_name(node)
        if last_pieces.get(root) is not node or root not in sources:
            continue
        candidates = _candidates(sources[root], expected, set(last_pieces))
        if difference := _difference(value, candidates, tolerance):
            cause = "First value to part from the reference"
            found = Finding(
                "lower", cause, None, _operator(node), locations.get(root), difference[1]
            )
            if difference[0] or compilation.quantized is None:  # Floats are not rounded coarsely.
                return found
            findings.append(found)
    if findings:
        hint = "No value jumps away, so these are rounding differences that add up."
        return replace(findings[0], hint=hint)
    return Finding("lower", "No intermediate value that can be matched between the graphs differs.")


def _record(
    compilation: Compilation, graph: GraphModule, samples: Iterable[Sample]
) -> dict[Node, torch.Tensor]:
    recorder = _Recorder(graph)
    with preserved_state(graph), torch.no_grad():
        for sample in samples:
            inputs = compilation.model.inputs_of(sample)
            flat = torch.utils._pytree.tree_leaves((inputs.args, inputs.kwargs))
            recorder.run(*flat, enable_io_processing=False)
    return recorder.values


def _operator(node: Node) -> str:
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else node.target)


def _candidates(
    node: Node, values: dict[Node, torch.Tensor], surviving: set[str]
) -> list[torch.Tensor]:
    """The node's value, then its int8 codes, past an activation that lowering fused into it."""
    found = [values[node]]
    while len(node.users) == 1:
        user = next(iter(node.users))
        is_fused = root_name(user) not in surviving and any(n in _operator(user) for n in _FUSABLE)
        if not is_fused and not is_quantize(user):
            break
        node = user
        found.append(values[node])
        if is_quantize(user):
            break
    return found[::-1]


def _difference(
    value: torch.Tensor, candidates: list[torch.Tensor], tolerance: Tolerance
) -> tuple[bool, Comparison] | None:
    """Whether the value is grossly off, and by how much. None if it agrees or has no match."""
    layouts = [value, value.permute(0, 3, 1, 2)] if value.dim() == 4 else [value]
    comparisons = [
        (compare(Output(""), 0, to_numpy(wanted), to_numpy(layout), tolerance), wanted)
        for wanted in candidates
        for layout in layouts
        if (wanted.dtype, wanted.shape) == (layout.dtype, layout.shape)
    ]
    if not comparisons or any(comparison.passed for comparison, _ in comparisons):
        return None
    comparison, wanted = min(comparisons, key=lambda pair: pair[0].error)
    is_code = wanted.dtype == torch.int8
    spread = 255.0 if is_code else float(wanted.double().max() - wanted.double().min())
    shown = Output(type_of(np.asarray(to_numpy(value))), 1 if is_code else None)
    return comparison.error > _GROSS_SHARE * spread, replace(comparison, output=shown)

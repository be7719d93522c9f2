"""Finds the first intermediate value at which the lowered graph parts from its reference."""

from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from ..pte.values import Samples, copy_leaf, dtype_name
from ..verify.compare import Output, compare
from ..verify.options import Tolerance
from .compiler import Compilation
from .inputs import unflatten
from .model import preserved_state
from .phases import quiet
from .provenance import is_quantize, root_name, source_locations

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
            self.values[node] = copy_leaf(value)
        return value


def blame_lowering(compilation: Compilation, samples: Samples, tolerance: Tolerance) -> list[str]:
    """Looks at the last sample. Values are matched by the node of the model that they stem from."""
    lowered = compilation.lowered
    if not isinstance(lowered, GraphModule):
        return ["The graphs cannot be matched value by value: a delegate hides its intermediates."]
    try:
        with quiet():
            reference = compilation.quantized or compilation.subject.graph()
            expected = _record(compilation, reference, samples)
            actual = _record(compilation, lowered, samples)
    except Exception as error:
        return [f"The graphs cannot be matched value by value: {type(error).__name__}"]

    # A node that is decomposed ends in its last piece; conversions inherit their source's name.
    last_pieces = {
        root_name(node): node for node in actual if "quantize_per_" not in _operator(node)
    }
    sources = {root_name(node): node for node in expected if "quantize_per_" not in _operator(node)}
    locations = source_locations(compilation.subject.exported.graph)
    findings = []
    for node, value in actual.items():
        root = root_name(node)
        if last_pieces.get(root) is not node or root not in sources:
            continue
        candidates = _candidates(sources[root], expected, set(last_pieces))
        difference = _difference(value, candidates, tolerance)
        if difference is not None:
            origin = f" from {locations[root]}" if root in locations else ""
            findings.append(
                (
                    difference[0],
                    [
                        f"First value to part from the reference: {_operator(node)}{origin}",
                        f"  {dtype_name(value)}{list(value.shape)} {difference[1]}",
                    ],
                )
            )
    if not findings:
        return ["No intermediate value that can be matched between the two graphs differs."]
    gross = [lines for is_gross, lines in findings if is_gross]
    if compilation.quantized is None:  # With no quantization, nothing is rounded that coarsely.
        return findings[0][1]
    if gross:
        return gross[0]
    return [*findings[0][1], "No value jumps away, so these are rounding differences that add up."]


def _record(
    compilation: Compilation, graph: GraphModule, samples: Samples
) -> dict[Node, torch.Tensor]:
    recorder = _Recorder(graph)
    with preserved_state(graph), torch.no_grad():
        for sample in samples:
            inputs = unflatten(sample, compilation.subject.input_structure)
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
) -> tuple[bool, str] | None:
    """Whether the value is grossly off, and by how much. None if it agrees or has no match."""
    layouts = [value, value.permute(0, 3, 1, 2)] if value.dim() == 4 else [value]
    comparisons = [
        (compare(Output("", None), 0, wanted, layout, tolerance), wanted)
        for wanted in candidates
        for layout in layouts
        if (wanted.dtype, wanted.shape) == (layout.dtype, layout.shape)
    ]
    if not comparisons or any(comparison.passed for comparison, _ in comparisons):
        return None
    comparison, wanted = min(comparisons, key=lambda pair: pair[0].error)
    is_code = wanted.dtype == torch.int8
    spread = 255.0 if is_code else float(wanted.double().max() - wanted.double().min())
    worst = comparison.worst[0]
    return comparison.error > _GROSS_SHARE * spread, (
        f"differs in {comparison.off} elements, by up to {comparison.error:.4g}"
        f"{' steps' if is_code else ''}: at {list(worst.index)} it is {worst.actual:.6g}, "
        f"not {worst.expected:.6g}"
    )

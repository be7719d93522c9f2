"""Follows nodes through the passes, back to the user's modules and source lines."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...fault import Origin
from ...pte.grid import Grid

_OPERATOR = re.compile(r"(\w+)\.(\w+)\.\w+$")
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARIES = re.compile(r"(site|dist)-packages/(torch|torchao|executorch)/|^<|/torch/nn/")
_RESHAPES = re.compile(
    r"aten\.(view|reshape|_unsafe_view|flatten|unflatten|permute|transpose|t|squeeze|unsqueeze"
    r"|expand|contiguous|clone|alias|detach|dropout|select|slice|narrow)\."
)
_WINDOWED = re.compile(r"aten\.(conv2d|conv_transpose2d|max_pool2d|(adaptive_)?avg_pool2d)\.")
_DIVISOR_OVERRIDE = 6  # Its place among the arguments.


def root_name(node: Node) -> str:
    """The name of the node that this one stems from, in the model's first export."""
    return str(_history(node)[-1].name)


def root_operator(node: Node) -> str:
    """As in "aten::conv2d": the first operator that it was. Before that it may be Python's."""
    names = [_OPERATOR.match(str(source.target)) for source in _history(node)]
    return next((f"{name[1]}::{name[2]}" for name in reversed(names) if name), str(node.target))


def _history(node: Node) -> list[Any]:
    history, sources = [node], node.meta.get("from_node")
    while sources:
        history.append(sources[0])
        sources = sources[0].from_node
    return history


def origins_by_root(graph: Graph) -> dict[str, Origin]:
    calls = (node for node in graph.nodes if node.op == "call_function")
    return {root_name(node): origin for node in calls if (origin := node_origin(node))}


def node_origin(node: Node) -> Origin | None:
    path = kind = None
    if modules := node.meta.get("nn_module_stack"):
        path, kind = list(modules.values())[-1]
        kind = getattr(kind, "__name__", str(kind)).rpartition(".")[2]
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [(Path(file).name, int(line)) for file, line in frames if is_own_file(file)]
    return Origin(path, kind, *own[-1] if own else ()) if kind or own else None


def is_within(node: Node, modules: Collection[str]) -> bool:
    origin = node_origin(node) if modules else None
    return origin is not None and origin.is_within(modules)


def is_own_file(file: str) -> bool:
    return not _LIBRARIES.search(file)


def instruction_nodes(serialized: Graph) -> dict[int, Node]:
    """The emitter leaves each call's instruction index in its node."""
    return {
        node.meta["debug_handle"]: node
        for node in serialized.nodes
        if hasattr(node.target, "_schema") and isinstance(node.meta.get("debug_handle"), int)
    }


def control_flow_nodes(serialized: Graph, instructions: int) -> dict[int, Node]:
    """For each instruction of a branch or loop, the `cond` or `map` that holds it."""
    indices = {node: index for index, node in instruction_nodes(serialized).items()}
    indices[serialized.output_node()] = instructions
    found, holders, start = dict[int, Node](), list[Node](), 0
    for node in serialized.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            holders.append(node)
        elif node in indices:
            if len(holders) == 1:  # Of two in a row, nothing says where the second starts.
                found |= dict.fromkeys(range(start, indices[node]), holders[0])
            holders, start = [], indices[node] + 1
    return found


def is_quantize(node: Any) -> bool:
    return isinstance(node, Node) and ".quantize_per_tensor." in str(node.target)


def is_converted(model: torch.nn.Module) -> bool:
    """Whether it has been through convert_pt2e."""
    graphs = (module.graph for module in model.modules() if isinstance(module, GraphModule))
    return any(is_dequantize(node) for graph in graphs for node in graph.nodes)


def grid_of(conversion: Node) -> Grid | None:
    """None if its scale is a tensor."""
    arguments: tuple[Any, ...] = conversion.args
    return Grid(*arguments[1:5]) if str(conversion.target).endswith("tensor.default") else None


def output_grids(quantized: Graph) -> list[Grid | None]:
    return [_output_grid(leaf) for leaf in tree_leaves(quantized.output_node().args)]


def _output_grid(node: Any) -> Grid | None:
    while isinstance(node, Node) and _RESHAPES.match(str(node.target)):
        node = node.args[0]
    return grid_of(node) if is_dequantize(node) else None


def is_dequantize(node: Any) -> bool:
    return isinstance(node, Node) and "quantized_decomposed.dequantize_per_" in str(node.target)


def quantizer_reasons(
    quantized: Graph, needs_channels_last: bool, kept: Collection[str]
) -> dict[str, str]:
    """By root name: why a node of the quantized model may end up as float compute."""
    # Export drops the annotations, so a model that came converted does not show them.
    is_annotated = any("quantization_annotation" in node.meta for node in quantized.nodes)
    is_known = is_annotated or not any(map(is_dequantize, quantized.nodes))
    return {
        root_name(node): "keep_float names it"
        if is_within(node, kept)
        else _quantizer_reason(node, needs_channels_last, is_known)
        for node in quantized.nodes
        if str(node.target).startswith("aten.")
    }


def _quantizer_reason(node: Node, needs_channels_last: bool, are_annotations_known: bool) -> str:
    annotation = node.meta.get("quantization_annotation")
    if annotation and (annotation.output_qspec or any(annotation.input_qspec_map.values())):
        return "it was quantized, but no int8 kernel took its place"
    operator = str(node.target)
    if operator.startswith("aten.conv") and operator.endswith(".padding"):
        return 'the quantizer takes no padding="same" or "valid", and needs a number there'
    if needs_channels_last and operator.startswith("aten.conv1d."):
        return "the int8 kernels take channels-last images, and a Conv1d has none"
    if operator.startswith("aten.avg_pool2d.") and any(node.args[_DIVISOR_OVERRIDE:]):
        return "the int8 average pool has no divisor_override"
    if needs_channels_last and _WINDOWED.match(operator) and _is_contiguous_image(node):
        return (
            "its input is contiguous, and the int8 kernels need channels-last: "
            "pass x.to(memory_format=torch.channels_last), or explicit_layout=True"
        )
    if "scaled_dot_product_attention" in operator:
        return "the quantizer gave fused attention no annotation: decompose it in before_quantize"
    if not are_annotations_known:
        return "the converted model left it in float, or this flow has no int8 kernel for it"
    return f"the quantizer gave {operator.rpartition('.')[0]} no annotation"


def _is_contiguous_image(node: Node) -> bool:
    value = node.meta.get("val")
    return (
        isinstance(value, torch.Tensor)
        and value.dim() == 4
        and not value.is_contiguous(memory_format=torch.channels_last)
    )

"""Makes one table of each function of one value, however many operators spell it."""

import math

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ..graph.dataflow import operator_name, reachable
from .convolution import CONVOLUTIONS
from .editor import Editor, arguments, aten, only_user, scalar_of, shape_of
from .operators import function_text, is_pointwise, pointwise

_CLAMPING_LAYERS = (*CONVOLUTIONS, "linear", "add", "sub", "max_pool2d")
_ALREADY_TABLES = ("sigmoid", "tanh", "silu", "gelu")  # In ExecuTorch's own lowering.


def make_tables(edit: Editor) -> None:
    sources: dict[Node, Node] = {}  # For each pointwise node, the tensor that it is a function of.
    for node in list(edit.graph.nodes):
        if (bounds := _bounds(node)) and _follows_a_layer(edit, node, sources):
            node.target, node.args, node.kwargs = aten.clamp.default, (node.args[0], *bounds), {}
        elif source := _source(edit, node, sources):
            sources[node] = source
    ends = [
        node
        for node, source in sources.items()
        if any(sources.get(user) is not source for user in node.users)
    ]
    functions = {node: _function(node, sources) for node in ends}
    for node in reversed(ends):  # A source may itself be the end of another function.
        steps, text = functions[node]
        if node.meta["val"].dtype == torch.float32:
            with edit.at(node):
                names = dict.fromkeys(map(operator_name, steps))
                if len(steps) > 1 or operator_name(node) not in _ALREADY_TABLES:
                    edit.note(f"{', '.join(names)} became a table of 256 values")
                edit.replace(node, edit.call(pointwise, sources[node], text))


def _function(end: Node, sources: dict[Node, Node]) -> tuple[list[Node], str]:
    def inner(node: Node) -> list[Node]:
        return [one for one in node.all_input_nodes if sources.get(one) is sources[end]]

    steps = sorted(reachable([end], inner))
    operands = (one for step in steps for one in step.all_input_nodes)
    scalars = {one: value for one in operands if (value := scalar_of(one)) is not None}
    return steps, function_text(sources[end], steps, scalars)


def _source(edit: Editor, node: Node, sources: dict[Node, Node]) -> Node | None:
    others = (one for one in tree_leaves((node.args, node.kwargs)) if not isinstance(one, Node))
    is_plain = all(one is None or isinstance(one, int | float | str) for one in others)
    if not is_pointwise(node.target) or not is_plain or edit.is_kept(node):
        return None
    varying = {sources.get(one, one) for one in node.all_input_nodes if scalar_of(one) is None}
    if len(varying) != 1 or not all(map(torch.is_tensor, (node.meta["val"], *_values(varying)))):
        return None
    (source,) = varying
    is_alike = shape_of(source) == shape_of(node) and source.meta["val"].dtype == torch.float32
    return source if is_alike else None


def _values(nodes: set[Node]) -> list[object]:
    return [node.meta.get("val") for node in nodes]


def _bounds(node: Node) -> tuple[float | None, float | None] | None:
    """Of a clamp around zero, which a layer's kernel applies at no cost."""
    name = operator_name(node)
    if name in ("relu", "relu6"):
        return 0.0, 6.0 if name == "relu6" else None
    if name not in ("hardtanh", "clamp", "clip", "clamp_min", "clamp_max"):
        return None
    given = vars(arguments(node))
    low, high = (given.get(end, given.get(f"{end}_val")) for end in ("min", "max"))
    if isinstance(low, Node) or isinstance(high, Node):
        return None
    is_around_zero = (-math.inf if low is None else low) <= 0 < (math.inf if high is None else high)
    return (low, high) if is_around_zero else None


def _follows_a_layer(edit: Editor, node: Node, sources: dict[Node, Node]) -> bool:
    layer = node.all_input_nodes[0]
    while only_user(layer) and operator_name(layer) in ("reshape", "permute"):
        layer = layer.all_input_nodes[0]
    is_layer = operator_name(layer) in _CLAMPING_LAYERS and layer not in sources
    return bool(is_layer and only_user(layer) and all(map(edit.may_change, (node, layer))))

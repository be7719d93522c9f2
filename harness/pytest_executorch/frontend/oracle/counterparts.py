"""Pairs the nodes of a lowered graph with values of the model, or of a run on a device."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node

from ...device.trace import Trace
from ...pte.method import Method
from ...pte.values import Array, HostValue
from ..graph.dataflow import operator_name, operator_of
from ..graph.provenance import is_quantize, root_name
from ..graph.tensors import copied, to_numpy
from ..graph.walk import Hook

Pairs = dict[Node, list[Array]]

# Fused into a layer, these add a constant to its zero point, which is a whole number.
_SHIFTS = ("hardsigmoid", "add", "sub")


def recording(values: dict[Node, Array]) -> Hook:
    def record(node: Node, value: Any) -> Any:
        if node.op == "call_function" and isinstance(value, torch.Tensor):
            values[node] = np.asarray(to_numpy(copied(value)))
        return value

    return record


def pair_with_model(lowered: GraphModule, values: dict[Node, Array]) -> tuple[Pairs, set[Node]]:
    """By the node of the first export that both stem from. A conversion only inherits its name.

    It also gives the nodes whose results may lean to one side.
    """
    results: dict[str, Node] = {}
    for node in _operators(list(lowered.graph.nodes)):
        # An operator that is decomposed ends in its last piece, unless another has read it before.
        earlier = results.get(root := root_name(node))
        if earlier is None or not _is_read_by_another(earlier):
            results[root] = node
    sources = {root_name(node): node for node in _operators(list(values))}
    surviving = {sources[root] for root in results if root in sources}
    pairs, leaning = {}, set()
    for root, node in results.items():
        if root in sources:
            chain = _through_fused(sources[root], values, surviving)
            pairs[node] = [values[one] for one in reversed(chain)]
            if any(operator_name(one).startswith(_SHIFTS) for one in chain[1:]):
                leaning.add(node)
    return pairs, leaning


def pair_with_device(
    lowered: GraphModule, method: Method, trace: Trace
) -> tuple[Pairs, dict[Node, int]]:
    """Each operator's calls in order, where both have as many. Also gives their instructions."""
    nodes, calls = defaultdict(list), defaultdict(list)
    for node in lowered.graph.nodes:
        nodes[operator_of(node)].append(node)
    for traced in trace.instructions:
        if not (instruction := method.instructions[traced.index]).in_place:
            calls[instruction.operator].append(traced)
    matched = {
        node: traced
        for operator, listed in nodes.items()
        if len(listed) == len(calls[operator]) and "empty" not in operator
        for node, traced in zip(listed, calls[operator], strict=True)
    }
    pairs = {node: _arrays(list(traced.after.values())) for node, traced in matched.items()}
    return pairs, {node: traced.index for node, traced in matched.items()}


def pair_outputs(lowered: GraphModule, outputs: Sequence[HostValue]) -> Pairs:
    nodes = torch.utils._pytree.tree_leaves(lowered.graph.output_node().args)
    pairs = zip(nodes[::-1], outputs[::-1], strict=False)
    return {node: _arrays([value]) for node, value in pairs if isinstance(node, Node)}


def _arrays(values: Sequence[HostValue]) -> list[Array]:
    return [value for value in values if isinstance(value, np.ndarray)]


def _operators(nodes: list[Node]) -> list[Node]:
    return [n for n in nodes if n.op == "call_function" and "quantize_per_" not in operator_of(n)]


def _is_read_by_another(piece: Node) -> bool:
    readers = _operators(list(piece.users)) if "::quantized_" in operator_of(piece) else ()
    return any(root_name(reader) != root_name(piece) for reader in readers)


def _through_fused(node: Node, values: dict[Node, Array], surviving: set[Node]) -> list[Node]:
    """The node and its conversions to codes, also past the operators that were fused into it."""
    found = [node]
    while len(node.users) == 1 and (user := next(iter(node.users))) in values:
        is_conversion = "quantize_per_" in operator_of(user)
        if user in surviving:
            break
        node = user
        if is_quantize(user) or not is_conversion:
            found.append(user)
    if len(node.users) > 1:  # Each user may have a conversion of its own.
        found += [user for user in node.users if is_quantize(user)]
    return found

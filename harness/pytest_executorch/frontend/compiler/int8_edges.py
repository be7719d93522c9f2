"""Takes the float conversions off a lowered program's inputs and outputs."""

from collections.abc import Mapping
from typing import Any

from torch.fx import Node

from ...errors import CompileError
from ...fault import Kind, Origin
from ..graph.dataflow import is_float, operator_of
from ..graph.provenance import root_name
from . import executorch_calls


def make_edges_int8(edge: Any, origins: Mapping[str, Origin]) -> None:
    """Inputs and outputs that are not float stay as they are. `origins` are by root name."""
    exported = edge.exported_program()
    graph, signature = exported.graph, exported.graph_signature

    def refuse(edge_name: str, node: Node, relation: str) -> CompileError:
        origin = f" from {origins[root_name(node)]}" if root_name(node) in origins else ""
        return CompileError(
            f"int8_io: {edge_name} cannot be int8, since it {relation} {operator_of(node)}"
            f"{origin}, which is in float or has another scale. Check without int8_io to see the "
            "float operators and their reasons.",
            Kind.FLOAT_EDGE,
        )

    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    inputs = {}
    for position, name in enumerate(signature.user_inputs):
        if is_float(node := placeholders.get(name)) and node and node.users:
            first, *others = node.users
            for user in node.users:
                if "::quantize_per_tensor" not in operator_of(user) or user.args != first.args:
                    raise refuse(f"input {position}", user, "goes into")
            for other in others:
                other.replace_all_uses_with(first)
                graph.erase_node(other)
            inputs[position] = first

    outputs = {}
    returned = zip(graph.output_node().args[0], signature.output_specs, strict=True)
    for position, (node, spec) in enumerate(returned):
        if spec.kind.name == "USER_OUTPUT" and is_float(node):
            if "::dequantize_per_tensor" not in operator_of(node):
                raise refuse("an output", node, "comes from")
            outputs[position] = node
    executorch_calls.quantize_edges(edge, inputs, outputs)

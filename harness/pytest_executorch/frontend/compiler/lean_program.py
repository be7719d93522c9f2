"""Takes out of an adapted program what would cost flash or time, and compute nothing."""

import math
from dataclasses import replace
from typing import Any

from torch.fx import GraphModule, Node

from ..adapting.layout import Arrangement
from ..adapting.operators import REINTERPRET
from ..graph.dataflow import operator_of
from . import executorch_calls


def drop_unread_constants(edge: Any) -> int:
    """How many bytes they held."""
    program, size = edge.exported_program(), 0
    signature = program.graph_signature
    written = signature.buffers_to_mutate.values()
    stored = {one.arg.name for one in signature.input_specs if one.target not in (None, *written)}
    program.graph.eliminate_dead_code()
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in stored and not node.users:
            size += math.prod(node.meta["val"].shape) * node.meta["val"].element_size()
            executorch_calls.delete_constant(program, node)
    program.graph_module.recompile()
    return size


def with_free_views(config: Any) -> Any:
    """A backend configuration under which each `reinterpret` shares its operand's memory."""
    config = config or executorch_calls.exir.ExecutorchBackendConfig()

    def to_views_and_out_variants(module: GraphModule) -> Any:
        for node in module.graph.nodes:
            if operator_of(node) == REINTERPRET:
                _make_a_view(node)
            elif executorch_calls.is_view(node):  # Its operand may just have become one.
                executorch_calls.make_view(node, range(node.meta["val"].dim()))
        module.recompile()
        return config.to_out_var_pass(module)

    return replace(config, to_out_var_pass=to_views_and_out_variants)


def _make_a_view(node: Node) -> None:
    operand, expected, _, order = list[Any](node.args)
    spec = operand.meta["spec"]
    if Arrangement.of(spec.shape, tuple(spec.dim_order)) != Arrangement.of(
        spec.shape, tuple(expected)
    ):
        raise ValueError(f"{operand.name} has the dim order {spec.dim_order}, and not {expected}")
    executorch_calls.make_view(node, order)

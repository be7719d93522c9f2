"""A quantized model with other rounding, which shows how far rounding can move its outputs."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from ..graph.dataflow import operator_name
from ..graph.provenance import is_quantize
from ..graph.walk import walk

_CODES = 256


def dithered(graph: GraphModule, seed: int) -> torch.nn.Module:
    """Each rounding falls up or down at random, by its nearness.

    In every other run, values that are nearest to one code fall alike, as a flat area would.
    """
    generator = torch.Generator().manual_seed(seed)
    operands: dict[Node, Any] = {}
    signs = {node: torch.randint(2, (), generator=generator) * 2 - 1 for node in graph.graph.nodes}

    def dither(node: Node, args: Any) -> Any:
        if operator_name(node).startswith("hardswish"):
            operands[node] = args[0].clone()
        # Every implementation converts the model's own inputs alike.
        if not is_quantize(node) or (source := node.all_input_nodes[0]).op != "call_function":
            return args
        value, scale, *rest = args
        if seed % 2:
            codes = (value / scale).nan_to_num(0, 0, 0).round().long() % _CODES
            noise = torch.rand(_CODES, generator=generator)[codes]
        else:
            noise = torch.rand(value.shape, generator=generator)
        noise = (noise - 0.5) * 0.999 * scale
        noise += signs[node] * _of_a_rounded_constant(source, operands.get(source), scale)
        return (value + noise.to(value.dtype), scale, *rest)

    return walk(graph, before=dither)


def _of_a_rounded_constant(node: Node, operand: Any, scale: float) -> Any:
    """The most that it errs by once lowered, since the 3 in (x + 3) / 6 becomes a whole code."""
    if operator_name(node).startswith("hardsigmoid"):
        return scale / 2
    source = node.all_input_nodes[0] if operand is not None else node
    is_coded = operand is not None and operator_name(source) == "dequantize_per_tensor"
    return operand * source.args[1] / 6 if is_coded else 0

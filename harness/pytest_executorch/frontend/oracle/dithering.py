"""A quantized model with other rounding, which shows how far rounding can move its outputs."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from ..graph.provenance import is_quantize
from ..graph.walk import walk

DITHERED_RUNS = 8


def dithered(graph: GraphModule, seed: int) -> torch.nn.Module:
    """Each rounding falls up or down at random, by its nearness."""
    generator = torch.Generator().manual_seed(seed)

    def dither(node: Node, args: Any) -> Any:
        # Every implementation converts the model's own inputs alike.
        if not is_quantize(node) or node.all_input_nodes[0].op != "call_function":
            return args
        value, scale, *rest = args
        noise = (torch.rand(value.shape, generator=generator) - 0.5) * 0.999 * scale
        return (value + noise.to(value.dtype), scale, *rest)

    return walk(graph, before=dither)

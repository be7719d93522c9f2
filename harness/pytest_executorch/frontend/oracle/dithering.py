"""A quantized model with other rounding, which shows how far rounding can move its outputs."""

from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

from ..graph.provenance import is_quantize

DITHERED_RUNS = 8


class Dithered(torch.nn.Module):
    """A quantized model in which each rounding falls up or down at random, by its nearness."""

    def __init__(self, graph: GraphModule, seed: int) -> None:
        super().__init__()
        self.graph = graph
        self._generator = torch.Generator().manual_seed(seed)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        generator = self._generator

        class Dithering(Interpreter):
            def fetch_args_kwargs_from_env(self, node: Node) -> Any:
                positional, keywords = super().fetch_args_kwargs_from_env(node)
                # Every implementation converts the model's own inputs alike.
                if is_quantize(node) and node.all_input_nodes[0].op == "call_function":
                    value, scale, *rest = positional
                    noise = (torch.rand(value.shape, generator=generator) - 0.5) * 0.999 * scale
                    positional = (value + noise.to(value.dtype), scale, *rest)
                return positional, keywords

        return Dithering(self.graph).run(*tree_leaves((args, kwargs)), enable_io_processing=False)

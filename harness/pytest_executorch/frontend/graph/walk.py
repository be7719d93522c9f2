"""The one interpreter of fx graphs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

Hook = Callable[[Node, Any], Any]


def walk(
    graph: GraphModule, before: Hook | None = None, after: Hook | None = None
) -> torch.nn.Module:
    """A module that is called as the graph is, and runs it node by node.

    `before` gets each node with its positional arguments, and `after` each with its result.
    The walk carries on with whatever they return.
    """

    class Walking(Interpreter):
        def fetch_args_kwargs_from_env(self, node: Node) -> Any:
            args, kwargs = super().fetch_args_kwargs_from_env(node)
            return before(node, args) if before else args, kwargs

        def run_node(self, node: Node) -> Any:
            value = super().run_node(node)
            return after(node, value) if after else value

    def forward(*args: Any, **kwargs: Any) -> Any:
        return Walking(graph).run(*tree_leaves((args, kwargs)), enable_io_processing=False)

    module = torch.nn.ModuleList([graph])  # So that the graph's state can be found and restored.
    module.forward = forward
    return module

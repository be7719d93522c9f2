"""Refuses, before the costly phases, a model that no check could pass."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...config.target import Target
from ...errors import BuildError, ConfigError
from ...pte.values import Sample, Samples
from ..graph.dataflow import live_nodes, operator_name, varying_nodes, weighted_layers
from ..graph.fingerprint import fingerprint
from ..graph.provenance import node_origin
from ..graph.tensors import to_sample
from ..inputs.randomness import seeded
from ..model.exported import ExportedModel
from ..options import CompileOptions
from .flows import CortexMFlow, EthosUFlow, Flow, PortableFlow

# A smaller model compiles quickly, and the builder then gives exact figures.
_COSTLY_BYTES = 16 << 20
_SWITCHES = ("train", "training", "dropout", "dropout_p")
_SEEDS = 4


def refuse_random(model: ExportedModel) -> None:
    draws = [node for node in _all_nodes(model.exported) if _draws(node)]
    if draws and _varies(model):
        name, origin = operator_name(draws[0]), node_origin(draws[0])
        hint = "Give it the random numbers as an input."
        if "dropout" in name or "attention" in name:
            hint = "Let dropout follow self.training, and export in eval mode."
        raise _random(f"aten::{name}" + (f" from {origin}" if origin else ""), hint)


def float_outputs_unless_random(model: ExportedModel, samples: Iterable[Sample]) -> Samples:
    """Export turns what Python and NumPy draw into constants, so the graph does not show it."""
    before = _generator_states()
    outputs = model.float_outputs(samples)
    if _generator_states() != before and _varies(model):
        raise _random("its Python code", "Give it the random numbers as an input.")
    return outputs


def refuse_oversized(
    model: ExportedModel, target: Target, flow: Flow, options: CompileOptions
) -> None:
    """By lower bounds, so that nothing is refused that might fit."""
    if target.layout is None or target.native or target.firmware:
        return
    pool = max(target.memory[name].size for name in target.layout.pools)
    graph = model.exported.graph
    # A pass or a flow of the user's own may make the inputs and outputs int8.
    is_stock = type(flow) in (CortexMFlow, PortableFlow, EthosUFlow) and not options.backend_config
    is_stock &= not options.int8_io
    varying = varying_nodes(model.exported)
    edges = {
        "its inputs": [node for node in graph.find_nodes(op="placeholder") if node in varying],
        "its outputs": [node for node in graph.output_node().all_input_nodes if node in varying],
    }
    needs = [(what, _bytes(nodes, is_stock), pool) for what, nodes in edges.items()]
    if type(flow) in (CortexMFlow, PortableFlow):  # A delegate may tile and compress.
        is_float = type(flow) is PortableFlow
        layers = [(node, weight) for node, weight in weighted_layers(graph) if node in varying]
        for node, _ in layers:
            origin = node_origin(node) or node.name
            needs.append((f"the result of {origin}", _bytes([node], is_float), pool))
        weights = {weight for _, weight in layers if weight.op == "placeholder"} - varying
        region = max(region.size for region in target.memory.values())
        needs.append(("its weights", _bytes(list(weights), is_float), region))
    for what, size, room in needs:
        if size > max(room, _COSTLY_BYTES):
            raise BuildError(
                f"the model does not fit {target.name}: it needs {size:,} bytes or more for "
                f"{what} alone, and {room:,} are available in the largest region."
            )


def _bytes(nodes: list[Node], keeps_dtype: bool) -> int:
    """A dynamic size counts as 1."""
    total = 0
    for value in tree_leaves([node.meta.get("val") for node in nodes]):
        if isinstance(value, torch.Tensor):
            elements = torch.Size(size for size in value.shape if isinstance(size, int)).numel()
            total += elements * (value.element_size() if keeps_dtype else 1)
    return total


def _all_nodes(exported: ExportedProgram) -> Iterator[Node]:
    for module in exported.graph_module.modules():
        if isinstance(module, GraphModule):
            yield from live_nodes(module.graph)


def _draws(node: Node) -> bool:
    target: Any = node.target
    if torch.Tag.nondeterministic_seeded not in getattr(target, "tags", ()):
        return False
    schema = target._schema.arguments
    arguments = {one.name: one.default_value for one in schema}
    arguments |= dict(zip((one.name for one in schema), node.args, strict=False)) | node.kwargs
    return all(arguments.get(name) != 0 for name in _SWITCHES)


def _varies(model: ExportedModel) -> bool:
    results = set()
    for seed in range(_SEEDS):
        with seeded(seed):
            results.add(repr(fingerprint(model.float_outputs([to_sample(model.example)]))))
    return len(results) > 1


def _generator_states() -> object:
    return random.getstate(), fingerprint(np.random.get_state())


def _random(source: str, hint: str) -> ConfigError:
    return ConfigError(
        f"the model is random, so no two runs of it can be compared: {source} draws random "
        f"numbers. {hint}"
    )

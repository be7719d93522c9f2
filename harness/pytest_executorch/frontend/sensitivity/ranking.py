"""Runs a calibrated graph once for each module, with only that module's roundings on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...errors import ConfigError
from ...progress import announce
from ...pte.values import Sample, Samples
from ...verify.compare import column, sqnr_db
from ...verify.sensitivity import Cause, Sensitivity
from ..compiler.quantization import Quantization
from ..graph import dataflow
from ..graph.provenance import node_origin
from ..model.exported import ExportedModel
from .rounding import Rounding

MOST_SAMPLES = 256  # Of each kind of data.

_ORDINARY: tuple[float, Cause, str] = (1, "rounding", "ordinary rounding")


@dataclass
class _Owner:
    roundings: list[Rounding] = field(default_factory=list)
    span: dict[str, None] = field(default_factory=dict)  # In order.


def rank_modules(quantization: Quantization, *data: Iterable[Sample]) -> list[Sensitivity]:
    """Worst first. Each module gets the lowest figure that any of the data give."""
    model = quantization.model
    if model.is_converted:
        raise ConfigError("sensitivity needs the float model, and this one is converted")
    with model.phase("quantize"):
        if (graph := quantization.calibrated()) is None:
            raise ConfigError(f"the {quantization.flow.name} flow quantizes nothing")
        with quantization.finding_scales():
            owners = _switchable(graph)
    rows: dict[str, Sensitivity] = {}
    groups = [group for one in data if (group := list(islice(one, MOST_SAMPLES)))]
    done, runs = 0, len(groups) * len(owners)
    with (
        announce(lambda: f"quantizing one module at a time: {done} of {runs}"),
        model.phase("quantize"),
    ):
        for samples in groups:
            for row in _measured(model, graph, owners, samples):
                rows[row.module] = min(rows.get(row.module, row), row, key=lambda one: one.sqnr_db)
                done += 1
    return sorted(rows.values(), key=lambda row: row.sqnr_db)


def _measured(
    model: ExportedModel, graph: GraphModule, owners: dict[str, _Owner], samples: Samples
) -> Iterator[Sensitivity]:
    def outputs() -> Samples:
        return model.run(graph, model.stream(samples, graph) if model.feedback else samples)

    every = [rounding for owner in owners.values() for rounding in owner.roundings]
    for rounding in every:
        rounding.watch()
    floats = outputs()
    for name, owner in owners.items():
        for rounding in every:
            rounding.is_watching, rounding.is_on = False, rounding in owner.roundings
        got = outputs()
        ratios = (sqnr_db(column(floats, at), column(got, at)) for at in range(len(floats[0])))
        lowest = min((one for one in ratios if one is not None), default=math.inf)
        findings = [found for one in owner.roundings for found in one.usage.findings()]
        _, cause, reason = max(findings, default=_ORDINARY)
        yield Sensitivity(name, lowest, reason, cause, tuple(owner.span))
    for rounding in every:
        rounding.is_on = False


def _switchable(graph: GraphModule) -> dict[str, _Owner]:
    """Puts a Rounding in the place of each observer."""
    nodes = [node for node in graph.graph.nodes if node.op == "call_module"]
    observers = {node: graph.get_submodule(str(node.target)) for node in nodes}
    scales = {one: one.calculate_qparams() for one in set[Any](observers.values())}
    owners = dict[str, _Owner]()
    _return_scores(graph)
    for node, observer in observers.items():
        name, noun, span = _ownership(node, observers)
        rounding = Rounding(observer, scales[observer], noun)
        node.target = f"rounding_{node.name}"
        graph.add_module(node.target, rounding)
        if name is not None:
            owner = owners.setdefault(name, _Owner())
            owner.roundings.append(rounding)
            owner.span |= dict.fromkeys(span)
    graph.recompile()
    return owners


def _ownership(node: Node, observers: dict[Node, Any]) -> tuple[str | None, str, Sequence[str]]:
    """Whose rounding it is, if it rounds at all, what it rounds, and where that is used."""
    source, reader = node.all_input_nodes[0], _module(next(iter(node.users)))
    if source.op == "placeholder":
        return f"input {node.graph.find_nodes(op='placeholder').index(source)}", "values", ()
    annotation = source.meta.get("quantization_annotation")
    if source.op == "get_attr" or not (annotation and annotation.output_qspec):
        return reader, "weights" if source.op == "get_attr" else "input", (reader,)
    if _only_moves(source, observers):
        return None, "", ()
    joined = [source]  # A layer, and the activation that its kernel applies.
    while (earlier := joined[0].all_input_nodes[0]).op == "call_function" and len(joined) < 3:
        joined.insert(0, earlier)

    def onwards(one: Node) -> Iterable[Node]:
        return one.users if one in observers or _only_moves(one, observers) else ()

    later = sorted(dataflow.reachable([node], onwards))
    span = [_module(one) for one in (*joined, *later) if one.op == "call_function"]
    return span[0], "result", span


def _only_moves(node: Node, observers: dict[Node, Any]) -> bool:
    """Its result has its input's scale, and no new values."""
    operand, user = (next(iter(side), None) for side in (node.all_input_nodes, node.users))
    if operand not in observers or user not in observers:
        return False
    return observers[operand] is observers[user] and "avg_pool" not in dataflow.operator_name(node)


def _module(node: Node) -> str:
    origin = node_origin(node)
    return (origin and origin.module) or ""


def _return_scores(graph: GraphModule) -> None:
    """In the place of a class, the graph returns the scores that decide it."""
    output, by_name = graph.graph.output_node(), {node.name: node for node in graph.graph.nodes}
    for position, node in enumerate(tree_leaves(output.args)):
        if isinstance(node, Node) and not dataflow.is_float(node) and node.op == "call_function":
            for name in dataflow.deciding_nodes(graph.graph, position)[:1]:
                output.replace_input_with(node, by_name[name].all_input_nodes[0])

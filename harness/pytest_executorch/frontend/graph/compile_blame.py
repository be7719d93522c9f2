"""Finds the part of the user's model that a failed compilation was working on."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from ...errors import causes_of
from ...fault import Fault, Origin, Site
from ...firmware.executorch.wheel import is_foreign
from .dataflow import reachable, read_by, varying_nodes, weighted_layers
from .provenance import is_own_file, node_origin, origins_by_root, root_name

_FOLD = (
    "The weight is computed in the graph, and the int8 kernels need a constant. Fold it first: "
    "before_quantize=[constant_fold], from torchao.quantization.pt2e.constant_fold."
)
_CONTIGUOUS = (
    "explicit_layout=True takes contiguous inputs: "
    "pass x.clone(memory_format=torch.contiguous_format), or leave the option out."
)
_DEFINE = "Define the operator's out variant beside it. It needs no Python body:"
_BRANCHES = 'The int8 passes do not follow control flow: use flow="portable".'


def blame_model(
    fault: Fault, error: BaseException, model: object, exported: ExportedProgram | None
) -> Fault:
    """The fault, with the user's module and line if they can be told."""

    def at(fault: Fault, origin: Origin | None, relation: str = "from") -> Fault:
        sites = (*fault.sites, Site(origin=origin))
        return replace(fault, sites=sites).with_hints(f"  {relation} {origin}" if origin else None)

    if exported and (undefined := list(_missing_out_variants(error, exported))):
        for node, definition in undefined:
            fault = at(fault, node_origin(node)).with_hints(_DEFINE, definition)
        return fault
    frames = [
        frame for link in causes_of(error) for frame in traceback.walk_tb(link.__traceback__)
    ][::-1]
    locations = origins_by_root(exported.graph) if exported else {}
    nodes = list(_nodes(frames))
    # A node that a pass has inserted has no origin, but what it feeds has.
    neighbours = [other for node in nodes for other in (*node.users, *node.all_input_nodes)]
    for node in (*nodes, *neighbours):
        if origin := _origin(node, locations):
            fault = at(fault, origin, "from" if node in nodes else "next to")
            if exported and fault.facts["step"] == "lower":
                return fault.with_hints(*_hints(error, exported, root_name(node)))
            return fault
    return at(fault, _running_module(frames, model))


def _missing_out_variants(
    error: BaseException, exported: ExportedProgram
) -> Iterator[tuple[Node, str]]:
    """A .pte calls the form that writes to given tensors, which custom_op does not define."""
    _, _, listed = str(causes_of(error)[-1]).partition("Missing out variants:")
    calls = {
        n.target: n for n in exported.graph.nodes if isinstance(n.target, torch._ops.OpOverload)
    }
    for operator, node in calls.items():
        schema = operator._schema
        if f"'{schema.name}'" not in listed or not is_foreign(schema.name) or not schema.returns:
            continue
        given = str(schema).partition("(")[2].rpartition(") -> ")[0]
        kinds = [f"Tensor({chr(ord('a') + at)}!)" for at in range(len(schema.returns))]
        outs = [f"{kind} out{at or ''}" for at, kind in enumerate(kinds)]
        arguments = ", ".join(filter(None, [given, "" if "*" in given else "*", *outs]))
        returns = f"({', '.join(kinds)})" if kinds[1:] else kinds[0]
        name = f"{schema.name}.{f'{schema.overload_name}_out'.lstrip('_')}"
        yield node, f'  torch.library.define("{name}", "({arguments}) -> {returns}")'


def _origin(node: Node, locations: dict[str, Origin]) -> Origin | None:
    own, first = node_origin(node), locations.get(root_name(node))
    # A branch's nodes may share their names with the main graph's, but not their lines.
    return first if first and (own is None or own.source in (None, first.source)) else own


def _nodes(frames: list[tuple[FrameType, int]]) -> Iterator[Node]:
    """Innermost first. Passes and interpreters call the node that they are at `node` or `n`."""
    for frame, line in frames:
        variables = frame.f_locals
        owner = variables.get("self")
        if isinstance(owner, GraphModule) and frame.f_code.co_name == "forward":
            # Generated code assigns each node's result to a variable of its name.
            source = "".join(owner.code.splitlines()[line - 1 : line])
            assigned = re.match(r"\s*(\w+) = ", source)
            yield from (n for n in owner.graph.nodes if assigned and n.name == assigned[1])
        # A helper's `node` may be an operand of the node that its caller is at.
        elif not frame.f_code.co_filename.endswith("utils.py"):
            candidates = (variables.get(name) for name in ("node", "n"))
            yield from (n for n in candidates if isinstance(n, Node) and n.op == "call_function")


def _running_module(frames: list[tuple[FrameType, int]], model: object) -> Origin | None:
    """For an error in the model's own Python code, where there is no node yet."""
    if not isinstance(model, torch.nn.Module):
        return None
    paths = {id(module): path for path, module in model.named_modules()}
    owners = [(frame.f_locals.get("self"), at) for at, (frame, _) in enumerate(frames)]
    inside = [(owner, at) for owner, at in owners if id(owner) in paths]
    if not inside:
        return None
    module, outermost = inside[0][0], inside[-1][1]
    kind, path = type(module).__name__, paths[id(module)]
    lines = [
        (Path(frame.f_code.co_filename).name, line)
        for frame, line in frames[: outermost + 1]
        if is_own_file(frame.f_code.co_filename)
    ]
    return Origin(path, kind, *lines[0] if lines else ())


def _hints(error: BaseException, exported: ExportedProgram, root: str) -> Iterator[str]:
    varying = varying_nodes(exported)
    for node, weight in weighted_layers(exported.graph):
        if weight.op != "call_function" or weight in varying:
            continue
        if root in map(root_name, [node, *reachable([weight], read_by)]):
            yield _FOLD
            break
    if "NHWC-eligible" in str(causes_of(error)[-1]) and _has_channels_last_input(exported):
        yield _CONTIGUOUS
    for node in exported.graph.nodes:
        is_control_flow = isinstance(node.target, torch._ops.HigherOrderOperator)
        if (
            is_control_flow
            and root_name(node) == root
            and "torch.int8" in str(causes_of(error)[-1])
        ):
            yield _BRANCHES


def _has_channels_last_input(exported: ExportedProgram) -> bool:
    inputs = varying_nodes(exported).intersection(exported.graph.find_nodes(op="placeholder"))
    values = (node.meta.get("val") for node in inputs)
    # By the stride, since with one channel torch calls a tensor contiguous in both layouts.
    return any(isinstance(v, torch.Tensor) and v.dim() == 4 and v.stride(1) == 1 for v in values)

"""What depends on what in a graph: its state, its weights and the scores behind its answers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from .tensors import copied
from .walk import walk

_WEIGHTED = ("linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d")


def operator_of(node: Node) -> str:
    """As in "aten::conv2d"."""
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else node.target)


def operator_name(node: Node) -> str:
    """As in "conv2d". Empty for anything but an operator."""
    return operator_of(node).partition("::")[2] if hasattr(node.target, "_schema") else ""


def is_float(node: object) -> bool:
    if isinstance(node, Node) and node.op == "call_module":  # An observer.
        return is_float(node.args[0])
    value = node.meta.get("val") if isinstance(node, Node) else None
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def read_by(node: Node) -> list[Node]:
    """The nodes whose elements it reads, and not only their shape."""
    name, inputs = operator_name(node), node.all_input_nodes
    if name in ("copy_", "fill_", "zero_") or name.endswith("_like"):
        return inputs[1:]
    if name.startswith(("new_", "sym_")):
        return inputs[1:]
    return inputs[:1] if name.endswith("_as") else inputs


def reachable(start: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set[Node](), list(start)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += following(node)
    return found


def live_nodes(graph: Graph) -> list[Node]:
    """Those that an output, or something that is written in place, depends on."""
    live = reachable([graph.output_node(), *filter(_writes, graph.nodes)], read_by)
    return [node for node in graph.nodes if node in live]


def weighted_layers(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """Each convolution and linear layer, with its weight."""
    for node in live_nodes(graph):
        if operator_name(node) in _WEIGHTED and len(node.all_input_nodes) > 1:
            yield node, node.all_input_nodes[1]


def varying_nodes(exported: ExportedProgram) -> set[Node]:
    """Those that depend on the model's inputs."""
    names = exported.graph_signature.user_inputs
    inputs = [node for node in exported.graph.find_nodes(op="placeholder") if node.name in names]
    return reachable(inputs, lambda node: node.users)


def state_readers(graph: Graph) -> dict[str, set[str]]:
    """For each buffer that the graph writes to, the names of the nodes that depend on it."""
    written = {_buffer_behind(node) for node in graph.nodes if _writes(node)}
    live = set(live_nodes(graph)) if written - {None} else set()

    def readers(node: Node) -> list[Node]:
        return [user for user in node.users if user in live and node in read_by(user)]

    found: dict[str, set[str]] = {}
    for node in graph.find_nodes(op="get_attr"):
        if node.target in written:
            # Without the nodes that only lead to the place of a write, or update it in place.
            later = (one for one in reachable([node], readers) if not _buffer_behind(one))
            found.setdefault(node.target, set()).update(one.name for one in later)
    return found


def written_inputs(exported: ExportedProgram) -> dict[int, bool]:
    """By position, the inputs that it writes to, and whether it uses the result of each write."""
    signature, found = exported.graph_signature, dict[int, bool]()
    names = [spec.arg.name for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]
    for node in filter(_writes, exported.graph.nodes):
        if (source := _aliased(node)).op == "placeholder" and source.name in names:
            position = names.index(source.name)
            found[position] = found.get(position, True) and bool(node.users)
    return found | {names.index(name): False for name in signature.user_inputs_to_mutate.values()}


def frozen_state(before: dict[str, set[str]], quantized: Graph) -> list[str]:
    """The buffers whose readers, as `state_readers` found them, no longer see what is written."""
    after, kept = state_readers(quantized), {node.name for node in quantized.nodes}
    # Quantization may rename a buffer that it keeps.
    kept -= {reader for name in after.keys() - before.keys() for reader in after[name]}
    return [name for name, readers in before.items() if (readers & kept) - after.get(name, set())]


def deciding_nodes(graph: Graph, position: int) -> list[str]:
    """The nodes that turn floats into an integer or bool output, such as an argmax."""
    output = tree_leaves(graph.output_node().args)[position]
    discrete = reachable([output], lambda node: (n for n in read_by(node) if not is_float(n)))
    return [n.name for n in graph.nodes if n in discrete and any(map(is_float, read_by(n)))]


def float_operands(graph: GraphModule, names: list[str]) -> torch.nn.Module:
    """Runs a graph, and returns the float tensors that the named nodes were given."""
    operands: list[torch.Tensor] = []

    def keep(node: Node, args: Any) -> Any:
        given = tree_leaves(args) if node.name in names else ()
        operands.extend(
            copied(one) for one in given if torch.is_tensor(one) and one.is_floating_point()
        )
        if node.op != "output":
            return args
        found, operands[:] = operands[:], []
        return (found,)

    return walk(graph, before=keep)


def is_written(node: Node) -> bool:
    """In a functional graph, where only the last operators write, and to no view."""
    return any(_writes(user) and user.args[0] is node for user in node.users)


def _writes(node: Node) -> bool:
    return bool(operator_name(node) and node.target._schema.is_mutable)  # type: ignore[union-attr]


def _buffer_behind(node: Node) -> str | None:
    source = _aliased(node)
    return str(source.target) if source.op == "get_attr" else None


def _aliased(node: Any) -> Any:
    """The node whose tensor this one's result is, or is a view of."""
    while operator_name(node) and node.all_input_nodes:
        if not any(result.alias_info for result in node.target._schema.returns):
            break
        node = node.kwargs.get("out") or node.all_input_nodes[0]
    return node

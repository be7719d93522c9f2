"""The passes of `adapt=True`, in order, and the choice of the program's layouts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from ...pte.program import Rewrite
from ..graph.dataflow import is_written
from . import normalizing, recurrent, resizing, scaling, tidying, windows
from .editor import Editor, shape_of
from .layout import Arrangement, Order, channels_last, plain
from .placing import Placing
from .tables import make_tables

PASSES = (
    *(*recurrent.PASSES, *normalizing.PASSES, *tidying.PASSES, *resizing.PASSES),
    *(windows.named_padding, scaling.batch_norms),
    *[scaling.scalings] * 2,  # Once those next to a layer are gone, others may be next to it.
    *windows.PASSES,
)


@dataclass(frozen=True)
class Adapted:
    graph: GraphModule
    input_orders: Mapping[int, Order]  # By position.
    rewrites: Sequence[Rewrite]


def adapt(
    exported: ExportedProgram, kept: Collection[str], feedback: Mapping[int, int], is_int8: bool
) -> Adapted:
    """Unless it is for the int8 kernels, the inputs only become contiguous."""
    edit = Editor(exported.run_decompositions({}).module(check_guards=False), kept)
    tidying.drop_copies(edit)
    edit.fold_constants()
    inputs = _tensor_inputs(edit)
    given = {at: _given_order(node) for at, node in inputs.items()}
    orders = {at: plain(len(order)) for at, order in given.items()}
    if is_int8:
        for step in PASSES:
            edit.apply(step)
        make_tables(edit)
        edit.fold_constants()
        edit, orders = _with_fewest_moves(edit, given, feedback)
    edit.fold_constants()
    changed = [
        Rewrite("", f"input {at} has the dim order {order}")
        for at, order in orders.items()
        if Arrangement.of(shape := shape_of(inputs[at]), order) != Arrangement.of(shape, given[at])
    ]
    return Adapted(edit.finished(), orders, [*changed, *edit.rewrites])


def _tensor_inputs(edit: Editor) -> dict[int, Node]:
    nodes = enumerate(edit.graph.find_nodes(op="placeholder"))
    return {at: node for at, node in nodes if torch.is_tensor(node.meta.get("val"))}


def _given_order(node: Node) -> Order:
    value = node.meta["val"]
    return tuple(sorted(range(value.dim()), key=lambda dim: -value.stride(dim)))


def _with_fewest_moves(
    edit: Editor, given: Mapping[int, Order], feedback: Mapping[int, int]
) -> tuple[Editor, dict[int, Order]]:
    """Each input is contiguous or channels-last, and stays as it was given if that is as good."""
    choices = {}
    for at, node in _tensor_inputs(edit).items():
        shape = shape_of(node)
        usual = [plain(len(shape)), channels_last(len(shape))][: 1 if is_written(node) else 2]
        usual.sort(key=lambda one: Arrangement.of(shape, one) != Arrangement.of(shape, given[at]))
        choices[at] = usual[: len({Arrangement.of(shape, one) for one in usual})]
    orders = {at: usual[0] for at, usual in choices.items()}
    best, moved = _placed(edit, orders, feedback)
    for at, usual in choices.items():
        for order in usual[1:] if moved else ():
            other, also_moved = _placed(edit, orders | {at: order}, feedback)
            if also_moved < moved:
                best, moved, orders = other, also_moved, orders | {at: order}
    return best, orders


def _placed(
    edit: Editor, orders: Mapping[int, Order], feedback: Mapping[int, int]
) -> tuple[Editor, int]:
    """A copy with these input layouts, and how many elements its transposes copy."""
    edit = edit.branch()
    placing = Placing(edit, {node: orders[at] for at, node in _tensor_inputs(edit).items()})
    for node in [one for one in edit.graph.nodes if one.op == "call_function"]:
        placing.place(node)
    output, memory = edit.graph.output_node(), placing.memory
    returned = list[Any](output.args[0])  # type: ignore[arg-type]
    for at, node in enumerate(returned):
        if node not in memory.placed:
            continue
        shape, layout = shape_of(node), memory.of(node).layout
        is_last = (
            layout == Arrangement.of(shape, channels_last(len(shape))) != Arrangement.of(shape)
        )
        order = channels_last(len(shape)) if is_last else plain(len(shape))
        order = orders[feedback[at]] if at in feedback else order  # So firmware can copy it back.
        with edit.at(node), edit.graph.inserting_before(output):
            returned[at] = memory.as_tensor(node, order)
        if Arrangement.of(shape, order) != Arrangement.of(shape, _given_order(node)):
            edit.rewrites.append(Rewrite("", f"output {at} has the dim order {order}"))
    output.args = (tuple(returned),)
    return edit, memory.moved

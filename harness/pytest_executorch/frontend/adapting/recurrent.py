"""Spells out recurrent layers, step by step, in operators that have int8 kernels.

Gates that share an activation share a linear layer. The others get one each, for a scale of
their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from ..graph.dataflow import operator_name
from .editor import Editor, Replacement, arguments, aten, constant_of, rewrites, shape_of

MOST_STEPS = 128  # Of all layers and directions. Each takes the compiler about a second.

_Linear = Callable[[int], Node]  # Gives a group of gates, from one operand.
_Step = Callable[[Editor, _Linear, _Linear, Sequence[Node]], list[Node]]


def _gru(edit: Editor, given: _Linear, held: _Linear, state: Sequence[Node]) -> list[Node]:
    reset, keep = _gates(edit, given(0), held(0), aten.sigmoid.default, 2)
    (new,) = _gates(edit, given(1), edit.call(aten.mul.Tensor, reset, held(1)), aten.tanh.default)
    kept = edit.call(aten.mul.Tensor, keep, edit.call(aten.sub.Tensor, state[0], new))
    return [edit.call(aten.add.Tensor, new, kept)]


def _lstm(edit: Editor, given: _Linear, held: _Linear, state: Sequence[Node]) -> list[Node]:
    admit, keep, show = _gates(edit, given(0), held(0), aten.sigmoid.default, 3)
    (new,) = _gates(edit, given(1), held(1), aten.tanh.default)
    terms = (edit.call(aten.mul.Tensor, *pair) for pair in ((keep, state[1]), (admit, new)))
    cell = edit.call(aten.add.Tensor, *terms)
    return [edit.call(aten.mul.Tensor, show, edit.call(aten.tanh.default, cell)), cell]


def _rnn(
    activation: Any, edit: Editor, given: _Linear, held: _Linear, state: Sequence[Node]
) -> list[Node]:
    return _gates(edit, given(0), held(0), activation)


def _gates(edit: Editor, one: Node, other: Node, activation: Any, count: int = 1) -> list[Node]:
    gates = edit.call(activation, edit.call(aten.add.Tensor, one, other))
    size = shape_of(gates)[-1] // count
    return [edit.slice(gates, -1, at * size, (at + 1) * size) for at in range(count)]


@dataclass(frozen=True)
class _Cell:
    step: _Step
    groups: Sequence[Sequence[int]]  # Of the gates, numbered as torch stacks their weights.

    def linear(self, edit: Editor, weight: Tensor, bias: Tensor | None) -> Callable[..., Any]:
        """A function of an operand and a group's number. All steps share its constants."""
        gates = torch.arange(len(weight)).chunk(sum(map(len, self.groups)))
        rows = [torch.cat([gates[at] for at in group]) for group in self.groups]
        parts = [(weight[one], None if bias is None else bias[one]) for one in rows]
        return lambda x, group: edit.call(aten.linear.default, x, *parts[group])


_CELLS = {
    "gru": _Cell(_gru, [(0, 1), (2,)]),
    "lstm": _Cell(_lstm, [(0, 1, 3), (2,)]),
    "rnn_tanh": _Cell(partial(_rnn, aten.tanh.default), [(0,)]),
    "rnn_relu": _Cell(partial(_rnn, aten.relu.default), [(0,)]),
}


def _constants(nodes: Sequence[Node | None]) -> list[Any] | None:
    values = [constant_of(one) for one in nodes]
    is_known = all(
        value is not None or one is None for value, one in zip(values, nodes, strict=True)
    )
    return values if is_known else None


@rewrites(*(f"{name}_cell" for name in _CELLS))
def cells(edit: Editor, node: Node) -> Replacement:
    given, cell = arguments(node), _CELLS[operator_name(node).removesuffix("_cell")]
    if (values := _constants([given.w_ih, given.w_hh, given.b_ih, given.b_hh])) is None:
        return None
    edit.note("its gates became linear layers and tables")
    state = [given.hx] if isinstance(given.hx, Node) else given.hx
    of_input, of_state = (cell.linear(edit, *values[at::2]) for at in (0, 1))
    made = cell.step(edit, partial(of_input, given.x), partial(of_state, state[0]), state)
    return made if made[1:] else made[0]


@rewrites(*_CELLS)
def sequences(edit: Editor, node: Node) -> Replacement:
    given, cell = arguments(node), _CELLS[operator_name(node)]
    if not hasattr(given, "batch_first") or (values := _constants(given.params)) is None:
        return None
    states = [given.hx] if isinstance(given.hx, Node) else given.hx
    directions, each = 1 + given.bidirectional, 4 if given.has_biases else 2
    runs, steps = given.num_layers * directions, shape_of(given.x)[given.batch_first]
    if len(values) != runs * each or runs * steps > MOST_STEPS:  # More values are projections.
        return None
    edit.note(f"its {steps} steps were unrolled into linear layers and tables")
    x, last_states = edit.move(given.x, int(given.batch_first), 0), []
    for layer in range(given.num_layers):
        outputs = []
        for run in range(layer * directions, (layer + 1) * directions):
            weights = [*values[run * each :][:each], None, None][:4]
            first = [edit.slice(one, 0, run, run + 1) for one in states]
            history = _unrolled(edit, cell, weights, x, first, is_backwards=run % directions == 1)
            last_states.append(history[-1])
            ordered = history[:: -1 if run % directions else 1]
            outputs.append(edit.call(aten.cat.default, [state[0] for state in ordered], 0))
        x = edit.call(aten.cat.default, outputs, -1)
    ends = (edit.call(aten.cat.default, [*kind], 0) for kind in zip(*last_states, strict=True))
    return [edit.move(x, 0, int(given.batch_first)), *ends]


def _unrolled(
    edit: Editor, cell: _Cell, weights: list[Any], x: Node, state: list[Node], is_backwards: bool
) -> list[list[Node]]:
    """The state after each step. The inputs of all steps go through their layers at once."""
    of_input, of_state = (cell.linear(edit, *weights[at::2]) for at in (0, 1))
    given, history = [of_input(x, group) for group in range(len(cell.groups))], []
    for at in range(shape_of(x)[0])[:: -1 if is_backwards else 1]:
        now = [edit.slice(group, 0, at, at + 1) for group in given]
        state = cell.step(edit, now.__getitem__, partial(of_state, state[0]), state)
        history.append(state)
    return history


PASSES = (cells, sequences)

"""Runs a lowered graph so that each operator gets another run's values, and judges each alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter, Node

from ...pte.values import Array
from ...verify.compare import Comparison
from ...verify.lockstep import OperatorJudge
from ..graph.provenance import root_name
from ..graph.tensors import to_numpy, to_torch

# What a node's result should be. Any one of several will do, and with none it is not compared.
Counterparts = Callable[[Node], Sequence[Array]]


def operator_of(node: Node) -> str:
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else node.target)


class Disagreement(Exception):
    def __init__(self, node: Node, comparison: Comparison) -> None:
        self.node, self.comparison = node, comparison


@dataclass
class Coverage:
    judged: set[Node] = field(default_factory=set)
    unjudged: set[str] = field(default_factory=set)


class GuidedRun(Interpreter):
    """A result that agrees with its counterpart is replaced by it, so that no error is passed on.

    A node that has no counterpart is judged together with the next one that has.
    """

    def __init__(
        self,
        graph: GraphModule,
        counterparts: Counterparts,
        judge: OperatorJudge,
        coverage: Coverage,
    ) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self._counterparts = counterparts
        self._judge = judge
        self._coverage = coverage
        # By node: the model's operators whose own rounding its value still carries.
        self._rounded_by: dict[Node, set[str]] = {}
        # By node: an earlier result that had the right values in another order.
        self._suspects: dict[Node, Disagreement] = {}

    def run_node(self, node: Node) -> Any:
        value, sources = super().run_node(node), node.all_input_nodes
        rounded_by = set[str]().union(*(self._rounded_by.get(one, ()) for one in sources))
        suspect = next((self._suspects[one] for one in sources if one in self._suspects), None)
        if isinstance(value, torch.Tensor) and node.op == "call_function":
            actual = np.asarray(to_numpy(value))
            if (wanted := self._closest(node, actual)) is not None:
                comparison = self._judge.compare(wanted, actual, may_round=True)
                if comparison.passed and (bias := self._judge.bias(node, wanted, actual)):
                    raise Disagreement(node, bias)
                if comparison.passed:
                    self._coverage.judged.add(node)
                    return like(value, wanted)
                if rounded_by - {root_name(node)}:  # It may only have amplified that rounding.
                    self._coverage.unjudged.add(operator_of(node))
                    return like(value, wanted)
                suspect = suspect or Disagreement(node, comparison)
                if _computes_codes(node) or _is_output(node):
                    raise suspect
                wanted, actual = np.sort(wanted, axis=None), np.sort(actual, axis=None)
                if not self._judge.compare(wanted, actual, True).passed:
                    raise suspect
            if _computes_codes(node):
                rounded_by.add(root_name(node))
        self._rounded_by[node] = rounded_by
        if suspect:  # Another layout, which a later operator undoes, is no fault.
            self._suspects[node] = suspect
        return value

    def _closest(self, node: Node, actual: Array) -> Array | None:
        candidates = [
            laid_out
            for wanted in self._counterparts(node)
            if wanted.dtype == actual.dtype
            for laid_out in _layouts(wanted, actual.shape)
        ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        return min(
            candidates,
            key=lambda one: (self._judge.compare(one, actual, True).off, (one != actual).sum()),
        )


def _layouts(wanted: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Lowering may put the channels last, and may add or drop dimensions of one element."""
    for moved in (wanted, np.moveaxis(wanted, 1, -1)) if wanted.ndim > 2 else (wanted,):
        if moved.squeeze().shape == tuple(size for size in shape if size != 1):
            yield moved.reshape(shape)


def _computes_codes(node: Node) -> bool:
    return "::quantized_" in operator_of(node)


def _is_output(node: Node) -> bool:
    return any(user.op == "output" for user in node.users)


def like(value: torch.Tensor, content: Array) -> torch.Tensor:
    replacement = to_torch(np.array(content))
    assert isinstance(replacement, torch.Tensor)
    return torch.empty_like(value).copy_(replacement)

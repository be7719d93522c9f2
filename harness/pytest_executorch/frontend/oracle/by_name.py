"""Pairs each operator of a lowered graph with another run's value, so that it is judged alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from ...fault import Site
from ...pte.values import Array
from ...verify.lockstep import Lockstep
from ..graph.dataflow import operator_of
from ..graph.provenance import root_name
from ..graph.tensors import like, to_numpy
from .counterparts import Pairs


@dataclass
class ByName:
    """A hook for one walk. Each result is replaced by its counterpart, of which any one will do.

    A node that has none is judged together with the next one that has.
    """

    lockstep: Lockstep
    counterparts: Pairs
    site_of: Callable[[Node], Site]
    # By node: the model's operators whose own rounding its value still carries.
    _rounded_by: dict[Node, set[str]] = field(default_factory=dict)
    # By node: an earlier result that had the right values in another order.
    _suspects: dict[Node, tuple[Node, Array, Array]] = field(default_factory=dict)

    def __call__(self, node: Node, value: Any) -> Any:
        lockstep, sources = self.lockstep, node.all_input_nodes
        rounded_by = set[str]().union(*(self._rounded_by.get(one, ()) for one in sources))
        suspect = next((self._suspects[one] for one in sources if one in self._suspects), None)
        if isinstance(value, torch.Tensor) and node.op == "call_function" and not lockstep.fault:
            actual = np.asarray(to_numpy(value))
            if (wanted := self._closest(node, actual)) is not None:
                if lockstep.compare(wanted, actual).passed:
                    return like(value, self._show(node, wanted, actual))
                if rounded_by - {root_name(node)}:  # It may only have amplified that rounding.
                    lockstep.unjudged.add(operator_of(node))
                    return like(value, wanted)
                suspect = suspect or (node, wanted, actual.copy())
                is_reordered = lockstep.compare(np.sort(wanted, None), np.sort(actual, None)).passed
                if _computes_codes(node) or _is_output(node) or not is_reordered:
                    self._show(*suspect)
                    return like(value, wanted)
            if _computes_codes(node):
                rounded_by.add(root_name(node))
        self._rounded_by[node] = rounded_by
        if suspect:  # Another layout, which a later operator undoes, is no fault.
            self._suspects[node] = suspect
        return value

    def _show(self, node: Node, wanted: Array, actual: Array) -> Array:
        return self.lockstep.show(node, self.site_of(node), wanted, actual)

    def _closest(self, node: Node, actual: Array) -> Array | None:
        candidates = [
            laid_out
            for wanted in self.counterparts.get(node, ())
            if wanted.dtype == actual.dtype
            for laid_out in _layouts(wanted, actual.shape)
        ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        return min(
            candidates,
            key=lambda one: (self.lockstep.compare(one, actual).off, (one != actual).sum()),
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

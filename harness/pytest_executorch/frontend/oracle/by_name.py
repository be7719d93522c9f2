"""Pairs each operator of a lowered graph with another run's value, so that it is judged alone."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, cast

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
    leaning: Collection[Node] = ()
    _arguments: Any = ()  # Of the node that is running.
    # By node: the model's operators whose own rounding its value still carries.
    _rounded_by: dict[Node, set[str]] = field(default_factory=dict)
    # By node: an earlier result that had the right values in another order.
    _suspects: dict[Node, tuple[Node, Array, Array]] = field(default_factory=dict)

    def note_arguments(self, node: Node, args: Any) -> Any:
        self._arguments = args
        return args

    def __call__(self, node: Node, value: Any) -> Any:
        lockstep, sources = self.lockstep, node.all_input_nodes
        rounded_by = set[str]().union(*(self._rounded_by.get(one, ()) for one in sources))
        suspect = next((self._suspects[one] for one in sources if one in self._suspects), None)
        if isinstance(value, torch.Tensor) and node.op == "call_function" and not lockstep.fault:
            actual = np.asarray(to_numpy(value))
            if (wanted := self._closest(node, actual)) is not None:
                if self._pieces_explain(node, wanted):
                    lockstep.judged.add(node)
                    return like(value, wanted)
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
        return self.lockstep.show(
            node, self.site_of(node), wanted, actual, may_lean=node in self.leaning
        )

    def _pieces_explain(self, node: Node, wanted: Array) -> bool:
        """Whether the last piece of an operator is right, given a code's play in those before."""
        given = zip(node.args, self._arguments, strict=False)
        pieces = [at for at, (source, value) in enumerate(given) if self._is_piece(source, value)]
        if not pieces or not _computes_codes(node):
            return False
        results, operator = [], cast(Callable[..., Any], node.target)
        for shifts in product((-1, 1), repeat=len(pieces)):
            args = list(self._arguments)
            for at, shift in zip(pieces, shifts, strict=True):
                args[at] = (args[at].int() + shift).clamp(-128, 127).to(torch.int8)
            results.append(operator(*args, **node.kwargs).int().numpy())
        low, high = np.min(results, axis=0) - 1, np.max(results, axis=0) + 1
        return bool(((low <= wanted) & (wanted <= high)).all())

    def _is_piece(self, source: object, value: Any) -> bool:
        """It holds codes that the model never had, and that carry a rounding of their own."""
        if not isinstance(source, Node) or source in self.counterparts:
            return False
        is_bound = operator_of(source) in ("cortex_m::minimum", "cortex_m::maximum")
        return (is_bound or _computes_codes(source)) and value.dtype == torch.int8

    def _closest(self, node: Node, actual: Array) -> Array | None:
        candidates = [
            laid_out
            for wanted in self.counterparts.get(node, ())
            if wanted.dtype == actual.dtype
            for laid_out in _layouts(wanted, actual.shape, may_move=not _is_output(node))
        ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        return min(
            candidates,
            key=lambda one: (self.lockstep.compare(one, actual).off, (one != actual).sum()),
        )


def _layouts(wanted: Array, shape: tuple[int, ...], may_move: bool) -> Iterator[Array]:
    """Inside a graph, lowering may put the channels last, and add or drop sizes of one."""
    has_another = may_move and wanted.ndim > 2
    for moved in (wanted, np.moveaxis(wanted, 1, -1)) if has_another else (wanted,):
        if moved.squeeze().shape == tuple(size for size in shape if size != 1):
            yield moved.reshape(shape)


def _computes_codes(node: Node) -> bool:
    return "::quantized_" in operator_of(node)


def _is_output(node: Node) -> bool:
    return any(user.op == "output" for user in node.users)

"""A piece of a model: some of its operators, with the values and options that they need."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ...fault import Origin
from .values import Value

# Only an "operator" counts. The others come and go with the operators beside them.
Role = Literal["operator", "quantize", "dequantize", "item", "size"]
Call = Mapping[str, Value]  # By input name.


@dataclass(frozen=True)
class Ref:
    """An input, a constant or an operation's result."""

    name: str


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    target: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    role: Role = "operator"
    origin: Origin | None = None
    # What a quantizer has noted on a converted model's node, for its backend's passes to read.
    annotations: Mapping[str, Any] = field(default_factory=dict)

    @property
    def operands(self) -> list[str]:
        return names_in((self.args, self.kwargs))

    @property
    def operator(self) -> str:
        """As in "aten::cat"."""
        schema = getattr(self.target, "_schema", None)
        return str(schema.name if schema else self.target.__name__)

    @property
    def writes(self) -> bool:
        return bool(getattr(getattr(self.target, "_schema", None), "is_mutable", False))

    def with_operands(self, substitute: Callable[[Ref], Any]) -> "Operation":
        args, kwargs = tree_map_only(Ref, substitute, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)


@dataclass(frozen=True, eq=False)
class Branch:
    """The body of a condition or a loop. It is kept whole."""

    inputs: Sequence[str]
    operations: Sequence[Operation]
    result: Any
    graph: torch.fx.GraphModule


@dataclass(frozen=True)
class DynamicSize:
    name: str
    lowest: int
    highest: int | None


@dataclass(frozen=True, eq=False)
class Piece:
    operations: Sequence[Operation]
    outputs: Sequence[Any]
    constants: Mapping[str, Value]
    parameters: Mapping[str, bool]  # Whether each needs a gradient. Other constants are buffers.
    calls: Sequence[Call]  # The example, and then the samples.
    calibration: Sequence[Call] = ()  # With none, the example serves.
    dynamic: Mapping[str, Mapping[int, DynamicSize]] = field(default_factory=dict)  # By axis.
    options: Mapping[str, Any] = field(default_factory=dict)  # The other keywords of `check`.
    is_own_reference: bool = False  # A converted piece, judged against itself without rounding.

    @property
    def inputs(self) -> list[str]:
        return list(self.calls[0])

    @property
    def operators(self) -> list[Operation]:
        return [op for op in self.operations if op.role == "operator"]

    @property
    def is_converted(self) -> bool:
        return any(op.role == "dequantize" for op in self.operations)

    @property
    def elements(self) -> int:
        return sum(
            one.tensor.numel() for one in (*self.constants.values(), *self.calls[0].values())
        )

    def named_values(self) -> Iterator[tuple[str, Value]]:
        for values in (self.constants, *self.calls, *self.calibration):
            yield from values.items()

    def with_values(self, change: Callable[[str, Value], Value]) -> "Piece":
        def changed(values: Call) -> Call:
            return {name: change(name, value) for name, value in values.items()}

        return replace(
            self,
            constants=changed(self.constants),
            calls=list(map(changed, self.calls)),
            calibration=list(map(changed, self.calibration)),
        )

    def with_options(self, **changes: Any) -> "Piece":
        return replace(self, options={**self.options, **changes})

    def without_option(self, name: str) -> "Piece":
        return replace(self, options={k: v for k, v in self.options.items() if k != name})

    def run(
        self, calls: Sequence[Call], watch: Callable[[int, Operation, dict[str, Any]], None]
    ) -> None:
        """`watch` gets the call's number, and the values so far, before each operation."""
        state = {name: value.tensor.clone() for name, value in self.constants.items()}
        for number, call in enumerate(calls):
            known = state | {name: value.tensor.clone() for name, value in call.items()}
            for op in self.operations:
                watch(number, op, known)
                known[op.name] = _execute(op, known)


def names_in(nest: Any) -> list[str]:
    return [leaf.name for leaf in tree_leaves(nest) if isinstance(leaf, Ref)]


def _execute(op: Operation, known: Mapping[str, Any]) -> Any:
    def real(leaf: Ref | Branch) -> Any:
        return known[leaf.name] if isinstance(leaf, Ref) else leaf.graph

    args, kwargs = tree_map_only((Ref, Branch), real, (op.args, op.kwargs))
    with torch.no_grad():
        return op.target(*args, **kwargs)

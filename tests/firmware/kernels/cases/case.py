"""One call of an operator, with the results that its Python version gives."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import torch
from executorch.exir import schema
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.firmware.kernels.pte import Writer

from .draw import Draw


class Match(Enum):
    """How floats compare. Integers and bools always match exactly."""

    EXACT = auto()
    CLOSE = auto()  # Within torch.testing's default tolerance for the dtype.
    WIDE = auto()  # The same, to a reference in float64: torch's own long sums are no better.


@dataclass(frozen=True)
class Recipe:
    arguments: Callable[[Draw], tuple]
    match: Match
    reference: Callable | None


RECIPES: dict[str, Recipe] = {}


def covers(names: str, match=Match.EXACT, reference=None, namespace="aten"):
    """Registers a function that draws the operators' arguments, in the order of their schemas.

    A dict at the end holds keywords for the reference alone, such as the output's dtype.
    """

    def register(arguments):
        for name in names.split():
            assert f"{namespace}::{name}" not in RECIPES
            RECIPES[f"{namespace}::{name}"] = Recipe(arguments, match, reference)
        return arguments

    return register


def _packet(operator: str):
    namespace, name = operator.partition(".")[0].split("::")
    return getattr(getattr(torch.ops, namespace), name)


@cache
def _schema(operator: str):
    return getattr(_packet(operator), operator.partition(".")[2] or "default")._schema


def _inputs(function_schema) -> list:
    return [argument for argument in function_schema.arguments if not argument.is_out]


@cache
def _functional(operator: str) -> Callable:
    """The overload that returns what the operator writes to its outputs."""
    wanted = [(argument.name, str(argument.type)) for argument in _inputs(_schema(operator))]
    packet = _packet(operator)
    overloads = [getattr(packet, name) for name in packet.overloads()]
    for overload in sorted(overloads, key=lambda each: len(each._schema.arguments)):
        arguments = overload._schema.arguments
        offered = {(argument.name, str(argument.type)) for argument in arguments}
        if offered >= set(wanted) and not any(argument.is_out for argument in arguments):
            break
    else:
        raise LookupError(f"{operator} has no functional overload")

    def call(*values, **keywords):
        named = {name: value for (name, _), value in zip(wanted, values, strict=True)}
        return overload(**named, **keywords)

    return call


def _copied(arguments, widen=False):
    def copy(tensor):
        return (tensor.double() if widen and tensor.is_floating_point() else tensor).clone(
            memory_format=torch.contiguous_format
        )

    return tree_map_only(torch.Tensor, copy, arguments)


@dataclass
class Case:
    operator: str
    arguments: list
    expected: list
    output_orders: list

    @classmethod
    def draw(cls, operator: str, source: random.Random) -> "Case":
        """Draws until the reference accepts the arguments, so it decides what is valid."""
        recipe, draw = RECIPES[operator], Draw(source)
        reference = recipe.reference or _functional(operator)
        for _ in range(200):
            arguments = list(recipe.arguments(draw))
            keywords = arguments.pop() if isinstance(arguments[-1], dict) else {}
            try:
                expected = tree_leaves(reference(*_copied(arguments), **keywords))
                if recipe.match is Match.WIDE:
                    wide = tree_leaves(reference(*_copied(arguments, widen=True), **keywords))
                    expected = [new.to(old.dtype) for new, old in zip(wide, expected, strict=True)]
                break
            except (RuntimeError, IndexError, ZeroDivisionError) as error:
                rejection = error
        else:
            raise rejection
        orders = [draw.order(getattr(result, "ndim", 0)) for result in expected]
        return cls(operator, arguments, expected, orders)

    def write(self, writer: Writer) -> None:
        """Adds the call as ExecuTorch's emitter does, and its results as outputs."""
        if "et_copy_index" in self.operator:
            outputs, tail = [writer.stored(self.arguments[0], mutable=True)], []
            writer[outputs[0]].shape_dynamism = schema.TensorShapeDynamism.DYNAMIC_BOUND
            numbers = [*outputs, *map(writer.literal, self.arguments[1:])]
        elif self.operator.endswith("_"):
            numbers = [writer.stored(self.arguments[0], mutable=True)]
            numbers += map(writer.literal, self.arguments[1:])
            outputs = [writer.tensor(self.expected[0].dtype, self.expected[0].shape)]
            tail = outputs
        else:
            numbers = list(map(writer.literal, self.arguments))
            pairs = zip(self.expected, self.output_orders, strict=True)
            outputs = [self._output(writer, result, order) for result, order in pairs]
            tail = self._tail(writer, outputs)
        writer.call(self.operator, *numbers, *tail)
        writer.plan.outputs += outputs

    @staticmethod
    def _output(writer: Writer, result, order) -> int:
        if not isinstance(result, torch.Tensor):
            return writer.literal(0)
        # Exactly enough room, but in the wrong shape: the kernel has to set the sizes.
        sizes = [result.numel(), *[1] * result.dim()][: result.dim()]
        return writer.tensor(result.dtype, sizes, order, dynamic=True)

    def _tail(self, writer: Writer, outputs: list) -> list:
        if self.expected and not isinstance(self.expected[0], torch.Tensor):
            return outputs
        if "et_view" in self.operator:
            writer[outputs[0]].dim_order.sort()
            return outputs
        if isinstance(_schema(self.operator).arguments[-1].type, torch.ListType):
            return [writer.add(schema.TensorList(outputs))] * 2
        if len(outputs) == 1:
            return outputs * 2
        return [*outputs, writer.add(schema.TensorList(outputs))]

    def program(self) -> bytes:
        writer = Writer()
        self.write(writer)
        return writer.serialize()

    def check(self, results: list) -> None:
        exact = RECIPES[self.operator].match is Match.EXACT
        for result, expected in zip(results, self.expected, strict=True):
            assert type(result) is type(expected), f"{self} gave {results}"
            torch.testing.assert_close(
                result,
                expected,
                equal_nan=True,
                msg=lambda text: f"{text}\n{self}\ngave {results}",
                **({"rtol": 0, "atol": 0} if exact else {}),
            )

"""Operators on Python scalars, and the helper of loops."""

import math
import operator

import torch

from .case import covers


def number(draw):
    return draw.pick(draw.int(-9, 9), draw.int(-(2**31), 2**31), draw.int(-12, 12) / 4)


def promoted(function):
    """As torch.sym_max: the result is a float if either operand is."""
    return lambda a, b: type(a + b)(function(a, b))


BINARY = {
    name: getattr(operator, name)
    for name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "eq", "lt", "le", "gt", "ge")
} | {"sym_max": promoted(max), "sym_min": promoted(min)}
UNARY = {
    "neg": operator.neg,
    "ceil": math.ceil,
    "round": round,
    "trunc": math.trunc,
    "sym_int": int,
    "sym_float": float,
}


def primitive(name, reference, arguments):
    covers(f"{name}.Scalar", reference=reference, namespace="executorch_prim")(arguments)


for name, function in BINARY.items():
    primitive(name, function, lambda draw: (a := number(draw), draw.pick(a, *[number(draw)] * 3)))
for name, function in UNARY.items():
    primitive(name, function, lambda draw: (number(draw),))
primitive("sym_not", operator.not_, lambda draw: (draw.flag(),))
primitive(
    "sym_ite",
    lambda condition, yes, no: yes if condition else no,
    lambda draw: (draw.flag(), number(draw), number(draw)),
)

covers("sym_size.int", reference=lambda x, dim: x.size(dim))(
    lambda draw: (draw.tensor(), draw.int(-4, 3))
)
covers("sym_numel", reference=lambda x: x.numel())(lambda draw: (draw.tensor(),))
covers("_local_scalar_dense", reference=lambda x: x.item())(
    lambda draw: (draw.tensor([1] * draw.int(0, 2)),)
)


def stack_turn(stacked, latest, turn):
    return torch.cat([stacked[:turn], latest[None]])


@covers("et_copy_index.tensor", reference=stack_turn, namespace="executorch_prim")
def copy_index(draw):
    stacked = draw.tensor(draw.shape(1, empty=False)).clone(memory_format=torch.contiguous_format)
    return stacked, draw.like(stacked[0]), draw.int(0, len(stacked) - 1)

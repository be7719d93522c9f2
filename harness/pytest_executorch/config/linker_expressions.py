"""Evaluates the expressions of a GNU linker script."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..errors import ConfigError

_NUMBER = re.compile(r"(?:0x(?P<hex>[\da-f]+)|(?P<digits>\d+))(?P<unit>[km]?)", re.IGNORECASE)
_Binary = Callable[[int, int], int]
_BY_PRECEDENCE: tuple[dict[str, _Binary], ...] = (
    {"||": lambda one, other: bool(one or other)},
    {"&&": lambda one, other: bool(one and other)},
    {"|": operator.or_},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
    | {"<=": operator.le, ">=": operator.ge},
    {"<<": lambda one, other: one << min(other, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
)
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "MAX": max,
    "MIN": min,
    "ABSOLUTE": int,
    "ALIGN": lambda value, boundary: -(-value // boundary) * boundary,
}
_OF_A_NAME = ("DEFINED", "ORIGIN", "LENGTH")

Value = Callable[[], int]  # Only the branch that a condition takes has to be defined.
# Gives a symbol's value, or with one of _OF_A_NAME as its second argument that function's.
Lookup = Callable[[str, str | None], int]


class Expression:
    """Reads one from the start of some tokens. `end` is the position after it."""

    def __init__(self, tokens: Sequence[str], start: int, lookup: Lookup) -> None:
        self._tokens, self.end, self._lookup = tokens, start, lookup
        self.value = self._conditional()

    def _take(self, wanted: str | None = None) -> str:
        token = self._next
        if not token or wanted not in (None, token):
            raise ConfigError(f"an expression has '{token or 'its end'}' where it cannot")
        self.end += 1
        return token

    @property
    def _next(self) -> str:
        with suppress(IndexError):
            return self._tokens[self.end]
        return ""

    def _conditional(self) -> Value:
        condition = self._binary(0)
        if self._next != "?":
            return condition
        _, chosen, _, other = (
            self._take(),
            self._conditional(),
            self._take(":"),
            self._conditional(),
        )
        return lambda: chosen() if condition() else other()

    def _binary(self, level: int) -> Value:
        if level == len(_BY_PRECEDENCE):
            return self._operand()
        value = self._binary(level + 1)
        while self._next in _BY_PRECEDENCE[level]:
            value = _applied(_BY_PRECEDENCE[level][self._take()], value, self._binary(level + 1))
        return value

    def _operand(self) -> Value:
        token = self._take()
        if token in _UNARY:
            return _applied(_UNARY[token], self._operand())
        if token == "(":
            value, _ = self._conditional(), self._take(")")
            return value
        if found := _NUMBER.fullmatch(token):
            digits = found["hex"] or found["digits"]
            number = int(digits, 16 if found["hex"] else 8 if digits[0] == "0" else 10)
            return lambda: number << {"": 0, "k": 10, "m": 20}[found["unit"].lower()]
        if token in _OF_A_NAME:
            _, name, _ = self._take("("), self._take(), self._take(")")
            return lambda: self._lookup(name, token)
        if token in _FUNCTIONS:
            self._take("(")
            arguments = [self._conditional()]
            while self._take() == ",":
                arguments.append(self._conditional())
            return _applied(_FUNCTIONS[token], *arguments)
        if not re.fullmatch(r"[A-Za-z_.$][\w.$]*", token):
            raise ConfigError(f"an expression has '{token}' where it cannot")
        return lambda: self._lookup(token, None)


def _applied(function: Callable[..., int], *operands: Value) -> Value:
    return lambda: int(function(*(one() for one in operands))) % (1 << 64)

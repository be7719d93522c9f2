"""Proposes smaller shapes. It knows no operator's rules: it runs each proposal in torch."""

from collections.abc import Iterator
from dataclasses import replace

from torch.utils._pytree import tree_map

from ..graph.phases import quiet
from .piece import Piece
from .values import Value

Axes = frozenset[tuple[str, int]]  # Each a tensor's name and one of its axes.

# A size of 1 would make the layout ambiguous, which is a fault of its own.
SMALLEST = 2
_SIZES_TRIED = 8
_LARGEST_AXIS_ARGUMENT = 3  # An argument up to this is more likely an axis or a stride.
# Torch does not check these operators' weights, and wrong sizes crash the whole process.
_RECURRENT = ("aten::gru", "aten::lstm", "aten::rnn_")


def smallest(piece: Piece, floor: int) -> Piece:
    """Every size as small as torch will run it, down to `floor`."""
    for axes in groups(piece):
        if smaller := next(proposals(piece, axes, floor), None):
            return smallest(smaller, floor)
    return piece


def groups(piece: Piece) -> list[Axes]:
    """Axes that may have to change together: all of one size, then fewer. The largest first."""
    sizes = _sizes(piece)
    found: list[Axes] = []
    for size in sorted({size for size in sizes.values() if size > SMALLEST}, reverse=True):
        alike = [place for place in sizes if sizes[place] == size]
        found.append(frozenset(alike))
        found.append(frozenset(place for place in alike if place[0] in piece.inputs))
        for number in sorted({axis for _, axis in alike}):
            found.append(frozenset(place for place in alike if place[1] == number))
        found += [frozenset([place]) for place in alike]
    return list(dict.fromkeys(filter(None, found)))


def proposals(piece: Piece, axes: Axes, floor: int = SMALLEST) -> Iterator[Piece]:
    """These axes at the smallest size that runs, and then at half of their size."""
    present = set(map(_sizes(piece).get, axes))
    if len(present) > 1 or (size := present.pop()) is None:
        return
    target = floor
    for target in range(floor, min(size, floor + _SIZES_TRIED)):
        if smaller := _resized(piece, axes, size, target):
            yield smaller
            break
    if size // 2 > target and (smaller := _resized(piece, axes, size, size // 2)):
        yield smaller


def _sizes(piece: Piece) -> dict[tuple[str, int], int]:
    """Those that may change."""
    recurrent = (op for op in piece.operations if op.operator.startswith(_RECURRENT))
    fixed = {name for op in recurrent for name in op.operands[1:]}
    return {
        (name, axis): size
        for name, value in {**piece.constants, **piece.calls[0]}.items()
        for axis, size in enumerate(value.tensor.shape)
        if name not in fixed and axis not in piece.dynamic.get(name, ())
    }


def _resized(piece: Piece, axes: Axes, size: int, target: int) -> Piece | None:
    def resize(name: str, value: Value) -> Value:
        shape = enumerate(value.tensor.shape)
        return value.resized([target if (name, axis) in axes else old for axis, old in shape])

    if runs(smaller := piece.with_values(resize)):
        return smaller
    if size <= _LARGEST_AXIS_ARGUMENT:
        return None

    # A view's shape, a count of groups and the like repeat the size among the arguments.
    def renumber(leaf: object) -> object:
        return target if type(leaf) is int and leaf == size else leaf

    operations = [
        replace(op, args=tree_map(renumber, op.args)) if op.role == "operator" else op
        for op in piece.operations
    ]
    return smaller if runs(smaller := replace(smaller, operations=operations)) else None


def runs(piece: Piece) -> bool:
    try:
        with quiet():
            piece.run(piece.calls[:1], lambda *_: None)
    except Exception:
        return False
    return True

"""A program's own operators with other rounding, for when there is no quantized model."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...pte.grid import CODE_TYPES
from ...pte.method import Instruction, Method, TensorSpec
from ...pte.values import Array, HostValue, unpack
from ...verify.oracle import Shake
from .recompute import operator_of, recompute

_ZERO_POINTS = ("output_offset", "output_zero_point", "zero_point")
# Calibration clips only the tails. More is meant to be, as in a ReLU6, or else is the fault.
_TAILS, _FEW = 0.25, 8
_IN_ROUNDINGS = math.sqrt(12)  # A shake is so much larger than the error that it stands for.
_BOUNDS = (("activation_min", "activation_max"), ("quant_min", "quant_max"))
# A bound stands for a constant such as Hardswish's 3, which lowering rounds in two places.
_CODES_OF_A_BOUND = {"cortex_m::minimum": 3, "cortex_m::maximum": 3}


class ShakenKernels:
    def __init__(self, shake: Shake) -> None:
        self.shake = shake
        self._chance = np.random.default_rng(shake.seed)

    def __call__(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        shake, name = self.shake, instruction.operator
        if "quantize" not in name and not name.startswith("cortex_m::"):
            return recompute(method, instruction, current)
        arguments = operator_of(instruction)._schema.arguments
        named = {one.name: index for one, index in zip(arguments, instruction.args, strict=False)}
        if shake.moves_constants:
            current = {**current, **self._constants(method, instruction, named, current)}
        results = recompute(method, instruction, current)
        if not _rounds(name) or results[0].dtype.name not in CODE_TYPES:
            return results
        source = method.views.get(instruction.args[0], instruction.args[0])
        is_input = "::quantize_per_" in name and source in method.input_indices
        if is_input and not shake.moves_constants:
            return results
        if not self.allows_for_clipping(instruction is last_to_round(method)):
            return [self.moved(results[0], instruction.args[-1])]
        overshoot = _overshoot(method, instruction, named, current, results[0])
        return [self.moved_and_unclipped(results[0], instruction.args[-1], overshoot)]

    def moved_and_unclipped(self, codes: Array, index: int, overshoot: Array) -> Array:
        moved = self.moved(codes, index, _as_rounding(overshoot))
        # A clipped code moves inwards, and its neighbours at random, which no maximum can hide.
        inwards = _added(codes, -np.rint(overshoot * _IN_ROUNDINGS).astype(np.int32))
        return np.asarray(np.where(overshoot * self.shake.is_by_code, inwards, moved))

    def allows_for_clipping(self, is_last: bool) -> bool:
        if not self.shake.moves_constants:
            return False
        if not self.shake.is_by_code:  # Large moves would drown the near ties in every run.
            return bool(self.shake.seed % 2)
        return not (is_last and self.shake.is_output_clipped)

    def _constants(
        self,
        method: Method,
        instruction: Instruction,
        named: dict[str, int],
        current: Mapping[int, HostValue],
    ) -> dict[int, HostValue]:
        moved: dict[int, HostValue] = {}
        for name, index in named.items():
            spec = method.values[index] if index >= 0 else None
            if not isinstance(spec, TensorSpec) or spec.dtype not in CODE_TYPES or name == "lut":
                continue
            if index in method.input_indices:
                moved[index] = self.moved(np.asarray(current[index]), index)
            elif spec.is_constant and spec.stored:
                codes = unpack(spec, spec.stored)
                size = _CODES_OF_A_BOUND.get(instruction.operator, 1)
                moved[index] = shaken = _added(codes, size * self.signs(codes.shape, index))
                sums = method.values[named["kernel_sum"]] if name == "weights" else None
                if isinstance(sums, TensorSpec) and sums.stored:  # They hold the weights' sums.
                    offset: Any = method.values[named["input_offset"]]
                    change = (shaken.astype(np.int32) - codes).sum(axis=1) * offset
                    old = unpack(sums, sums.stored)
                    moved[named["kernel_sum"]] = (old + change.reshape(old.shape)).astype(old.dtype)
        return moved

    def moved(self, codes: Array, index: int, sizes: Array | int = 1) -> Array:
        """The lowest code stays, since after a rectifier it is an exact zero."""
        span = np.iinfo(codes.dtype)
        if self.shake.is_by_code:
            change = self.signs((256,), index)[codes.astype(np.int32) % 256] * sizes
        else:
            change = np.rint(self._chance.normal(size=codes.shape) * sizes).astype(np.int32)
            change = np.where(codes == span.max, -abs(change), change)  # Or they would stay tied.
        return _added(codes, change * (codes != span.min))

    def signs(self, shape: tuple[int, ...], index: int) -> Array:
        """The same for each sample."""
        return np.random.default_rng([self.shake.seed, index]).integers(2, size=shape) * 2 - 1


def last_to_round(method: Method) -> Instruction:
    backwards = reversed(method.instructions)
    return next(one for one in backwards if one.kind == "delegate" or _rounds(one.operator))


def clipped_ends(
    codes: Array, zero_point: int, may_rectify: bool = True
) -> Iterator[tuple[int, int]]:
    """Each end of the range at which calibration seems to have cut a tail, with the other end."""
    span = np.iinfo(codes.dtype)
    # A range that hardly reaches below zero is usually a rectifier's, which is meant to clip.
    is_rectified = may_rectify and zero_point - span.min <= _FEW
    for end, other in [(span.max, span.min), (span.min, span.max)][: 1 if is_rectified else 2]:
        if 0 < (codes == end).sum() <= max(_TAILS * codes.size, _FEW):
            yield end, other


def _rounds(operator: str) -> bool:
    is_computed = "::quantize" in operator and "max_pool" not in operator
    return is_computed or operator == "cortex_m::softmax"


def _overshoot(
    method: Method,
    instruction: Instruction,
    named: dict[str, int],
    current: Mapping[int, HostValue],
    codes: Array,
) -> Array:
    """How far past its range each code would lie. It shows once the zero point is moved away."""
    if "lut" in named and isinstance(table := method.values[named["lut"]], TensorSpec):
        given = np.asarray(current[instruction.args[0]]).astype(np.int32)
        return np.asarray(_beyond_the_table(unpack(table, table.stored or b""))[given + 128])
    span, found = np.iinfo(codes.dtype), np.zeros(codes.shape, np.int32)
    index = next((named[name] for name in _ZERO_POINTS if name in named), None)
    zero_point = None if index is None else method.values[index]
    never_clips = "pool" in instruction.operator or "softmax" in instruction.operator
    if index is None or not isinstance(zero_point, int) or never_clips:
        return found
    for end, other in clipped_ends(codes, zero_point, "::quantized_" in instruction.operator):
        shifted = {**current, index: zero_point + other - end}
        for low, high in (pair for pair in _BOUNDS if pair[0] in named):
            shifted |= {named[low]: span.min, named[high]: span.max}
        (beyond,) = recompute(method, instruction, shifted)
        found += (beyond.astype(np.int32) - other) * (codes == end)
    return found


def _beyond_the_table(table: Array) -> Array:
    """For each entry of an activation's table that is clipped, if its slope had gone on."""
    found = np.zeros(len(table), np.int32)
    for entries, lost, end in ((table, found, 127), (table[::-1], found[::-1], -128)):
        if entries[-1] == end and (inside := np.flatnonzero(entries != end)).size:
            first = inside[-1] + 1
            slope = (end - int(entries[max(first - _FEW, 0)])) / min(first, _FEW)
            lost[first:] = np.rint(slope * np.arange(len(table) - first))
    return found


def _as_rounding(overshoot: Array) -> Array:
    """For each code, the size of a move that holds both its rounding and its row's clipping."""
    squares = np.square(overshoot, dtype=float)
    if squares.ndim:
        rows = (squares.mean(axis, keepdims=True) for axis in (min(squares.ndim - 1, 1), -1))
        squares = np.maximum(*rows)
    return np.asarray(np.sqrt(1 + _IN_ROUNDINGS**2 * squares).round(), np.int32)


def _added(codes: Array, change: Array) -> Array:
    span = np.iinfo(codes.dtype)
    return np.asarray((codes.astype(np.int32) + change).clip(span.min, span.max), codes.dtype)

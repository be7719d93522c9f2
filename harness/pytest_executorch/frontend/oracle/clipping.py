"""What a ready program loses where a value lies beyond the range that calibration gave it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...pte.grid import CODE_TYPES
from ...pte.method import Instruction, Method, TensorSpec
from ...pte.values import Array, HostValue, is_float, unpack
from .recompute import named_arguments, recompute

_ZERO_POINTS = ("output_offset", "output_zero_point", "zero_point")
_BOUNDS = (("activation_min", "activation_max"), ("quant_min", "quant_max"))
# Calibration clips only the tails. More is meant to be, as in a ReLU6, or else is the fault.
_TAILS, _FEW = 0.25, 8
# How far inwards a code is mirrored at most. A table or a clamp is straight only near its end.
_REACH, _REACH_IF_BENT = 127, 16
_BENT = ("activation", "clamp", "hardtanh", "minimum", "maximum", "softmax")


class UnclippedKernels:
    """The program's operators, as if the tails fitted.

    What a result loses is kept beside it. A kernel cannot be given a code beyond the range, so it
    is given one as far inside, and its answer is mirrored. For a linear one that is exact.
    """

    def __init__(self) -> None:
        self._lost: dict[int, Array] = {}

    def __call__(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> list[Array]:
        first, *others = recompute(method, instruction, current)
        is_codes = first.dtype.name in CODE_TYPES
        lost = {
            index: self._lost[source].reshape(np.shape(np.asarray(value)))
            for index, value in current.items()
            if (source := method.views.get(index, index)) in self._lost
        }
        self._lost.pop(place := method.results(instruction)[0], None)
        if not (is_codes or (lost and is_float(first))):
            return [first, *others]
        call = _ClampedCall(method, instruction, current)
        wide = call.unbounded()
        wide = wide + (call.effect_of(lost, wide) if lost else 0)
        if not is_codes:
            return [wide.astype(first.dtype), *others]
        wide = np.rint(wide).astype(np.int32)
        codes = wide.clip(*call.bounds(first)).astype(first.dtype)
        # Unlike an allowance, this has to match the reference, so a wrong guess excuses nothing.
        ends = [*call.clipped_ends(codes, rectifies_within=0)]
        if (beyond := (wide - codes) * np.isin(codes, ends)).any():
            self._lost[place] = beyond
        return [codes, *others]


def overshoot(
    method: Method, instruction: Instruction, current: Mapping[int, HostValue], codes: Array
) -> Array:
    """How far past its range each code of a clipped tail would lie."""
    call = _ClampedCall(method, instruction, current)
    return call.beyond(codes, call.clipped_ends(codes))


def clipped_ends(codes: Array, zero_point: int, rectifies_within: int = _FEW) -> Iterator[int]:
    """Each end of the range at which calibration seems to have cut a tail."""
    span = np.iinfo(codes.dtype)
    # A range that hardly reaches below zero is usually a rectifier's, which is meant to clip.
    is_rectified = zero_point - span.min <= rectifies_within
    for end in (span.max,) if is_rectified else (span.max, span.min):
        if 0 < (codes == end).sum() <= max(_TAILS * codes.size, _FEW):
            yield end


def added(codes: Array, change: Array) -> Array:
    """In the same layout, which ExecuTorch's padding reads from the strides."""
    span, moved = np.iinfo(codes.dtype), np.empty_like(codes)
    moved[...] = (codes.astype(np.int32) + change).clip(span.min, span.max)
    return moved


class _ClampedCall:
    def __init__(
        self, method: Method, instruction: Instruction, current: Mapping[int, HostValue]
    ) -> None:
        self._method, self._instruction, self._current = method, instruction, current
        self._named = named = named_arguments(instruction)
        self._index = next((named[name] for name in _ZERO_POINTS if name in named), -1)
        self._bounds = [(named[low], named[high]) for low, high in _BOUNDS if low in named]
        given = method.values[self._index] if self._index >= 0 else None
        never_clips = "pool" in instruction.operator or "softmax" in instruction.operator
        self._zero_point = given if isinstance(given, int) and not never_clips else None

    def unbounded(self) -> Array:
        """The first result, before it is clamped or rectified."""
        result = self._result_with({})
        if result.dtype.name not in CODE_TYPES:
            return result.astype(float)
        codes = result if self._zero_point is None else self._shifted(result, 0)
        return np.asarray(codes + self.beyond(codes, _ends(codes)), float)

    def effect_of(self, lost: Mapping[int, Array], unbounded: Array) -> Array:
        """How far that would move if the operands had what they lost."""
        given = {index: np.asarray(self._current[index]) for index in lost}
        if "max_pool" in self._instruction.operator:  # A mirror would only show the runner-up.
            above = {i: added(np.full_like(given[i], -128), lost[i]) for i in lost}
            return self._result_with(above) + 128.0
        reach = _REACH_IF_BENT if self._instruction.operator.endswith(_BENT) else _REACH
        parts = math.ceil(max(abs(one).max() for one in lost.values()) / reach)
        inwards = {i: added(given[i], -np.rint(lost[i] / parts)) for i in lost}
        mirrored = _ClampedCall(self._method, self._instruction, {**self._current, **inwards})
        return np.asarray(parts * (unbounded - mirrored.unbounded()))

    def bounds(self, codes: Array) -> list[Any]:
        span = np.iinfo(codes.dtype)
        given = [self._method.values[index] for pair in self._bounds for index in pair]
        return given or [span.min, span.max]

    def clipped_ends(self, codes: Array, rectifies_within: int = _FEW) -> Iterator[int]:
        if self._zero_point is None:  # It only passes on what an earlier layer lost.
            return _ends(codes)
        is_a_layer = "::quantized_" in self._instruction.operator
        return clipped_ends(codes, self._zero_point, rectifies_within if is_a_layer else -1)

    def beyond(self, codes: Array, ends: Iterator[int]) -> Array:
        """What lies past an end shows once the zero point is moved away from it."""
        values = self._method.values
        if "lut" in self._named and isinstance(table := values[self._named["lut"]], TensorSpec):
            given = np.asarray(self._current[self._instruction.args[0]]).astype(np.int32)
            return np.asarray(_beyond_the_table(unpack(table, table.stored or b""))[given + 128])
        span, found = np.iinfo(codes.dtype), np.zeros(codes.shape, np.int32)
        for end in () if self._zero_point is None else ends:
            other = span.min + span.max - end
            found += (self._shifted(codes, other - end).astype(np.int32) - other) * (codes == end)
        return found

    def _shifted(self, codes: Array, by: int) -> Array:
        """The result with its zero point moved, and with no activation."""
        assert self._zero_point is not None
        span = np.iinfo(codes.dtype)
        changed: dict[int, HostValue] = {self._index: self._zero_point + by}
        for low, high in self._bounds:
            changed |= {low: span.min, high: span.max}
        return self._result_with(changed)

    def _result_with(self, changed: Mapping[int, HostValue]) -> Array:
        current = {**self._current, **changed}
        return np.asarray(recompute(self._method, self._instruction, current)[0])


def _ends(codes: Array) -> Iterator[int]:
    span = np.iinfo(codes.dtype)
    yield from (span.min, span.max)


def _beyond_the_table(table: Array) -> Array:
    """For each entry of an activation's table that is clipped, if its slope had gone on."""
    found = np.zeros(len(table), np.int32)
    for entries, lost, end in ((table, found, 127), (table[::-1], found[::-1], -128)):
        if entries[-1] == end and (inside := np.flatnonzero(entries != end)).size:
            first = inside[-1] + 1
            slope = (end - int(entries[max(first - _FEW, 0)])) / min(first, _FEW)
            lost[first:] = np.rint(slope * np.arange(len(table) - first))
    return found

"""A program's own operators with other rounding, for when there is no quantized model."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...pte.grid import CODE_TYPES
from ...pte.method import Instruction, Method, TensorSpec
from ...pte.values import Array, HostValue, unpack
from ...verify.oracle import Shake
from .clipping import added, overshoot
from .recompute import named_arguments, recompute

_IN_ROUNDINGS = math.sqrt(12)  # A shake is so much larger than the error that it stands for.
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
        named = named_arguments(instruction)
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
        lost = overshoot(method, instruction, current, results[0])
        return [self.moved_and_unclipped(results[0], instruction.args[-1], lost)]

    def moved_and_unclipped(self, codes: Array, index: int, lost: Array) -> Array:
        moved = self.moved(codes, index, _as_rounding(lost))
        # A clipped code moves inwards, and its neighbours at random, which no maximum can hide.
        inwards = added(codes, -np.rint(lost * _IN_ROUNDINGS).astype(np.int32))
        return np.asarray(np.where(lost * self.shake.is_by_code, inwards, moved))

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
                moved[index] = shaken = added(codes, size * self.signs(codes.shape, index))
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
        return added(codes, change * (codes != span.min))

    def signs(self, shape: tuple[int, ...], index: int) -> Array:
        """The same for each sample."""
        return np.random.default_rng([self.shake.seed, index]).integers(2, size=shape) * 2 - 1


def last_to_round(method: Method) -> Instruction:
    backwards = reversed(method.instructions)
    return next(one for one in backwards if one.kind == "delegate" or _rounds(one.operator))


def _rounds(operator: str) -> bool:
    is_computed = "::quantize" in operator and "max_pool" not in operator
    return is_computed or operator == "cortex_m::softmax"


def _as_rounding(lost: Array) -> Array:
    """For each code, the size of a move that holds both its rounding and its row's clipping."""
    squares = np.square(lost, dtype=float)
    if squares.ndim:
        rows = (squares.mean(axis, keepdims=True) for axis in (min(squares.ndim - 1, 1), -1))
        squares = np.maximum(*rows)
    return np.asarray(np.sqrt(1 + _IN_ROUNDINGS**2 * squares).round(), np.int32)

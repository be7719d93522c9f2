"""One call of a kernel, as a rule sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...pte.lifetimes import lifetimes
from ...pte.method import Instruction, Method, TensorSpec, Value, ValueList
from ...pte.values import Array, HostValue, unpack
from ...releases import Release

_FILLS = {f"aten::{name}" for name in ("full", "full_like", "zeros", "ones", "scalar_tensor")}
_CONVERSIONS = {"cortex_m::quantize_per_tensor", "cortex_m::dequantize_per_tensor"}


class Malformed(Exception):
    """The call does not follow its operator's schema. Every runtime refuses it by itself."""


@dataclass(frozen=True)
class Chip:
    core: str  # As kernel_family() names it.
    release: Release


@dataclass(frozen=True, eq=False)
class KernelCall:
    method: Method
    index: int
    chip: Chip
    seen: Mapping[int, HostValue] = field(default_factory=dict)  # In one run, by value.

    @property
    def instruction(self) -> Instruction:
        return self.method.instructions[self.index]

    @property
    def operator(self) -> str:
        return self.instruction.operator

    @property
    def is_nhwc(self) -> bool:
        """Whether its images have the shape (N, H, W, C), as with explicit_layout."""
        return self.operator.endswith("_nhwc")

    @property
    def input(self) -> TensorSpec:
        return self.tensor(0)

    @property
    def output(self) -> TensorSpec:
        return self.tensor(-1)

    @property
    def tensors(self) -> list[TensorSpec]:
        """Operands and results alike."""
        return self._among(self.instruction.args)

    @property
    def results(self) -> list[TensorSpec]:
        return self._among(self.instruction.args[-1:])

    def number_of(self, position: int) -> int:
        """An argument's index among the method's values."""
        try:
            return self.instruction.args[position]
        except IndexError:
            raise Malformed from None

    def argument(self, position: int) -> Value:
        return self.method.values[self.number_of(position)]

    def tensor(self, position: int) -> TensorSpec:
        if not isinstance(value := self.argument(position), TensorSpec):
            raise Malformed
        return value

    def tensor_list(self, position: int) -> list[TensorSpec]:
        return self._among((self.number_of(position),))

    def integer(self, position: int) -> int:
        if not isinstance(value := self.argument(position), int):
            raise Malformed
        return value

    def real(self, position: int) -> float:
        if not isinstance(value := self.argument(position), int | float):
            raise Malformed
        return value

    def integers(self, position: int) -> list[int]:
        if not isinstance(value := self.argument(position), ValueList):
            raise Malformed
        items = [self.method.values[index] for index in value.indices]
        if not all(isinstance(item, int) for item in items):
            raise Malformed
        return [item for item in items if isinstance(item, int)]

    def array(self, position: int) -> Array | None:
        """A tensor's values, if it is a constant or the run showed them."""
        spec, seen = self.tensor(position), self.seen.get(self.number_of(position))
        if spec.is_constant and spec.stored is not None:
            return unpack(spec, spec.stored)
        return seen if isinstance(seen, np.ndarray) else None

    def producer(self, position: int) -> "KernelCall | None":
        number = self.number_of(position)
        number, method = self.method.views.get(number, number), self.method
        for index in reversed(range(self.index)):
            if number in method.results(method.instructions[index]):
                return KernelCall(method, index, self.chip, self.seen)
        return None

    def is_uniform(self, position: int) -> bool:
        """Whether all of a tensor's elements are equal, so that their order cannot matter."""
        if self.tensor(position).is_constant:
            return (values := self.array(position)) is not None and len(np.unique(values)) < 2
        if (source := self.producer(position)) is None:
            return False
        return source.operator in _FILLS or (
            source.operator in _CONVERSIONS and source.is_uniform(0)
        )

    def overrun_harms(self, spec: TensorSpec, written_bytes: int, is_last_deed: bool) -> bool:
        """Whether writing so many bytes from a tensor's start reaches anything that matters.

        After the kernel's last deed, its own operands no longer do.
        """
        if written_bytes <= spec.nbytes:
            return False
        if spec.planned_offset is None:
            return True
        arena, offset = self.method.place_of(spec)
        if offset + written_bytes > self.method.arena_sizes[arena]:
            return True
        start, end = spec.planned_offset + spec.nbytes, spec.planned_offset + written_bytes
        return any(
            one.first <= self.index <= one.last
            and (one.last > self.index or one.role in ("output", "state") or not is_last_deed)
            and one.offset < end
            and start < one.offset + one.size
            for one in lifetimes(self.method)
        )

    def _among(self, numbers: tuple[int, ...]) -> list[TensorSpec]:
        values = (self.method.values[number] for number in self.method.flatten(numbers))
        return [value for value in values if isinstance(value, TensorSpec)]

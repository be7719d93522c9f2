"""What one method of a .pte holds."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

ALIGNMENT = 16
VIEW = "executorch_prim::et_view"

# The .pte's ScalarType numbers, with torch's name and the bytes of an element.
DTYPES = {
    0: ("uint8", 1),
    1: ("int8", 1),
    2: ("int16", 2),
    3: ("int32", 4),
    4: ("int64", 8),
    5: ("float16", 2),
    6: ("float32", 4),
    7: ("float64", 8),
    9: ("complex64", 8),
    10: ("complex128", 16),
    11: ("bool", 1),
    15: ("bfloat16", 2),
    27: ("uint16", 2),
    28: ("uint32", 4),
    29: ("uint64", 8),
}

_PRIMITIVES = ("executorch_prim::", "aten::sym_", "aten::_local_scalar_dense")


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def is_primitive(operator: str) -> bool:
    """Whether ExecuTorch's core registers the operator, rather than a kernel library."""
    return operator.startswith(_PRIMITIVES)


@dataclass(frozen=True)
class TensorSpec:
    scalar_type: int
    shape: tuple[int, ...]  # Upper bounds, if dynamic.
    dim_order: tuple[int, ...]
    dynamic: bool = False
    planned_offset: int | None = None  # From the start of the first arena.
    stored: memoryview | None = None  # A constant's bytes, or a mutable buffer's first value.
    key: str | None = None  # Its name in a .ptd, if that is where it is stored.

    @property
    def dtype(self) -> str:
        return DTYPES[self.scalar_type][0]

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_planned(self) -> bool:
        return self.planned_offset is not None

    @property
    def is_stored(self) -> bool:
        """Even if it is in a .ptd that was not given."""
        return self.stored is not None or self.key is not None

    @property
    def is_constant(self) -> bool:
        return self.is_stored and not self.is_planned

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.scalar_type][1]

    @property
    def is_possible(self) -> bool:
        is_permutation = sorted(self.dim_order) == list(range(len(self.shape)))
        return is_permutation and min(self.shape, default=0) >= 0

    def overlaps(self, other: "Value") -> bool:
        """In planned memory."""
        start = self.planned_offset
        if start is None or not isinstance(other, TensorSpec) or other.planned_offset is None:
            return False
        return other.planned_offset - self.nbytes < start < other.planned_offset + other.nbytes

    def __str__(self) -> str:
        contiguous = self.dim_order == tuple(range(len(self.shape)))
        order = "" if contiguous else f" dim order {self.dim_order}"
        return f"{self.dtype}{list(self.shape)}{order}"


@dataclass(frozen=True)
class ValueList:
    """A list of ints or tensors, as indices into the method's values. -1 stands for None."""

    indices: tuple[int, ...]


Value = TensorSpec | ValueList | tuple[float | bool, ...] | int | float | bool | str | None


@dataclass(frozen=True)
class Instruction:
    kind: Literal["kernel", "delegate", "move", "jump", "free"]
    name: str  # The operator, the delegate's backend, or else the kind.
    args: tuple[int, ...]
    destination: int | None = None  # Of a jump.
    delegate: int | None = None  # Of a delegate's call: its place among the method's delegates.

    @property
    def operator(self) -> str:
        """The name without its overload."""
        return self.name.partition(".")[0]

    @property
    def in_place(self) -> bool:
        return self.operator.endswith("_")

    @property
    def is_alias(self) -> bool:
        """Whether it hands its first argument's bytes to its last, as the method runs."""
        return bool(self.args) and (self.kind == "move" or self.operator == VIEW)


@dataclass(frozen=True)
class Delegate:
    backend: str
    scratch_bytes: int
    compile_specs: dict[str, bytes]
    blob: memoryview | None = None  # What its backend compiled.


@dataclass(frozen=True)
class Method:
    name: str
    values: tuple[Value, ...]
    input_indices: tuple[int, ...]
    output_indices: tuple[int, ...]
    instructions: tuple[Instruction, ...]
    operators: tuple[str, ...]
    delegates: tuple[Delegate, ...]
    arena_sizes: tuple[int, ...]
    input_structure: str  # Serialized pytree specs; empty if the file has none.
    output_structure: str
    plans_delegate_scratch: bool = False

    @property
    def inputs(self) -> list[Value]:
        return [self.values[index] for index in self.input_indices]

    @property
    def outputs(self) -> list[Value]:
        return [self.values[index] for index in self.output_indices]

    @property
    def planned_bytes(self) -> int:
        return sum(aligned(size) for size in self.arena_sizes)

    @property
    def scratch_bytes(self) -> int:
        return max((delegate.scratch_bytes for delegate in self.delegates), default=0)

    @property
    def tensors(self) -> list[TensorSpec]:
        return [value for value in self.values if isinstance(value, TensorSpec)]

    @property
    def external(self) -> dict[str, TensorSpec]:
        """The tensors that a .ptd holds, by their key."""
        return {spec.key: spec for spec in self.tensors if spec.key is not None}

    @property
    def unplanned(self) -> list[TensorSpec]:
        """The tensors that the program expects its caller to supply."""
        return [spec for spec in self.tensors if not spec.is_planned and not spec.is_stored]

    @property
    def unplanned_bytes(self) -> int:
        return sum(aligned(spec.nbytes) for spec in self.unplanned)

    @property
    def operator_counts(self) -> dict[str, int]:
        """How often each operator and delegate is called, sorted by name."""
        names = (one.name for one in self.instructions if one.kind in ("kernel", "delegate"))
        return dict(sorted(Counter(names).items()))

    def last_outputs(self, count: int) -> list[Value]:
        """Those that a model returns. The inputs that it changes in place come before them."""
        return self.outputs[len(self.outputs) - count :]

    def place_of(self, tensor: TensorSpec) -> tuple[int, int]:
        """A planned tensor's arena, counting from 0, and its offset there."""
        arena, offset = 0, tensor.planned_offset or 0
        while arena + 1 < len(self.arena_sizes) and offset >= aligned(self.arena_sizes[arena]):
            arena, offset = arena + 1, offset - aligned(self.arena_sizes[arena])
        return arena, offset

    def flatten(self, indices: tuple[int, ...]) -> list[int]:
        """Value indices, with each list replaced by its items."""
        flat: list[int] = []
        for index in indices:
            value = self.values[index]
            flat += value.indices if isinstance(value, ValueList) else [index]
        return [index for index in flat if index >= 0]

    def results(self, instruction: Instruction) -> list[int]:
        """The values that an instruction writes. A call lists them last."""
        if instruction.kind in ("jump", "free"):
            return []
        if instruction.kind == "delegate":
            return [index for index in instruction.args if index in self._delegate_results]
        return self.flatten(instruction.args[-1:])

    def operands(self, instruction: Instruction) -> list[int]:
        """The values that an instruction reads or uses as scratch."""
        results, args = self.results(instruction), self.flatten(instruction.args)
        # A kernel's result is listed twice, as `out` and as returned. A third mention is a read.
        read = [index for index in args if index not in results or args.count(index) > 2]
        return [*instruction.args[:1], *read] if instruction.in_place else read

    @cached_property
    def used_values(self) -> set[int]:
        read = {index for one in self.instructions for index in self.operands(one)}
        read |= set(self.output_indices)
        return read | {source for view, source in self.views.items() if view in read}

    @cached_property
    def views(self) -> dict[int, int]:
        """The source of each view that the compiler resolved: it is at the same planned place."""

        def placed(indices: Iterable[int]) -> Iterator[tuple[object, int]]:
            for index in indices:
                if isinstance(spec := self.values[index], TensorSpec) and spec.is_planned:
                    yield (spec.planned_offset, spec.nbytes, spec.scalar_type), index

        latest, found = dict(placed(self.input_indices)), dict[int, int]()
        written = set(self.input_indices)
        for operands, results in self._reads_and_writes():
            for place, index in placed(operands):
                if index not in written and place in latest and not self._is_scratch(index):
                    found.setdefault(index, latest[place])
            written.update(results)
            latest.update(placed(results))
        return found

    @cached_property
    def computed_values(self) -> set[int]:
        return {index for one in self.instructions for index in self.results(one)}

    @cached_property
    def _delegate_results(self) -> set[int]:
        # The file does not mark a delegate's outputs: they are the arguments not seen before.
        seen = set(self.input_indices)
        found: set[int] = set()
        for instruction in self.instructions:
            if instruction.kind == "delegate":
                found |= set(instruction.args) - seen
            seen.update(self.flatten(instruction.args))
        return found

    @cached_property
    def state(self) -> dict[int, TensorSpec]:
        """Mutable buffers: planned tensors that are read before anything has written them."""
        written = {*self.input_indices, *self.views}
        found: dict[int, TensorSpec] = {}
        for operands, results in self._reads_and_writes():
            for index in operands:
                value = self.values[index]
                if isinstance(value, TensorSpec) and value.is_planned and index not in written:
                    found[index] = value
            written.update(results)
        return {index: spec for index, spec in found.items() if not self._is_scratch(index)}

    def _reads_and_writes(self) -> list[tuple[list[int], list[int]]]:
        """Of each instruction, and last of the caller, who reads the outputs."""
        steps = [(self.operands(one), self.results(one)) for one in self.instructions]
        return [*steps, (list(self.output_indices), [])]

    def _is_scratch(self, index: int) -> bool:
        value = self.values[index]
        users = [one for one in self.instructions if index in one.args]
        is_bytes = isinstance(value, TensorSpec) and value.dtype == "uint8"
        return is_bytes and len(users) == 1 and users[0].name.startswith("cortex_m::quantized_")

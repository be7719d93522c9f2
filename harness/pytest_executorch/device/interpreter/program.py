"""Runs a method of a .pte in Python, on whatever kernels it is given."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...pte.method import Instruction, Method, TensorSpec, ValueList, is_primitive
from ...pte.values import Array, HostValue, Sample, pack, unpack

# An instruction's results, from the values that it reads.
Kernels = Callable[[Method, Instruction, Mapping[int, HostValue]], list[Array]]
# Runs the delegate of this number, on the memory of its arguments.
Delegates = Callable[[int, Sequence[memoryview]], None]

_SCALAR_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "truediv")},
    **{
        name: getattr(operator, name) for name in ("mod", "neg", "eq", "ne", "gt", "lt", "ge", "le")
    },
    **{"ceil": math.ceil, "trunc": math.trunc, "round": round, "sym_max": max, "sym_min": min},
    "sym_float": float,
    "sym_not": operator.not_,
    "sym_ite": lambda condition, chosen, other: chosen if condition else other,
    "sym_size": lambda tensor, dim: tensor.shape[dim],
    "sym_numel": lambda tensor: tensor.size,
    "_local_scalar_dense": lambda tensor: tensor.item(),
}
_MOST_STEPS = 10_000_000


class NotInterpretable(Exception):
    """Python cannot run this method."""

    def __init__(self, reason: str, instruction: int | None = None) -> None:
        super().__init__(reason)
        self.instruction = instruction


class ProgramInterpreter:
    """Tensors lie where the memory plan puts them, which is all that ties a view to its source."""

    def __init__(
        self, method: Method, kernels: Kernels, delegates: Delegates | None = None
    ) -> None:
        if method.delegates and delegates is None:
            raise NotInterpretable(f"Python cannot run the delegate {method.delegates[0].backend}")
        self._method, self._kernels, self._delegates = method, kernels, delegates
        self._values: list[Any] = list(method.values)
        self._memory: dict[int, memoryview] = {}
        arena = memoryview(bytearray(method.planned_bytes))
        for index, spec in enumerate(method.values):
            if isinstance(spec, TensorSpec) and not spec.is_constant:
                start = spec.planned_offset
                own = memoryview(bytearray(spec.nbytes)) if start is None else arena[start:]
                self._memory[index] = own[: spec.nbytes]
                if spec.stored is not None:
                    self._memory[index][:] = spec.stored[: spec.nbytes]

    def run(self, sample: Sample) -> Sample:
        for _ in self.steps(sample):
            pass
        return self.outputs()

    def outputs(self) -> Sample:
        return [self.read(index) for index in self._method.output_indices]

    def steps(self, sample: Sample, before: Callable[[int], None] | None = None) -> Iterator[int]:
        """Gives each instruction's index once it has run, and to `before` when it is about to."""
        instructions, following = self._method.instructions, 0
        for index, value in zip(self._method.input_indices, sample, strict=True):
            self._write(index, value)
        for _ in range(_MOST_STEPS):
            if (number := following) >= len(instructions):
                return
            if before:
                before(number)
            try:
                destination = self._execute(instructions[number])
            except Exception as error:
                name = instructions[number].name
                raise NotInterpretable(f"Python cannot run {name}", number) from error
            following = number + 1 if destination is None else destination
            yield number
        raise NotInterpretable(f"the method does not end within {_MOST_STEPS:,} instructions")

    def read(self, index: int) -> Any:
        value = self._values[index]
        if isinstance(value, ValueList):
            return [self.read(item) for item in value.indices]
        if isinstance(value, TensorSpec):
            return unpack(value, self._memory.get(index, value.stored or b""))
        return value

    def _write(self, index: int, value: HostValue) -> None:
        spec = self._values[index]
        if isinstance(spec, TensorSpec):
            array = np.asarray(value)
            if array.dtype.name != spec.dtype:
                raise TypeError(f"it gives {array.dtype.name}, not {spec.dtype}")
            if not spec.dynamic:
                array = array.reshape(spec.shape)
            self._values[index] = replace(spec, shape=array.shape)
            self._memory[index][: array.nbytes] = pack(array, spec.dim_order)
        else:
            self._values[index] = value

    def _execute(self, instruction: Instruction) -> int | None:
        """Where it jumps to, if it does."""
        args = instruction.args
        if instruction.kind == "jump":
            return None if np.all(self.read(args[0])) else instruction.destination
        if instruction.kind == "move":
            self._share(args[0], args[1], self._values[args[0]])
        elif instruction.kind == "kernel" and is_primitive(instruction.name):
            self._primitive(instruction.operator.partition("::")[2], args)
        elif instruction.kind == "kernel":
            self._call(instruction)
        elif instruction.delegate is not None and self._delegates:
            self._delegates(instruction.delegate, [self._bytes_of(index) for index in args])
        return None

    def _bytes_of(self, index: int) -> memoryview:
        spec = self._values[index]
        return self._memory.get(index, spec.stored or memoryview(b""))[: spec.nbytes]

    def _call(self, instruction: Instruction) -> None:
        method = self._method
        current = {
            index: self.read(index)
            for index in method.operands(instruction)
            if index in self._memory or index in method.computed_values
        }
        results = self._kernels(method, instruction, current)
        written = instruction.args[:1] if instruction.in_place else ()
        for index, result in zip(method.results(instruction), results, strict=False):
            for destination in (index, *written):
                self._write(destination, result)

    def _primitive(self, name: str, args: tuple[int, ...]) -> None:
        if name == "et_view":
            shape = np.empty(self._values[args[0]].shape, bool).reshape(self.read(args[1])).shape
            self._share(args[0], args[2], replace(self._values[args[2]], shape=shape))
        elif name == "et_copy_index":
            row: Array = self.read(args[1])
            spec, position = self._values[args[0]], self.read(args[2])
            self._memory[args[0]][position * row.nbytes :][: row.nbytes] = row.tobytes()
            self._values[args[0]] = replace(spec, shape=(position + 1, *row.shape))
        else:
            self._write(args[-1], _SCALAR_OPERATORS[name](*map(self.read, args[:-1])))

    def _share(self, source: int, destination: int, value: Any) -> None:
        self._values[destination] = value
        if isinstance(spec := self._values[source], TensorSpec):
            self._memory[destination] = self._memory.get(source, spec.stored or memoryview(b""))

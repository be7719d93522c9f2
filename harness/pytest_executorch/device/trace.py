"""Takes samples through a method one instruction at a time, and reads what each one touches."""

import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from ..protocol import script
from ..protocol.load import Load
from ..protocol.transcript import Script, Transcript
from ..pte.method import Method, TensorSpec
from ..pte.values import HostValue, Sample, Samples

_BYTES_A_JOB = 128 << 20


@dataclass(frozen=True)
class TracedInstruction:
    """With the values that it read and wrote, by their index in the method."""

    index: int
    before: dict[int, HostValue]
    after: dict[int, HostValue]


@dataclass(frozen=True)
class Trace:
    sample: int
    instructions: list[TracedInstruction]
    outputs: Sample


@dataclass(frozen=True)
class Tracer:
    send: Callable[[Script, int], Transcript]
    load: Load  # Its first method is the one that is traced.
    samples: Samples
    lengths: Sequence[int]  # How many instructions each sample takes.

    @property
    def method(self) -> Method:
        return self.load.methods[0]

    def traces(
        self, numbers: Sequence[int], watched: Collection[int] = (), only: Collection[int] = ()
    ) -> Iterator[Trace]:
        """Earlier samples run as well."""
        touched = [
            _touched(self.method, index) if index in only or not only else (set(), set())
            for index in range(len(self.method.instructions))
        ]
        touched = [(read, written | set(watched)) for read, written in touched]
        specs = [self.method.values[one] for pair in touched for part in pair for one in part]
        size = sum(spec.nbytes for spec in specs if isinstance(spec, TensorSpec))
        at_once = max(1, _BYTES_A_JOB // max(size, 1))
        for start in range(0, len(numbers), at_once):
            yield from self._trace(self._paths(numbers[start : start + at_once]), touched)

    def _trace(
        self, paths: dict[int, list[int]], touched: list[tuple[set[int], set[int]]]
    ) -> Iterator[Trace]:
        method, positions = self.method, range(len(self.method.outputs))

        def go_through(number: int) -> script.Messages:
            for turn, index in enumerate(paths[number]):
                for value in touched[index][0]:
                    yield from script.read_value(method, value, (number, turn, 0, value))
                yield script.run_one_instruction()
                for value in touched[index][1]:
                    yield from script.read_value(method, value, (number, turn, 1, value))
            for position in positions:
                yield from script.read_output(method, position, (number, position))

        transcript = self._send(paths, go_through)
        for number, path in paths.items():
            instructions = []
            for turn, index in enumerate(path):
                before, after = (
                    {one: script.take_value(transcript, (number, turn, side, one)) for one in part}
                    for side, part in enumerate(touched[index])
                )
                instructions.append(TracedInstruction(index, before, after))
            outputs = [script.take_value(transcript, (number, position)) for position in positions]
            yield Trace(number, instructions, outputs)

    def _paths(self, numbers: Sequence[int]) -> dict[int, list[int]]:
        count = len(self.method.instructions)
        if not any(instruction.kind == "jump" for instruction in self.method.instructions):
            return {number: list(range(count)) for number in numbers}
        taken = self._send(
            numbers,
            lambda number: iter([script.run_one_instruction(number)] * self.lengths[number]),
        ).results
        return {
            number: [index for (index,) in struct.iter_unpack("<I", taken[number]) if index < count]
            for number in numbers
        }

    def _send(
        self, numbers: Collection[int], go_through: Callable[[int], script.Messages]
    ) -> Transcript:
        def requests() -> script.Messages:
            for number in range(max(numbers) + 1):
                yield from script.begin(self.load, self.method, self.samples[number])
                yield from go_through(number) if number in numbers else [script.run()]

        return self.send(requests, max(numbers) + 1)


def _touched(method: Method, index: int) -> tuple[set[int], set[int]]:
    """An instruction's operands and results, less those that the .pte itself gives."""
    instruction = method.instructions[index]
    if instruction.kind != "kernel":
        return set(), set()
    changeable = {
        value
        for value in method.operands(instruction)
        if value in method.computed_values
        or (isinstance(spec := method.values[value], TensorSpec) and not spec.is_constant)
    }
    return changeable, set(method.results(instruction))

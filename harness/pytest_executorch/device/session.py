"""Runs one method over an open connection."""

import struct
from dataclasses import dataclass, replace
from functools import partial

from ..errors import FirmwareError
from ..firmware.toolchain import Toolchain
from ..protocol import script
from ..protocol.messages import CALIBRATION_INSTRUCTIONS, POISON, Counter, Run, Usage
from ..protocol.transcript import Script, Transcript
from ..pte.method import TensorSpec
from ..pte.values import Samples
from .failures import firmware_error
from .launcher import Connection, Job, JobResult


@dataclass(frozen=True)
class Cost:
    unit: str
    source: str
    by_instruction: list[int]  # For the first sample.


@dataclass(frozen=True)
class Execution:
    outputs: Samples
    lengths: list[int]  # Instructions executed, by sample.
    usage: Usage
    cost: Cost | None
    unwritten: int | None = None  # The first instruction that never wrote one of its results.


class Session:
    def __init__(self, connection: Connection, job: Job, where: str, toolchain: Toolchain) -> None:
        self.last_result: JobResult | None = None  # Even if the runner failed.
        self._connection = connection
        self._job = job
        self._method = job.method
        self._where = where
        self._toolchain = toolchain

    def run(self, samples: Samples) -> Execution:
        """Runs the samples in order on one load of the method."""
        method, positions = self._method, range(len(self._method.outputs))

        def requests(thorough: bool = False) -> script.Messages:
            for number, sample in enumerate(samples):
                yield from script.begin(method, sample)
                yield script.run(("run", number), thorough)
                for position in positions:
                    yield from script.read_output(method, position, (number, position))
                if number == 0:
                    yield from script.read_costs(method, "costs")
                    yield script.read_usage("first usage")
            yield script.read_usage("usage")

        try:
            transcript = self.send(requests, len(samples))
        except FirmwareError:
            failure = self.last_result.transcript.failure if self.last_result else None
            if failure and failure.breach and failure.breach.is_inside:
                # Only guard zones are checked after every instruction, so the cause may be earlier.
                self.send(partial(requests, thorough=True), len(samples))
            raise
        numbers = range(len(samples))
        runs = [Run.parse(bytes(transcript.results["run", number])) for number in numbers]
        first, last = (Usage.parse(bytes(transcript.results[k])) for k in ("first usage", "usage"))
        return Execution(
            outputs=[[script.take_value(transcript, (n, p)) for p in positions] for n in numbers],
            lengths=[run.steps for run in runs],
            usage=last._replace(npu_cycles=first.npu_cycles),
            cost=_cost(transcript),
            unwritten=self._first_unwritten(samples, runs),
        )

    def send(self, requests: Script, samples: int) -> Transcript:
        """One job. Raises FirmwareError unless the runner answers all of it."""
        job = replace(self._job, script=requests, samples=samples)
        self.last_result = result = self._connection.run(job)
        if result.transcript.unanswered:
            where = f"{self._where}, board {result.board}" if result.board else self._where
            image = result.running or result.image
            raise firmware_error(
                result.transcript, where, job.program, job.method, image, self._toolchain
            )
        return result.transcript

    def _first_unwritten(self, samples: Samples, runs: list[Run]) -> int | None:
        """A right result can look like the poison, so each suspect is run again on another."""
        suspects = [number for number, run in enumerate(runs) if run.untouched]
        if not suspects:
            return None
        # What a sample finds, those before it may have left. But in a long run a result of a byte
        # or two is bound to match by chance, and that must not cost a second run of everything.
        specs = [self._method.values[value] for run in runs for _, _, value in run.untouched]
        is_chance = all(isinstance(spec, TensorSpec) and spec.nbytes < 4 for spec in specs)
        numbers = suspects if is_chance and not self._method.state else range(suspects[-1] + 1)

        def requests() -> script.Messages:
            for number in numbers:
                yield from script.begin(self._method, samples[number], POISON ^ 0xFF)
                yield script.run(number)

        first_result = self.last_result
        replies = self.send(requests, len(numbers)).results
        self.last_result = first_result
        for number in suspects:
            again = Run.parse(bytes(replies[number])).untouched
            if both := set(again) & set(runs[number].untouched):
                _, instruction, _ = min(both)
                return instruction
        return None


def _cost(transcript: Transcript) -> Cost | None:
    hello = transcript.hello
    if hello is None or not hello.calibration:
        return None
    counts = [count for (count,) in struct.iter_unpack("<Q", transcript.results.get("costs", b""))]
    if transcript.counter == Counter.DWT:
        return Cost("cycles", "DWT", counts)
    per_count = CALIBRATION_INSTRUCTIONS / hello.calibration
    return Cost("instructions", "QEMU", [round(count * per_count) for count in counts])

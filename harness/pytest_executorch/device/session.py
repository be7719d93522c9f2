"""Runs a program's methods over an open connection."""

import struct
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..errors import BenchError, FirmwareError
from ..firmware.toolchain import Toolchain
from ..protocol import script
from ..protocol.messages import CALIBRATION_INSTRUCTIONS, POISON, Counter, Request, Run, Usage
from ..protocol.transcript import Script, Transcript
from ..pte.method import Method, TensorSpec
from ..pte.values import Samples
from .failures import firmware_error
from .launcher import Connection, Job, JobResult
from .trace import Trace, Tracer


@dataclass(frozen=True)
class Cost:
    """Of each method's first call."""

    unit: str
    source: str
    by_instruction: dict[str, list[int]]  # By method.


@dataclass(frozen=True)
class Execution:
    outputs: Samples
    lengths: list[int]  # Instructions executed, by sample.
    usage: Usage
    cost: Cost | None
    unwritten: tuple[Method, int] | None = None  # The first instruction that never wrote a result.
    why_no_cost: str | None = None


class Session:
    def __init__(
        self,
        connection: Connection,
        job: Job,
        where: str,
        toolchain: Toolchain,
        hints: Sequence[str] = (),
    ) -> None:
        """`hints` go with any failure of the firmware."""
        self._hints = hints
        self.last_result: JobResult | None = None  # Even if the runner failed.
        self.load = job.load
        self.has_flashed = False
        self._connection = connection
        self._job = job
        self._where = where
        self._toolchain = toolchain
        self._tracer: Tracer | None = None

    def run(self, samples: Samples, methods: Sequence[Method] = ()) -> Execution:
        """Runs the samples in order on one load, each with its method, or all with the first."""
        methods = methods or self.load.methods[:1] * len(samples)

        def requests(thorough: bool = False) -> script.Messages:
            measured = set()
            for number, (method, sample) in enumerate(zip(methods, samples, strict=True)):
                yield from script.begin(self.load, method, sample)
                yield script.run(("run", number), thorough)
                for position in range(len(method.output_indices)):
                    yield from script.read_output(method, position, (number, position))
                if method.name not in measured:
                    measured.add(method.name)
                    yield from script.read_costs(method, ("costs", method.name))
                    yield script.read_usage(("usage", method.name))
            yield script.read_usage("usage")

        try:
            transcript = self._send_samples(requests, len(samples))
        except FirmwareError:
            failure = self.last_result.transcript.failure if self.last_result else None
            if failure and failure.breach and failure.breach.is_inside:
                # Only guard zones are checked after every instruction, so the cause may be earlier.
                self._send_samples(partial(requests, thorough=True), len(samples))
            raise
        replies, loaded = transcript.results, self.load.methods
        runs = [Run.parse(bytes(replies["run", number])) for number in range(len(samples))]
        cycles = sum(Usage.parse(bytes(replies["usage", one.name])).npu_cycles for one in loaded)
        lengths = [run.steps for run in runs]
        self._tracer = Tracer(self.send, self.load, samples, lengths)
        return Execution(
            outputs=[
                [script.take_value(transcript, (number, at)) for at in range(len(method.outputs))]
                for number, method in enumerate(methods)
            ],
            lengths=lengths,
            usage=Usage.parse(bytes(replies["usage"]))._replace(npu_cycles=cycles),
            cost=_cost(transcript, loaded),
            why_no_cost=_why_no_cost(transcript),
            unwritten=self._first_unwritten(samples, methods, runs),
        )

    def traces(
        self, numbers: Sequence[int], watched: Collection[int] = (), only: Collection[int] = ()
    ) -> Iterator[Trace]:
        assert self._tracer
        return self._tracer.traces(numbers, watched, only)

    def send(self, requests: Script, samples: int) -> Transcript:
        """One job. Raises FirmwareError unless the runner answers all of it."""
        job = replace(self._job, script=requests, samples=samples)
        self._job = replace(self._job, hold=None)  # Later jobs only repeat the first.
        try:
            result = self._connection.run(job)
        except BenchError as error:
            if not self._hints:
                raise
            raise BenchError("\n".join([str(error), *self._hints])) from None
        self.has_flashed |= bool(result.flashed)
        self.last_result = replace(result, flashed=True) if self.has_flashed else result
        if result.transcript.unanswered:
            where = f"{self._where}, board {result.board}" if result.board else self._where
            image = result.running or result.image
            failure = firmware_error(result.transcript, where, self.load, image, self._toolchain)
            raise FirmwareError(failure.fault.with_hints(*self._hints))
        return result.transcript

    def _send_samples(self, requests: Script, samples: int) -> Transcript:
        try:
            return self.send(requests, samples)
        except FirmwareError as error:
            transcript = self.last_result.transcript if self.last_result else None
            request = transcript.unanswered if transcript else None
            if transcript and request and request.type in (Request.SET_INPUT, Request.RUN):
                sample = sum(("run", n) in transcript.results for n in range(samples))
                sites = (replace(error.fault.site, sample=sample),)
                raise FirmwareError(replace(error.fault, sites=sites)) from None
            raise

    def _first_unwritten(
        self, samples: Samples, methods: Sequence[Method], runs: list[Run]
    ) -> tuple[Method, int] | None:
        """A right result can look like the poison, so each suspect is run again on another."""
        suspects = [number for number, run in enumerate(runs) if run.untouched]
        if not suspects:
            return None
        # What a sample finds, those before it may have left. But in a long run a result of a byte
        # or two is bound to match by chance, and that must not cost a second run of everything.
        specs = [methods[n].values[value] for n in suspects for _, _, value in runs[n].untouched]
        is_chance = all(isinstance(spec, TensorSpec) and spec.nbytes < 4 for spec in specs)
        numbers = suspects if is_chance and not self.load.has_state else range(suspects[-1] + 1)

        def requests() -> script.Messages:
            for number in numbers:
                yield from script.begin(self.load, methods[number], samples[number], POISON ^ 0xFF)
                yield script.run(number)

        first_result = self.last_result
        replies = self.send(requests, len(numbers)).results
        self.last_result = first_result
        for number in suspects:
            again = Run.parse(bytes(replies[number])).untouched
            if both := set(again) & set(runs[number].untouched):
                _, instruction, _ = min(both)
                return methods[number], instruction
        return None


def _why_no_cost(transcript: Transcript) -> str | None:
    if transcript.hello is None or transcript.hello.calibration:
        return None
    if transcript.counter == Counter.NONE:
        return "a virtual board or an FVP does not keep a real core's time"
    if transcript.is_application:
        return "your firmware gives hil_agent_init() no `cycles` function that counts"
    return "the core's cycle counter does not run, as on a virtual board"


def _cost(transcript: Transcript, methods: Sequence[Method]) -> Cost | None:
    hello = transcript.hello
    if hello is None or not hello.calibration:
        return None
    is_dwt = transcript.counter == Counter.DWT
    per_count = 1 if is_dwt else CALIBRATION_INSTRUCTIONS / hello.calibration
    by_method = {}
    for method in methods:
        counts = struct.iter_unpack("<Q", transcript.results.get(("costs", method.name), b""))
        by_method[method.name] = [round(count * per_count) for (count,) in counts]
    unit, source = ("cycles", "DWT") if is_dwt else ("instructions", "QEMU")
    if is_dwt and transcript.is_application:
        source = "the firmware's counter"
    return Cost(unit, source, by_method)

"""A target, a launcher and a runtime together: something that runs programs."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..firmware.builder import Builder
from ..firmware.image import Image, Link
from ..firmware.placement import COST_BYTES
from ..firmware.select import select_runtime
from ..protocol.messages import CALIBRATION_INSTRUCTIONS, Counter, Usage, word
from ..protocol.script import Script, value_read
from ..protocol.transcript import Job
from ..pte.compatibility import require_compatible
from ..pte.method import Method, TensorSpec
from ..pte.program import Program
from ..pte.tensors import RawValue
from .failures import firmware_error
from .launcher import Delivery
from .select import select_launcher

Sample = Sequence[RawValue]


@dataclass(frozen=True)
class Cost:
    unit: str
    source: str
    by_instruction: list[int]  # For the first sample.


@dataclass(frozen=True)
class Execution:
    outputs: list[list[RawValue]]  # By sample.
    steps: list[int]  # Instructions executed, by sample.
    usage: Usage
    cost: Cost | None
    delivery: Delivery


@dataclass(frozen=True)
class Step:
    """One executed instruction, with the values that it read and wrote."""

    index: int
    before: dict[int, RawValue]
    after: dict[int, RawValue]


@dataclass(frozen=True)
class _Order:
    builder: Builder
    program: Program
    method: Method
    write: Callable[[Script], None]
    timeout: float | None

    def runner(self, link: Link) -> Image:
        return self.builder.runner(self.program, self.method, link)

    def job(self, runner: Image, counter: Counter, announce_progress: bool) -> Job:
        job = Job(runner.identity, counter)
        script = Script(job, self.method, announce_progress)
        script.load(self.program.pte, self.builder.place(runner, self.program, self.method))
        self.write(script)
        return job


class Device:
    def __init__(self, target: Target, settings: Settings, cache: Cache) -> None:
        self.target = target
        self.launcher = select_launcher(target, settings)
        self.runtime = select_runtime(target, settings, cache)
        self.builder = Builder(target, self.runtime, cache)
        self._timeout = settings.timeout

    def __str__(self) -> str:
        return f"{self.target.name} ({self.launcher.name}, {self.runtime.name} runtime)"

    def obstacle(self, program: Program) -> str | None:
        """Why the program's delegates cannot run here, if they cannot."""
        for backend in program.backends:
            if backend == "EthosUBackend" and not self.launcher.has_npu:
                return f"the {self.launcher.name} launcher has no NPU for {self.target.name}"
            if not self.runtime.has_backend(self.target, backend):
                return f"the {self.runtime.name} runtime has no libraries for {backend}"
        return None

    def run(
        self,
        program: Program,
        method: Method,
        samples: Sequence[Sample],
        witness: Callable[[Delivery], None] | None = None,
    ) -> Execution:
        """Runs the samples in order on one loaded method. `witness` also sees a failed job."""
        positions = range(len(method.outputs))

        def write(script: Script) -> None:
            for number, sample in enumerate(samples):
                script.begin(sample)
                script.run(("steps", number))
                for position in positions:
                    script.read_output(position, (number, position))
                if number == 0:
                    script.read_costs(COST_BYTES * len(method.instructions), "costs")
                    script.read_usage("first usage")
            script.read_usage("usage")

        delivery = self._deliver(program, method, write, witness)
        transcript, numbers = delivery.transcript, range(len(samples))
        first, last = (Usage.parse(bytes(transcript.results[k])) for k in ("first usage", "usage"))
        return Execution(
            outputs=[[value_read(transcript, (n, p)) for p in positions] for n in numbers],
            steps=[word(bytes(transcript.results["steps", number])) for number in numbers],
            usage=Usage(last.stack_bytes, last.work_bytes, last.scratch_bytes, first.npu_cycles),
            cost=_cost(delivery),
            delivery=delivery,
        )

    def trace(
        self, program: Program, method: Method, samples: Sequence[Sample], steps: int
    ) -> list[Step]:
        """Runs the samples, and takes the last one's `steps` instructions one at a time."""

        def lead_up(script: Script) -> None:
            for sample in samples[:-1]:
                script.begin(sample)
                script.run(None)
            script.begin(samples[-1])

        def find_path(script: Script) -> None:
            lead_up(script)
            for _ in range(steps):
                script.step("path")

        path = list(range(len(method.instructions)))
        if any(instruction.kind == "jump" for instruction in method.instructions):
            taken = self._deliver(program, method, find_path).transcript.results["path"]
            path = [index for (index,) in struct.iter_unpack("<I", taken) if index < len(path)]
        wanted = [_changeable_values(method, index) for index in path]

        def write(script: Script) -> None:
            lead_up(script)
            for turn, (read, written) in enumerate(wanted):
                for value in read:
                    script.read_value(value, (turn, "before", value))
                script.step()
                for value in written:
                    script.read_value(value, (turn, "after", value))

        transcript = self._deliver(program, method, write).transcript
        return [
            Step(
                index,
                {value: value_read(transcript, (turn, "before", value)) for value in read},
                {value: value_read(transcript, (turn, "after", value)) for value in written},
            )
            for turn, (index, (read, written)) in enumerate(zip(path, wanted, strict=True))
        ]

    def _deliver(
        self,
        program: Program,
        method: Method,
        write: Callable[[Script], None],
        witness: Callable[[Delivery], None] | None = None,
    ) -> Delivery:
        require_compatible(program, method, self.target)
        delivery = self.launcher.execute(
            _Order(self.builder, program, method, write, self._timeout)
        )
        if witness:
            witness(delivery)
        transcript = delivery.transcript
        if transcript.failure or transcript.pending:
            where = f"{self}, board {delivery.board}" if delivery.board else str(self)
            running = delivery.running or delivery.runner
            toolchain = self.builder.toolchain
            raise firmware_error(transcript, where, program, method, running, toolchain)
        return delivery


def _changeable_values(method: Method, index: int) -> tuple[set[int], set[int]]:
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


def _cost(delivery: Delivery) -> Cost | None:
    hello = delivery.transcript.hello
    if hello is None or not hello.calibration:
        return None
    raw = delivery.transcript.results.get("costs", b"")
    counts = [count for (count,) in struct.iter_unpack("<Q", raw)]
    if delivery.counter == Counter.DWT:
        return Cost("cycles", "DWT", counts)
    per_count = CALIBRATION_INSTRUCTIONS / hello.calibration
    return Cost("instructions", "QEMU", [round(count * per_count) for count in counts])

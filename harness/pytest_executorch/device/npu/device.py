"""The launcher `npu-model`: delegates run on the model, and the other operators in Python."""

import functools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...config.npu_memory import fast_scratch_bytes, npu_of
from ...config.settings import NPU_MODEL
from ...config.target import Target
from ...errors import CannotRun, ConfigError, FirmwareError, HarnessError
from ...fault import Fault, Kind
from ...firmware.executorch.wheel import installed_wheel, is_foreign
from ...protocol.load import Load
from ...protocol.messages import Usage
from ...pte.ethos_u import BACKEND
from ...pte.explain import describe_instruction, site_of
from ...pte.method import Method
from ...pte.program import Program
from ...pte.values import HostValue, Samples
from ...rules.compatibility import Incompatible, require_compatible, target_for
from ...versions import installed
from ..device import CustomKernels, DeviceInfo
from ..interpreter.program import Kernels, NotInterpretable, ProgramInterpreter
from ..launcher import JobResult
from ..session import Execution
from ..trace import Trace, TracedInstruction
from .blob import read_blob
from .cpu import with_conversions
from .decoding import CORES
from .machine import Stream
from .problems import DamagedStream, StreamProblem, Unverified

DESCRIPTION = (
    "a model of the Ethos-U's command stream, with no timing and no driver; "
    "it was held against the TOSA reference, and never against an NPU"
)
_RUNTIME = "the other operators run on this computer, as ExecuTorch's Python has them"


@functools.lru_cache(maxsize=64)  # It holds the decoded weights.
def stream_of(blob: bytes) -> Stream:
    return Stream(blob)


def unmodelled(target: Target) -> str | None:
    if target.npu is None:
        return f"{target.name} has no NPU"
    if target.npu.accelerator not in CORES:
        return f"the model of the NPU has not been verified for an {target.npu.kind}"
    if not installed("ethos-u-vela"):
        return (
            "the model of the NPU needs Vela's weight decoder: install pytest-executorch[ethos-u]"
        )
    return None


class NpuModel:
    def __init__(self, target: Target, kernels: Kernels | None) -> None:
        self._target, self._kernels = target, with_conversions(kernels)
        self.info = DeviceInfo(target.name, target.cpu, NPU_MODEL, DESCRIPTION, "python", _RUNTIME)

    def obstacle(self, load: Load) -> str | None:
        names = [name for method in load.methods for name in method.operators if is_foreign(name)]
        if foreign := [*names, *({*load.backends} - {BACKEND})]:
            return f"the {NPU_MODEL} launcher runs no firmware, and so no {foreign[0]}"
        if load.backends and (reason := unmodelled(self._target)):
            return reason
        for delegate in (one for method in load.methods for one in method.delegates):
            try:
                self.stream(bytes(delegate.blob or b""))
            except Unverified as problem:
                return _refusal(problem)
            except (DamagedStream, Incompatible):  # They are errors, once the program is opened.
                return None
        return None

    def custom_kernels(self, program: Program, given: Sequence[Path]) -> CustomKernels:
        if given:
            raise CannotRun(f"not run, since the {NPU_MODEL} launcher cannot run your kernels")
        return CustomKernels()

    @contextmanager
    def open(self, load: Load, kernels: Sequence[Path]) -> Iterator["_Loaded"]:
        for method in load.methods:
            require_compatible(load.program, method, self._target)
        if installed("executorch"):  # Python has operators that no Cortex-M build has.
            installed_wheel().kernel_sets(load.program.kernels)
        if len(load.methods) > 1 and load.has_state:
            raise CannotRun(f"not run, since on the {NPU_MODEL} launcher methods share no state")
        target = target_for(load.program, self._target)
        yield _Loaded(load, self, self._kernels, fast_scratch_bytes(target) if load.backends else 0)

    def stream(self, blob: bytes) -> Stream:
        made_for, own = str(read_blob(blob).configuration), npu_of(self._target).accelerator
        if made_for != own:
            raise Incompatible(
                f"the command stream was made for {made_for}, but {self._target.name} has {own}. "
                "Compile it for this target.",
                made_for,
            )
        return stream_of(blob)


class _Loaded:
    last_result: JobResult | None = None

    def __init__(self, load: Load, model: NpuModel, kernels: Kernels, fast_scratch: int) -> None:
        self._load, self._model, self._kernels, self._fast_scratch = (
            load,
            model,
            kernels,
            fast_scratch,
        )
        self._samples: Samples = ()

    def run(self, samples: Samples, methods: Sequence[Method]) -> Execution:
        self._samples, outputs = samples, []
        interpreters = {one.name: self._interpreter(one) for one in self._load.methods}
        for number, (method, sample) in enumerate(zip(methods, samples, strict=True)):
            with self._explaining(method, number):
                outputs.append(interpreters[method.name].run(sample))
        return Execution(outputs, [], Usage(*[0] * len(Usage._fields)), None)

    def traces(
        self, numbers: Sequence[int], watched: Collection[int] = (), only: Collection[int] = ()
    ) -> Iterator[Trace]:
        """Of the delegates, unless others are asked for. Python cannot judge its own operators."""
        method = self._load.methods[0]
        delegates = [at for at, one in enumerate(method.instructions) if one.kind == "delegate"]
        interpreter, seen = self._interpreter(method), only or delegates
        for number in range(max(numbers) + 1) if method.state else numbers:
            steps, before = [], dict[int, HostValue]()

            def note(index: int, before: dict[int, HostValue] = before) -> None:
                operands = method.operands(method.instructions[index]) if index in seen else ()
                before.clear()
                before |= {one: interpreter.read(one) for one in operands}

            with self._explaining(method, number):
                for index in interpreter.steps(self._samples[number], note):
                    if index in seen:
                        results = (*method.results(method.instructions[index]), *watched)
                        after = {one: interpreter.read(one) for one in results}
                        steps.append(TracedInstruction(index, dict(before), after))
            if number in numbers:
                yield Trace(number, steps, interpreter.outputs())

    def _interpreter(self, method: Method) -> ProgramInterpreter:
        @functools.cache
        def stream(number: int) -> Stream:
            return self._model.stream(bytes(method.delegates[number].blob or b""))

        def delegate(number: int, tensors: Sequence[memoryview]) -> None:
            stream(number).run_on(tensors, self._fast_scratch)

        return ProgramInterpreter(method, self._kernels, delegate)

    @contextmanager
    def _explaining(self, method: Method, sample: int) -> Iterator[None]:
        try:
            yield
        except NotInterpretable as error:
            cause = error.__cause__
            if isinstance(cause, Incompatible):
                raise cause from None
            if not isinstance(cause, StreamProblem):
                why = f" ({cause})" if isinstance(cause, HarnessError | ImportError) else ""
                raise CannotRun(
                    f"not run on the {NPU_MODEL} launcher, since {error}{why}"
                ) from cause
            raise self._error(cause, method, error.instruction or 0, sample) from None

    def _error(self, problem: StreamProblem, method: Method, at: int, sample: int) -> HarnessError:
        if isinstance(problem, Unverified):
            return CannotRun(f"not run, since {_refusal(problem)}")
        if isinstance(problem, DamagedStream):
            return ConfigError(f"the Ethos-U delegate is damaged{_place(problem)}: {problem}.")
        heading, *details = describe_instruction(self._load.program, method, at)
        summary = (
            f"on {self._model.info}, Vela's command stream is at fault{_place(problem)}: {problem}"
        )
        site = site_of(self._load.program, method, at, sample)
        return FirmwareError(
            Fault(
                "firmware", Kind.WRONG_STREAM, summary, (f"In {heading}", *details), sites=(site,)
            )
        )


def _place(problem: StreamProblem) -> str:
    return "" if problem.operation is None else f" in its operation {problem.operation}"


def _refusal(problem: Unverified) -> str:
    return (
        f"the model of the NPU was not verified for this command stream{_place(problem)}: {problem}"
    )

"""The library's front door, and what the `hil` fixture gives. Each call makes a case."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .config.settings import Settings
from .config.target import Target
from .config.target_files import load_target
from .device.device import Device
from .errors import CannotRun, WeakCheckWarning
from .firmware.image import Image
from .frontend import recompute_instruction
from .pte.audit import FloatOp
from .pte.program import Program
from .report.bundle import Bundle, read_bundle
from .report.failure import describe_drift, exception_for
from .report.replay import replay
from .verify.case import Case
from .verify.kernels import KernelOwner, kernel_owners
from .verify.metrics import Metrics, measure
from .verify.stages import verify
from .verify.verdict import Verdict
from .versions import executorch_series

if TYPE_CHECKING:  # Importing torch takes seconds, so it waits for the first model.
    from .frontend.compiler import Compiler
    from .frontend.model import Model
    from .frontend.structure import InputsLike

_USER_FRAME = 3  # Above _judge() and the method that called it.


@dataclass(frozen=True)
class Result:
    outputs: Any  # For `inputs`, in the structure that the module returns.
    sample_outputs: list[Any] = field(repr=False)  # For `inputs`, `samples` and perturbations.
    program: Program = field(repr=False)
    runner: Image = field(repr=False)
    target: str
    launcher: str
    runtime: str
    board: str | None
    flashed: bool | None
    host_checked: bool  # Whether it was repeated on the host. `kernels` says on whose.
    float_ops: list[FloatOp] = field(repr=False)
    metrics: Metrics = field(repr=False)
    logs: list[str] = field(repr=False)
    drift: str | None = field(default=None, repr=False)  # What was judged beyond one step.
    kernels: dict[str, KernelOwner] = field(default_factory=dict, repr=False)


class Harness(AbstractContextManager["Harness"]):
    """Takes models to a verdict on one target. Its keywords are the fields of Settings."""

    def __init__(self, target: str | Path | Target, **settings: Any) -> None:
        executorch_series()
        self.target = target if isinstance(target, Target) else load_target(target)
        self.device = Device(self.target, Settings(**settings))
        self._observer: Callable[[Verdict], None] = lambda verdict: None

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its simulator now, rather than when it is collected. It can still be used."""
        self.device.launcher.close()

    def observed_by(self, observer: Callable[[Verdict], None]) -> Self:
        """The same harness, which also hands over the verdict of each check and run."""
        view = copy.copy(self)
        view._observer = observer
        return view

    def compile(self, model: "Model", inputs: "InputsLike", **options: Any) -> Program:
        """Compiles for the target, and checks nothing."""
        from .frontend.options import CompileOptions, split_options

        with self._compiling() as compiler:
            return compiler.compile(model, inputs, *split_options(options, CompileOptions)).program

    def check(self, model: "Model", inputs: "InputsLike", **options: Any) -> Result:
        """Compiles, runs on the target and compares. Raises CheckFailed for a wrong result."""
        from .frontend.cases import case_of_model

        with self._compiling() as compiler:
            return self._judge(lambda: case_of_model(compiler, model, inputs, options))

    def run(
        self,
        program: Program | bytes | str | Path,
        inputs: "InputsLike" = (),
        *,
        method: str = "forward",
        samples: "Iterable[InputsLike]" = (),
    ) -> Result:
        """Runs a ready program on the target, and compares with nothing."""
        from .frontend.cases import case_of_program

        return self._judge(lambda: case_of_program(Program.load(program), method, inputs, samples))

    def replay(self, bundle: str | Path) -> Result:
        """Repeats a failure bundle. Raises as its failure did, unless the run clears it."""
        return self._judge(lambda: read_bundle(Path(bundle), recompute_instruction))

    @contextmanager
    def _compiling(self) -> Iterator["Compiler"]:
        from .frontend.compiler import Compiler
        from .frontend.shortcuts import shortcuts

        with shortcuts(self.device.settings.shortcuts):
            yield Compiler(self.target, self.device.settings, self.device.cache)

    def _judge(self, make: Callable[[], Case | Bundle]) -> Result:
        verdict = Verdict(self.device.overview)
        try:
            if isinstance(made := make(), Bundle):
                verdict = replay(made, self.device)
            else:
                verdict = replace(verdict, case=made)
                verdict = verify(made, self.device)
            failure = exception_for(verdict)
            try:
                for message in verdict.warnings:
                    warnings.warn(WeakCheckWarning(message), stacklevel=_USER_FRAME)
            except WeakCheckWarning as weakness:  # A filter made it an error. It hides no failure.
                if failure is None or isinstance(failure, CannotRun):
                    raise
                failure.add_note(f"The check is also weak: {weakness}")
            if failure:
                raise failure
        except BaseException as error:
            self._observer(replace(verdict, error=error))
            raise
        self._observer(verdict)
        return _result_of(verdict)


def _result_of(verdict: Verdict) -> Result:
    from .frontend.structure import as_returned

    case, run = verdict.case, verdict.on_target
    assert case and run and run.job and run.outputs  # noqa: PT018
    outputs = [as_returned(case.program, case.method, values) for values in run.outputs]
    return Result(
        outputs=outputs[0],
        sample_outputs=outputs,
        program=case.program,
        runner=run.job.image,
        target=run.where.target,
        launcher=run.where.launcher,
        runtime=run.where.runtime,
        board=run.job.board,
        flashed=run.job.flashed,
        host_checked=verdict.on_host is not None,
        float_ops=list(verdict.float_ops),
        metrics=measure(verdict),
        logs=run.job.transcript.logs,
        drift=describe_drift(verdict.drift) if verdict.drift else None,
        kernels=kernel_owners(verdict),
    )

"""The library's front door, and what the `hil` fixture gives. Each call makes a case."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .config.settings import Settings
from .config.target import Target
from .config.target_files import load_target
from .device.device import Device
from .errors import CannotRun, WeakCheckWarning
from .frontend import recompute_instruction
from .pte.program import Program
from .report.bundle import Bundle, read_bundle
from .report.failure import exception_for
from .report.replay import replay
from .result import Result, result_of
from .verify.case import Case
from .verify.stages import verify
from .verify.verdict import Verdict
from .versions import executorch_series

if TYPE_CHECKING:  # Importing torch takes seconds, so it waits for the first model.
    from .frontend.cases import Subject
    from .frontend.compiler import Compiler
    from .frontend.model import Model
    from .frontend.structure import InputsLike

_USER_FRAME = 4  # Above _verdict_of(), _judge() and the method that called it.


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

    def check(self, model: "Subject", inputs: "InputsLike | None" = None, **options: Any) -> Result:
        """Runs a model or a ready program on the target. Raises CheckFailed for a wrong result."""
        from .frontend.cases import cases_to_check

        with self._compiling() as compiler:
            return self._judge(lambda: cases_to_check(compiler, model, inputs, options))

    def run(
        self,
        program: Program | bytes | str | Path,
        inputs: "InputsLike" = (),
        *,
        method: str = "forward",
        samples: "Iterable[InputsLike]" = (),
    ) -> Result:
        """Runs a ready program on the target, and compares with nothing."""
        from .frontend.runs import case_of_run

        return self._judge(lambda: [case_of_run(Program.load(program), method, inputs, samples)])

    def replay(self, bundle: str | Path) -> Result:
        """Repeats a failure bundle. Raises as its failure did, unless the run clears it."""
        return self._judge(lambda: [read_bundle(Path(bundle), recompute_instruction)])

    @contextmanager
    def _compiling(self) -> Iterator["Compiler"]:
        from .frontend.compiler import Compiler
        from .frontend.shortcuts import shortcuts

        with shortcuts(self.device.settings.shortcuts):
            yield Compiler(self.target, self.device.settings, self.device.cache)

    def _judge(self, make: Callable[[], Iterable[Case | Bundle]]) -> Result:
        try:
            cases = list(make())
        except BaseException as error:
            self._observer(Verdict(self.device.overview, error=error))
            raise
        return result_of(list(map(self._verdict_of, cases)))

    def _verdict_of(self, made: Case | Bundle) -> Verdict:
        """Raises unless it passes."""
        verdict = Verdict(self.device.overview)
        try:
            if isinstance(made, Bundle):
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
        return verdict

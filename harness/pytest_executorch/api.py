"""The library's front door, and what the `hil` fixture gives. Each call makes a case."""

import copy
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from . import progress
from .config.kernel_files import KernelFiles, kernel_paths
from .config.settings import DEFAULT_SHRINK_SECONDS, Settings
from .config.target import Target
from .config.target_files import load_target
from .device.device import Device
from .errors import CannotRun, WeakCheckWarning
from .frontend import recompute_instruction
from .pte.program import Program
from .report.failure import exception_for
from .report.recorded import make_recorded, require_name
from .report.replay import replay
from .report.stored.bundle import Bundle, read_bundle
from .report.stored.schema import Recorded
from .result import Result, result_of
from .verify.accuracy.evaluation import Evaluation
from .verify.accuracy.goal import Goal
from .verify.accuracy.score import Score
from .verify.case import Case
from .verify.plan import verify
from .verify.verdict import Verdict
from .versions import untested_executorch

if TYPE_CHECKING:  # Importing torch takes seconds, so it waits for the first model.
    from .frontend.cases.checks import Subject
    from .frontend.cases.evaluation import MetricLike
    from .frontend.compiler.compilation import Compiler
    from .frontend.graph.structure import InputsLike
    from .frontend.model.exported import Model
    from .frontend.shrinking.reproducer import Reproducer

_USER_FRAME = 4  # Above _verdict_of(), _judge() and the method that called it.

_Recorder = Callable[[str, Recorded], None]
_Work = Case | Bundle | Evaluation


@functools.cache
def _warn_once(message: str | None) -> None:
    if message and "PYTEST_XDIST_WORKER" not in os.environ:  # Their controller has said it.
        progress.logger.warning("pytest-executorch: %s", message)


class Harness(AbstractContextManager["Harness"]):
    """Takes models to a verdict on one target. Its keywords are the fields of Settings."""

    def __init__(self, target: str | Path | Target, **settings: Any) -> None:
        _warn_once(untested_executorch())
        self.target = target if isinstance(target, Target) else load_target(target)
        self.device = Device(self.target, Settings(**settings))
        self._observer: Callable[[Verdict], None] = lambda verdict: None
        self._recorder: _Recorder | None = None
        # --hil-shrink learns through it which model, inputs and options have failed.
        self._watch: Callable[..., AbstractContextManager[None]] = lambda *_: nullcontext()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its simulator now, rather than when it is collected. It can still be used."""
        self.device.launcher.close()

    def observed_by(
        self, observer: Callable[[Verdict], None], recorder: _Recorder | None = None
    ) -> Self:
        """The same harness, which also hands over each verdict and each recorded metric."""
        view = copy.copy(self)
        view._observer, view._recorder = observer, recorder
        return view

    def compile(self, model: "Model", inputs: "InputsLike", **options: Any) -> Program:
        """Compiles for the target, and checks nothing."""
        from .frontend.options import CompileOptions, split_options

        with self._watch(model, inputs, options), self._compiling() as compiler:
            return compiler.compile(model, inputs, *split_options(options, CompileOptions)).program

    def check(
        self,
        model: "Subject",
        inputs: "InputsLike | None" = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> Result:
        """Runs a model or a ready program on the target. Raises CheckFailed for a wrong result."""
        from .frontend.cases.checks import cases_to_check

        with self._watch(model, inputs, options), self._compiling() as compiler:
            make = partial(cases_to_check, compiler, model, inputs, options)
            return result_of(self._judge(make, name))

    def evaluate(
        self,
        model: "Subject",
        dataset: Any,
        *,
        inputs: "InputsLike | None" = None,
        metric: "MetricLike" = "top1",
        minimum: float | None = None,
        max_drop: float | None = None,
        shard: tuple[int, int] | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Score:
        """Checks every sample of a labelled data set, and scores the outputs."""
        from .frontend.cases.evaluation import evaluation_of, metric_name

        def make() -> list[Evaluation]:
            goal = Goal(metric_name(metric), minimum, max_drop)
            return [evaluation_of(compiler, model, dataset, inputs, metric, goal, shard, options)]

        with self._watch(model, inputs, options, True), self._compiling() as compiler:
            (verdict,) = self._judge(make, name)
        assert verdict.score
        return verdict.score

    def record(
        self,
        name: str,
        value: Any,
        *,
        better: Literal["lower", "higher"],
        threshold: float | str = 0,
    ) -> None:
        """Puts a metric of the test's own in the reports and the baseline, which pytest writes."""
        recorded = make_recorded(name, value, better, threshold)
        if self._recorder:
            self._recorder(name, recorded)

    def run(
        self,
        program: Program | bytes | str | Path,
        inputs: "InputsLike" = (),
        *,
        method: str = "forward",
        samples: "Iterable[InputsLike]" = (),
        calls: "Iterable[tuple[str, InputsLike]] | None" = None,
        data: bytes | str | Path | Iterable[bytes | str | Path] | None = None,
        kernels: KernelFiles = None,
        name: str | None = None,
    ) -> Result:
        """Runs a ready program on the target, and compares with nothing."""
        from .frontend.cases.runs import case_of_run

        def make() -> list[Case]:
            case = case_of_run(Program.load(program, data), method, inputs, samples, calls)
            return [replace(case, kernels=kernel_paths(kernels))]

        return result_of(self._judge(make, name))

    def shrink(
        self,
        model: "Subject",
        inputs: "InputsLike | None" = None,
        *,
        budget: float = DEFAULT_SHRINK_SECONDS,
        **options: Any,
    ) -> "Reproducer":
        """The fewest operators of a model that fail as `check` does with these options."""
        from .frontend.shrinking.shrink import shrink

        with self.device.cache.in_use():
            return shrink(self.device, model, inputs, budget, options)

    def replay(self, bundle: str | Path, *, kernels: KernelFiles = None) -> Result:
        """Repeats a failure bundle. Raises as its failure did, unless the run clears it."""

        def make() -> list[Bundle]:
            return [read_bundle(Path(bundle), recompute_instruction, kernel_paths(kernels))]

        return result_of(self._judge(make))

    @contextmanager
    def _compiling(self) -> Iterator["Compiler"]:
        from .frontend.compiler.compilation import Compiler
        from .frontend.compiler.shortcuts import shortcuts

        with shortcuts(self.device.settings.shortcuts), self.device.cache.in_use():
            yield Compiler(self.target, self.device.settings, self.device.cache)

    def _judge(self, make: Callable[[], Iterable[_Work]], name: str | None = None) -> list[Verdict]:
        if name is not None:
            require_name(name)
        try:
            cases = list(make())
        except BaseException as error:
            self._observer(Verdict(self.device.overview, error=error, name=name))
            raise
        with self.device.cache.in_use():
            return list(map(partial(self._verdict_of, name=name), cases))

    def _verdict_of(self, made: _Work, name: str | None) -> Verdict:
        """Raises unless it passes."""
        verdict = Verdict(self.device.overview)
        try:
            if isinstance(made, Bundle):
                verdict = replay(made, self.device)
            elif isinstance(made, Evaluation):
                verdict = made.verdict(self.device)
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
            self._observer(replace(verdict, error=error, name=name))
            raise
        self._observer(replace(verdict, name=name))
        return verdict

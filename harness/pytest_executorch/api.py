"""The library's front door, and what the `hil` fixture gives. Each call makes a case."""

import copy
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, Unpack

from . import progress
from .config.kernel_files import KernelFiles, kernel_paths
from .config.settings import DEFAULT_SHRINK_SECONDS, Settings, SettingsKeywords
from .config.target import Target
from .config.target_files import load_target
from .device.station import Station
from .errors import CannotRun, CheckFailed, CompileError, ModelRefused, WeakCheckWarning
from .frontend.options import (
    CheckKeywords,
    CompileKeywords,
    EvaluateKeywords,
    parse_options,
    repeatable,
)
from .frontend.oracle.torch_oracle import TorchOracle, python_kernels
from .program import Program
from .report.failure import exception_for
from .report.recorded import make_recorded, require_name
from .report.replay import replay
from .report.stored.bundle import Bundle, read_bundle
from .report.stored.schema import Recorded
from .result import Result, result_of
from .verify.accuracy.evaluation import Evaluation
from .verify.accuracy.limits import AccuracyLimits
from .verify.accuracy.score import Score
from .verify.case import Case
from .verify.plan import Plan, verify
from .verify.sensitivity import Sensitivity
from .verify.verdict import Verdict
from .versions import untested_executorch

if TYPE_CHECKING:  # Importing torch takes seconds, so it waits for the first model.
    from .frontend.cases.checks import Subject
    from .frontend.cases.evaluation import MetricLike
    from .frontend.compiler.compilation import Compiler
    from .frontend.graph.structure import InputsLike
    from .frontend.model.loading import Model
    from .frontend.shrinking.reproducer import Reproducer

_USER_FRAME = 4  # Above _verdict_of(), _judge() and the method that called it.


class Question(NamedTuple):
    """What a test gave to `compile`, `check` or `evaluate`."""

    model: "Subject"
    inputs: "InputsLike | None"
    options: CompileKeywords
    is_evaluation: bool = False


@dataclass(frozen=True)
class Observer:
    on_verdict: Callable[[Verdict], None] = lambda verdict: None
    on_metric: Callable[[str, Recorded], None] = lambda name, recorded: None
    # Given only by one who will ask again, since generators of samples must then be kept.
    on_failure: Callable[[Question, BaseException], None] | None = None


@functools.cache
def _warn_once(message: str | None) -> None:
    if message and "PYTEST_XDIST_WORKER" not in os.environ:  # Their controller has said it.
        progress.logger.warning("pytest-executorch: %s", message)


class Harness(AbstractContextManager["Harness"]):
    """Takes models to a verdict on one target. Its keywords are the fields of Settings."""

    def __init__(self, target: str | Path | Target, **settings: Unpack[SettingsKeywords]) -> None:
        _warn_once(untested_executorch())
        self.target = target if isinstance(target, Target) else load_target(target)
        given = Settings(**settings)  # type: ignore[arg-type]  # It tidies them.
        self.station = Station(self.target, given, python_kernels)
        self._observer = Observer()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its simulator now, rather than when it is collected. It can still be used."""
        self.station.close()

    def observed_by(self, observer: Observer) -> Self:
        """The same harness, which also tells the observer what it finds."""
        view = copy.copy(self)
        view._observer = observer
        return view

    def compile(
        self, model: "Model", inputs: "InputsLike", **options: Unpack[CompileKeywords]
    ) -> Program:
        """Compiles for the target, and checks nothing."""
        with self._compiling(Question(model, inputs, options)) as compiler:
            compiling = parse_options(options, CompileKeywords).compiling
            return Program.of(compiler.compile(model, inputs, compiling).program)

    def check(
        self,
        model: "Subject",
        inputs: "InputsLike | None" = None,
        *,
        name: str | None = None,
        **options: Unpack[CheckKeywords],
    ) -> Result:
        """Runs a model or a ready program on the target. Raises CheckFailed for a wrong result."""
        from .frontend.cases.checks import cases_to_check, is_ready
        from .frontend.cases.damage import with_worst_modules
        from .frontend.cases.remedies import Adviser
        from .frontend.graph.structure import as_inputs

        def adviser() -> Adviser | None:
            if inputs is None or is_ready(model) or not compiler.settings.advice:
                return None
            plan = Plan.to_check(self.station)
            return Adviser(compiler, plan, model, as_inputs(inputs), parse_options(options))

        def make() -> Iterable[Case]:
            try:
                return list(cases_to_check(compiler, model, inputs, parse_options(options)))
            except CompileError as error:
                if not (helper := adviser()):
                    raise
                raise CompileError(helper.mended(error.fault)) from error.__cause__

        def advise(verdict: Verdict) -> Verdict:
            verdict, helper = with_worst_modules(verdict), adviser()
            return helper.advised(verdict) if helper else verdict

        with self._compiling(Question(model, inputs, options)) as compiler:
            return result_of(self._judge(make, name, advise))

    def sensitivity(
        self, model: "Model", inputs: "InputsLike", **options: Unpack[CheckKeywords]
    ) -> list[Sensitivity]:
        """Ranks the modules by how much quantizing each alone hurts the outputs, worst first."""
        from .frontend.cases.damage import sensitivity_of
        from .frontend.compiler.compilation import compiling

        with compiling(self.station) as compiler:
            return sensitivity_of(compiler, model, inputs, parse_options(options))

    def evaluate(
        self,
        model: "Subject",
        dataset: object,
        *,
        inputs: "InputsLike | None" = None,
        metric: "MetricLike" = "top1",
        minimum: float | None = None,
        max_drop: float | None = None,
        shard: tuple[int, int] | None = None,
        name: str | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Score:
        """Checks every sample of a labelled data set, and scores the outputs."""
        from .frontend.cases.damage import with_worst_modules
        from .frontend.cases.evaluation import evaluation_of, metric_name

        def make() -> list[Evaluation]:
            limits, parsed = (
                AccuracyLimits(metric_name(metric), minimum, max_drop),
                parse_options(options),
            )
            return [evaluation_of(compiler, model, dataset, inputs, metric, limits, shard, parsed)]

        with self._compiling(Question(model, inputs, options, is_evaluation=True)) as compiler:
            (verdict,) = self._judge(make, name, with_worst_modules)
        assert verdict.score
        return verdict.score

    def record(
        self,
        name: str,
        value: object,
        *,
        better: Literal["lower", "higher"],
        threshold: float | str = 0,
    ) -> None:
        """Puts a metric of the test's own in the reports and the baseline, which pytest writes."""
        self._observer.on_metric(name, make_recorded(name, value, better, threshold))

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
        from .frontend.cases.runs import calls_of_run

        def make() -> list[Case]:
            loaded = Program.load(program, data)
            made = calls_of_run(loaded, method, inputs, samples, calls)
            return [Case.to_run(loaded, made, kernel_paths(kernels))]

        return result_of(self._judge(make, name))

    def shrink(
        self,
        model: "Subject",
        inputs: "InputsLike | None" = None,
        *,
        budget: float = DEFAULT_SHRINK_SECONDS,
        **options: Unpack[CheckKeywords],
    ) -> "Reproducer":
        """The fewest operators of a model that fail as `check` does with these options."""
        from .frontend.shrinking.shrink import shrink

        with self.station.cache.in_use():
            return shrink(self.station, model, inputs, budget, options)

    def replay(self, bundle: str | Path, *, kernels: KernelFiles = None) -> Result:
        """Repeats a failure bundle. Raises as its failure did, unless the run clears it."""

        def make() -> list[Bundle]:
            return [
                read_bundle(Path(bundle), TorchOracle(self.station.cache), kernel_paths(kernels))
            ]

        return result_of(self._judge(make))

    @contextmanager
    def _compiling(self, question: Question) -> Iterator["Compiler"]:
        from .frontend.compiler.compilation import compiling

        if (on_failure := self._observer.on_failure) and not question.is_evaluation:
            question.options.update(repeatable(question.options))
        try:
            with compiling(self.station) as compiler:
                yield compiler
        except (CheckFailed, ModelRefused) as error:
            if on_failure:
                on_failure(question, error)
            raise

    def _judge(
        self,
        make: Callable[[], Iterable[Case | Bundle | Evaluation]],
        name: str | None = None,
        advise: Callable[[Verdict], Verdict] = lambda verdict: verdict,
    ) -> list[Verdict]:
        if name is not None:
            require_name(name)
        try:
            cases = list(make())
        except BaseException as error:
            self._observer.on_verdict(Verdict(self.station.info, error=error, name=name))
            raise
        with self.station.cache.in_use():
            return list(map(partial(self._verdict_of, name=name, advise=advise), cases))

    def _verdict_of(
        self,
        made: Case | Bundle | Evaluation,
        name: str | None,
        advise: Callable[[Verdict], Verdict],
    ) -> Verdict:
        """Raises unless it passes."""
        station = self.station
        verdict = Verdict(station.info, made if isinstance(made, Case) else None)
        try:
            if isinstance(made, Bundle):
                verdict = replay(made, station)
            elif isinstance(made, Evaluation):
                verdict = made.verdict(Plan.to_check(station))
            else:
                verdict = verify(made, (Plan.to_check if made.is_check else Plan.to_run)(station))
            verdict = advise(verdict)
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
            self._observer.on_verdict(replace(verdict, error=error, name=name))
            raise
        self._observer.on_verdict(replace(verdict, name=name))
        return verdict

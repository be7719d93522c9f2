"""Judges one piece after another, within a time budget, and remembers the best."""

import time
from collections.abc import Callable
from dataclasses import replace

from ...errors import BenchError, HarnessError
from ...fault import Fault
from ...progress import logger
from ...text import counted
from ...verify.plan import Plan, verify
from ...verify.verdict import Verdict
from ..cases.checks import cases_to_check
from ..compiler.compilation import Compiler
from ..compiler.shortcuts import shortcuts
from ..graph.phases import quiet
from ..graph.structure import Inputs
from ..model.loading import Model
from ..options import Options, parse_options
from ..pieces.model_source import as_check
from ..pieces.piece import Piece


class Stopped(Exception):
    """No more pieces can be judged. It says why."""


def judge(
    compiler: Compiler, plan: Plan, model: Model, inputs: Inputs, options: Options
) -> Verdict:
    """As `check` does, but it raises no HarnessError and nobody is told."""
    try:
        with shortcuts(compiler.settings.shortcuts):
            (case,) = cases_to_check(compiler, model, inputs, options)
            return verify(case, plan)
    except HarnessError as error:
        return Verdict(plan.where, error=error)


class Trials:
    def __init__(
        self, compiler: Compiler, plan: Plan, fault: Fault, whole: Piece, verdict: Verdict
    ) -> None:
        self.fault, self.best, self.verdict = fault, whole, verdict
        self.is_confirmed = False  # Until then, `verdict` is that of the user's own model.
        self.count = 0
        self.deadline = 0.0  # By time.monotonic().
        # Each piece names its flow, so none is insisted on.
        self._compiler = replace(compiler, settings=replace(compiler.settings, flow=None))
        self._plan, self._kernels = plan.narrowed_to(fault), verdict.kernels_to_repeat

    def attempt(self, make: Callable[[], Piece | None]) -> bool:
        """Whether the piece fails in the same way. It is then the best."""
        if time.monotonic() >= self.deadline:
            raise Stopped("the time budget ran out")
        try:
            with quiet():
                if (piece := make()) is None or not piece.outputs:
                    return False
                model, inputs, options = as_check(piece)
            self.count += 1
            parsed = replace(parse_options(options), kernels=self._kernels)
            verdict = judge(self._compiler, self._plan, model, inputs, parsed)
        except Exception:  # Many a piece makes no sense, and none may cost the best so far.
            return False
        if isinstance(verdict.error, BenchError):
            raise Stopped(f"the bench failed: {verdict.error}")
        if not (verdict.fault and self.fault.key.is_shown_by(verdict.fault.key)):
            return False
        before = self.status()
        self.best, self.verdict, self.is_confirmed = piece, verdict, True
        if self.status() != before:
            logger.info(self.status())
        return True

    def status(self) -> str:
        operators = counted(len(self.best.operators), "operator")
        return f"shrinking: {operators} on {self.best.elements:,} numbers still fail"

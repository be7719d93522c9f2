"""Judges one piece after another, within a time budget, and remembers the best."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...device.device import Device
from ...errors import BenchError, CannotRun, HarnessError
from ...progress import logger
from ...report.text import counted
from ...verify.plan import verify
from ...verify.verdict import Verdict
from ..cases.checks import cases_to_check
from ..compiler.compilation import Compiler
from ..compiler.shortcuts import shortcuts
from ..graph.phases import quiet
from ..graph.structure import Inputs
from ..model.exported import Model
from ..pieces.model_source import as_check
from ..pieces.piece import Piece
from .symptom import Symptom, symptom_of


class Stopped(Exception):
    """No more pieces can be judged. It says why."""


def judge(
    compiler: Compiler, device: Device, model: Model, inputs: Inputs, options: Mapping[str, Any]
) -> Verdict:
    """As `check` does, but it raises no HarnessError and nobody is told."""
    try:
        with shortcuts(compiler.settings.shortcuts):
            (case,) = cases_to_check(compiler, model, inputs, options)
            return verify(case, device)
    except HarnessError as error:
        return Verdict(device.overview, error=error)


class Trials:
    def __init__(
        self, compiler: Compiler, device: Device, symptom: Symptom, whole: Piece, verdict: Verdict
    ) -> None:
        self.symptom, self.best, self.verdict = symptom, whole, verdict
        self.is_confirmed = False  # Until then, `verdict` is that of the user's own model.
        self.count = 0
        self.deadline = 0.0  # By time.monotonic().
        # Each piece names its flow, so none is insisted on.
        self._compiler = replace(compiler, settings=replace(compiler.settings, flow=None))
        self._device = _deciding_device(device, symptom, verdict)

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
            verdict = judge(self._compiler, self._device, model, inputs, options)
        except Exception:  # Many a piece makes no sense, and none may cost the best so far.
            return False
        if isinstance(verdict.error, BenchError):
            raise Stopped(f"the bench failed: {verdict.error}")
        found = symptom_of(verdict, options)
        if found is None or not self.symptom.is_shown_by(found):
            return False
        before = self.status()
        self.best, self.verdict, self.is_confirmed = piece, verdict, True
        if self.status() != before:
            logger.info(self.status())
        return True

    def status(self) -> str:
        operators = counted(len(self.best.operators), "operator")
        return f"shrinking: {operators} on {self.best.elements:,} numbers still fail"


class _OneDevice(Device):
    """The same launcher and builder, without the cross-check."""

    def __init__(self, device: Device) -> None:
        vars(self).update(vars(device), cross_checker=None)


class _UpToLowering(_OneDevice):
    def obstacle(self, *_: object) -> str:
        return "the host shows the fault"


class _UpToAudit(_OneDevice):
    def obstacle(self, *_: object) -> str:
        raise CannotRun("it has passed the stage that failed")


def _deciding_device(device: Device, symptom: Symptom, verdict: Verdict) -> Device:
    """No piece is built, flashed or run anywhere but where the failure showed."""
    if symptom.stage in ("compile", "quantize", "audit"):
        return _UpToAudit(device)
    lowered = verdict.hops[0].error if symptom.stage == "lower" else ""
    if not isinstance(lowered, str) and not all(one.passed for one in lowered):
        return _UpToLowering(device)
    deciding = (verdict.on_host and device.cross_checker) or device
    return _OneDevice(deciding.with_kernels(verdict.kernel_files))

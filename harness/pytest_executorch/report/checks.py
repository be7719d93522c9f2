"""Turns the evidence of a check or run into plain data, which holds no tensors."""

from collections import Counter
from typing import TYPE_CHECKING, Literal

from ..errors import CannotRun, failure_stage
from ..verify.metrics import measure
from .model import Check, Entry, FloatOperator, Mismatch

if TYPE_CHECKING:
    from ..device.launcher import Delivery
    from ..verify.evidence import Evidence

_MAX_MISMATCHES = 4


def add_check(entry: Entry, evidence: "Evidence") -> None:
    """Appends the check, and brings the entry's own fields up to date."""
    check = _describe(evidence)
    entry.checks.append(check)
    entry.checked |= check.kind == "check" and evidence.execution is not None
    entry.metrics = next((c for c in entry.checks if c.kind == "check"), entry.checks[0]).metrics
    if evidence.program:
        entry.operators = sorted({*entry.operators, *evidence.program.operators})
    entry.board = check.board or entry.board
    if check.flashed is not None:
        entry.flashed = check.flashed or bool(entry.flashed)
    if (delivery := _delivery(evidence)) and delivery.description:
        entry.launcher_description = delivery.description


def _describe(evidence: "Evidence") -> Check:
    program, delivery, error = evidence.program, _delivery(evidence), evidence.error
    method = program.methods.get(evidence.method) if program else None
    calls = Counter(
        instruction.name
        for instruction in (method.instructions if method else ())
        if instruction.kind in ("kernel", "delegate")
    )
    failed = [comparison for comparison in evidence.comparisons if not comparison.passed]
    return Check(
        # Only a check can fail before it has a program to run or outputs to expect.
        kind="run" if evidence.expected is None and program else "check",
        outcome="skipped" if isinstance(error, CannotRun) else "failed" if error else "passed",
        stage=failure_stage(error),
        flow=program.compiled.flow if program and program.compiled else None,
        cross_check=_cross_check(evidence),
        calls=dict(sorted(calls.items())),
        board=delivery.board if delivery else None,
        flashed=delivery.flashed if delivery else None,
        metrics=measure(evidence),
        float_operators=[
            FloatOperator(operator=found.operator, origin=found.origin, reason=found.reason)
            for found in evidence.float_ops
        ],
        mismatches=[
            Mismatch(
                output=comparison.output.name,
                sample=comparison.sample,
                shape=list(comparison.shape),
                off=comparison.off,
                problem=comparison.problem,
                error_map=comparison.error_map,
            )
            for comparison in failed[:_MAX_MISMATCHES]
        ],
    )


def _delivery(evidence: "Evidence") -> "Delivery | None":
    """From the target: after a cross-check, the last delivery is the host's."""
    return evidence.execution.delivery if evidence.execution else evidence.last_delivery


def _cross_check(evidence: "Evidence") -> Literal["passed", "failed"] | None:
    if evidence.failed_on not in (None, evidence.device):
        return "failed"
    return "passed" if evidence.host_checked else None

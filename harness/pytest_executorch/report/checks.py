"""Turns a verdict into a report's plain data, which holds no arrays."""

import hashlib
import math

from ..errors import CannotRun, WeakCheckWarning
from ..measure.in_use import kept_float_instructions, sqnr_by_call
from ..measure.kernels import kernel_owners
from ..measure.layers import judged_on_device, layers_of
from ..measure.metrics import measure
from ..pte.lifetimes import lifetimes
from ..pte.method import TensorSpec
from ..verify.case import Case
from ..verify.compare import MAPPED_FAILURES, map_channels
from ..verify.verdict import Verdict
from .failure import describe_drift, exception_for
from .stored.schema import Check, Entry, FloatOperator, Mismatch

_MOST_CALLS = 200


def add_check(entry: Entry, verdict: Verdict) -> None:
    if not entry.checks and verdict.where.launcher != entry.launcher:  # The model stood in.
        vars(entry).update(
            {name: value for name, value in vars(verdict.where).items() if name != "cpu"}
        )
    entry.checks.append(_describe(verdict))
    run = verdict.on_target
    if run and run.job and run.job.description:
        entry.launcher_description = run.job.description
    if run and run.job and run.job.image.compiler:
        entry.toolchain = run.job.image.compiler


def _drift(verdict: Verdict) -> str | None:
    if verdict.drift is None or verdict.has_wrong_outputs:
        return None
    is_partial = verdict.case and verdict.case.criteria.most_judged
    limit = " Operators were judged only on each chunk's furthest samples." if is_partial else ""
    return describe_drift(verdict.drift) + limit


def _why_no_cost(verdict: Verdict) -> str | None:
    run = verdict.on_target
    is_on_a_chip = run and run.where.launcher != "native"
    return run.execution.why_no_cost if run and run.execution and is_on_a_chip else None


def _shapes(case: Case) -> str:
    """Baselines hold this digest, so its recipe must stay. Retraining does not change it."""
    # Cost is the first sample's, which may be smaller than a dynamic program's bounds.
    parts: list[object] = [list(getattr(value, "shape", ())) for value in case.samples[0]]
    for method in case.load.methods:
        for instruction in method.instructions:
            values = (method.values[index] for index in method.flatten(instruction.args))
            tensors = [(v.dtype, v.shape, v.dim_order) for v in values if isinstance(v, TensorSpec)]
            parts.append((instruction.name, tensors))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _thinned(ratios: list[float]) -> list[tuple[int, float]]:
    """Of a long stream, the worst call of each stretch."""
    calls = [(call, round(one, 1)) for call, one in enumerate(ratios) if math.isfinite(one)]
    size = math.ceil(len(calls) / _MOST_CALLS) or 1
    return [min(calls[at : at + size], key=lambda one: one[1]) for at in range(0, len(calls), size)]


def _describe(verdict: Verdict) -> Check:
    case, error = verdict.case, exception_for(verdict)
    compiled = case.program.compiled if case else None
    job = verdict.on_target.job if verdict.on_target else None
    failed = [one for one in verdict.comparisons if verdict.has_wrong_outputs and not one.passed]
    if case and case.criteria.most_judged:  # Most of the others only drift.
        failed.sort(key=lambda one: (not one.problem, -one.tolerance_used))
    is_wrong = not isinstance(error, WeakCheckWarning | CannotRun | None) and not verdict.score
    is_wrong = is_wrong and not verdict.breaks_a_rule
    return Check(
        kind="run" if case and not case.is_check else "check",
        name=verdict.name,
        launcher=verdict.where.launcher,
        outcome="skipped" if isinstance(error, CannotRun) else "failed" if error else "passed",
        stage=verdict.fault and verdict.fault.stage,
        flow=compiled.flow if compiled else None,
        cross_check=verdict.cross_check and ("failed" if is_wrong else "passed"),
        drift=_drift(verdict),
        warnings=list(verdict.warnings),
        operators=case.program.operators if case else [],
        ran_to_end=bool(verdict.on_target and verdict.on_target.execution),
        calls=case.operator_calls if case else {},
        shapes=_shapes(case) if case and case.samples else None,
        program=hashlib.sha256(case.program.pte).hexdigest() if case else None,
        application=job.image.family if job and job.image.code else None,
        why_no_cost=_why_no_cost(verdict),
        kernels=kernel_owners(verdict),
        board=job.board if job else None,
        flashed=job.flashed if job else None,
        metrics=measure(verdict),
        score=verdict.score,
        rewrites=list(compiled.rewrites) if compiled else [],
        kept_float=kept_float_instructions(verdict),
        sensitivity=[row for row in verdict.sensitivity if math.isfinite(row.sqnr_db)],
        sqnr_over_time=_thinned(sqnr_by_call(verdict)),
        layers=layers_of(verdict),
        layer_errors_on=judged_on_device(verdict).where,
        memory_plan=lifetimes(case.method) if case else [],
        float_operators=[
            FloatOperator(operator=found.operator, origin=found.origin, reason=found.reason)
            for found in verdict.float_ops
        ],
        mismatches=[
            Mismatch(
                output=comparison.output.name,
                sample=case.calls.number(comparison.sample) if case else comparison.sample,
                shape=list(comparison.shape),
                off=comparison.off,
                problem=comparison.problem,
                error_map=comparison.error_map,
                channels=map_channels(comparison.shape) if comparison.error_map else [],
            )
            for comparison in failed[:MAPPED_FAILURES]
        ],
    )

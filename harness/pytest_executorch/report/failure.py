"""The text of a failed verdict."""

import math
from collections.abc import Iterator

from ..errors import CannotRun, CheckFailed
from ..pte.explain import describe_instruction
from ..tables import table_lines
from ..verify.case import Case
from ..verify.compare import Comparison
from ..verify.finding import Finding, Inspection
from ..verify.stages.drift import Drift
from ..verify.verdict import Hop, Verdict
from .text import counted

_SHOWN_OUTPUTS = 2


def exception_for(verdict: Verdict) -> BaseException | None:
    """What a caller raises for it. None for a pass."""
    if verdict.error or not verdict.findings or verdict.case is None:
        if isinstance(verdict.error, CannotRun) and verdict.drift:
            return CannotRun(f"{verdict.error} {describe_drift(verdict.drift)}")
        return verdict.error
    case, (first, *rest) = verdict.case, verdict.findings
    mismatches = [one.comparison for one in rest if one.comparison and not one.cause]
    lines = [*_describe(first, case), *_hop_table(verdict, case)]
    for comparison in mismatches[:_SHOWN_OUTPUTS]:
        lines += _describe_mismatch(comparison, case)
    if len(mismatches) > _SHOWN_OUTPUTS:
        lines.append(f"{len(mismatches) - _SHOWN_OUTPUTS} more outputs or samples are off as well.")
    lines += [line for finding in rest for line in _describe(finding, case)]
    return CheckFailed(first.stage, "\n".join(lines))


def describe_drift(drift: Drift) -> str:
    """How far a passing check's outputs are off, and how much of the program was judged."""
    size = f"up to {_amount(drift.steps, 1)}" if drift.steps else "beyond the default tolerance"
    parts = {"lowered operator": drift.lowering, "instruction": drift.device or Inspection()}
    judged = [counted(part.judged, name) for name, part in parts.items() if part.judged]
    unjudged = ", ".join(name for part in parts.values() for name in part.unjudged)
    sentences = [f"The outputs drift {size}."]
    if judged:
        sentences.append(f"Judged alone, and right: {' and '.join(judged)}.")
    if unjudged:
        sentences.append(f"Only the drift was judged for {unjudged}.")
    if drift.sqnr_db:
        ours, reference = drift.sqnr_db
        sentences.append(f"SQNR {ours:.1f} dB, beside the quantized model's {reference:.1f} dB.")
    return " ".join(sentences)


def _describe(finding: Finding, case: Case) -> Iterator[str]:
    comparison = finding.comparison
    if finding.instruction is not None:
        heading, *details = describe_instruction(case.program, case.method, finding.instruction)
        yield from (f"{finding.cause}: {heading}", *details)
        if comparison:
            yield f"  differs   {_difference(comparison, 'the host has {} and the device {}')}"
    elif finding.operator:
        origin = f" from {finding.origin}" if finding.origin else ""
        yield f"{finding.cause}: {finding.operator}{origin}"
        if comparison:
            difference = _difference(comparison, "it is {1}, not {0}")
            yield f"  {comparison.output.name} differs {difference}"
    elif finding.cause:
        yield finding.cause
    if finding.sample is not None and (len(case.samples) > 1 or case.numbers):
        yield f"  sample    {case.number(finding.sample)}"
    if finding.hint:
        yield finding.hint


def _difference(comparison: Comparison, values: str) -> str:
    if comparison.problem:
        return comparison.problem
    worst, error = comparison.worst[0], _amount(comparison.error, comparison.output.step)
    shown = values.format(f"{worst.expected:.6g}", f"{worst.actual:.6g}")
    return f"in {comparison.off} elements, by up to {error}: at {list(worst.index)} {shown}"


def _describe_mismatch(comparison: Comparison, case: Case) -> list[str]:
    is_one_of_many = len(case.samples) > 1 or case.numbers
    sample = f" of sample {case.number(comparison.sample)}" if is_one_of_many else ""
    name, step, tolerance = comparison.output.name + sample, comparison.output.step, case.tolerance
    if comparison.problem:
        return [f"{name}: {comparison.problem}"]
    if not isinstance(comparison.worst[0].expected, float):
        limit = "an exact match is needed"
    elif step:
        given = "" if tolerance.qtol is None else f"qtol={tolerance.qtol:g}, "
        limit = f"{given}one step is {step:.4g}"
    else:
        limit = f"atol={tolerance.absolute:g}, rtol={tolerance.relative:g}"
    return [
        f"{name}: {comparison.off} of {math.prod(comparison.shape)} elements are off, "
        f"by up to {_amount(comparison.error, step)} ({limit})",
        *(
            f"  at {list(element.index)}: expected {element.expected:.6g}, "
            f"got {element.actual:.6g} ({_amount(element.error, step)})"
            for element in comparison.worst
        ),
    ]


def _amount(error: float, step: float | None) -> str:
    return f"{error:.4g}" + ("" if not step else " step" if error == 1 else " steps")


def _hop_table(verdict: Verdict, case: Case) -> list[str]:
    hops, ratio = list(verdict.hops), verdict.sqnr_db
    if hops and case.float_outputs:
        shown = "no float output" if ratio is None else f"SQNR {ratio:.1f} dB"
        hops.insert(0, Hop("float", "quantized", "exact" if ratio == math.inf else shown))
    rows = [(hop.source, f"-> {hop.destination}", _hop_error(hop)) for hop in hops]
    return [f"  {line}" for line in table_lines(rows)] if rows else []


def _hop_error(hop: Hop) -> str:
    if isinstance(hop.error, str):
        return hop.error
    worst = max(hop.error, key=lambda one: (not one.passed, one.tolerance_used), default=None)
    where = f" on {hop.where}" if hop.where else ""
    if worst is None or worst.problem:
        return f"not comparable{where}"
    return _amount(worst.error, worst.output.step) + where

"""Decides what outputs beyond the tolerance mean: a fault and its stage, or honest drift."""

from collections.abc import Sequence
from dataclasses import replace

from ...device.trace import Tracer
from ...errors import FirmwareError, HarnessError, Stage
from ...pte.values import Samples
from ..case import Case
from ..compare import Comparison, are_same, compare_samples
from ..finding import Finding, Inspection
from ..ready import OWN_OPERATORS
from ..verdict import DeviceRun, Hop, Verdict
from .drift import Drift, closeness, excess_drift
from .instructions import inspect_instructions, state_hint

_ADDS_UP = "Each is right to within rounding, so differences add up to more than the test allows."
_OTHER_MODEL = "So the program does not compute what was expected."
_GIVE_MODEL = (
    " A deep network may only round otherwise. To tell, pass its converted model as reference=."
)


def judge_lowered(case: Case, verdict: Verdict) -> Verdict:
    """For a program that no device here can run."""
    lowered, hop = _lower(case)
    if lowered is None or isinstance(hop.error, str):
        return replace(verdict, hops=[hop])
    verdict, failed = replace(verdict, lowered=hop.error), _failed(hop.error)
    if not failed:
        return verdict
    inspection, findings = _judge_lowering(case, lowered, failed, failed)
    if findings:
        return replace(verdict, findings=findings, hops=[hop, Hop("lowered", "device", "not run")])
    return replace(verdict, drift=_drift(case, lowered, failed, inspection, None))


def judge_device(
    case: Case, verdict: Verdict, run: DeviceRun, tracer: Tracer, hint: str | None
) -> Verdict:
    assert run.execution
    assert run.outputs
    if verdict.on_target and are_same(verdict.on_target.outputs or (), run.outputs):
        return verdict  # The cross-check gave the very outputs that were found to be right.
    failed, lowering, hops = _failed(run.comparisons), Inspection(), []
    is_bound, numbers = _is_bound(case, failed), _samples_to_judge(case, failed)
    is_faithful = True  # Whether the device's outputs are the lowered graph's.
    if case.graphs:
        lowered, hop = _lower(case)
        source, before = (
            (case.reference, case.expected) if lowered is None else ("lowered", lowered)
        )
        added = compare_samples(case.outputs, before or (), run.outputs, case.tolerance)
        hops, is_faithful = [hop, Hop(source, "device", added, run.where)], not _failed(added)
        if case.most_judged and not is_bound and not is_faithful:
            # A rare fault that the drift hides is still plain against the lowered graph.
            numbers = sorted({*numbers, *_samples_to_judge(case, _failed(added))})
        if lowered is None or isinstance(hop.error, str):
            lowering = Inspection(unjudged=(f"the lowered graph, which {hop.error}",))
        else:
            lowering, findings = _judge_lowering(case, lowered, _failed(hop.error), failed)
            if findings:
                return replace(verdict, findings=findings, hops=hops)

    follow = not is_faithful and not lowering.unjudged
    try:
        device = inspect_instructions(case, tracer, numbers, run.execution.outputs, follow)
    except HarnessError as error:
        if not is_bound and not isinstance(error, FirmwareError):
            raise  # Bench trouble decides nothing, either way.
        cause = f"Stepping the program to find the cause failed: {str(error).splitlines()[0]}"
        device = Inspection(Finding(case.mismatch_stage, cause))

    device = replace(device, where=str(run.where))
    reason = device.fault
    if reason is None and not is_bound and case.graphs:
        is_explained = not (lowering.unjudged or device.unjudged)
        excess = excess_drift(case, run.outputs, numbers, is_explained)
        reason = Finding("device", _agreed(device), hint=f"Yet {excess}.") if excess else None
    elif reason is None and (is_bound or device.unjudged):
        adds_up = _ADDS_UP if case.is_quantized else None
        if case.subject == "program" and case.reference_name != OWN_OPERATORS and not case.graphs:
            adds_up = _OTHER_MODEL + _GIVE_MODEL * case.is_quantized
        reason = Finding(
            case.mismatch_stage, _agreed(device), hint=state_hint(case.method) or adds_up
        )
    if reason is None:
        drift = _drift(case, run.outputs, failed, lowering, device)
        return replace(verdict, drift=verdict.drift or drift)
    cause = f"the output on {run.where} differs from the {case.reference_name}"
    headline = Finding(case.mismatch_stage, cause, hint=hint)
    findings = [headline, *_listed(case.mismatch_stage, failed), reason]
    return replace(verdict, findings=findings, hops=hops, inspection=device)


def _judge_lowering(
    case: Case, lowered: Samples, failed: list[Comparison], decisive: list[Comparison]
) -> tuple[Inspection, list[Finding]]:
    """`failed` are the lowered graph's mismatches, and `decisive` those of whatever ran last."""
    assert case.graphs
    if is_bound := _is_bound(case, decisive):
        # Only an output that is wrong on the device too is the lowering's fault.
        wrong = {(one.sample, one.output) for one in decisive}
        if not (decisive := [one for one in failed if (one.sample, one.output) in wrong]):
            return Inspection(), []
    numbers = _samples_to_judge(case, decisive[:1] if is_bound else decisive)
    inspection = case.graphs.inspect_lowering(numbers)
    reason, unjudged = inspection.fault, ", ".join(inspection.unjudged)
    agreed = "Given the reference's own inputs, no lowered operator is wrong."
    if unjudged:
        agreed = f"No operator is named, since this cannot be judged alone: {unjudged}."
    if reason is None and is_bound:
        reason = Finding("lower", agreed, hint=None if unjudged else _ADDS_UP)
    elif (
        reason is None and failed and (excess := excess_drift(case, lowered, numbers, not unjudged))
    ):
        reason = Finding("lower", agreed, hint=f"But {excess}.")
    if reason is None:
        return inspection, []
    subject = "program" if case.subject == "program" else "lowered graph"
    cause = f"the {subject} differs from the {case.reference} model, already on the host"
    return inspection, [Finding("lower", cause), *_listed("lower", failed), reason]


def _lower(case: Case) -> tuple[Samples | None, Hop]:
    assert case.graphs
    assert case.expected
    outputs = case.graphs.lowered_outputs()
    if isinstance(outputs, str):
        return None, Hop(case.reference, "lowered", outputs)
    comparisons = compare_samples(case.outputs, case.expected, outputs, case.tolerance)
    return outputs, Hop(case.reference, "lowered", comparisons)


def _is_bound(case: Case, failed: list[Comparison]) -> bool:
    """Whether the outputs' own tolerance decides, and the operators only name the cause."""
    tolerance = case.tolerance
    if case.reference != "quantized" or tolerance.qtol is not None:
        return True
    has_float_limit = tolerance.atol is not None or tolerance.rtol is not None
    return any(one.problem or (has_float_limit and not one.output.step) for one in failed)


def _samples_to_judge(case: Case, failed: list[Comparison]) -> list[int]:
    worst_first = sorted(failed, key=lambda one: (-one.tolerance_used, -one.error))
    chosen = failed[:1] if _is_bound(case, failed) else worst_first
    numbers = sorted(list(dict.fromkeys(one.sample for one in chosen))[: case.most_judged])
    # What a sample finds in the method's state, the samples before it have put there.
    return list(range(numbers[-1] + 1)) if case.method.state else numbers


def _drift(
    case: Case,
    outputs: Samples,
    failed: list[Comparison],
    lowering: Inspection,
    device: Inspection | None,
) -> Drift:
    steps = max((one.error for one in failed if one.output.step), default=None)
    return Drift(steps, lowering, device, closeness(case, outputs))


def _agreed(device: Inspection) -> str:
    others = (
        f", except {', '.join(device.unjudged)}, which it cannot run" if device.unjudged else ""
    )
    return f"Given the device's own inputs, the host agrees with every instruction{others}."


def _failed(comparisons: Sequence[Comparison]) -> list[Comparison]:
    return [one for one in comparisons if not one.passed]


def _listed(stage: Stage, failed: list[Comparison]) -> list[Finding]:
    return [Finding(stage, comparison=one) for one in failed]

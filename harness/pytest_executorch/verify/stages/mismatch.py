"""Decides what outputs beyond the tolerance mean: a fault and its stage, or honest drift."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...config.settings import NPU_MODEL
from ...device.device import LoadedProgram
from ...errors import FirmwareError, HarnessError
from ...fault import Fault, Figure, Kind, Site, Stage
from ...pte.values import Samples, is_float
from ..case import Case
from ..compare import Comparison, are_same, compare_closely
from ..lockstep import Inspection
from ..verdict import DeviceRun, Drift, Verdict
from ..wording import AddedError, added_by_quantization, describe_mismatch, error_table
from ..yardstick import MEASURED_SAMPLES
from .drift import closeness, excess_drift
from .instructions import inspect_instructions, state_hint
from .leeway import agree, has_free_kernels, may_differ, own_operators_give
from .own_rounding import excess_over_golden

_SHOWN_OUTPUTS = 2
_ADDS_UP = "Each is right to within rounding, so differences add up to more than the test allows."
_OTHER_MODEL = "So the program does not compute what was expected."
_GIVE_MODEL = (
    " A deep network may only round otherwise. To tell, pass its converted model as reference=."
)


def judge_lowered(case: Case, verdict: Verdict) -> Verdict:
    """For a program that no device here can run."""
    lowered, added = _lower(case)
    verdict = replace(verdict, lowered=added.error)
    if lowered is None or not (failed := _failed(added.error)):
        return verdict
    lowering = _judge_lowering(case, lowered, failed, failed)
    if lowering.fault:
        table = [added, AddedError("lowered", "device", "not run")]
        return _wrong_lowering(case, verdict, lowering.fault, table)
    return replace(verdict, drift=_drift(case, lowered, failed, lowering, None))


def judge_behind_answers(case: Case, verdict: Verdict) -> Verdict:
    """A few classes can all be right by chance, so the operators that lead to them are judged."""
    expected = case.references.expected or ()
    if case.references.kind != "quantized" or case.calls.numbers:
        return verdict
    if any(is_float(np.asarray(one)) for one in expected[0]):
        return verdict
    assert case.graphs
    lowered, added = _lower(case)
    numbers = range(min(len(expected), MEASURED_SAMPLES))
    if lowered is None or not (reason := case.graphs.inspect_lowering(numbers).fault):
        return verdict
    table = [added, AddedError("lowered", "device", "not run")]
    return _wrong_lowering(case, verdict, reason, table)


def judge_device(
    case: Case, verdict: Verdict, run: DeviceRun, loaded: LoadedProgram, note: str | None
) -> Verdict:
    assert run.execution
    assert run.outputs
    if any(are_same(earlier.outputs or (), run.outputs) for earlier in verdict.runs):
        return verdict  # These very outputs were found to be right.
    references, tolerance = case.references, case.criteria.tolerance
    failed, lowering, table = _failed(run.comparisons), Inspection(), []
    is_bound, numbers = _is_bound(case, failed), _samples_to_judge(case, failed)
    unfaithful: list[Comparison] = []  # Where the device's outputs are not the lowered graph's.
    before = references.expected or ()
    if case.graphs:
        lowered, by_lowering = _lower(case)
        before = lowered or before
        added = compare_closely(case.outputs, before, run.outputs, tolerance)
        source, unfaithful = "lowered" if lowered else references.kind, _failed(added)
        table = [by_lowering, AddedError(source, "device", added, run.where)]
        if case.criteria.most_judged and not is_bound and unfaithful:
            # A rare fault that the drift hides is still plain against the lowered graph.
            numbers = sorted({*numbers, *_samples_to_judge(case, unfaithful)})
        if lowered is None:
            lowering = Inspection(unjudged=(f"the lowered graph, which {by_lowering.error}",))
        elif (lowering := _judge_lowering(case, lowered, _failed(by_lowering.error), failed)).fault:
            return _wrong_lowering(case, verdict, lowering.fault, table)
    follow = bool(unfaithful) and not lowering.unjudged
    if follow and not is_bound and has_free_kernels(case.method):
        follow = not own_operators_give(case, before)  # The graph cannot follow other choices.
    try:
        device = inspect_instructions(case, loaded, numbers, run.execution.outputs, follow)
    except HarnessError as error:
        if not is_bound and not isinstance(error, FirmwareError):
            raise  # Bench trouble decides nothing, either way.
        trouble = error.fault.summary if isinstance(error, FirmwareError) else error
        device = Inspection(
            _unexplained(f"Stepping the program to find the cause failed: {trouble}")
        )
    device = replace(device, where=str(run.where))
    reason, others = device.fault, ", ".join(device.unjudged)
    if reason is None and case.graphs and run.where.launcher == NPU_MODEL:
        # The model is known to be exact, which no NPU is.
        unlike_the_graph = [n for n in numbers if not are_same([before[n]], [run.outputs[n]])]
        traces = loaded.traces(unlike_the_graph) if unlike_the_graph else ()
        reason = next(filter(None, map(case.graphs.faulty_stream, traces)), None)
    others = f", except {others}, which it cannot run" if others else ""
    agreed = f"Given the device's own inputs, the host agrees with every instruction{others}."
    is_explained = not (lowering.unjudged or device.unjudged)
    if reason is None and not is_bound and case.graphs and references.kind == "quantized":
        excess = excess_drift(case, run.outputs, failed, is_explained)
        reason = _unexplained(agreed, f"Yet {excess}.") if excess else None
    elif reason is None and (is_bound or not is_explained):
        adds_up = _ADDS_UP if case.is_quantized else None
        if references.source in ("model", "given") and not case.graphs:
            adds_up = _OTHER_MODEL + _GIVE_MODEL * case.is_quantized
        reason = _unexplained(agreed, state_hint(case.method) or adds_up)
    elif reason is None and (unlike := _unlike_the_reference(case)):
        reason = _unexplained(agreed, state_hint(case.method) or unlike)
    if reason is None:
        drift = _drift(case, run.outputs, failed, lowering, device)
        return replace(verdict, drift=verdict.drift or drift)
    summary = f"the output on {run.where} differs from the {references.name}"
    fault = _explained(case, verdict, "device", summary, reason, table, failed, note)
    return replace(verdict, faults=[fault], inspection=device)


def _unlike_the_reference(case: Case) -> str | None:
    """For a ready program whose instructions are all right: whether it is the right program."""
    references = case.references
    if case.graphs or references.source == "own" or references.kind == "quantized":
        return None
    if not case.is_quantized:
        return None if own_operators_give(case, references.expected or ()) else _OTHER_MODEL
    if excess := excess_over_golden(case):
        return f"{_OTHER_MODEL} As for {excess.output.name}, {excess.description}."
    return None


def _judge_lowering(
    case: Case, lowered: Samples, failed: list[Comparison], decisive: list[Comparison]
) -> Inspection:
    """`failed` are the lowered graph's mismatches, and `decisive` those of whatever ran last."""
    assert case.graphs
    is_bound = _is_bound(case, decisive)
    if not is_bound and case.references.kind != "quantized":
        if agree(case, case.references.expected or (), lowered):
            return Inspection()
        is_bound = True
    if is_bound:
        # Only an output that is wrong on the device too is the lowering's fault.
        wrong = {(one.sample, one.output) for one in decisive}
        if not (decisive := [one for one in failed if (one.sample, one.output) in wrong]):
            return Inspection()
    numbers = _samples_to_judge(case, decisive[:1] if is_bound else decisive)
    inspection = case.graphs.inspect_lowering(numbers)
    reason, unjudged = inspection.fault, ", ".join(inspection.unjudged)
    agreed = "Given the reference's own inputs, no lowered operator is wrong."
    if unjudged:
        agreed = f"No operator is named, since this cannot be judged alone: {unjudged}."
    if reason is None and is_bound:
        reason = _unexplained(agreed, None if unjudged else _ADDS_UP)
    elif (
        reason is None and failed and (excess := excess_drift(case, lowered, failed, not unjudged))
    ):
        reason = _unexplained(agreed, f"But {excess}.")
    return replace(inspection, fault=reason)


def _wrong_lowering(
    case: Case, verdict: Verdict, reason: Fault, table: list[AddedError]
) -> Verdict:
    subject, failed = "lowered graph" if case.is_of_model else "program", _failed(table[0].error)
    summary = f"the {subject} differs from the {case.references.kind} model, already on the host"
    fault = _explained(case, verdict, "lower", summary, reason, table, failed)
    return verdict.failing(replace(fault, facts={"lowered_outputs_are_off": bool(failed)}))


def _explained(
    case: Case,
    verdict: Verdict,
    stage: Stage,
    summary: str,
    reason: Fault,
    table: list[AddedError],
    failed: list[Comparison],
    note: str | None = None,
) -> Fault:
    """The reason, after the evidence that led to it."""
    calls, site = case.calls, reason.site
    if table and case.references.floats and "quantize" in verdict.stages:
        table = [added_by_quantization(verdict.sqnr_db), *table]
    lines = [*filter(None, [note]), *error_table(table)]
    if case.criteria.most_judged:  # Few are shown, and in a deep network most only drift.
        failed = sorted(failed, key=lambda one: -(math.inf if one.problem else one.tolerance_used))
    for one in failed[:_SHOWN_OUTPUTS]:
        sample = f" of sample {calls.number(one.sample)}" if calls.are_several else ""
        lines += describe_mismatch(one.output.name + sample, one, case.criteria.tolerance)
    if len(failed) > _SHOWN_OUTPUTS:
        lines.append(f"{len(failed) - _SHOWN_OUTPUTS} more outputs or samples are off as well.")
    lines += [reason.summary, *reason.details]
    if site.sample is not None and calls.are_several:
        lines.append(f"  sample    {calls.number(site.sample)}")
    sites = (site, *(Site(sample=one.sample, output=one.output.name) for one in failed[:1]))
    cause = (site.operator or "") if stage == "lower" or site.instruction is not None else ""
    fault = Fault(stage, reason.kind, summary, tuple(lines), reason.hints, sites, cause=cause)
    return replace(fault, figures=_figures(failed))


def _figures(failed: list[Comparison]) -> dict[Figure, float]:
    figures: dict[Figure, float] = {"elements": sum(one.off for one in failed)}
    for one in failed:
        name: Figure = "error_steps" if one.output.step else "error_abs"
        figures[name] = max(figures.get(name, 0), math.inf if one.problem else one.error)
    return figures


def _unexplained(summary: str, hint: str | None = None) -> Fault:
    return Fault.of_text("device", Kind.NO_CULPRIT, summary).with_hints(hint)


def _lower(case: Case) -> tuple[Samples | None, AddedError]:
    assert case.graphs
    outputs, references = case.graphs.lowered_outputs(), case.references
    if isinstance(outputs, str):
        return None, AddedError(references.kind, "lowered", outputs)
    found = compare_closely(
        case.outputs, references.expected or (), outputs, case.criteria.tolerance
    )
    return outputs, AddedError(references.kind, "lowered", found)


def _is_bound(case: Case, failed: list[Comparison]) -> bool:
    """Whether the outputs' own tolerance decides, and the operators only name the cause."""
    tolerance = case.criteria.tolerance
    if tolerance.qtol is not None or any(one.problem for one in failed):
        return True
    has_float_limit = tolerance.atol is not None or tolerance.rtol is not None
    if case.references.kind == "quantized":
        return has_float_limit and any(not one.output.step for one in failed)
    return has_float_limit or not (case.is_quantized or may_differ(case.method, failed))


def _samples_to_judge(case: Case, failed: list[Comparison]) -> list[int]:
    worst_first = sorted(failed, key=lambda one: (-one.tolerance_used, -one.error))
    chosen = failed[:1] if _is_bound(case, failed) else worst_first
    numbers = sorted(list(dict.fromkeys(one.sample for one in chosen))[: case.criteria.most_judged])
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


def _failed(comparisons: Sequence[Comparison] | str) -> list[Comparison]:
    return [] if isinstance(comparisons, str) else [one for one in comparisons if not one.passed]

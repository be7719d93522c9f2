"""Holds a program to what ExecuTorch's real kernels do. Where one of them ran, the run decides."""

from collections.abc import Iterator
from dataclasses import replace

from ...device.device import DeviceInfo, LoadedProgram
from ...errors import CannotRun
from ...fault import Fault, Kind
from ...firmware.executorch.host import is_as_on_a_chip
from ...releases import Release
from ...rules.kernels.call import Chip
from ...rules.kernels.table import Finding, apply, find_breaches, left_to_the_data
from ...rules.kernels.wording import contradiction, explained, foretold, unlike_the_chip
from ..case import Case
from ..verdict import DeviceRun, Verdict
from .instructions import inspect_instructions


def judge_by_rules(case: Case, verdict: Verdict, chip: Chip) -> Verdict:
    """It comes after the devices, so that a fault which one of them shows stays as it is shown."""
    if verdict.faults:
        return _explaining(case, verdict, chip)
    if not isinstance(verdict.error, CannotRun | None):
        return verdict
    findings = _findings(case, verdict, chip)
    standing = [one for one in findings if not _has_run(verdict, one)]
    if not case.is_check:
        return verdict.warning(*(unlike_the_chip(case.program, one) for one in standing[:1]))
    refuted = {one.rule: one for one in findings if _has_run(verdict, one)}.values()
    verdict = verdict.warning(*(contradiction(case.program, one) for one in refuted))
    if not standing:
        return verdict
    fault = foretold(case.program, standing)
    if (sample := fault.site.sample) is not None:
        which = f"That was on {case.calls.noun} {case.calls.number(sample)}."
        fault = fault.with_hints(which if case.calls.are_several else None)
        fault = replace(fault, device=verdict.runs[0].where.target if verdict.runs else None)
    return replace(verdict, faults=[fault], error=None)


def judge_doubted(
    case: Case, verdict: Verdict, run: DeviceRun, chip: Chip, loaded: LoadedProgram
) -> Verdict:
    """Right outputs do not clear a kernel that breaks a rule: later layers may hide its error."""
    doubted = any(_is_real(run.where, one) for one in find_breaches(case.method, chip))
    if not (doubted and verdict.passed and case.oracle and run.execution):
        return verdict
    found = inspect_instructions(case, loaded, [0], run.execution.outputs, follow_graph=False)
    if not found.fault or found.fault.kind is Kind.NO_CULPRIT:
        return verdict
    summary = f"a kernel on {run.where} is wrong, although these inputs hide that in the outputs"
    details = (found.fault.summary, *found.fault.details)
    cause = found.fault.site.operator or ""
    fault = replace(found.fault, stage="device", summary=summary, details=details, cause=cause)
    return replace(verdict, faults=[fault], inspection=replace(found, where=str(run.where)))


def found_inside(case: Case, chip: Chip, loaded: LoadedProgram) -> list[Finding]:
    """Runs the samples again, but only if a value inside the method could break a rule."""
    pending = [
        (rule, call)
        for rule, call in left_to_the_data(case.method, chip)
        if call.number_of(rule.reads) not in case.method.input_indices
    ]
    if not pending or len(case.load.methods) > 1:  # Only a plain run calls several.
        return []
    found: list[Finding] = []
    for trace in loaded.traces(range(len(case.samples)), only={call.index for _, call in pending}):
        for traced in trace.instructions:
            for rule, call in [pair for pair in pending if pair[1].index == traced.index]:
                shown = replace(call, seen=traced.before | traced.after)
                if finding := apply(rule, shown, trace.sample):
                    found.append(finding)
                    pending.remove((rule, call))
    return found


def _found_in_inputs(case: Case, chip: Chip) -> Iterator[Finding]:
    inputs = case.method.input_indices
    for rule, call in left_to_the_data(case.method, chip):
        if call.number_of(rule.reads) in inputs:
            shown = (
                apply(rule, replace(call, seen=dict(zip(inputs, sample, strict=True))), number)
                for number, sample in enumerate(case.samples)
                if case.calls.methods[number] == case.method.name
            )
            yield from filter(None, [next(filter(None, shown), None)])


def _findings(case: Case, verdict: Verdict, chip: Chip) -> list[Finding]:
    """In the order of the instructions. A kernel of the user's own is not ExecuTorch's."""
    found = [one for method in case.load.methods for one in find_breaches(method, chip)]
    found += [*_found_in_inputs(case, chip), *(one for run in verdict.runs for one in run.findings)]
    theirs = (one for one in found if one.call.instruction.name not in verdict.custom.files)
    return sorted(theirs, key=lambda one: one.call.index)


def _has_run(verdict: Verdict, finding: Finding) -> bool:
    """Whether the very kernel that the rule speaks of has run this call."""
    return any(_is_real(run.where, finding) for run in verdict.runs if run.execution)


def _is_real(where: DeviceInfo, finding: Finding) -> bool:
    is_alike = where.launcher != "native" or is_as_on_a_chip(finding.call.operator)
    return where.runtime == "executorch" and is_alike


def _is_borrowed(where: DeviceInfo, finding: Finding) -> bool:
    return where.launcher == "native" and finding.call.operator.startswith("cortex_m::")


def _explaining(case: Case, verdict: Verdict, chip: Chip) -> Verdict:
    fault, *others = verdict.faults
    if fault.stage not in ("firmware", "device"):
        return verdict
    findings, cause = _findings(case, verdict, chip), None
    where = verdict.runs[-1].where if verdict.runs else None
    if where and where.runtime == "executorch":
        # The libraries need not be quite those of the installed release.
        older = _findings(case, verdict, replace(chip, release=Release.V1_5_0))
        # The host's optimized kernels share many a fault with the portable ones.
        theirs = [one for one in (*findings, *older) if not _is_borrowed(where, one)]
        cause = _cause(fault, theirs)
    return verdict.failing(explained(fault, case.program, cause, findings), *others)


def _cause(fault: Fault, findings: list[Finding]) -> Finding | None:
    """The one at the blamed instruction. A stray write may show later, and any where none is."""
    at, method = fault.site.instruction, fault.site.method
    own = [one for one in findings if method in (None, one.call.method.name)]
    if at is None:
        is_of_outputs = fault.kind is Kind.NO_CULPRIT
        return next((one for one in own if one.rule.strays or is_of_outputs), None)
    blamed = (one for one in own if one.call.index == at)
    earlier = (one for one in own if one.rule.strays and one.call.index < at)
    return next(blamed, None) or next(earlier, None)

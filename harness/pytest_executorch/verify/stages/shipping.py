"""Gives a verdict its figures on the chip, and fails a program that would not fit there."""

from dataclasses import replace

from ...config.target import Target
from ...on_chip.figures import Measured, on_chip
from ...on_chip.fit import misfit
from ..case import Case
from ..verdict import DeviceRun, Verdict


def judge_as_shipped(case: Case, verdict: Verdict, target: Target, must_fit: bool) -> Verdict:
    if target.native:
        return verdict
    measured = measured_by(verdict.on_target, case, target)
    verdict = replace(verdict, on_chip=on_chip(case.load, target, measured, verdict.custom.files))
    assert verdict.on_chip
    # A user's own firmware has shown by its link and its pools what fits.
    is_open = not verdict.is_refuted and not target.firmware
    if must_fit and is_open and (fault := misfit(verdict.on_chip, case.load, target)):
        if not case.is_check:  # A run judges nothing, as with the rules.
            return verdict.warning(f"{fault.summary}. A check of this program fails.")
        return replace(verdict, faults=[fault], error=None)
    return verdict


def measured_by(run: DeviceRun | None, case: Case, target: Target) -> Measured | None:
    if not (run and run.job and run.execution) or run.where.runtime != "executorch":
        return None
    image, usage, cost = run.job.image, run.execution.usage, run.execution.cost
    memory = {"code": image.code_bytes(case.load), "allocations": usage.work_bytes}
    if target.layout and not target.firmware:  # An application's RAM holds its pools too.
        memory["static"] = image.static_bytes(target.layout)
    if usage.stack_bytes:
        memory["stack"] = usage.stack_bytes
    measured = Measured(memory, npu_cycles=usage.npu_cycles or None)
    if cost is None or run.where.launcher == "fvp":  # An FVP does not model the CPU's timing.
        return measured
    if cost.unit == "instructions":
        return measured._replace(instructions=cost.by_instruction)
    return measured._replace(cycles=sum(map(sum, cost.by_instruction.values())))

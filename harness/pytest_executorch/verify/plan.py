"""The one path from a case to a verdict. A plan says which stages run, and on which devices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from ..config.settings import NPU_MODEL
from ..config.target import Target
from ..device.device import Device, DeviceInfo
from ..device.station import Station
from ..errors import BuildError, CannotRun, ConfigError, FirmwareError, HarnessError
from ..fault import Fault
from ..pte.ethos_u import BACKEND
from ..pte.explain import traced_to_model
from ..pte.inputs import check_inputs
from ..rules.audit import audit
from ..rules.compatibility import require_compatible
from ..rules.kernels.call import Chip
from .case import Case
from .stages.custom_kernels import naming_files
from .stages.delegate_types import floats_at_delegates
from .stages.kernel_rules import judge_by_rules
from .stages.lost_writes import judge_lost_writes
from .stages.mismatch import judge_behind_answers, judge_lowered
from .stages.own_rounding import judge_against_float
from .stages.quantization import judge_passes, judge_quantization
from .stages.running import judge_on_devices
from .stages.saturation import needs_probing
from .stages.shipping import judge_as_shipped
from .stages.weak_data import clipped_inputs
from .verdict import Verdict

# The faults of 'passes' and 'rounding' count as those of the stage 'quantize', and one of 'fit'
# as one of 'build'.
PlannedStage = Literal["passes", "quantize", "rounding", "audit", "lower", "device", "fit"]

_PROBED = (
    "The test's own inputs leave outputs at the ends of their range, where this does not show. "
    "The figures above are for milder inputs, which were made from them."
)


@dataclass(frozen=True)
class Plan:
    target: Target
    where: DeviceInfo
    devices: Sequence[Device]  # The target's own, and then any that repeat the run.
    stages: Sequence[PlannedStage] = get_args(PlannedStage)
    chip: Chip | None = None  # Whose kernels the rules speak for. None leaves the rules out.
    stand_in: Device | None = None  # It takes the devices' place for an Ethos-U program.

    @classmethod
    def to_check(cls, station: Station) -> Self:
        devices = [one for one in (station.own_device, station.cross_checker) if one]
        return cls(
            station.target, station.info, devices, chip=station.chip, stand_in=station.stand_in
        )

    @classmethod
    def to_run(cls, station: Station) -> Self:
        """On the target alone. The outputs are still compared, if the case has references."""
        devices = [station.own_device] if station.own_device else []
        return cls(
            station.target, station.info, devices, ("device", "fit"), station.chip, station.stand_in
        )

    def without(self, *stages: PlannedStage) -> Self:
        return replace(self, stages=[one for one in self.stages if one not in stages])

    def narrowed_to(self, fault: Fault) -> Self:
        """It builds, flashes and runs nothing but what it takes to show this fault again."""
        if fault.stage in ("compile", "quantize", "audit") and fault.device is None:
            return self.without("lower", "device")
        if fault.facts.get("lowered_outputs_are_off"):
            return replace(self, devices=()).without("device")
        devices = [one for one in self.devices if one.info.target == fault.device] or self.devices
        return replace(self, devices=devices[:1], where=devices[0].info) if devices else self

    def suited_to(self, case: Case) -> Self:
        if not (self.stand_in and self.devices and BACKEND in case.load.backends):
            return self
        return replace(self, where=self.stand_in.info, devices=[self.stand_in])

    def obstacle(self, case: Case) -> str | None:
        """Why the target cannot run it, if it cannot."""
        references = case.references
        if (
            self.where.launcher == NPU_MODEL
            and references.source == "own"
            and not references.floats
        ):
            return "it has no delegate, so Python's operators would be compared with themselves"
        return self.devices[0].obstacle(case.load) if self.devices else "the launcher is 'none'"


def verify(case: Case, plan: Plan) -> Verdict:
    """The first stage that fails ends it. It raises no HarnessError: the verdict holds it."""
    plan = plan.suited_to(case)
    verdict = _verify(case, plan)
    if verdict.is_refuted or not (case.references.probe and needs_probing(case)):
        return verdict
    if (probe := case.references.probe()) is None:
        return verdict
    again = replace(plan, devices=plan.devices[:1], chip=None)
    probed = _verify(probe, again.without("passes", "quantize", "audit", "fit"))
    if not probed.is_refuted:
        return verdict
    faults = (one.with_hints(_PROBED) for one in probed.faults)
    return probed.failing(*faults).warning(*verdict.warnings)


def _verify(case: Case, plan: Plan) -> Verdict:
    verdict = Verdict(plan.where, case)
    if lacking := case.references.lacking:
        verdict = judge_by_rules(case, verdict, plan.chip) if plan.chip else verdict
        return verdict if verdict.faults else replace(verdict, error=ConfigError(lacking))
    try:
        for method, sample in zip(case.sample_methods, case.samples, strict=True):
            check_inputs(case.program, method, sample)
        verdict = verdict.warning(*clipped_inputs(case))
        for stage in plan.stages:
            if verdict.passed and stage in _STAGES:
                verdict = replace(verdict, stages=(*verdict.stages, stage))
                verdict = _STAGES[stage](case, verdict, plan)
    except (BuildError, FirmwareError) as error:
        verdict = verdict.failing(error.fault)
    except HarnessError as error:
        verdict = replace(verdict, error=error)
    if plan.chip:
        verdict = judge_by_rules(case, verdict, plan.chip)
    verdict = judge_as_shipped(case, verdict, plan.target, "fit" in plan.stages)
    faults = (traced_to_model(one, case.program, case.method) for one in verdict.faults)
    return verdict.failing(*(naming_files(one, verdict.custom) for one in faults))


def _audit(case: Case, verdict: Verdict, plan: Plan) -> Verdict:
    asked = case.criteria
    return verdict.failing(
        *floats_at_delegates(case.program, case.method),
        *audit(case.program, case.method, asked.ops or {}, asked.allowed_float_ops),
    )


def _lower(case: Case, verdict: Verdict, plan: Plan) -> Verdict:
    """Where a device runs the program, the lowering is judged only if its outputs are off."""
    verdict = judge_lost_writes(case, verdict, "lower")
    if verdict.passed and case.is_of_model:
        verdict = judge_behind_answers(case, verdict)
    is_judged_here = verdict.passed and case.is_of_model and plan.obstacle(case)
    return judge_lowered(case, verdict) if is_judged_here else verdict


def _device(case: Case, verdict: Verdict, plan: Plan) -> Verdict:
    if not (obstacle := plan.obstacle(case)):
        return judge_on_devices(case, verdict, plan.devices, plan.chip)
    require_compatible(case.program, case.method, plan.target)
    if not case.is_of_model:
        is_skipped = (
            case.program.backends == [BACKEND]
            or plan.where.launcher == NPU_MODEL
            or not plan.devices
        )
        raise (CannotRun if is_skipped else BuildError)(f"not run, since {obstacle}")
    unlowered = verdict.lowered if isinstance(verdict.lowered, str) else None
    if not (plan.devices or unlowered):
        return verdict
    judged = {"quantize": case.min_sqnr_db is not None, "audit": True, "lower": not unlowered}
    if not (passed := [stage for stage in verdict.stages if judged.get(stage)]):
        raise CannotRun(f"not run on a device, since {obstacle}.")
    *others, last = passed
    checked = f"{', '.join(others)} and {last} stages passed" if others else f"{last} stage passed"
    checked += f" (the lowered graph {unlowered})" if unlowered else ""
    raise CannotRun(f"not run on a device, since {obstacle}. On the host, the {checked}.")


_STAGES: dict[PlannedStage, Callable[[Case, Verdict, Plan], Verdict]] = {
    "passes": lambda case, verdict, _: judge_passes(case, verdict),
    "quantize": lambda case, verdict, _: judge_quantization(case, verdict),
    "rounding": lambda case, verdict, _: judge_against_float(case, verdict),
    "audit": _audit,
    "lower": _lower,
    "device": _device,
}

"""Takes a failure bundle to a verdict, for the library and the command alike."""

from dataclasses import replace

from ..config.settings import NPU_MODEL
from ..device.station import Station
from ..errors import CannotRun, ConfigError
from ..fault import Kind
from ..verify.plan import Plan, verify
from ..verify.verdict import Verdict
from .stored.bundle import Bundle


def replay(bundle: Bundle, station: Station) -> Verdict:
    """A failure that cannot be repeated here is not cleared either."""
    recorded = bundle.manifest
    stage = recorded.faults[0].stage if recorded.faults else None
    needs_model = f"The stage '{stage}' needs the model, and was not repeated: it still stands."
    if recorded.faults and recorded.faults[0].kind is Kind.BROKEN_RULE:
        return _by_rules(bundle, station)
    if stage in ("compile", "quantize", "audit"):
        return _standing(bundle, Verdict(station.info, bundle.case), needs_model)
    require_kernels(bundle, station)
    # The bundled kernels cannot clear a fault of ExecuTorch's, nor the host's one of a Cortex-M's.
    is_foreign = bool(stage) and recorded.runtime == "executorch"
    plan = Plan.to_run(station)
    if is_foreign:
        plan = replace(Plan.to_check(station), stages=["device", "fit"])
    verdict = verify(bundle.case, plan)
    if stage == "lower" and isinstance(verdict.error, CannotRun):
        return _standing(bundle, verdict, needs_model)
    was_host = recorded.launcher == "native"
    theirs = [run.where for run in verdict.runs if run.where.runtime == "executorch"]
    is_repeated = any(was_host or where.launcher != "native" for where in theirs)
    if (
        verdict.passed
        and verdict.where.launcher == NPU_MODEL != recorded.launcher
        and stage in ("device", "firmware")
    ):
        return _standing(bundle, verdict, "Only the model of the NPU ran, so it still stands.")
    if is_foreign and verdict.passed and not is_repeated:
        needed = "--target=host" if was_host else "a Cortex-M target and --executorch-sdk"
        hint = f"The kernels that showed it did not run, so it still stands. Give {needed}."
        return _standing(bundle, verdict, hint)
    # With no model to ask, a wrong lowering shows only on the device.
    is_lowering = stage == "lower" and verdict.has_wrong_outputs
    return verdict.failing(replace(verdict.faults[0], stage="lower")) if is_lowering else verdict


def _by_rules(bundle: Bundle, station: Station) -> Verdict:
    """Only a rule that no longer fires clears it, or a run of the real kernels."""
    if station.chip is None and (station.target.native or station.info.runtime != "executorch"):
        hint = "The rules are off on this target, and the kernel did not run, so it still stands."
        return _standing(bundle, Verdict(station.info, bundle.case), hint)
    require_kernels(bundle, station)
    return verify(bundle.case, replace(Plan.to_check(station), stages=["device"]))


def require_kernels(bundle: Bundle, station: Station) -> None:
    """A pass on the kernel that the user's own had replaced would say nothing."""
    case, recorded, device = bundle.case, bundle.manifest, station.device
    if not (recorded.kernel_files and device):
        return
    given = device.custom_kernels(case.program, case.kernels).files
    missing = [name for name in recorded.custom_operators if name not in given]
    if missing or not (case.kernels or device.target.kernels):
        which = f" for {', '.join(missing)}" if missing else ""
        raise ConfigError(
            f"the failure was with your kernels{which}, and a bundle holds no code. Give them "
            f"with --kernels or kernels=. They were {', '.join(recorded.kernel_files)}."
        )


def _standing(bundle: Bundle, verdict: Verdict, reason: str) -> Verdict:
    *others, last = bundle.manifest.faults
    return replace(verdict, faults=[*others, last.with_hints(reason)], error=None)

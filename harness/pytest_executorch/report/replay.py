"""Takes a failure bundle to a verdict, for the library and the command alike."""

from dataclasses import replace
from typing import cast

from ..device.device import Device
from ..errors import CannotRun, CheckFailed, CompileError, ConfigError, Stage
from ..verify.plan import _run, verify
from ..verify.stages.custom_kernels import find_custom_kernels
from ..verify.verdict import Verdict
from .stored.bundle import Bundle


def replay(bundle: Bundle, device: Device) -> Verdict:
    """A failure that cannot be repeated without the model is not cleared either."""
    verdict = Verdict(device.overview, bundle.case)
    if bundle.stage in ("compile", "quantize", "audit"):
        return replace(verdict, error=_standing_failure(bundle))
    require_kernels(bundle, device)
    verdict = verify(bundle.case, device)
    if verdict.passed and bundle.runtime == "executorch" and device.overview.runtime == "bundled":
        if device.cross_checker is None:
            return replace(verdict, error=_standing_failure(bundle))
        verdict = _run(bundle.case, verdict, device.cross_checker)
    if bundle.stage == "lower" and isinstance(verdict.error, CannotRun):
        return replace(verdict, error=_standing_failure(bundle))
    return verdict


def require_kernels(bundle: Bundle, device: Device) -> None:
    """A pass on the kernel that the user's own had replaced would say nothing."""
    if not bundle.kernel_files:
        return
    case = bundle.case
    given = find_custom_kernels(case, Verdict(device.overview), device.with_kernels(case.kernels))
    missing = [name for name in bundle.custom_operators if name not in given.custom_kernels]
    if missing or not (case.kernels or device.target.kernels):
        which = f" for {', '.join(missing)}" if missing else ""
        raise ConfigError(
            f"the failure was with your kernels{which}, and a bundle holds no code. Give them "
            f"with --kernels or kernels=. They were {', '.join(bundle.kernel_files)}."
        )


def _standing_failure(bundle: Bundle) -> Exception:
    stage = bundle.stage
    recorded = bundle.message.removeprefix(f"stage '{stage}': ")
    message = (
        f"{recorded}\nThe stage '{stage}' needs the model, and was not repeated: it still stands."
    )
    return CompileError(message) if stage == "compile" else CheckFailed(cast(Stage, stage), message)

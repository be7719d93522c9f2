"""Takes a failure bundle to a verdict, for the library and the command alike."""

from dataclasses import replace
from typing import cast

from ..device.device import Device
from ..errors import CannotRun, CheckFailed, CompileError, Stage
from ..verify.stages import verify
from ..verify.verdict import Verdict
from .bundle import Bundle


def replay(bundle: Bundle, device: Device) -> Verdict:
    """A failure that cannot be repeated without the model is not cleared either."""
    verdict = Verdict(device.overview, bundle.case)
    if bundle.stage in ("compile", "quantize", "audit"):
        return replace(verdict, error=_standing_failure(bundle))
    verdict = verify(bundle.case, device)
    if bundle.stage == "lower" and isinstance(verdict.error, CannotRun):
        return replace(verdict, error=_standing_failure(bundle))
    return verdict


def _standing_failure(bundle: Bundle) -> Exception:
    stage = bundle.stage
    recorded = bundle.message.removeprefix(f"stage '{stage}': ")
    message = (
        f"{recorded}\nThe stage '{stage}' needs the model, and was not repeated: it still stands."
    )
    return CompileError(message) if stage == "compile" else CheckFailed(cast(Stage, stage), message)

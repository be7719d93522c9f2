"""What a verdict raises, and what a passing one says about its drift."""

from ..errors import CannotRun, error_for
from ..text import counted
from ..verify.lockstep import Inspection
from ..verify.verdict import Drift, Verdict
from ..verify.wording import amount


def exception_for(verdict: Verdict) -> BaseException | None:
    """None for a pass."""
    if isinstance(verdict.error, CannotRun) and verdict.drift:
        return CannotRun(f"{verdict.error} {describe_drift(verdict.drift)}")
    return verdict.error or (error_for(verdict.faults) if verdict.faults else None)


def describe_drift(drift: Drift) -> str:
    """How far a passing check's outputs are off, and how much of the program was judged."""
    size = f"up to {amount(drift.steps, 1)}" if drift.steps else "beyond the default tolerance"
    parts = {"lowered operator": drift.lowering, "instruction": drift.device or Inspection()}
    judged = [counted(part.judged, name) for name, part in parts.items() if part.judged]
    unjudged = ", ".join(dict.fromkeys(name for part in parts.values() for name in part.unjudged))
    sentences = [f"The outputs drift {size}."]
    if judged:
        sentences.append(f"Judged alone, and right: {' and '.join(judged)}.")
    if unjudged:
        sentences.append(f"Only the drift was judged for {unjudged}.")
    if drift.sqnr_db:
        ours, reference = drift.sqnr_db
        sentences.append(f"SQNR {ours:.1f} dB, beside the quantized model's {reference:.1f} dB.")
    return " ".join(sentences)

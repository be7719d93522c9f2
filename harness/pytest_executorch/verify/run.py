"""Runs a ready program, which has no model behind it."""

from ..errors import BuildError, CannotRun, CheckFailed, FirmwareError, Stage
from ..pte.structure import output_names
from ..report.failure import describe_mismatches
from .evidence import Evidence
from .trial import Trial
from .unwritten import unwritten_elements


def run_program(evidence: Evidence, stage: Stage = "device") -> None:
    """If the evidence has expected outputs, a mismatch fails at `stage`."""
    device, program = evidence.device, evidence.program
    assert program
    if obstacle := device.obstacle(program):
        is_for_npu = program.backends == ["EthosUBackend"]
        raise (CannotRun if is_for_npu else BuildError)(f"not run, since {obstacle}")
    trial = Trial.run(device, evidence)
    evidence.execution, evidence.actual = trial.execution, trial.outputs
    if evidence.expected is None:
        _require_written(trial)
    else:
        tolerance = evidence.tolerance
        evidence.comparisons = trial.compare(evidence.outputs, evidence.expected, tolerance)
        if failed := [comparison for comparison in evidence.comparisons if not comparison.passed]:
            lines = [
                f"the output on {device} differs from the expected one",
                *describe_mismatches(evidence.comparisons, tolerance),
                *trial.blame(failed[0].sample, tolerance),
            ]
            raise CheckFailed(stage, "\n".join(lines))
    evidence.failed_on = None


def _require_written(trial: Trial) -> None:
    names = output_names(trial.program, trial.method)
    for values in trial.raw_outputs:
        for name, value in zip(names, values, strict=True):
            if count := unwritten_elements(value):
                raise FirmwareError(
                    f"the firmware on {trial.device} never wrote {count} elements of {name}"
                )

"""What a check or a run gives back."""

from dataclasses import dataclass, field
from typing import Any

from .firmware.image import Image
from .pte.audit import FloatOp
from .pte.program import Program
from .pte.structure import as_returned
from .verify.evidence import Evidence
from .verify.metrics import Metrics, measure


@dataclass(frozen=True)
class Result:
    outputs: Any  # For `inputs`, in the structure that the module returns.
    sample_outputs: list[Any] = field(repr=False)  # For `inputs`, `samples` and perturbations.
    program: Program = field(repr=False)
    runner: Image = field(repr=False)
    target: str
    launcher: str
    runtime: str
    board: str | None
    flashed: bool | None
    host_checked: bool  # Whether ExecuTorch's own kernels gave a second opinion.
    float_ops: list[FloatOp] = field(repr=False)
    metrics: Metrics = field(repr=False)
    logs: list[str] = field(repr=False)


def result_of(evidence: Evidence) -> Result:
    program, execution = evidence.program, evidence.execution
    assert program
    assert execution
    assert evidence.actual
    method, delivery = program.method(evidence.method), execution.delivery
    outputs = [as_returned(program, method, leaves) for leaves in evidence.actual]
    return Result(
        outputs=outputs[0],
        sample_outputs=outputs,
        program=program,
        runner=delivery.runner,
        target=evidence.device.target.name,
        launcher=evidence.device.launcher.name,
        runtime=evidence.device.runtime.name,
        board=delivery.board,
        flashed=delivery.flashed,
        host_checked=evidence.host_checked,
        float_ops=evidence.float_ops,
        metrics=measure(evidence),
        logs=delivery.transcript.logs,
    )

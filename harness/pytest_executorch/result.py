"""What a check or a run gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .firmware.image import Image
from .measure.in_use import kept_float_instructions, sqnr_by_call
from .measure.kernels import KernelOwner, kernel_owners
from .measure.layers import Layer, layers_of
from .measure.metrics import measure
from .measure.table import Metrics
from .on_chip.figures import OnChip
from .program import Program, as_checked
from .pte.lifetimes import lifetimes
from .pte.program import Rewrite
from .report.failure import describe_drift
from .report.profile import Profile
from .rules.audit import FloatOp
from .verify.verdict import Verdict


@dataclass(frozen=True)
class Result:
    outputs: Any  # For `inputs`, in the structure that the module returns.
    sample_outputs: list[Any] = field(repr=False)  # For `inputs`, `samples` and perturbations.
    program: Program = field(repr=False)
    runner: Image | None = field(repr=False)  # None, like `outputs`, if no device was asked for.
    target: str
    launcher: str
    runtime: str
    board: str | None
    flashed: bool | None
    host_checked: bool  # Whether it was repeated on the host. `kernels` says on whose.
    float_ops: list[FloatOp] = field(repr=False)
    metrics: Metrics = field(repr=False)
    logs: list[str] = field(repr=False)
    drift: str | None = field(default=None, repr=False)  # What was judged beyond one step.
    kernels: dict[str, KernelOwner] = field(default_factory=dict, repr=False)
    float_outputs: Any = field(default=None, repr=False)  # The references' outputs for `inputs`.
    quantized_outputs: Any = field(default=None, repr=False)
    layers: list[Layer] = field(default_factory=list, repr=False)
    on_chip: OnChip | None = field(default=None, repr=False)  # None on the host.
    rewrites: list[Rewrite] = field(default_factory=list, repr=False)
    kept_float: dict[str, int] = field(default_factory=dict, repr=False)  # Instructions, by module.
    sqnr_by_call: list[float] = field(default_factory=list, repr=False)  # With feedback.

    def profile(self) -> str:
        """The layers as a table, as `et-hil profile` prints them."""
        plan = lifetimes(self.program.method(self.layers[0].method)) if self.layers else []
        return str(Profile(self.layers, plan, self.metrics))


def result_of(verdicts: Sequence[Verdict]) -> Result:
    """The first one's, with the outputs and kernels of all."""
    results = [_result_of(verdict) for verdict in verdicts]
    return replace(
        results[0],
        sample_outputs=[outputs for result in results for outputs in result.sample_outputs],
        kernels={name: owner for result in results for name, owner in result.kernels.items()},
    )


def _result_of(verdict: Verdict) -> Result:
    from .frontend.graph.structure import as_returned

    case, run = verdict.case, verdict.on_target
    assert case
    job, execution = (run.job, run.execution) if run else (None, None)
    program, method = case.program, case.method
    outputs = [
        as_returned(program, called, case.returned(values, called))
        for called, values in zip(
            case.sample_methods, execution.outputs if execution else (), strict=False
        )
    ]
    references = case.references
    floats, quantized = references.floats, references.expected
    if references.kind == "float":
        floats, quantized = quantized or (), None
    return Result(
        outputs=outputs[0] if outputs else None,
        sample_outputs=outputs,
        program=as_checked(verdict),
        runner=job.image if job else None,
        target=verdict.where.target,
        launcher=verdict.where.launcher,
        runtime=verdict.where.runtime,
        board=job.board if job else None,
        flashed=job.flashed if job else None,
        host_checked=verdict.cross_check is not None,
        float_ops=list(verdict.float_ops),
        metrics=measure(verdict),
        logs=job.transcript.logs if job else [],
        drift=describe_drift(verdict.drift) if verdict.drift else None,
        kernels=kernel_owners(verdict),
        float_outputs=as_returned(program, method, case.returned(floats[0])) if floats else None,
        quantized_outputs=as_returned(program, method, case.returned(quantized[0]))
        if quantized
        else None,
        layers=layers_of(verdict),
        on_chip=verdict.on_chip,
        kept_float=kept_float_instructions(verdict),
        sqnr_by_call=sqnr_by_call(verdict),
        rewrites=list(program.compiled.rewrites) if program.compiled else [],
    )

"""The one path from a case to a verdict. The first of its four stages that fails ends it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..device.device import Device
from ..device.session import Session
from ..errors import BuildError, CannotRun, FirmwareError, HarnessError
from ..pte.audit import audit, find_float_ops
from ..pte.inputs import check_inputs
from ..pte.values import Samples
from .case import Case
from .compare import Comparison, compare_samples
from .device_blame import blame_device
from .finding import Finding
from .quantization import judge_quantization
from .unwritten import require_written, with_unwritten_marked
from .verdict import DeviceRun, Hop, Verdict
from .weak_data import weak_data


def verify(case: Case, device: Device) -> Verdict:
    """It raises no HarnessError: the verdict holds it."""
    verdict = Verdict(device.overview, case)
    try:
        if case.is_quantized:
            verdict = replace(verdict, float_ops=find_float_ops(case.program, case.method))
        for sample in case.samples:
            check_inputs(case.program, case.method, sample)
        verdict = judge_quantization(case, replace(verdict, warnings=weak_data(case)))
        if verdict.passed and case.graphs:
            problems = audit(case.program, case.method, case.ops, case.allowed_float_ops)
            verdict = replace(verdict, findings=[Finding("audit", cause) for cause in problems])
        if verdict.passed:
            obstacle = device.obstacle(case.program)
            verdict = _not_run(case, verdict, obstacle) if obstacle else _run(case, verdict, device)
        if verdict.passed and case.graphs and device.cross_checker:
            verdict = _run(case, verdict, device.cross_checker)
    except HarnessError as error:
        return replace(verdict, error=error)
    return verdict


def _run(case: Case, verdict: Verdict, device: Device) -> Verdict:
    run, session = DeviceRun(device.overview), None
    try:
        with device.open(case.program, case.method) as session:
            execution = session.run(case.samples)
            outputs = [values[len(values) - len(case.outputs) :] for values in execution.outputs]
            run = DeviceRun(run.where, session.last_result, execution, outputs)
            if case.expected is None:
                require_written(case.outputs, outputs, run.where)
            else:
                comparisons = with_unwritten_marked(_compare(case, case.expected, outputs), outputs)
                run = replace(run, comparisons=comparisons)
            if not all(comparison.passed for comparison in run.comparisons):
                verdict = _explain_mismatch(case, verdict, run, session)
    except HarnessError as error:
        run = replace(run, job=session.last_result if session else None)
        if verdict.on_target and isinstance(error, FirmwareError):
            error.args = (f"{error}\n{_passed_only_on_target(verdict)}",)
        verdict = replace(verdict, error=error)
    return replace(verdict, on_host=run) if verdict.on_target else replace(verdict, on_target=run)


def _explain_mismatch(case: Case, verdict: Verdict, run: DeviceRun, session: Session) -> Verdict:
    assert run.execution
    assert run.outputs
    failed = [comparison for comparison in run.comparisons if not comparison.passed]
    if case.graphs:
        lowered, hop = _lower(case)
        source = (case.reference, case.expected) if lowered is None else ("lowered", lowered)
        added = _compare(case, source[1] or (), run.outputs)
        verdict = replace(verdict, hops=[hop, Hop(source[0], "device", added, run.where)])
        # Only an output that is wrong on the device too is the lowering's fault.
        wrong = {(comparison.sample, comparison.output) for comparison in failed}
        if findings := _lower_findings(case, hop, lambda one: (one.sample, one.output) in wrong):
            return replace(verdict, findings=findings)
    reference = f"{case.reference} model" if case.graphs else "expected one"
    cause = f"the output on {run.where} differs from the {reference}"
    hint = _passed_only_on_target(verdict) if verdict.on_target else None
    stage, sample = case.mismatch_stage, failed[0].sample
    findings = [
        Finding(stage, cause, hint=hint),
        *(Finding(stage, comparison=comparison) for comparison in failed),
        *blame_device(case, session, sample, run.execution.lengths[sample]),
    ]
    return replace(verdict, findings=findings)


def _not_run(case: Case, verdict: Verdict, obstacle: str) -> Verdict:
    if case.graphs is None:
        is_for_npu = case.program.backends == ["EthosUBackend"]
        raise (CannotRun if is_for_npu else BuildError)(f"not run, since {obstacle}")
    _, hop = _lower(case)
    checked = "quantize, audit and lower stages passed"
    if isinstance(hop.error, str):
        checked = f"quantize and audit stages passed (the lowered graph {hop.error})"
    else:
        verdict = replace(verdict, lowered=hop.error)
    if findings := _lower_findings(case, hop, lambda _: True):
        return replace(verdict, findings=findings, hops=[hop, Hop("lowered", "device", "not run")])
    error = CannotRun(f"not run on a device, since {obstacle}. On the host, the {checked}.")
    return replace(verdict, error=error)


def _lower(case: Case) -> tuple[Samples | None, Hop]:
    assert case.graphs
    assert case.expected
    outputs = case.graphs.lowered_outputs()
    if isinstance(outputs, str):
        return None, Hop(case.reference, "lowered", outputs)
    return outputs, Hop(case.reference, "lowered", _compare(case, case.expected, outputs))


def _lower_findings(case: Case, hop: Hop, counts: Callable[[Comparison], bool]) -> list[Finding]:
    failed = [] if isinstance(hop.error, str) else [one for one in hop.error if not one.passed]
    if not (first := next(filter(counts, failed), None)) or case.graphs is None:
        return []
    cause = f"the lowered graph differs from the {case.reference} model, already on the host"
    return [
        Finding("lower", cause),
        *(Finding("lower", comparison=comparison) for comparison in failed),
        *case.graphs.blame_lowering(first.sample),
    ]


def _compare(case: Case, expected: Samples, actual: Samples) -> Sequence[Comparison]:
    return compare_samples(case.outputs, expected, actual, case.tolerance)


def _passed_only_on_target(verdict: Verdict) -> str:
    return f"It passed on {verdict.where}, but not on ExecuTorch's kernels."

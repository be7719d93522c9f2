"""The one path from a case to a verdict. The first of its four stages that fails ends it."""

from dataclasses import replace

from ..device.device import Device
from ..device.trace import Tracer
from ..errors import BuildError, CannotRun, FirmwareError, HarnessError
from ..protocol.load import Load
from ..pte.explain import build_error_context
from ..pte.inputs import check_inputs
from ..pte.releases import has_inline_constants
from ..rules.audit import audit, find_float_ops
from ..rules.compatibility import require_compatible
from .case import Case
from .compare import compare_samples
from .finding import Finding
from .stages.custom_kernels import find_custom_kernels, naming_files, not_on_target, obstacle_of
from .stages.mismatch import judge_device, judge_lowered
from .stages.quantization import judge_by_sqnr_alone, judge_quantization
from .stages.unwritten import judge_unwritten, with_unwritten_marked
from .stages.weak_data import weak_data
from .verdict import DeviceRun, Verdict


def verify(case: Case, device: Device) -> Verdict:
    """It raises no HarnessError: the verdict holds it."""
    verdict = Verdict(device.overview, case)
    try:
        if case.is_quantized:
            verdict = replace(verdict, float_ops=find_float_ops(case.program, case.method))
        for method, sample in zip(case.sample_methods, case.samples, strict=True):
            check_inputs(case.program, method, sample)
        verdict = judge_quantization(case, replace(verdict, warnings=weak_data(case)))
        if verdict.passed and case.is_audited:
            problems = audit(case.program, case.method, case.ops, case.allowed_float_ops)
            verdict = replace(verdict, findings=[Finding("audit", cause) for cause in problems])
        if verdict.passed:
            verdict = find_custom_kernels(case, verdict, device.with_kernels(case.kernels))
            if obstacle := device.obstacle(Load(case.program, case.methods)):
                verdict = _not_run(case, verdict, obstacle, device)
            elif obstacle := obstacle_of(verdict, device):
                host = device.cross_checker if case.is_check else None
                on_host = _run(case, verdict, host) if host else None
                verdict = not_on_target(case, verdict, on_host, obstacle)
            else:
                verdict = _run(case, verdict, device)
        if verdict.passed and case.is_audited and device.cross_checker:
            verdict = _cross_check(case, verdict, device.cross_checker)
    except HarnessError as error:
        return replace(verdict, error=error)
    return naming_files(case, verdict)


def _cross_check(case: Case, verdict: Verdict, host: Device) -> Verdict:
    if not has_inline_constants(case.program.pte):
        return _run(case, verdict, host)
    warning = (
        "the program has the layout of a release before ExecuTorch 0.4, which today's runtime "
        "refuses, so it was not repeated on ExecuTorch's kernels. Export it again."
    )
    return replace(verdict, warnings=[*verdict.warnings, warning])


def _run(case: Case, verdict: Verdict, device: Device) -> Verdict:
    run, session = DeviceRun(device.overview), None
    device = device.with_kernels(verdict.kernel_files)
    try:
        with device.open(case.program, *case.methods) as session:
            execution = session.run(case.samples, case.sample_methods)
            outputs = [
                case.real(case.returned(values, method), method)
                for method, values in zip(case.sample_methods, execution.outputs, strict=True)
            ]
            run = DeviceRun(run.where, session.last_result, execution, outputs)
            if case.expected is not None:
                found = compare_samples(case.outputs, case.expected, outputs, case.tolerance)
                run = replace(run, comparisons=with_unwritten_marked(found, outputs))
            if not all(comparison.passed for comparison in run.comparisons):
                tracer = Tracer(session, case.method, case.samples, execution.lengths)
                hint = _passed_only_on_target(verdict) if verdict.on_target else None
                verdict = judge_device(case, verdict, run, tracer, hint)
            if case.expected is None and case.float_outputs:
                verdict = judge_by_sqnr_alone(case, verdict, run)
            verdict = judge_unwritten(case, verdict, run)
    except HarnessError as error:
        run = replace(run, job=session.last_result if session else None)
        if isinstance(error, BuildError):
            context = build_error_context(str(error), case.program, case.method)
            error.args = ("\n".join([str(error), *context]),)
        if session and session.stopped_at is not None and (len(case.samples) > 1 or case.numbers):
            which = f"{'call' if case.calls else 'sample'} {case.number(session.stopped_at)}"
            error.args = (f"{error}\nThat was on {which}.",)
        if verdict.on_target and isinstance(error, FirmwareError):
            error.args = (f"{error}\n{_passed_only_on_target(verdict)}",)
        verdict = replace(verdict, error=error)
    return replace(verdict, on_host=run) if verdict.on_target else replace(verdict, on_target=run)


def _not_run(case: Case, verdict: Verdict, obstacle: str, device: Device) -> Verdict:
    require_compatible(case.program, case.method, device.target)
    if case.subject != "model":
        is_for_npu = case.program.backends == ["EthosUBackend"]
        raise (CannotRun if is_for_npu or device.runs_nothing else BuildError)(
            f"not run, since {obstacle}"
        )
    verdict = judge_lowered(case, verdict)
    if verdict.findings or (device.runs_nothing and verdict.lowered):
        return verdict
    stages = ["quantize"] * (case.is_quantized and case.min_sqnr_db is not None) + ["audit"]
    *others, last = stages if verdict.hops else [*stages, "lower"]
    checked = f"{', '.join(others)} and {last} stages passed" if others else f"{last} stage passed"
    if verdict.hops:
        checked += f" (the lowered graph {verdict.hops[0].error})"
    error = CannotRun(f"not run on a device, since {obstacle}. On the host, the {checked}.")
    return replace(verdict, error=error)


def _passed_only_on_target(verdict: Verdict) -> str:
    return f"It passed on {verdict.where}, but not on ExecuTorch's kernels."

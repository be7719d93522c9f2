"""The device stage: runs a case on each device in turn, and compares the outputs."""

from collections.abc import Sequence
from dataclasses import replace

from ...device.device import Device, LoadedProgram
from ...errors import BuildError, CannotRun, FirmwareError, HarnessError
from ...pte.releases import has_inline_constants
from ...rules.kernels.call import Chip
from ...text import counted
from ..case import Case
from ..compare import compare_closely
from ..verdict import DeviceRun, Verdict
from .custom_kernels import link_obstacle, with_custom_kernels
from .kernel_rules import found_inside, judge_doubted
from .mismatch import judge_device
from .own_state import with_its_own_state
from .quantization import judge_by_sqnr_alone, judge_in_use
from .unwritten import judge_unwritten, with_unwritten_marked

_TOO_OLD = (
    "the program has the layout of a release before ExecuTorch 0.4, which today's runtime "
    "refuses, so it was not repeated on ExecuTorch's kernels. Export it again."
)


def judge_on_devices(
    case: Case, verdict: Verdict, devices: Sequence[Device], chip: Chip | None
) -> Verdict:
    first, *others = devices
    verdict = with_custom_kernels(case, verdict, first)
    if obstacle := link_obstacle(verdict.custom, first.info):
        return _not_on_target(case, verdict, others, obstacle)
    verdict = _run(case, verdict, first, chip)
    case = verdict.case or case
    if verdict.passed and others and has_inline_constants(case.program.pte):
        return verdict.warning(_TOO_OLD)
    for device in others:
        verdict = _run(case, verdict, device, chip) if verdict.passed else verdict
    return verdict


def _not_on_target(
    case: Case, verdict: Verdict, others: Sequence[Device], obstacle: str
) -> Verdict:
    """The host can fail a kernel, but cannot pass it for the target."""
    outcome = "It did not run on host either."
    if others:
        on_host = _run(case, verdict, others[0])
        if on_host.fault and on_host.fault.stage == "build":
            outcome = f"Nor can host run it: {on_host.fault}"
        elif not on_host.passed:
            return on_host
        else:
            outcome = f"It passed on host, for {counted(len(case.samples), 'sample')}."
            verdict = on_host
    return replace(verdict, error=CannotRun(f"not run on the target, since {obstacle}. {outcome}"))


def _run(case: Case, verdict: Verdict, device: Device, chip: Chip | None = None) -> Verdict:
    run, loaded = DeviceRun(device.info), None
    passed = None
    if verdict.runs:
        passed = f"It passed on {verdict.runs[0].where}, but not on ExecuTorch's kernels."
    try:
        with device.open(case.load, verdict.custom.linked) as loaded:
            if is_fed := case.references.refed is not None:
                case = with_its_own_state(case, loaded)
                verdict = replace(verdict, case=case)
            run = _compared(case, run, loaded)
            if not all(comparison.passed for comparison in run.comparisons):
                verdict = judge_device(case, verdict, run, loaded, passed)
            if case.references.expected is None and case.references.floats:
                verdict = judge_by_sqnr_alone(case, verdict, run)
            verdict = judge_unwritten(case, verdict, run)
            if is_fed and verdict.passed and "quantize" in verdict.stages:
                verdict = judge_in_use(case, verdict, run)
            if chip:
                verdict = judge_doubted(case, verdict, run, chip, loaded)
            if chip and not verdict.runs:
                run = replace(run, findings=found_inside(case, chip, loaded))
    except HarnessError as error:
        run = replace(run, job=loaded.last_result if loaded else None)
        if isinstance(error, BuildError | FirmwareError):
            calls, sample, which = case.calls, error.fault.site.sample, None
            if sample is not None and calls.are_several:
                which = f"That was on {calls.noun} {calls.number(sample)}."
            passed = passed if isinstance(error, FirmwareError) else None
            verdict = verdict.failing(error.fault.with_hints(which, passed))
        else:
            verdict = replace(verdict, error=error)
    faults = [replace(one, device=device.info.target) for one in verdict.faults]
    return replace(verdict, runs=(*verdict.runs, run), faults=faults)


def _compared(case: Case, run: DeviceRun, loaded: LoadedProgram) -> DeviceRun:
    execution = loaded.run(case.samples, case.sample_methods)
    outputs = list(map(case.real, execution.outputs, case.sample_methods))
    run = DeviceRun(run.where, loaded.last_result, execution, outputs)
    if case.references.expected is None:
        return run
    found = compare_closely(
        case.outputs, case.references.expected, outputs, case.criteria.tolerance
    )
    return replace(run, comparisons=with_unwritten_marked(found, outputs))

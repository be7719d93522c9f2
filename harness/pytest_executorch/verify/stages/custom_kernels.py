"""What a verdict says about the user's own kernels."""

from dataclasses import replace

from ...device.device import Device
from ...errors import BuildError, CannotRun, FirmwareError
from ...firmware.custom.runtime import NEEDS_AN_SDK, CustomRuntime, describe_files, registered
from ...pte.explain import build_error_context
from ..case import Case
from ..finding import Finding
from ..verdict import Verdict

_NOT_FOUND = ("OperatorMissing", "Missing operator")


def find_custom_kernels(case: Case, verdict: Verdict, device: Device) -> Verdict:
    """Compiles them for the target, even one that cannot link them."""
    if not isinstance(device.runtime, CustomRuntime):
        return verdict
    files, paths = device.runtime.files(device.target), device.runtime.paths
    try:
        custom = registered(files, case.program.kernels)
    except BuildError as error:
        context = build_error_context(str(error), case.program, case.method)
        raise BuildError("\n".join([str(error), *context])) from None
    verdict = replace(verdict, custom_kernels=custom, kernel_files=paths if custom else ())
    if not case.kernels or not custom.keys().isdisjoint(case.operator_calls):
        return verdict
    warning = (
        f"none of the given kernels ran, since the program calls none. {describe_files(files)} "
        f"The program has: {', '.join(case.operator_calls)}."
    )
    return replace(verdict, warnings=[*verdict.warnings, warning])


def obstacle_of(verdict: Verdict, device: Device) -> str | None:
    if not verdict.custom_kernels or device.runtime.name != "bundled":
        return None
    names = ", ".join(verdict.custom_kernels)
    return f"{device.target.name} {NEEDS_AN_SDK} your kernel for {names}"


def not_on_target(case: Case, before: Verdict, on_host: Verdict | None, obstacle: str) -> Verdict:
    """The host can fail a kernel, but cannot pass it for the target."""
    outcome = "It did not run on host either."
    if on_host and isinstance(on_host.error, BuildError):
        outcome = f"Nor can host run it: {on_host.error}"
    elif on_host:
        before = replace(on_host, on_target=None, on_host=on_host.on_target)
        if not before.passed:
            return before
        count = len(case.samples)
        outcome = f"It passed on host, for {count:,} sample{'s' * (count != 1)}."
    return replace(before, error=CannotRun(f"not run on the target, since {obstacle}. {outcome}"))


def naming_files(case: Case, verdict: Verdict) -> Verdict:
    """Leads from a failure to the file of the kernel at fault."""
    custom, error = verdict.custom_kernels, verdict.error
    if custom and isinstance(error, FirmwareError):
        text = str(error)
        notes = [f"Your kernel for {n} is in {path}." for n, path in custom.items() if n in text]
        if notes and any(sign in text for sign in _NOT_FOUND):
            notes.append(
                "The file names the operator, but has not registered a kernel that takes these "
                "tensors. Register it in a static initializer, as EXECUTORCH_LIBRARY does."
            )
        if "It was starting." in text:
            notes.append("The static initializers of your kernels run then.")
        error.args = ("\n".join([text, *notes]),)

    def with_file(finding: Finding) -> Finding:
        at = finding.instruction
        if at is None or (path := custom.get(case.method.instructions[at].name)) is None:
            return finding
        return replace(finding, hint="\n".join(filter(None, (f"  kernel    {path}", finding.hint))))

    return replace(verdict, findings=[*map(with_file, verdict.findings)]) if custom else verdict

"""What a verdict says about the user's own kernels."""

from dataclasses import replace

from ...device.device import CustomKernels, Device, DeviceInfo
from ...fault import Fault
from ...firmware.custom.runtime import needs_an_sdk
from ...protocol.messages import Request
from ..case import Case
from ..verdict import Verdict

_NOT_FOUND = ("OperatorMissing", "Missing operator")  # As ExecuTorch's runtime says it.
_NOT_REGISTERED = (
    "The file names the operator, but has not registered a kernel that takes these "
    "tensors. Register it in a static initializer, as EXECUTORCH_LIBRARY does."
)


def with_custom_kernels(case: Case, verdict: Verdict, device: Device) -> Verdict:
    custom = device.custom_kernels(case.program, case.kernels)
    verdict = replace(verdict, custom=custom)
    if not case.kernels or not custom.files.keys().isdisjoint(case.operator_calls):
        return verdict
    return verdict.warning(
        f"none of the given kernels ran, since the program calls none. {custom.description} "
        f"The program has: {', '.join(case.operator_calls)}."
    )


def link_obstacle(custom: CustomKernels, where: DeviceInfo) -> str | None:
    is_unlinked = custom.files and where.runtime == "bundled"
    return needs_an_sdk(where.target, custom.files) if is_unlinked else None


def naming_files(fault: Fault, custom: CustomKernels) -> Fault:
    """Leads from a failure to the file of the kernel at fault."""
    site, log = fault.site, "\n".join(fault.facts.get("log", ()))
    if fault.stage in ("lower", "device") and site.instruction is not None:
        path = custom.files.get(site.operator or "")
        return replace(fault, details=(*fault.details, f"  kernel    {path}")) if path else fault
    if fault.stage != "firmware" or not custom.files:
        return fault
    named = [name for name in custom.files if name == site.operator or name in log]
    hints = [f"Your kernel for {name} is in {custom.files[name]}." for name in named]
    if named and any(sign in log for sign in _NOT_FOUND):
        hints.append(_NOT_REGISTERED)
    if fault.facts.get("request") == Request.HELLO.name:
        hints.append("The static initializers of your kernels run then.")
    return fault.with_hints(*hints)

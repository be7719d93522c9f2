"""Whose kernel ran each of a program's operators."""

from typing import Literal

from ..config.settings import NPU_MODEL
from ..device.device import DeviceInfo
from ..firmware.executorch.wheel import is_foreign
from ..pte.method import is_primitive
from ..verify.verdict import Verdict

KernelOwner = Literal["executorch", "bundled", "custom", "model"]


def kernel_owners(verdict: Verdict) -> dict[str, KernelOwner]:
    """By operator or delegate. ExecuTorch's counts if it ran on the target or on the host."""
    finished = [run.where for run in verdict.runs if run.execution]
    if not finished or verdict.case is None:
        return {}
    return {
        name: _owner(name, verdict, finished)
        for name in verdict.case.operator_calls
        if not is_primitive(name)
    }


def _owner(name: str, verdict: Verdict, finished: list[DeviceInfo]) -> KernelOwner:
    # A user's own firmware may register an operator that no given file does.
    if name in verdict.custom.files or ("::" in name and is_foreign(name)):
        return "custom"
    if all(one.launcher == NPU_MODEL for one in finished):
        return "model"
    return "executorch" if any(_is_executorchs(name, one) for one in finished) else "bundled"


def _is_executorchs(name: str, where: DeviceInfo) -> bool:
    # The wheel has no cortex_m:: kernels, so on the host ExecuTorch's runtime borrows ours.
    is_borrowed = where.launcher == "native" and name.startswith("cortex_m::")
    return where.runtime == "executorch" and not is_borrowed

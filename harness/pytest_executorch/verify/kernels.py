"""Whose kernel ran each of a program's operators."""

from typing import Literal

from ..device.device import Overview
from ..pte.method import is_primitive
from .verdict import Verdict

KernelOwner = Literal["executorch", "bundled", "custom"]


def kernel_owners(verdict: Verdict) -> dict[str, KernelOwner]:
    """By operator or delegate. ExecuTorch's counts if it ran on the target or on the host."""
    finished = [run.where for run in (verdict.on_target, verdict.on_host) if run and run.execution]
    if not finished or verdict.case is None:
        return {}
    return {
        name: "executorch" if any(_is_executorchs(name, one) for one in finished) else "bundled"
        for name in verdict.case.operator_calls
        if not is_primitive(name)
    }


def _is_executorchs(name: str, where: Overview) -> bool:
    # The wheel has no cortex_m:: kernels, so on the host ExecuTorch's runtime borrows ours.
    is_borrowed = where.launcher == "native" and name.startswith("cortex_m::")
    return where.runtime == "executorch" and not is_borrowed

"""A verdict's figures, instruction by instruction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from ..device.npu.device import stream_of
from ..device.npu.operations import Dma
from ..device.npu.problems import StreamProblem
from ..fault import Origin
from ..pte.ethos_u import BACKEND, NpuOperation
from ..pte.explain import origin_of
from ..pte.lifetimes import lifetimes, live_bytes
from ..pte.method import Method, TensorSpec
from ..pte.program import Program
from ..pte.storage import storage_of
from ..verify.lockstep import Inspection
from ..verify.verdict import Verdict
from .kernels import KernelOwner, kernel_owners


@dataclass(frozen=True)
class Layer:
    """One instruction of a method. None where a fact is not known."""

    index: int
    operator: str
    method: str = "forward"
    module: str | None = None  # As in named_modules(), so the model itself is "".
    module_type: str | None = None
    source: str | None = None
    result: str | None = None
    kernel: KernelOwner | None = None  # On the target, so whose `cost` this is.
    cost: int | None = None
    on_chip_instructions: int | None = None
    live_bytes: int = 0
    weight_bytes: int = 0
    error: float | None = None  # Its own, given the device's inputs.
    is_error_in_steps: bool = False
    is_blamed: bool = False
    npu_operations: tuple[NpuOperation, ...] = ()  # Of an Ethos-U delegate.

    @property
    def owner(self) -> str:
        """The user's module, in words. Empty if there is none."""
        if self.module:
            return f"module '{self.module}'"
        return f"{self.module_type}.forward" if self.module_type else ""

    @property
    def short_operator(self) -> str:
        return self.operator.rpartition("::")[2].partition(".")[0]

    def __str__(self) -> str:
        name = f"{self.owner or f'instruction {self.index}'} ({self.short_operator})"
        name += "" if self.method == "forward" else f" in '{self.method}'"
        return f"{name}, {self.source}" if self.source else name


def layers_of(verdict: Verdict) -> list[Layer]:
    """Those of each method that the case calls."""
    return list(_layers(verdict))


def judged_on_device(verdict: Verdict) -> Inspection:
    """Empty unless the outputs were off, which is when instructions are judged one at a time."""
    if verdict.has_wrong_outputs:
        return verdict.inspection or Inspection()
    return (verdict.drift and verdict.drift.device) or Inspection()


def _layers(verdict: Verdict) -> Iterator[Layer]:
    case, run, chip = verdict.case, verdict.on_target, verdict.on_chip
    if case is None:
        return
    cost = run.execution.cost if run and run.execution else None
    owners = kernel_owners(replace(verdict, runs=[run] if run else []))
    weights = storage_of(case.program).weight_bytes
    errors = judged_on_device(verdict).errors
    sites = [one.site for one in verdict.faults if one.stage in ("lower", "device")]
    blamed = {site.instruction for site in sites}
    # A fault in the lowered graph has no instruction, but it has the same origin as one.
    suspects = {(one.origin, one.operator) for one in sites if one.instruction is None}
    for method in case.load.methods:
        is_judged = method is case.method
        live = live_bytes(lifetimes(method), len(method.instructions))
        for at, instruction in enumerate(method.instructions):
            origin = origin_of(case.program, method, at) or Origin()
            error, is_in_steps = errors.get(at, (None, False)) if is_judged else (None, False)
            is_suspect = (origin, instruction.operator) in suspects
            yield Layer(
                index=at,
                operator=instruction.name,
                method=method.name,
                module=origin.module,
                module_type=origin.module_type,
                source=origin.source,
                result=_result(method, at),
                kernel=owners.get(instruction.name),
                cost=cost.by_instruction[method.name][at] if cost else None,
                on_chip_instructions=chip.by_instruction[method.name][at] if chip else None,
                live_bytes=live[at],
                weight_bytes=weights[method.name, at],
                error=float(f"{error:.6g}") if error is not None and math.isfinite(error) else None,
                is_error_in_steps=is_in_steps,
                is_blamed=is_judged and (at in blamed or is_suspect),
                npu_operations=_npu_operations(case.program, method, instruction.delegate),
            )


def _npu_operations(
    program: Program, method: Method, number: int | None
) -> tuple[NpuOperation, ...]:
    """Those of a ready program are read from its commands, which hold no estimates."""
    if number is None or method.delegates[number].backend != BACKEND:
        return ()
    if program.compiled and (known := program.compiled.npu_operations.get(number)):
        return tuple(known)
    try:
        steps = stream_of(bytes(method.delegates[number].blob or b"")).steps
    except StreamProblem:
        return ()
    names = (step.operation.name for step in steps if not isinstance(step.operation, Dma))
    runs = ((name, len([*run])) for name, run in groupby(names))
    return tuple(NpuOperation(name + f" x{count}" * (count > 1)) for name, count in runs)


def _result(method: Method, at: int) -> str | None:
    specs = (method.values[value] for value in method.results(method.instructions[at]))
    return next((f"{s.dtype}{list(s.shape)}" for s in specs if isinstance(s, TensorSpec)), None)

"""A verdict's figures, instruction by instruction."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..pte.explain import origin_of
from ..pte.lifetimes import lifetimes, live_bytes
from ..pte.method import Method, TensorSpec
from ..pte.storage import storage_of
from ..verify.finding import Inspection
from ..verify.verdict import Verdict
from .kernels import KernelOwner, kernel_owners

# As frontend.provenance.location_of writes it, and as bundles have stored it.
_ORIGIN = re.compile(
    r"(?:module '(?P<path>.*)' \((?P<kind>[^()]*)\)|(?P<root>\w+)\.forward)?(?:, )?(?P<source>.*)",
    re.DOTALL,
)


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
    live_bytes: int = 0
    weight_bytes: int = 0
    error: float | None = None  # Its own, given the device's inputs.
    is_error_in_steps: bool = False
    is_blamed: bool = False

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
    case, run = verdict.case, verdict.on_target
    if case is None:
        return
    cost = run.execution.cost if run and run.execution else None
    owners = kernel_owners(replace(verdict, on_host=None))
    weights = storage_of(case.program).weight_bytes
    errors = judged_on_device(verdict).errors
    blamed = {finding.instruction for finding in verdict.findings}
    # A fault in the lowered graph has no instruction, but it has the same origin as one.
    suspects = {(one.origin, one.operator) for one in verdict.findings if one.instruction is None}
    for method in case.methods:
        is_judged = method.name == case.method_name
        live = live_bytes(lifetimes(method), len(method.instructions))
        for at, instruction in enumerate(method.instructions):
            origin = origin_of(case.program, method, at)
            found = _ORIGIN.fullmatch(origin or "")
            assert found
            error, is_in_steps = errors.get(at, (None, False)) if is_judged else (None, False)
            is_suspect = origin is not None and (origin, instruction.operator) in suspects
            yield Layer(
                index=at,
                operator=instruction.name,
                method=method.name,
                module="" if found["root"] else found["path"],
                module_type=found["root"] or found["kind"],
                source=found["source"] or None,
                result=_result(method, at),
                kernel=owners.get(instruction.name),
                cost=cost.by_instruction[method.name][at] if cost else None,
                live_bytes=live[at],
                weight_bytes=weights[method.name, at],
                error=float(f"{error:.6g}") if error is not None and math.isfinite(error) else None,
                is_error_in_steps=is_in_steps,
                is_blamed=is_judged and (at in blamed or is_suspect),
            )


def _result(method: Method, at: int) -> str | None:
    specs = (method.values[value] for value in method.results(method.instructions[at]))
    return next((f"{s.dtype}{list(s.shape)}" for s in specs if isinstance(s, TensorSpec)), None)

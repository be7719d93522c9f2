"""The evidence of a wrong result, in words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..device.device import DeviceInfo
from ..fault import Fault, Kind, Site
from ..pte.explain import describe_instruction
from ..pte.program import Program
from ..tables import table_lines
from .compare import Comparison, Tolerance


class AddedError(NamedTuple):
    """Between two forms of the model."""

    source: str
    destination: str
    error: Sequence[Comparison] | str  # Or why it is not known.
    where: DeviceInfo | None = None


def blame(
    program: Program,
    kind: Kind,
    lead: str,
    site: Site,
    found: Comparison | None = None,
) -> Fault:
    """The sentence `lead`, with the instruction or the operator if the site has one."""
    details: list[str] = []
    if site.method and site.instruction is not None:
        heading, *details = describe_instruction(
            program, program.method(site.method), site.instruction
        )
        lead += f": {heading}"
        if found:
            details.append(f"  differs   {_difference(found, 'the host has {} and the device {}')}")
    elif site.operator:
        lead += f": {site.operator}" + (f" from {site.origin}" if site.origin else "")
        details = [describe_difference(found)] if found else []
    return Fault("device", kind, lead, tuple(details), sites=(site,))


def describe_difference(found: Comparison) -> str:
    return f"  {found.output.name} differs {_difference(found, 'it is {1}, not {0}')}"


def describe_mismatch(name: str, found: Comparison, tolerance: Tolerance) -> Iterator[str]:
    step = found.output.step
    if found.problem:
        yield f"{name}: {found.problem}"
        return
    if not isinstance(found.worst[0].expected, float):
        limit = "an exact match is needed"
    elif step:
        given = "" if tolerance.qtol is None else f"qtol={tolerance.qtol:g}, "
        limit = f"{given}one step is {step:.4g}"
    else:
        limit = f"atol={tolerance.absolute:g}, rtol={tolerance.relative:g}"
    yield (
        f"{name}: {found.off} of {math.prod(found.shape)} elements are off, "
        f"by up to {amount(found.error, step)} ({limit})"
    )
    for element in found.worst:
        yield (
            f"  at {list(element.index)}: expected {element.expected:.6g}, "
            f"got {element.actual:.6g} ({amount(element.error, step)})"
        )


def error_table(added: Sequence[AddedError]) -> list[str]:
    rows = [(one.source, f"-> {one.destination}", _size(one)) for one in added]
    return [f"  {line}" for line in table_lines(rows)] if rows else []


def added_by_quantization(sqnr_db: float | None) -> AddedError:
    shown = "no float output" if sqnr_db is None else f"SQNR {sqnr_db:.1f} dB"
    return AddedError("float", "quantized", "exact" if sqnr_db == math.inf else shown)


def amount(error: float, step: float | None) -> str:
    return f"{error:.4g}" + ("" if not step else " step" if error == 1 else " steps")


def _difference(found: Comparison, values: str) -> str:
    if found.problem:
        return found.problem
    worst, error = found.worst[0], amount(found.error, found.output.step)
    shown = values.format(f"{worst.expected:.6g}", f"{worst.actual:.6g}")
    return f"in {found.off} elements, by up to {error}: at {list(worst.index)} {shown}"


def _size(added: AddedError) -> str:
    if isinstance(added.error, str):
        return added.error
    worst = max(added.error, key=lambda one: (not one.passed, one.tolerance_used), default=None)
    where = f" on {added.where}" if added.where else ""
    if worst is None or worst.problem:
        return f"not comparable{where}"
    return amount(worst.error, worst.output.step) + where

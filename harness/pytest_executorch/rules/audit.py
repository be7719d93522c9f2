"""Holds the serialized program against what the test asked for."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from ..fault import Fault, Kind, Site
from ..pte.explain import describe_instruction, site_of
from ..pte.method import Instruction, Method, TensorSpec, is_primitive
from ..pte.program import Program
from ..text import first

_CONVERSIONS = ("::quantize_per_", "::dequantize_per_")
_SHOWN_FLOAT_OPS = 12


@dataclass(frozen=True)
class FloatOp:
    """An instruction of a quantized program that works on float tensors."""

    site: Site
    operator: str
    reason: str | None
    is_kept: bool = False  # By `keep_float`.

    @property
    def origin(self) -> str | None:
        return str(self.site.origin) if self.site.origin else None

    def with_way_out(self, way: str | None) -> Self:
        return replace(self, reason=". ".join(filter(None, (self.reason, way))) or None)

    def __str__(self) -> str:
        origin = f" from {self.origin}" if self.origin else ""
        return f"{self.operator}{origin}" + (f": {self.reason}" if self.reason else "")


def find_float_ops(program: Program, method: Method) -> list[FloatOp]:
    reasons = program.compiled.float_reasons if program.compiled else {}
    kept, found = program.compiled.kept_float if program.compiled else (), []
    for index, instruction in enumerate(method.instructions):
        if is_compute(instruction) and _float_tensors(method, instruction):
            site = site_of(program, method, index)
            is_kept = site.origin is not None and site.origin.is_within(kept)
            found.append(FloatOp(site, instruction.name, reasons.get(index), is_kept))
    return found


def audit(
    program: Program,
    method: Method,
    ops: Mapping[str, int],
    allowed_float_ops: Collection[str] | None,
) -> Iterator[Fault]:
    """`allowed_float_ops` is None to allow any."""
    yield from _float_into_int8(program, method)
    yield from _wrong_counts(method, ops)
    if program.compiled and program.compiled.flow == "ethos-u" and not method.delegates:
        summary = "nothing was delegated to the Ethos-U: it all runs on the CPU"
        yield _listing(Kind.NOT_DELEGATED, summary, find_float_ops(program, method))
    if allowed_float_ops is not None:
        forbidden = [
            found
            for found in find_float_ops(program, method)
            if not found.is_kept
            and not any(_is_named(found.operator, name) for name in allowed_float_ops)
        ]
        if forbidden:
            summary = "float_ops forbids this float compute:"
            yield _listing(Kind.FLOAT_COMPUTE, summary, forbidden, cause=str(forbidden[0]))


def _listing(kind: Kind, summary: str, float_ops: list[FloatOp], cause: str = "") -> Fault:
    lines = tuple(f"  {line}" for line in first([*map(str, float_ops)], _SHOWN_FLOAT_OPS))
    sites = tuple(found.site for found in float_ops)
    return Fault(
        "audit", kind, summary, lines, sites=sites, cause=cause, figures={"calls": len(sites)}
    )


def _is_named(operator: str, name: str) -> bool:
    return name in (operator, operator.partition(".")[0])


def is_compute(instruction: Instruction) -> bool:
    is_conversion = any(conversion in instruction.name for conversion in _CONVERSIONS)
    return instruction.kind == "kernel" and not is_conversion and not is_primitive(instruction.name)


def _float_tensors(method: Method, instruction: Instruction) -> list[TensorSpec]:
    values = (method.values[index] for index in method.flatten(instruction.args))
    return [value for value in values if isinstance(value, TensorSpec) and value.is_float]


def _float_into_int8(program: Program, method: Method) -> Iterator[Fault]:
    for index, instruction in enumerate(method.instructions):
        floats = _float_tensors(method, instruction)
        if instruction.name == "cortex_m::quantize_per_tensor.out":
            continue
        if instruction.name == "cortex_m::dequantize_per_tensor.out":
            floats = [value for value in floats if value is method.values[instruction.args[0]]]
        if instruction.name.startswith("cortex_m::") and floats:
            heading, *lines = describe_instruction(program, method, index)
            sites = [site_of(program, method, index)]
            for at, earlier in enumerate(method.instructions[:index]):
                if any(method.values[result] is floats[0] for result in method.results(earlier)):
                    sites.append(Site(origin=site_of(program, method, at).origin))
                    origin = f", from {sites[-1].origin}" if sites[-1].origin else ""
                    lines.append(f"  fed by    instruction {at}, {earlier.name}{origin}")
            summary = f"an int8-only kernel gets a {floats[0].dtype} tensor: {heading}"
            yield Fault("audit", Kind.FLOAT_INTO_INT8, summary, tuple(lines), sites=tuple(sites))
            return  # The rest follow from the first.


def _wrong_counts(method: Method, ops: Mapping[str, int]) -> Iterator[Fault]:
    calls, lines, exceeded, amiss = method.operator_counts, [], {}, 0
    for name, expected in ops.items():
        found = sum(count for called, count in calls.items() if _is_named(called, name))
        amiss += abs(found - expected)
        if found != expected:
            nearest = [] if found else difflib.get_close_matches(name, calls, n=1, cutoff=0.8)
            hint = f" (did you mean {nearest[0]}?)" if nearest else ""
            lines.append(f"{name}: expected {expected}, found {found}{hint}")
        if found > expected:
            exceeded[name] = int(expected)
    if lines:
        held = ", ".join(f"{name} x{count}" for name, count in calls.items())
        yield Fault(
            *("audit", Kind.WRONG_COUNTS, "the call counts differ from ops:"),
            (*(f"  {line}" for line in lines), f"The program has: {held}"),
            sites=tuple(Site(operator=name) for name in exceeded),
            cause=lines[0],
            facts={"exceeded": exceeded},
            figures={"calls": amiss},
        )

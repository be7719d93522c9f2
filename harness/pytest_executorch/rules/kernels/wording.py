"""What a broken rule says: as a fault of its own, beside a real one, or against a run."""

from collections.abc import Sequence
from dataclasses import replace

from ...fault import Fault, Figure, Kind
from ...pte.explain import describe_instruction, origin_of, site_of
from ...pte.program import Program
from ...text import first
from .table import Finding

_SHOWN_OTHERS = 4


def foretold(program: Program, findings: Sequence[Finding]) -> Fault:
    found, call = findings[0], findings[0].call
    heading, *lines = describe_instruction(program, call.method, call.index)
    return Fault(
        *("audit", Kind.BROKEN_RULE),
        f"on the chip, ExecuTorch's kernel {found.rule.effect} at {heading}",
        (*lines, f"{found.evidence} {_cited(found)}"),
        (f"Way out: {found.way_out}", *_others(program, findings[1:])),
        (site_of(program, call.method, call.index, found.sample),),
        facts=_facts(found),
        figures={"calls": len(findings)},
    )


def explained(
    fault: Fault, program: Program, cause: Finding | None, findings: Sequence[Finding]
) -> Fault:
    """A fault that a run showed, with the rule behind it and the others that are broken."""
    if cause is None:
        return fault.with_hints(*_others(program, findings))
    others = [one for one in findings if one.call.index != cause.call.index]
    figures: dict[Figure, float] = {**fault.figures, "calls": len(others) + 1}
    return replace(fault, facts={**fault.facts, **_facts(cause)}, figures=figures).with_hints(
        f"This fault of ExecuTorch's {cause.call.operator} is known. {cause.evidence} "
        + _cited(cause),
        f"Way out: {cause.way_out}",
        *_others(program, others),
    )


def contradiction(program: Program, found: Finding) -> str:
    return (
        f"the run contradicts the rule {found.rule.name}, by which ExecuTorch's kernel "
        f"{found.rule.effect} at {place(program, found)}. The real kernel ran, and was right: "
        "either these libraries have mended it, or these inputs hide it."
    )


def unlike_the_chip(program: Program, found: Finding) -> str:
    return (
        f"the chip would not give these outputs: ExecuTorch's kernel {found.rule.effect} at "
        f"{place(program, found)}. A check of this program fails, and shows the way out."
    )


def place(program: Program, found: Finding) -> str:
    origin = origin_of(program, found.call.method, found.call.index)
    where = f"instruction {found.call.index}, {found.call.instruction.name}"
    return f"{where}, from {origin}" if origin else where


def _cited(found: Finding) -> str:
    chip = found.call.chip
    scope = f"ExecuTorch {chip.release} on {chip.core} cores"
    return f"That breaks the rule {found.rule.name}, of {scope}."


def _facts(found: Finding) -> dict[str, object]:
    return {
        "rule": found.rule.name,
        "ruled": found.call.operator,
        "stops_the_run": found.rule.effect.stops_the_run,
        "is_about_layout": found.rule.is_about_layout,
    }


def _others(program: Program, findings: Sequence[Finding]) -> list[str]:
    lines = [f"  {one.rule.name} at {place(program, one)}" for one in findings]
    return ["On the chip, these break a rule too:", *first(lines, _SHOWN_OTHERS)] if lines else []

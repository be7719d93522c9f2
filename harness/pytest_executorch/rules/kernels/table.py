"""The one table of rules, and the search of a method for what breaks them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ...pte.method import Method
from . import arguments, convolutions, layouts, portable, scratch, values
from .call import Chip, KernelCall, Malformed
from .rule import Rule

RULES: tuple[Rule, ...] = tuple(
    rule
    for module in (layouts, arguments, convolutions, scratch, values, portable)
    for rule in module.RULES
)

_BY_OPERATOR = defaultdict[str, list[Rule]](list)
for _rule in RULES:
    for _operator in _rule.operators:
        _BY_OPERATOR[_operator].append(_rule)


@dataclass(frozen=True)
class Finding:
    rule: Rule
    call: KernelCall
    evidence: str
    sample: int | None = None  # If the data decided.

    @property
    def way_out(self) -> str:
        return self.rule.advise(self.call) or self.rule.way_out


def apply(rule: Rule, call: KernelCall, sample: int | None = None) -> Finding | None:
    with suppress(Malformed):
        if evidence := rule.test(call):
            return Finding(rule, call, evidence, sample)
    return None


def find_breaches(method: Method, chip: Chip) -> list[Finding]:
    """All that the .pte shows by itself: for each instruction, what its kernel meets first."""
    found: dict[int, Finding] = {}
    for rule, call in _applicable(method, chip):
        if rule.is_possible is None and (finding := apply(rule, call)):
            earlier = found.setdefault(call.index, finding)
            if rule.effect.stops_the_run and not earlier.rule.effect.stops_the_run:
                found[call.index] = finding
    return list(found.values())


def left_to_the_data(method: Method, chip: Chip) -> Iterator[tuple[Rule, KernelCall]]:
    for rule, call in _applicable(method, chip):
        with suppress(Malformed):
            if rule.is_possible and rule.is_possible(call):
                yield rule, call


def _applicable(method: Method, chip: Chip) -> Iterator[tuple[Rule, KernelCall]]:
    for index, instruction in enumerate(method.instructions):
        for rule in _BY_OPERATOR.get(instruction.operator, ()):
            if chip.core in rule.cores and chip.release in rule.releases:
                yield rule, KernelCall(method, index, chip)

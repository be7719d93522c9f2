"""All that an exploration has found so far."""

import re
from dataclasses import dataclass, field

from ...fault import Fault, FaultKey, Kind
from .outcome import NetworkOutcome


@dataclass
class FaultGroup:
    fault: Fault  # The example's.
    example: NetworkOutcome  # The lowest in number, so that it does not depend on timing.
    count: int = 0

    @property
    def label(self) -> str:
        fault = self.fault
        shown = "" if fault.kind is Kind.BROKEN_RULE else f"{fault.stage} {fault.kind}"
        known = (fault.rule, shown.replace("_", " "), fault.facts.get("pass"))
        what = ", ".join(filter(None, known))
        return f"{what} at {', '.join(fault.operators)}" if fault.operators else what

    @property
    def file_name(self) -> str:
        words = re.findall(r"[a-z0-9]+", re.sub(r"\w+::| at\b", "", self.label.lower()))
        return f"test_{'_'.join(words)[:80]}_{self.example.number}.py"


@dataclass
class Survey:
    checked: int = 0
    not_run: list[str] = field(default_factory=list)
    differences: list[NetworkOutcome] = field(default_factory=list)
    _groups: dict[FaultKey, FaultGroup] = field(default_factory=dict)

    def add(self, outcome: NetworkOutcome, compares: bool) -> None:
        self.checked += 1
        if outcome.not_run:
            self.not_run.append(outcome.not_run)
        if compares and outcome.verdicts_differ:
            self.differences.append(outcome)
        if fault := outcome.fault:
            group = self._groups.setdefault(fault.key, FaultGroup(fault, outcome))
            group.count += 1
            if outcome.number < group.example.number:
                group.fault, group.example = fault, outcome

    @property
    def groups(self) -> list[FaultGroup]:
        return sorted(self._groups.values(), key=lambda one: (-one.count, one.example.number))

    @property
    def failed(self) -> int:
        return sum(group.count for group in self._groups.values())

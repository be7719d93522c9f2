"""What became of one network. It passes between processes, and needs no torch."""

from dataclasses import dataclass

from ...fault import Fault


@dataclass(frozen=True)
class NetworkOutcome:
    number: int
    test_source: str  # The whole network, as a test file.
    fault: Fault | None
    not_run: str | None  # Why it got no verdict.
    default_fault: Fault | None  # With no libraries, if the two are compared.

    @property
    def verdicts_differ(self) -> bool:
        return not self.not_run and bool(self.fault) != bool(self.default_fault)

"""One run of a history, reduced to its figures and outcomes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from sys import intern
from typing import NamedTuple

from ...device.boards.events import BoardEvent
from .reading import Number, SlimCheck, SlimEntry, SlimSource, read_slim

Test = tuple[str, str, str, str]  # Its id, target, launcher and runtime.


class Subject(NamedTuple):
    """A check of a test. Those that share a name, or have none, go by their order."""

    test: Test
    name: str | None
    number: int


class Measurement(NamedTuple):
    figures: tuple[Number, ...]
    cost_unit: str | None
    estimated: tuple[str, ...]
    program: str | None
    toolchain: str
    libraries: str


@dataclass
class PastRun:
    path: Path
    source: SlimSource | None
    started_at: float | None
    versions: dict[str, str]
    events: list[BoardEvent]
    measurements: dict[Subject, Measurement] = field(default_factory=dict)
    recorded: dict[tuple[Test, str], tuple[float, bool]] = field(default_factory=dict)
    outcomes: dict[Test, tuple[bool, str | None]] = field(default_factory=dict)  # And the board.

    @property
    def label(self) -> str:
        if self.source is None:
            return str(self.path.parent if self.path.name == "report.json" else self.path)
        return self.source.commit[:10] + ("" if self.source.is_clean else ", with changes")

    @property
    def date(self) -> str:
        seconds = self.source.committed_at if self.source else self.started_at
        is_a_date = seconds is not None and 0 <= seconds < 1 << 33
        return f"{datetime.fromtimestamp(seconds or 0, UTC):%Y-%m-%d}" if is_a_date else ""


def subjects(entry: SlimEntry) -> Iterator[tuple[Subject, SlimCheck]]:
    seen = Counter[str | None]() if entry.checks[1:] else None
    for check in entry.checks:
        if seen is not None:
            seen[check.name] += 1
        yield Subject(entry.key, check.name, seen[check.name] if seen else 1), check


def read_runs(paths: Sequence[Path], wanted: str = "") -> list[PastRun]:
    """Oldest commit first. Reports that tell no time come before, in the order given."""

    def age(run: PastRun) -> tuple[float, float]:
        started = run.started_at or 0
        return run.source.committed_at if run.source else started, started

    return sorted((_read_run(path, wanted) for path in paths), key=age)


def _read_run(path: Path, wanted: str) -> PastRun:
    report = read_slim(path)
    run = PastRun(path, report.source, report.started_at, report.versions, report.board_events)
    for entry in (one for one in report.tests if wanted in one.nodeid):
        entry.nodeid = intern(entry.nodeid)
        if entry.outcome in ("passed", "failed", "error"):
            board = next((one.board for one in reversed(entry.checks) if one.board), None)
            run.outcomes[entry.key] = entry.outcome == "passed", board
        if not entry.has_figures:
            continue
        for subject, check in subjects(entry):
            metrics = check.metrics
            run.measurements[subject] = Measurement(
                *(check.figures, metrics.cost_unit, metrics.on_chip_estimated),
                *(check.program, entry.toolchain, entry.libraries),
            )
        for name, one in entry.recorded.items():
            run.recorded[entry.key, name] = one.value, one.better == "higher"
    return run

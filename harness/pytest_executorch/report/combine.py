"""Compares two reports, and merges the reports of sharded jobs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ..config.settings import NO_LAUNCHER
from ..errors import ConfigError
from ..text import counted
from .gate import judge
from .stored.baseline import FORMAT, Baseline
from .stored.schema import (
    GATE_STAGE,
    BaselineUse,
    Bench,
    Entry,
    Report,
    Revision,
    first_problem,
    in_order,
)
from .summary import HOST_ONLY, failure_place, verdict
from .thresholds import Thresholds
from .uncompared import why_uncompared


def compare_reports(old: Report, new: Report, name: str, thresholds: Thresholds) -> Report:
    """The new report as it would have been with the old one, called `name`, as its baseline."""
    empty = Baseline(format=FORMAT, thresholds=thresholds)
    try:
        baseline = empty.updated(filter(is_measured, old.tests))
        tests = [_gated_again(entry, baseline) for entry in new.tests]
    except ValidationError as error:
        raise damaged(error) from None
    vanished = {entry.nodeid for entry in old.tests} - {entry.nodeid for entry in new.tests}
    targets = {entry.target for entry in tests}
    reasons = [*why_uncompared(baseline, tests, targets, needs_a_record=True)]
    use = BaselineUse(name=name, vanished=sorted(vanished), uncompared=reasons)
    if reasons:
        use.uncompared.append("Compare two runs in which the same tests passed.")
    return new.model_copy(update={"tests": tests, "baseline": use})


def damaged(error: ValidationError) -> ConfigError:
    """For a figure that a report can hold, and a baseline cannot."""
    return ConfigError(f"a report is damaged {first_problem(error)}")


def is_measured(entry: Entry) -> bool:
    """A test that failed only its gate still has good figures."""
    return entry.outcome == "passed" or (entry.has_failed and entry.stage == GATE_STAGE)


def _gated_again(entry: Entry, baseline: Baseline) -> Entry:
    if not is_measured(entry):
        return entry.model_copy(update={"gate": None})
    gate = judge(entry, baseline)
    outcome, stage = ("failed", GATE_STAGE) if gate and gate.fails else ("passed", None)
    return entry.model_copy(
        update={"gate": gate, "outcome": outcome, "stage": stage, "message": None}
    )


class OutcomeChange(NamedTuple):
    line: str
    is_worse: bool


def changed_outcomes(old: Report, compared: Report) -> Iterator[OutcomeChange]:
    """The tests whose result changed in a way that the gate does not describe."""
    before = {(entry.nodeid, entry.bench): entry for entry in old.tests}
    present = {(entry.nodeid, entry.bench) for entry in compared.tests}
    # A pass is also lost if the test has moved to another bench, and does not pass there.
    left = {e.nodeid: e for key, e in before.items() if key not in present and is_measured(e)}
    for entry in compared.tests:
        earlier = before.get((entry.nodeid, entry.bench)) or left.get(entry.nodeid)
        was, is_now = _outcome(earlier) if earlier else "absent", _outcome(entry)
        if earlier and was == is_now == "passed":
            had, has = _passed_checks(earlier), _passed_checks(entry)
            if has < had:
                line = f"{entry.nodeid}: {counted(had, 'passed check')} -> {has}"
                yield OutcomeChange(line, is_worse=True)
        elif was != is_now and (earlier or is_now != "passed"):
            now = failure_place(entry) if entry.has_failed else verdict(entry)
            is_worse = entry.has_failed or (was in ("passed", HOST_ONLY) and is_now != "passed")
            yield OutcomeChange(f"{entry.nodeid}: {was} -> {now}", is_worse)
    skipped = tuple(f"{one}{end}" for one in compared.skipped_at_collection for end in ("::", "/"))
    for nodeid in sorted(left.keys() - {entry.nodeid for entry in compared.tests}):
        if nodeid.startswith(skipped):
            yield OutcomeChange(f"{nodeid}: passed -> skipped with its file", is_worse=True)


def _outcome(entry: Entry) -> str:
    passed = HOST_ONLY if entry.launcher == NO_LAUNCHER else "passed"
    return passed if is_measured(entry) else entry.outcome


def _passed_checks(entry: Entry) -> int:
    return sum(check.kind == "check" and check.outcome == "passed" for check in entry.checks)


def merge_reports(reports: Mapping[Path, Report]) -> Report:
    sources: dict[tuple[str, Bench], Path] = {}
    for path, report in reports.items():
        for entry in report.tests:
            earlier = sources.setdefault((entry.nodeid, entry.bench), path)
            if earlier != path:
                raise ConfigError(
                    f"{earlier} and {path} both hold {entry.nodeid!r} on {entry.bench}. "
                    "Merge only shards that do not overlap."
                )
    parts = list(reports.values())
    versions: dict[str, set[str]] = {}
    for part in parts:
        for name, version in part.versions.items():
            versions.setdefault(name, set()).update(version.split(", "))
    return Report(
        complete=all(part.complete for part in parts),
        versions={name: ", ".join(sorted(found)) for name, found in versions.items()},
        source=_merged_source(parts),
        started_at=min((part.started_at for part in parts if part.started_at), default=None),
        board_events=sorted(
            {one for part in parts for one in part.board_events}, key=lambda one: one.at
        ),
        baseline=_merged_use(parts, {nodeid for nodeid, _ in sources}),
        boards_set_aside={k: v for part in parts for k, v in part.boards_set_aside.items()},
        unused=sorted({line for part in parts for line in part.unused}),
        skipped_at_collection=sorted({one for part in parts for one in part.skipped_at_collection}),
        tests=in_order([entry for part in parts for entry in part.tests]),
    )


def _merged_source(parts: list[Report]) -> Revision | None:
    """None unless all are of one commit."""
    sources = [part.source for part in parts if part.source]
    if len(sources) < len(parts) or len({one.commit for one in sources}) != 1:
        return None
    return min(sources, key=lambda one: one.is_clean)


def _merged_use(parts: list[Report], present: set[str]) -> BaselineUse | None:
    uses = [part.baseline for part in parts if part.baseline]
    if not uses:
        return None
    return BaselineUse(
        name=", ".join(sorted({use.name for use in uses})),
        updated=all(use.updated for use in uses),
        vanished=sorted({nodeid for use in uses for nodeid in use.vanished} - present),
        dropped=all(use.dropped for use in uses),
        uncompared=list(dict.fromkeys(line for use in uses for line in use.uncompared)),
    )

"""Holds one test against the baseline."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from .baseline import Baseline, Figures, Record
from .model import Change, Check, Entry, Gate, GateStatus
from .text import counted, first
from .thresholds import FIRMWARE_METRICS, HIGHER_IS_BETTER, Threshold, Thresholds

_OPERATORS_SHOWN = 6
_UNITS = {"error_steps": "steps", "sqnr_db": "dB", "npu_cycles": "cycles"}


def judge(entry: Entry, baseline: Baseline, more_may_follow: bool = False) -> Gate | None:
    """None if there is nothing to compare, on either side."""
    records = baseline.tests.get(entry.nodeid)
    if not records:
        return Gate(status="new") if entry.checks else None
    now = Record.of(entry)
    before = next((record for record in records if record.ran_on == now.ran_on), None)
    if before and not before.checks and not now.checks:
        return None
    if differences := _differences(before, now, records):
        return Gate(status="unlike", notes=differences)
    assert before
    not_compared = [
        metric
        for metric in (FIRMWARE_METRICS if before.firmware != now.firmware else ())
        if any(getattr(figures, metric) is not None for figures in before.checks)
    ]
    changes = [
        change
        for number, pair in enumerate(zip(before.checks, now.checks, strict=False), 1)
        for change in _changes(number, *pair, entry.checks[number - 1], baseline.thresholds)
        if change.metric not in not_compared
    ]
    verdicts = {change.verdict for change in changes}
    notes = [f"check {n + 1} is new" for n in range(len(before.checks), len(now.checks))]
    notes += [f"check {n + 1} has vanished" for n in range(len(now.checks), len(before.checks))]
    if not_compared:
        notes.append(
            f"not compared, since this harness's own firmware has changed: "
            f"{', '.join(not_compared)}. Update the baseline to gate them again."
        )
    status: GateStatus = "held"
    if "regressed" in verdicts:
        status = "regressed"
    elif "unlike" in verdicts or (len(now.checks) < len(before.checks) and not more_may_follow):
        status = "unlike"
    elif len(now.checks) > len(before.checks):
        status = "new"
    elif "improved" in verdicts:
        status = "improved"
    return Gate(status=status, changes=changes, notes=notes, not_compared=not_compared)


def _differences(before: Record | None, now: Record, records: tuple[Record, ...]) -> list[str]:
    """Why the two sets of figures would not mean the same."""
    if before is None:
        known = " and ".join(f"({record.launcher}, {record.runtime})" for record in records)
        return [f"it was recorded on {known}, and ran on ({now.launcher}, {now.runtime})"]
    if not now.checks:
        return [f"it made {counted(len(before.checks), 'check')}, and now makes none"]
    pairs: list[tuple[str, str | None, str | None]] = [
        ("the toolchain", before.toolchain, now.toolchain)
    ]
    for number, (old, new) in enumerate(zip(before.checks, now.checks, strict=False), 1):
        pairs += [
            (f"call {number}", f"hil.{old.kind}", f"hil.{new.kind}"),
            (f"the flow of check {number}", old.flow, new.flow),
            (f"the cost unit of check {number}", old.cost_unit, new.cost_unit),
        ]
    return [
        f"{what} was {was or 'none'}, and is now {has or 'none'}"
        for what, was, has in pairs
        if (was or "").lower() != (has or "").lower()
    ]


def _changes(
    number: int, before: Figures, now: Figures, check: Check, thresholds: Thresholds
) -> Iterator[Change]:
    for metric, threshold in thresholds:
        old, new = getattr(before, metric), getattr(now, metric)
        if old == new or threshold.is_off:
            continue
        verdict = _verdict(metric, old, new, threshold)
        unit = "bytes" if metric.endswith("_bytes") else _UNITS.get(metric, "")
        yield Change(
            check=number,
            metric=metric,
            old=old,
            new=new,
            unit=(now.cost_unit or "") if metric == "cost" else unit,
            threshold=threshold.text,
            verdict=verdict,
            operators=[] if verdict == "held" else _accounting(metric, before, now, check),
        )


def _verdict(
    metric: str, old: float | None, new: float | None, threshold: Threshold
) -> Literal["regressed", "unlike", "improved", "held"]:
    if old is None or new is None:
        return "unlike"
    if not threshold.is_exceeded(old, new):
        return "held"
    return "improved" if (new > old) == (metric in HIGHER_IS_BETTER) else "regressed"


def _accounting(metric: str, before: Figures, now: Figures, check: Check) -> list[str]:
    """The operators that account for a change, as far as the figures tell."""
    lines = []
    if metric == "float_ops":
        lines = _float_differences(before, now, check)
    elif metric == "cost":
        lines = _count_differences(before.cost_by_operator, now.cost_by_operator, "")
    lines = lines or _count_differences(before.calls, now.calls, " calls")
    return first(lines, _OPERATORS_SHOWN)


def _float_differences(before: Figures, now: Figures, check: Check) -> list[str]:
    old, new = Counter(before.float_operators), Counter(now.float_operators)
    described = {found.place: str(found) for found in check.float_operators}
    return [
        *(f"now in float: {described[place]}" for place in new - old),
        *(f"no longer in float: {place}" for place in old - new),
    ]


def _count_differences(before: dict[str, int], now: dict[str, int], unit: str) -> list[str]:
    rows = [(name, before.get(name, 0), now.get(name, 0)) for name in sorted({*before, *now})]
    rows.sort(key=lambda row: (-abs(row[2] - row[1]), row[1] - row[2]))
    return [
        f"{name}: {old:,} -> {new:,}{unit} ({new - old:+,})"
        for name, old, new in rows
        if old != new
    ]

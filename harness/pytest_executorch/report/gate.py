"""Holds one test against the baseline."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..measure.table import GAUGES
from ..pte.ethos_u import BACKEND
from ..text import check_label, counted, first
from .layer_changes import changed_layers, outline
from .stored.baseline import Baseline, Figures, Record
from .stored.schema import Change, Check, Entry, Gate, GateStatus
from .summary import no_cost
from .thresholds import AUTO, Threshold, Thresholds, automatic, parse_threshold

_OPERATORS_SHOWN = 6
_LAYERS_SHOWN = 4
_OTHER_CPU = 3e-5


class _Pair(NamedTuple):
    """A check, as it was recorded and as it is now."""

    number: int
    before: Figures
    now: Figures


def judge(
    entry: Entry, baseline: Baseline, more_may_follow: bool = False, is_strict: bool = False
) -> Gate | None:
    """None if there is nothing to compare, on either side.

    The figures of other firmware or another compiler are excused only for the recorded program,
    and never in a strict run.
    """
    records = baseline.tests.get(entry.nodeid)
    if not records:
        return Gate(status="new") if entry.checks or entry.recorded else None
    now = Record.of(entry)
    before = next((record for record in records if record.ran_on == now.ran_on), None)
    if before is None:
        known = " and ".join(f"({record.launcher}, {record.runtime})" for record in records)
        note = f"it was recorded on {known}, and ran on ({now.launcher}, {now.runtime})"
        return Gate(status="unlike", notes=[note])
    if not (before.checks or before.recorded or now.checks or now.recorded):
        return None
    if before.checks and not now.checks and not more_may_follow:
        note = f"it made {counted(len(before.checks), 'check')}, and now makes none"
        return Gate(status="unlike", notes=[note])
    pairs, added, lost = _matched(before, now)
    if differences := _differences(pairs):
        return Gate(status="unlike", notes=differences)
    thresholds = baseline.thresholds.overridden(entry.thresholds)
    is_same_compiler = before.toolchain.lower() == now.toolchain.lower()
    estimated = {name for check in entry.checks for name in check.metrics.on_chip_estimated}
    measured = [name for name in _gated(before, thresholds) if name not in estimated]
    of_firmware = [] if before.firmware == now.firmware else _moved("firmware", measured)
    of_compiler = [] if is_same_compiler else _moved("compiler", measured)
    is_refitted = any(pair.before.on_chip_tables != pair.now.on_chip_tables for pair in pairs)
    of_tables = [name for name in _gated(before, thresholds) if name in estimated and is_refitted]
    not_compared = list(dict.fromkeys([*of_firmware, *of_compiler, *of_tables]))
    unexcused = list(_unexcused(pairs, is_strict)) if not_compared else []
    changes = [
        change
        for pair in pairs
        for change in _changes(pair, entry.checks[pair.number - 1], thresholds)
        if change.metric not in not_compared and not _is_of_interrupts(change.metric, pair, entry)
    ]
    changes += _recorded_changes(before, entry)
    verdicts = {change.verdict for change in changes}
    notes = [*(f"{one} is new" for one in added), *(f"{one} has vanished" for one in lost)]
    notes += unexcused
    notes += sorted({no_cost(check.why_no_cost) for check in entry.checks if check.why_no_cost})
    if any(_predates_npu(pair.before) for pair in pairs):
        notes.append("it was recorded without Vela's estimates. Update the baseline to gate them.")
    if of_compiler:
        notes.append(
            f"not compared, since the toolchain was {before.toolchain}, and is now "
            f"{now.toolchain}: {', '.join(of_compiler)}"
        )
    if of_firmware:
        notes.append(
            f"not compared, since this harness's own firmware has changed: "
            f"{', '.join(of_firmware)}. Update the baseline to gate them again."
        )
    if of_tables:
        notes.append(
            f"not compared, since the estimates come from other tables: {', '.join(of_tables)}. "
            "Update the baseline to gate them again."
        )
    status: GateStatus = "held"
    if "regressed" in verdicts:
        status = "regressed"
    elif "unlike" in verdicts or (lost and not more_may_follow) or unexcused:
        status = "unlike"
    elif added:
        status = "new"
    elif "improved" in verdicts:
        status = "improved"
    return Gate(status=status, changes=changes, notes=notes, not_compared=not_compared)


def _is_of_interrupts(metric: str, pair: _Pair, entry: Entry) -> bool:
    """Whether a figure moved only with when a user's firmware happened to be interrupted."""
    if not pair.now.image or "firmware" not in getattr(GAUGES.get(metric), "moves_with", ()):
        return False
    is_measured = metric not in entry.checks[pair.number - 1].metrics.on_chip_estimated
    is_unchanged = pair.before.image == pair.now.image and not _is_retrained(pair.before, pair.now)
    return (is_unchanged and is_measured) or (
        metric == "stack_bytes" and metric not in entry.thresholds
    )


def _gated(record: Record, thresholds: Thresholds) -> list[str]:
    wanted = (metric for metric, one in thresholds if not one.is_off)
    return [m for m in wanted if any(getattr(one, m) is not None for one in record.checks)]


def _moved(cause: str, metrics: list[str]) -> list[str]:
    return [metric for metric in metrics if cause in GAUGES[metric].moves_with]


def _unexcused(pairs: list[_Pair], is_strict: bool) -> Iterator[str]:
    """Why figures that cannot be compared fail the test."""
    for number, before, now in pairs:
        if not _is_same_program(before, now):
            calls = first(_count_differences(before.calls, now.calls, " calls"), _OPERATORS_SHOWN)
            yield (
                f"{check_label(number, now.name)} has other operators or shapes than the recorded "
                "ones, so figures that cannot be compared are not excused. Update the baseline."
                + (f" The calls: {'; '.join(calls)}" if calls else "")
            )
    if is_strict:
        yield "--hil-strict excuses no figure that cannot be compared. Update the baseline."


def _is_same_program(before: Figures, now: Figures) -> bool:
    """By the best evidence that both hold: older files have no `shapes`, the oldest no layers."""
    if before.calls != now.calls:
        return False
    if before.shapes and now.shapes:
        return before.shapes == now.shapes
    if before.layers and now.layers:
        return outline(before.layers) == outline(now.layers)
    return (before.planned_bytes, before.pte_bytes) == (now.planned_bytes, now.pte_bytes)


def _matched(before: Record, now: Record) -> tuple[list[_Pair], list[str], list[str]]:
    """The checks that both have, and in words what only `now` has and what only `before` has."""
    old, new = _by_name(before), _by_name(now)
    pairs = [_Pair(number, old[key][1], one) for key, (number, one) in new.items() if key in old]
    added, lost = (
        [check_label(number, one.name) for key, (number, one) in own.items() if key not in other]
        for own, other in ((new, old), (old, new))
    )
    added += [f"the metric '{name}'" for name in now.recorded if name not in before.recorded]
    lost += [f"the metric '{name}'" for name in before.recorded if name not in now.recorded]
    return pairs, added, lost


def _by_name(record: Record) -> dict[tuple[str | None, int], tuple[int, Figures]]:
    """Each check and its number. Those that share a name, or have none, go by their order."""
    seen, found = Counter[str | None](), {}
    for number, figures in enumerate(record.checks, 1):
        seen[figures.name] += 1
        found[figures.name, seen[figures.name]] = number, figures
    return found


def _differences(pairs: list[_Pair]) -> list[str]:
    """Why the two sets of figures would not mean the same."""
    facts: list[tuple[str, object, object]] = []
    for number, old, new in pairs:
        label = check_label(number, new.name)
        facts += [
            (label.replace("check", "call", 1), _call(old), _call(new)),
            (f"the flow of {label}", old.flow, new.flow),
            (f"the cost unit of {label}", old.cost_unit, new.cost_unit),
        ]
        if old.score_metric and new.score_metric:
            facts += [
                (f"the metric of {label}", old.score_metric, new.score_metric),
                (f"the number of samples of {label}", old.score_samples, new.score_samples),
            ]
    return [
        f"{what} was {was or 'none'}, and is now {has or 'none'}"
        for what, was, has in facts
        if str(was or "").lower() != str(has or "").lower()
    ]


def _predates_npu(figures: Figures) -> bool:
    return BACKEND in figures.calls and figures.cpu_ops is None


def _call(figures: Figures) -> str:
    return "hil.evaluate" if figures.score_metric else f"hil.{figures.kind}"


def _changes(pair: _Pair, check: Check, thresholds: Thresholds) -> Iterator[Change]:
    number, before, now = pair
    is_retrained = _is_retrained(before, now)
    for metric, threshold in thresholds:
        if threshold == AUTO:
            threshold = automatic(metric, is_retrained, check.metrics.compared_elements or 1)
        old, new, gauge = getattr(before, metric), getattr(now, metric), GAUGES[metric]
        is_of_npu = gauge.is_velas or metric == "cpu_ops"
        if old == new or threshold.is_off or (is_of_npu and _predates_npu(before)):
            continue
        if old is None and metric.startswith("on_chip_"):  # An older baseline, or a new clock.
            continue
        verdict = _verdict(old, new, threshold, _is_higher_better(metric, before, now))
        unit = gauge.unit + " by Vela's estimate" * gauge.is_velas
        unit += " by estimate" * (metric in check.metrics.on_chip_estimated)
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


def _is_retrained(before: Figures, now: Figures) -> bool:
    """Whether the float model gives other outputs, beyond what another CPU would do to them."""
    if before.reference_rms is None or now.reference_rms is None:
        return False
    return not math.isclose(before.reference_rms, now.reference_rms, rel_tol=_OTHER_CPU)


def _is_higher_better(metric: str, before: Figures, now: Figures) -> bool:
    if metric != "vela_npu_ops":
        return GAUGES[metric].is_higher_better
    # More work for the NPU is a cost, unless it came from the CPU.
    on_npu = (now.vela_npu_ops or 0) - (before.vela_npu_ops or 0)
    return on_npu * ((now.cpu_ops or 0) - (before.cpu_ops or 0)) < 0


def _recorded_changes(before: Record, entry: Entry) -> Iterator[Change]:
    for name, now in entry.recorded.items():
        old, threshold = before.recorded.get(name), parse_threshold(now.threshold)
        if old is not None and old != now.value and not threshold.is_off:
            yield Change(
                check=0,
                metric=name,
                old=old,
                new=now.value,
                unit="",
                threshold=threshold.text,
                verdict=_verdict(old, now.value, threshold, now.better == "higher"),
            )


def _verdict(
    old: float | None, new: float | None, threshold: Threshold, is_higher_better: bool
) -> Literal["regressed", "unlike", "improved", "held"]:
    if old is None or new is None:
        return "unlike"
    if not threshold.is_exceeded(old, new):
        return "held"
    return "improved" if (new > old) == is_higher_better else "regressed"


def _accounting(metric: str, before: Figures, now: Figures, check: Check) -> list[str]:
    """The layers or operators that account for a change, as far as the figures tell."""
    layers = first(changed_layers(metric, before.layers, now.layers, check.layers), _LAYERS_SHOWN)
    if metric == "pte_bytes" and before.unread_bytes is not None and now.unread_bytes is not None:
        old, new = ({"unread constants": one.unread_bytes or 0} for one in (before, now))
        layers += _count_differences(old, new, " bytes")
    if layers:
        return layers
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

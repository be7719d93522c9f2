"""What the terminal, the Markdown and the HTML all say about a report."""

from collections import Counter
from dataclasses import dataclass

from ..config.settings import NO_LAUNCHER, NPU_MODEL
from ..device.npu.device import DESCRIPTION
from ..text import check_label, counted, figure, first
from . import chip
from .stored.schema import Bench, Change, Check, Entry, FloatOperator, Gate, GateStatus, Report

UNFINISHED = "The run did not finish, so tests may be missing."
HOST_ONLY = "passed host stages only"
ESTIMATES_TITLE = "Vela's estimates, not measured"
DRIFT_TITLE = "Beyond one step, with no operator at fault"
UNCOMPARED_TITLE = "The gate fails, since it compared nothing"
UNUSED_TITLE = "Given, and not used"
METRIC_HEADINGS = (*chip.HEADINGS, "Steps off", "SQNR dB", "Float ops", ".pte", "Cost as it ran")
GATE_LABELS: dict[GateStatus, str] = {
    "regressed": "regressed",
    "unlike": "not comparable",
    "improved": "improved",
    "new": "new",
    "held": "within thresholds",
}

_OPERATORS_NAMED = 6
_VERDICT_ORDER = ("failed", "error", "interrupted", "passed")


@dataclass(frozen=True)
class BenchSummary:
    bench: Bench
    verdicts: str
    notes: list[str]  # What its verdicts do and do not prove.


@dataclass(frozen=True)
class Row:
    name: str
    entry: Entry
    check: Check

    @property
    def cells(self) -> list[str]:
        """Under METRIC_HEADINGS."""
        m = self.check.metrics
        sqnr = "-" if m.sqnr_db is None else f"{m.sqnr_db:.1f}"
        costs = [
            f"{count:,} {unit}"
            for count, unit in (
                (m.cost, m.cost_unit),
                (m.npu_cycles, "NPU cycles"),
                (None if m.npu_cycles else m.vela_cycles, "NPU cycles by Vela's estimate"),
            )
            if count is not None
        ]
        own = [figure(m.error_steps), sqnr, figure(m.float_ops), figure(m.pte_bytes)]
        return [*chip.cells(m), *own, ", ".join(costs) or "-"]


def verdict(entry: Entry) -> str:
    """The outcome, in words that never let a test that compared nothing look checked."""
    if entry.outcome != "passed":
        return entry.outcome
    if any(check.kind == "check" and check.outcome == "passed" for check in entry.checks):
        return HOST_ONLY if entry.launcher == NO_LAUNCHER else "passed"
    if any(check.outcome == "passed" for check in entry.checks):
        return "ran unchecked"
    return "refused as expected" if entry.checks else "ran nothing"


def count_verdicts(entries: list[Entry]) -> str:
    counts = Counter(map(verdict, entries))
    order = [*_VERDICT_ORDER, *sorted(counts.keys() - _VERDICT_ORDER)]
    return ", ".join(f"{counts[name]:,} {name}" for name in order if counts[name])


def benches(report: Report) -> list[BenchSummary]:
    groups: dict[Bench, list[Entry]] = {}
    for entry in report.tests:
        groups.setdefault(entry.bench, []).append(entry)
    return [
        BenchSummary(bench, count_verdicts(entries), _notes(entries))
        for bench, entries in sorted(groups.items())
    ]


def _notes(entries: list[Entry]) -> list[str]:
    ran = [entry for entry in entries if entry.checks] or entries
    notes = [
        *sorted({f"{entry.launcher}: {entry.launcher_description}" for entry in ran}),
        *sorted({f"{entry.runtime}: {entry.runtime_description}" for entry in ran}),
    ]
    others = Counter(
        one.launcher
        for entry in entries
        for one in entry.checks
        if one.launcher not in (None, entry.launcher)
    )
    for launcher, count in others.items():
        what = f", which is {DESCRIPTION}" if launcher == NPU_MODEL else ""
        notes.append(f"{counted(count, 'later check')} ran on {launcher}{what}")
    checks = [check for entry in entries for check in entry.checks if check.kind == "check"]
    if checks and entries[0].runtime == "bundled":
        counts = Counter[str | None](check.cross_check for check in checks)
        parts = (("passed", "passed"), ("failed", "failed"), (None, "did not run"))
        said = [
            f"{words} for {counted(counts[key], 'check')}" for key, words in parts if counts[key]
        ]
        notes.append(f"host cross-check: {', '.join(said)}")
    every = [check for entry in entries for check in entry.checks]
    notes += sorted({no_cost(check.why_no_cost) for check in every if check.why_no_cost})
    if any(entry.gate for entry in entries) and any(
        one.application and one.metrics.stack_bytes for one in every
    ):
        notes.append(
            "stack_bytes includes your interrupts, so only a test's own threshold gates it"
        )
    return [*notes, *_whose_kernels(entries)]


def no_cost(reason: str) -> str:
    return f"cost was not measured, since {reason}"


def _whose_kernels(entries: list[Entry]) -> list[str]:
    """One line for the entries of one bench, or none if no program ran."""
    calls = Counter[str]()
    for check in (check for entry in entries for check in entry.checks):
        for name, owner in check.kernels.items():
            calls[owner] += check.calls.get(name, 0)
    if calls.total() == calls["model"]:
        return []
    total = counted(calls.total(), "call")
    total += f" and yours ran {calls['custom']:,}" if calls["custom"] else ""
    if calls["bundled"] and not calls["executorch"]:
        return [
            f"ExecuTorch's own kernels ran 0 of {total}. To run them, use the executorch runtime "
            "on a Cortex-M target, with --executorch-sdk."
        ]
    is_second_run = entries[0].runtime == "bundled"
    where = "in the cross-check on the host" if is_second_run else f"on {entries[0].target}"
    return [f"ExecuTorch's own kernels ran {calls['executorch']:,} of {total}, {where}."]


def measured(check: Check) -> dict[str, float | str]:
    """The single figures that the check has."""
    figures = check.figures.items()
    return {name: value for name, value in figures if isinstance(value, int | float | str)}


def rows(report: Report) -> list[Row]:
    """One for each check and run that got as far as a program."""
    times_run = Counter(entry.nodeid for entry in report.tests)  # More than once, if merged.
    return [
        Row(_check_name(entry, number, times_run[entry.nodeid] > 1), entry, check)
        for entry in report.tests
        for number, check in enumerate(entry.checks, 1)
        if check.metrics.pte_bytes is not None
    ]


def costliest_first(report: Report) -> list[Row]:
    def cost(row: Row) -> int:
        return row.check.metrics.on_chip_instructions or row.check.metrics.cost or 0

    return sorted(rows(report), key=cost, reverse=True)


def chip_notes(report: Report) -> list[str]:
    """What goes under a table of metrics."""
    every = [row.check.metrics for row in rows(report) if row.check.metrics.on_chip_tables]
    unknown = sorted({name for metrics in every for name in metrics.on_chip_unmodelled})
    return [chip.LEGEND] * bool(every) + [chip.unmodelled(unknown)] * bool(unknown)


def _check_name(entry: Entry, number: int, with_bench: bool) -> str:
    check = entry.checks[number - 1]
    name = entry.nodeid if len(entry.checks) == 1 else f"{entry.nodeid} #{number}"
    if check.name:
        name = f"{entry.nodeid} '{check.name}'"
    if check.kind == "run":
        name += " (run)"
    return f"{name} ({entry.launcher}, {entry.runtime})" if with_bench else name


def float_operators(report: Report) -> list[str]:
    """A line for each reason, the commonest first, with the place where it first applies."""
    reasons: dict[str, dict[tuple[str, str | None], list[FloatOperator]]] = {}
    for row in rows(report):
        for found in row.check.float_operators:
            places = reasons.setdefault(found.reason or found.operator, {})
            places.setdefault((row.name, found.origin), []).append(found)
    lines = []
    for places in sorted(reasons.values(), key=len, reverse=True):
        (test, _), calls = next(iter(places.items()))
        names = ", ".join(first(sorted({call.operator for call in calls}), _OPERATORS_NAMED))
        others = f" (and {counted(len(places) - 1, 'other place')})" if len(places) > 1 else ""
        lines.append(f"{test}{others}: {calls[0].model_copy(update={'operator': names})}")
    return lines


def estimates(report: Report) -> list[str]:
    return [
        f"{row.name}: {m.vela_sram_bytes:,} bytes of SRAM, {m.vela_dram_bytes:,} of DRAM and "
        f"{m.vela_flash_bytes:,} of flash; {m.vela_cycles:,} cycles; "
        f"{counted(m.vela_npu_ops, 'operator')} on the NPU and {m.cpu_ops:,} on the CPU"
        for row in rows(report)
        if (m := row.check.metrics).vela_npu_ops is not None
        and None not in (m.vela_sram_bytes, m.vela_dram_bytes, m.vela_flash_bytes)
        and None not in (m.vela_cycles, m.cpu_ops)
    ]


def drifts(report: Report) -> list[str]:
    return [f"{row.name}: {row.check.drift}" for row in rows(report) if row.check.drift]


def failure_place(entry: Entry) -> str:
    """As in "failed at stage 'device' on corstone-300 (qemu, bundled)"."""
    stage = f" at stage '{entry.stage}'" if entry.stage else ""
    if entry.checks and entry.checks[-1].cross_check == "failed" and entry.stage:
        return f"{entry.outcome}{stage} in the host cross-check, after passing on {entry.bench}"
    board = f", board {entry.board}" if entry.board else ""
    return f"{entry.outcome}{stage} on {entry.bench}{board}"


def gated(report: Report, *statuses: GateStatus) -> list[tuple[Entry, Gate]]:
    gates = [(entry, entry.gate) for entry in report.tests if entry.gate]
    return [(entry, gate) for status in statuses for entry, gate in gates if gate.status == status]


def gate_headline(report: Report) -> str:
    counts = {label: len(gated(report, status)) for status, label in GATE_LABELS.items()}
    counts["vanished"] = len(report.baseline.vanished) if report.baseline else 0
    counts["not gated"] = sum(entry.gate is None for entry in report.tests)
    said = [f"{count:,} {name}" for name, count in counts.items() if count]
    if partly := sum(bool(entry.gate and entry.gate.not_compared) for entry in report.tests):
        said[-1] += f" (firmware figures not compared for {counted(partly, 'test')})"
    gated_entries = [entry for entry in report.tests if entry.gate]
    if costless := sum(any(one.why_no_cost for one in entry.checks) for entry in gated_entries):
        said[-1] += f" (cost was not measured for {counted(costless, 'test')})"
    return ", ".join(said) or "no tests"


def difference(change: Change) -> str:
    """As a share, where a share means something."""
    if change.old is None or change.new is None:
        return "-"
    if change.old == 0 or change.unit == "dB":
        amount = change.new - change.old
        return f"{'+' if amount > 0 else ''}{figure(amount)}"
    return f"{(change.new - change.old) / abs(change.old):+.1%}"


def place_of(change: Change, entry: Entry) -> str:
    """Names the check that changed, where the test has several."""
    if len(entry.checks) < 2 or not 0 < change.check <= len(entry.checks):
        return ""
    return f"{check_label(change.check, entry.checks[change.check - 1].name)}: "


def describe_change(change: Change, entry: Entry) -> str:
    where = place_of(change, entry)
    unit = f" {change.unit}" if change.unit else ""
    if change.old is None or change.new is None:
        old, new = (
            "not measured" if value is None else f"{figure(value)}{unit}"
            for value in (change.old, change.new)
        )
        return f"{where}{change.metric} was {old}, and is now {new}"
    values = f"{figure(change.old)} -> {figure(change.new)}{unit}"
    return f"{where}{change.metric} {values} ({difference(change)}, threshold {change.threshold})"


def gate_findings(entry: Entry, gate: Gate) -> list[tuple[str, list[str]]]:
    """Every change past its threshold, the worse ones first, with the operators behind it."""
    found: list[tuple[str, list[str]]] = [(note, []) for note in gate.notes]
    said: list[list[str]] = []
    for wanted in ("regressed", "unlike", "improved"):
        for change in (one for one in gate.changes if one.verdict == wanted):
            prefix = "improved: " if wanted == "improved" and gate.status != wanted else ""
            is_new = change.check > 0 and change.operators not in said
            said += [change.operators] * is_new
            found.append((prefix + describe_change(change, entry), change.operators * is_new))
    return found + [("the program calls the same operators as before", [])] * (said == [[]])


def describe_gate(entry: Entry, gate: Gate) -> list[str]:
    found = gate_findings(entry, gate)
    return [line for text, causes in found for line in (text, *(f"  {one}" for one in causes))]

"""The closing summary as plain lines. Its length does not grow with the number of tests."""

from collections.abc import Sequence

from ..tables import table_lines
from ..text import first, printable, shorten
from . import scores, summary
from .findings import findings
from .stored.schema import GATE_STAGE, Entry, Gate, Report
from .support import support_headline

_LISTED = 5
_NAME_WIDTH = 48


def render_summary(report: Report, verbose: bool = False) -> list[str]:
    lines = [*_bench_lines(report), *_metrics_table(report), *_score_table(report, verbose)]
    for title, listed in findings(report):
        lines += _section(title, listed, len(listed) if verbose else _LISTED)
    lines += support_headline(entry.operator_support for entry in report.tests)
    lines += _baseline_lines(report)
    aside = [f"{name}: {reason}" for name, reason in report.boards_set_aside.items()]
    lines += _section("Boards set aside", aside, len(aside))
    lines += _section(summary.UNUSED_TITLE, report.unused, len(report.unused))
    return [printable(line) for line in lines]


def render_comparison(report: Report, other_news: Sequence[str]) -> list[str]:
    """Lists everything, with the operators behind each change."""
    everything = len(report.tests) + len(report.baseline.vanished if report.baseline else ())
    lines = [*_bench_lines(report), *_score_table(report, verbose=True)]
    lines += _baseline_lines(report, everything, in_full=True)
    lines += _section("Other outcomes that changed", other_news, everything)
    return [printable(line) for line in lines]


def render_gate_failure(entry: Entry, gate: Gate) -> str:
    headline, advice = "worse than the baseline", "If this is intended, accept it"
    if gate.status == "unlike":
        headline, advice = (
            "cannot be compared with the baseline",
            "To gate it as it is now, record it",
        )
    lines = [
        f"stage '{GATE_STAGE}': {headline}, on {entry.bench}",
        *(f"  {line}" for line in summary.describe_gate(entry, gate)),
        f"{advice} with --hil-update-baseline.",
    ]
    return "\n".join(map(printable, lines))


def _bench_lines(report: Report) -> list[str]:
    lines = []
    for one in summary.benches(report):
        lines += [f"{one.bench}: {one.verdicts}", *(f"  {note}" for note in one.notes)]
    return lines if report.complete else [summary.UNFINISHED, *lines]


def _baseline_lines(report: Report, limit: int = _LISTED, in_full: bool = False) -> list[str]:
    use = report.baseline
    if use is None:
        return []
    updated = " (now updated)" if use.updated else ""
    lines = ["", f"Against {use.name}{updated}: {summary.gate_headline(report)}"]
    for status, label in summary.GATE_LABELS.items():
        listed = []
        for entry, gate in summary.gated(report, status):
            details = summary.describe_gate(entry, gate)
            if in_full and (details or status != "held"):
                lines += [f"  {label}: {entry.nodeid}", *(f"    {line}" for line in details)]
            elif details or status != "held":
                cause = next((causes[:1] for _, causes in summary.gate_findings(entry, gate)), [])
                listed.append(": ".join([label, entry.nodeid, *details[:1], *cause]))
        lines += [f"  {line}" for line in first(listed, limit)]
    label = "vanished, and dropped" if use.dropped else "vanished"
    lines += [f"  {line}" for line in first([f"{label}: {n}" for n in use.vanished], limit)]
    return lines + _section(summary.UNCOMPARED_TITLE, use.uncompared, len(use.uncompared))


def _section(title: str, lines: Sequence[str], limit: int = _LISTED) -> list[str]:
    return ["", f"{title}:", *(f"  {line}" for line in first(lines, limit))] if lines else []


def _metrics_table(report: Report) -> list[str]:
    rows = summary.costliest_first(report)
    if not rows:
        return []
    title = f"The {_LISTED} costliest of {len(rows):,}" if rows[_LISTED:] else "Test"
    table = [[title, *summary.METRIC_HEADINGS]]
    table += [[_short_name(row.name), *row.cells] for row in rows[:_LISTED]]
    return ["", *table_lines(table, has_figures=True), *summary.chip_notes(report)]


def _score_table(report: Report, verbose: bool) -> list[str]:
    rows = scores.score_rows(report)
    if not rows:
        return []
    shown = rows if verbose else rows[:_LISTED]
    title = "Scores" if shown == rows else f"The first {_LISTED} scores of {len(rows):,}"
    table = [[title, *scores.SCORE_HEADINGS]]
    table += [[_short_name(name), *map(printable, cells)] for name, *cells in shown]
    return ["", *table_lines(table, has_figures=True)]


def _short_name(name: str) -> str:
    return shorten(printable(name.partition("::")[2] or name), _NAME_WIDTH)

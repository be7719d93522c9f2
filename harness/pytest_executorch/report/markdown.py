"""report.md, sized for a pull request's comment. Users' text only ever appears as code."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..text import printable, printable_lines, shorten
from . import scores, summary
from .findings import findings
from .stored.schema import GATE_STAGE, Report
from .support import LEVELS, support_rows

# GitHub refuses a comment of more than 65,536 characters. Each of the 19 sections has its own
# share of that, so that a long one cannot crowd out the rest.
_SECTION_BYTES = 3250
_LISTED = 15
_LINE_WIDTH = 500
_MESSAGE_WIDTH = 1200
_CHANGES_WIDTH = 2400


def render_markdown(report: Report) -> str:
    parts = [f"## ExecuTorch on Cortex-M: {summary.count_verdicts(report.tests) or 'no tests'}\n\n"]
    if not report.complete:
        parts.append(f"**{summary.UNFINISHED}**\n\n")
    parts.append(
        _fit(
            f"- {_code(str(one.bench))}: {one.verdicts}\n"
            + "".join(f"  - {_code(note)}\n" for note in one.notes)
            for one in summary.benches(report)
        )
    )
    aside = (f"{name}: {reason}" for name, reason in report.boards_set_aside.items())
    parts += [
        _section("Boards set aside", _bullets(aside)),
        _section(summary.UNUSED_TITLE, _bullets(report.unused)),
        *_baseline(report),
        _section("Failures", _failures(report)),
        _scores(report),
        *(_section(title, _bullets(lines)) for title, lines in findings(report)),
        _support(report),
        _metrics(report),
    ]
    return "".join(parts).rstrip() + "\n"


def _baseline(report: Report) -> Iterator[str]:
    use = report.baseline
    if use is None:
        return
    updated = " (now updated)" if use.updated else ""
    yield f"### Against {_code(use.name)}{updated}\n\n{summary.gate_headline(report)}\n\n"
    yield _section(summary.UNCOMPARED_TITLE, _bullets(use.uncompared))
    yield _fit(
        f"- **{summary.GATE_LABELS[gate.status]}**: {_code(entry.nodeid)} "
        f"on {_code(str(entry.bench))}\n"
        + (_block("\n".join(details), "  ", _CHANGES_WIDTH) if details else "")
        for entry, gate in summary.gated(report, "regressed", "unlike", "improved", "held")
        if (details := summary.describe_gate(entry, gate))
    )
    new = (
        "; ".join([entry.nodeid, *summary.describe_gate(entry, gate)])
        for entry, gate in summary.gated(report, "new")
    )
    yield _section("New, and so not gated", _bullets(new))
    yield _section("Vanished, and dropped" if use.dropped else "Vanished", _bullets(use.vanished))


def _failures(report: Report) -> Iterator[str]:
    for entry in report.tests:
        if entry.has_failed and entry.stage != GATE_STAGE:
            heading = f"- {_code(entry.nodeid)}: {_code(summary.failure_place(entry))}\n"
            yield heading + (_block(entry.message, indent="  ") if entry.message else "")


def _scores(report: Report) -> str:
    table = _fit(
        f"| {_cell(name)} | {_cell(metric)} | {' | '.join(figures)} |\n"
        for name, metric, *figures in scores.score_rows(report)
    )
    headings = scores.SCORE_HEADINGS
    head = f"| Test | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}\n"
    return f"### Scores\n\n{head}{table}" if table else ""


def _support(report: Report) -> str:
    table = _fit(
        f"| {_cell(name)} | {' | '.join(counts)} |\n"
        for name, *counts in support_rows(entry.operator_support for entry in report.tests)
    )
    head = f"| Operator | {' | '.join(LEVELS)} |\n|---|{'--:|' * len(LEVELS)}\n"
    return f"### Operator support, in tests\n\n{head}{table}" if table else ""


def _metrics(report: Report) -> str:
    rows = summary.costliest_first(report)
    if not rows:
        return ""
    table = [
        f"| {_cell(row.name)} | {summary.verdict(row.entry)} | "
        f"{' | '.join([*row.cells[:-1], _cell(row.cells[-1])]).replace('~', '&#126;')} |\n"
        for row in rows
    ]
    return (
        "<details><summary>Metrics, the costliest first</summary>\n\n"
        f"{''.join(_cell(note) + ' ' for note in summary.chip_notes(report)).rstrip()}\n\n"
        f"| Test | Outcome | {' | '.join(summary.METRIC_HEADINGS)} |\n"
        f"|---|---|{'--:|' * len(summary.METRIC_HEADINGS)}\n{_fit(table)}</details>\n"
    )


def _section(title: str, items: Iterable[str]) -> str:
    body = _fit(items)
    return f"### {title}\n\n{body}" if body else ""


def _fit(items: Iterable[str]) -> str:
    """As many whole items as the section's share allows."""
    every: Sequence[str] = list(items)
    shown, room = [], _SECTION_BYTES
    for item in every[:_LISTED]:
        room -= len(item.encode())
        if room < 0:
            break
        shown.append(item)
    if hidden := len(every) - len(shown):
        shown.append(f"\nAnd {hidden:,} more in report.html.\n")
    return "".join(shown) + "\n" if shown else ""


def _bullets(lines: Iterable[str]) -> Iterator[str]:
    return (f"- {_code(line)}\n" for line in lines)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = shorten(printable(text), _LINE_WIDTH)
    fence, padding = _fence(line, 1), " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def _cell(text: str) -> str:
    """A table is split at its pipes before code is recognised."""
    return _code(text).replace("|", "\\|")


def _block(text: str, indent: str, width: int = _MESSAGE_WIDTH) -> str:
    body = printable_lines(text)
    if len(body) > width:
        body = f"{body[:width]}..."
    fence = _fence(body, 3)
    return "".join(f"{indent}{line}\n" for line in (f"{fence}text", *body.split("\n"), fence))

"""The lists that follow a report's tables, alike in the terminal, the Markdown and the page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean

from ..device.boards.events import BoardEvent
from ..text import counted, listed
from . import scores, summary
from .stored.schema import Report
from .summary import Row

RECOVERIES_TITLE = "Boards that had to be recovered"

_SHOWN_REWRITES = 3
_UNREAD_SHARE = 20  # Constants are worth a line from one part in so many.


def findings(report: Report) -> list[tuple[str, list[str]]]:
    """Each under its title. Those with nothing to say are left out."""
    rows = summary.rows(report)
    sections = [
        (summary.ESTIMATES_TITLE, summary.estimates(report)),
        (scores.CHANGED_TITLE, scores.changed_answers(report)),
        (scores.RECORDED_TITLE, scores.recorded_metrics(report)),
        ("Rewritten by adapt=True", [*_rewrites(rows)]),
        ("Kept in float, and what that takes on the chip", [*_kept(rows)]),
        ("Float operators left in quantized programs", summary.float_operators(report)),
        ("Constants that nothing reads", _unread(rows)),
        ("SQNR over time, with the model's own state", [*_over_time(rows)]),
        (summary.DRIFT_TITLE, summary.drifts(report)),
        (RECOVERIES_TITLE, recoveries(report.board_events)),
    ]
    return [(title, lines) for title, lines in sections if lines]


def recoveries(events: Sequence[BoardEvent]) -> list[str]:
    """A line for each board, the most troubled first."""
    boards = defaultdict[str, list[BoardEvent]](list)
    for event in events:
        boards[event.board].append(event)
    lines = []
    for name, own in sorted(boards.items(), key=lambda item: -len(item[1])):
        counts = ", ".join(
            f"{kind} ({count:,})" for kind, count in Counter(one.kind for one in own).items()
        )
        lines.append(f"{name}: {counts}. The last cause: {own[-1].cause}")
    return lines


def _rewrites(rows: list[Row]) -> Iterator[str]:
    for row in (one for one in rows if one.check.rewrites):
        modules: dict[str, list[str]] = {}
        for rewrite in row.check.rewrites:
            modules.setdefault(rewrite.description, []).extend(filter(None, [rewrite.module]))
        said = (
            f"{text} ({listed(names, _SHOWN_REWRITES)})" if names else text
            for text, names in modules.items()
        )
        yield f"{row.name}: {'; '.join(said)}"


def _kept(rows: list[Row]) -> Iterator[str]:
    for row in (one for one in rows if one.check.kept_float):
        metrics, kept = row.check.metrics, row.check.kept_float
        mark = "~" * ("on_chip_instructions" in metrics.on_chip_estimated)
        share = sum(kept.values()) / (metrics.on_chip_instructions or 1)
        costs = [f"'{name}' {mark}{cost:,}" for name, cost in kept.items()]
        yield f"{row.name}: {listed(costs, _SHOWN_REWRITES)} instructions, {share:.0%} of all"


def _unread(rows: list[Row]) -> list[str]:
    """One line, for the program that has most."""
    sizes = [
        (row.check.metrics.unread_bytes or 0, row.check.metrics.pte_bytes or 0, row.name)
        for row in rows
    ]
    large = [one for one in sizes if one[0] * _UNREAD_SHARE >= max(one[1], 1)]
    if not large:
        return []
    unread, whole, name = max(large)
    others = f" (and {counted(len(large) - 1, 'other program')})" if large[1:] else ""
    return [f"{name}{others}: {unread:,} of {whole:,} bytes, which adapt=True leaves out"]


def _over_time(rows: list[Row]) -> Iterator[str]:
    for row in (one for one in rows if one.check.sqnr_over_time):
        points = row.check.sqnr_over_time
        part = max(len(points) // 10, 1)
        start, end = (mean(ratio for _, ratio in one) for one in (points[:part], points[-part:]))
        call, lowest = min(points, key=lambda one: one[1])
        yield (
            f"{row.name}: {start:.1f} dB at first, {end:.1f} dB at last, "
            f"and at worst {lowest:.1f} dB, in call {call}"
        )

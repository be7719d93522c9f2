"""A history as plain lines, and as one page with no scripts."""

from collections import defaultdict
from collections.abc import Iterator

from ...text import figure, first, printable
from ..drawings import Plot, plot
from ..findings import RECOVERIES_TITLE
from ..page import template
from .history import EXPLAINED_STEPS, History, Move
from .series import Series, Step, title_of

PAGE_MARK = rb"<!doctype html>.*<title>History of ExecuTorch on Cortex-M"

_UNSTEADY_TITLE = "Both passed and failed at one commit"
_CREEP_TITLE = "Moved little by little, with no step"
_LISTED = 10


def render_text(history: History, verbose: bool) -> list[str]:
    lines, limit = [history.headline], len(history.series) if verbose else _LISTED
    for move in history.moves:
        lines += ["", _heading(move), *(f"  {one}" for one in move.upgrades)]
        for step in move.steps[:limit]:
            lines.append(f"  {title_of(step.series.subject)}: {_described(step, history)}")
            lines += [f"    {cause}" for cause in step.causes]
        lines += [f"  and {len(move.steps) - limit:,} more"] * (len(move.steps) > limit)
    sections = [
        *_sections(history),
        ("Each metric", [*map(_course, history.series)] if verbose else []),
    ]
    for title, listed in sections:
        shown = listed if verbose else first(listed, _LISTED)
        lines += ["", f"{title}:", *(f"  {line}" for line in shown)] if listed else []
    return [printable(line) for line in lines]


def render_page(history: History) -> str:
    tests = defaultdict[str, list[Series]](list)
    for series in sorted(history.series, key=lambda one: not (one.steps or one.creeps)):
        tests[title_of(series.subject)].append(series)

    def drawn(series: Series) -> Plot:
        return plot([*zip(series.runs, series.values, strict=True)], len(history.runs) - 1)

    return template("history.html.j2").render(
        history=history,
        tests=tests,
        anchors={title: f"t{number}" for number, title in enumerate(tests)},
        sections=[*_sections(history)],
        limit=EXPLAINED_STEPS,
        heading=_heading,
        title_of=title_of,
        described=_described,
        drawn=drawn,
    )


def _heading(move: Move) -> str:
    date = f" ({move.run.date})" if move.run.date else ""
    return f"At {move.run.label}{date}, after {move.before.label}"


def _described(step: Step, history: History) -> str:
    has_gap = step.after - step.before > 1
    return (
        f"{step}, since it was last measured at {history.runs[step.before].label}"
        if has_gap
        else str(step)
    )


def _sections(history: History) -> Iterator[tuple[str, list[str]]]:
    yield _CREEP_TITLE, [_course(one) for one in history.series if one.creeps]
    yield _UNSTEADY_TITLE, history.unsteady
    yield RECOVERIES_TITLE, history.recoveries


def _course(series: Series) -> str:
    values = series.values
    text = f"always {figure(values[0])} {series.unit}".rstrip()
    if series.varies:
        span = f"between {figure(min(values))} and {figure(max(values))}"
        text = f"{series.change(values[0], values[-1])}, {span}"
    return f"{title_of(series.subject)}: {series.metric} {text}"

"""report.html: one page with no scripts, which loads nothing."""

from itertools import groupby
from pathlib import Path

import jinja2

from . import scores, summary
from .model import GATE_STAGE, Bench, Check, Entry, Report
from .support import LEVELS, support_rows
from .text import figure, printable_lines

# The share of the tolerance up to which a cell of an error map takes each colour.
_ERROR_LEVELS = (0, 1, 4, 16)


def render_page(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        finalize=_spell_out,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(figure=figure, costs=_costs, runs=_runs)
    anchors = {(entry.nodeid, entry.bench): f"t{n}" for n, entry in enumerate(report.tests)}
    return environment.get_template("report.html.j2").render(
        report=report,
        summary=summary,
        scores=scores,
        support_levels=LEVELS,
        support_rows=support_rows(entry.operator_support for entry in report.tests),
        matrix=_matrix(report),
        failures=[e for e in report.tests if e.has_failed and e.stage != GATE_STAGE],
        anchor=lambda entry: anchors[entry.nodeid, entry.bench],
    )


def _spell_out(value: object) -> object:
    is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable_lines(str(value)) if is_plain_text else value


def _matrix(report: Report) -> dict[str, dict[Bench, Entry]]:
    matrix: dict[str, dict[Bench, Entry]] = {}
    for entry in report.tests:
        matrix.setdefault(_without_target(entry), {})[entry.bench] = entry
    return matrix


def _without_target(entry: Entry) -> str:
    """The plugin parametrizes last, so the target ends the id."""
    for suffix, replacement in ((f"[{entry.target}]", ""), (f"-{entry.target}]", "]")):
        if entry.nodeid.endswith(suffix):
            return entry.nodeid.removesuffix(suffix) + replacement
    return entry.nodeid


def _costs(check: Check) -> list[dict[str, object]]:
    costs = check.metrics.cost_by_operator
    percent = (sum(costs.values()) or 1) / 100
    return [
        {"operator": name, "calls": check.calls.get(name), "cost": cost, "share": cost / percent}
        for name, cost in sorted(costs.items(), key=lambda item: -item[1])
    ]


def _runs(row: list[float]) -> list[tuple[int, int, int]]:
    """The start, length and colour of each stretch of one colour in a row of an error map."""
    runs, start = [], 0
    for level, cells in groupby(row, lambda used: sum(used > top for top in _ERROR_LEVELS)):
        length = len(list(cells))
        runs.append((start, length, level))
        start += length
    return runs

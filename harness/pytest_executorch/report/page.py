"""report.html: one page with no scripts, which loads nothing."""

from functools import cache
from pathlib import Path

import jinja2

from ..text import figure, printable_lines
from . import drawings, scores, summary
from .findings import findings
from .layer_rows import layer_rows
from .profile import Profile
from .stored.schema import GATE_STAGE, Bench, Check, Entry, Report
from .support import LEVELS, support_rows

_OPENED = 3  # The browser lays out only those tests that are open.


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        finalize=_spell_out,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        figure=figure,
        costs=_costs,
        profile=lambda check: Profile(check.layers, check.memory_plan, check.metrics),
        layer_rows=layer_rows,
        runs=drawings.colour_runs,
        bands=drawings.channel_bands,
        plan_paths=drawings.plan_paths,
        ticks=drawings.ticks,
        plot=drawings.plot,
    )
    return environment.get_template(name)


def render_page(report: Report) -> str:
    anchors = {(entry.nodeid, entry.bench): f"t{n}" for n, entry in enumerate(report.tests)}
    return template("report.html.j2").render(
        report=report,
        summary=summary,
        scores=scores,
        findings=findings(report),
        support_levels=LEVELS,
        support_rows=support_rows(entry.operator_support for entry in report.tests),
        matrix=_matrix(report),
        failures=[e for e in report.tests if e.has_failed and e.stage != GATE_STAGE],
        opened={anchors[entry.nodeid, entry.bench] for entry in _opened(report)},
        anchor=lambda entry: anchors[entry.nodeid, entry.bench],
    )


def _opened(report: Report) -> list[Entry]:
    failed = [entry for entry in report.tests if entry.has_failed]
    return failed[:_OPENED] or ([] if report.tests[_OPENED:] else report.tests)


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
    # `kernels` also counts the cross-check on the host, which has no part in the cost.
    kernels = {layer.operator: layer.kernel or "" for layer in check.layers}
    return [
        {
            "operator": name,
            "kernel": kernels.get(name, ""),
            "calls": check.calls.get(name),
            "cost": cost,
            "share": cost / percent,
        }
        for name, cost in sorted(costs.items(), key=lambda item: -item[1])
    ]

"""`et-hil compare` and `et-hil merge`."""

import argparse
from pathlib import Path

from ..report.baseline_file import load_baseline
from ..report.combine import changed_outcomes, compare_reports, merge_reports
from ..report.folder import copy_bundles, read_report, remove_report, report_file, write_report
from ..report.terminal import render_comparison, render_summary
from ..report.thresholds import Thresholds
from .common import Commands

_REPORT_HELP = "a report.json, or its folder"


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("compare", help="hold one report against another")
    parser.add_argument("old", type=Path, metavar="A", help=f"the reference: {_REPORT_HELP}")
    parser.add_argument("new", type=Path, metavar="B", help="the report to judge")
    parser.add_argument("--thresholds", type=Path, metavar="FILE", help="use this baseline's")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write B, with its changes, here")
    parser.set_defaults(run=compare)

    parser = commands.add_parser("merge", help="join the reports of sharded jobs")
    parser.add_argument("reports", type=Path, nargs="+", metavar="REPORT", help=_REPORT_HELP)
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="write it here")
    parser.set_defaults(run=merge)


def compare(arguments: argparse.Namespace) -> int:
    _withdraw_last_report(arguments.out, [arguments.old, arguments.new])
    old, new = read_report(arguments.old), read_report(arguments.new)
    thresholds = Thresholds()
    if arguments.thresholds:
        thresholds = load_baseline(arguments.thresholds).thresholds
    compared = compare_reports(old, new, str(arguments.old), thresholds)
    news = list(changed_outcomes(old, compared))
    print(*render_comparison(compared, [one.line for one in news]), sep="\n")
    if arguments.out:
        copy_bundles(compared, report_file(arguments.new).parent, arguments.out)
        write_report(compared, arguments.out)
    fails_gate = any(entry.gate and entry.gate.fails for entry in compared.tests)
    return int(fails_gate or not new.complete or any(one.is_worse for one in news))


def merge(arguments: argparse.Namespace) -> int:
    _withdraw_last_report(arguments.out, arguments.reports)
    reports = {report_file(place): read_report(place) for place in arguments.reports}
    merged = merge_reports(reports)
    for path, report in reports.items():
        copy_bundles(report, path.parent, arguments.out)
    write_report(merged, arguments.out)
    print(*render_summary(merged), sep="\n")
    return 0


def _withdraw_last_report(out: Path | None, inputs: list[Path]) -> None:
    """So that a command which fails leaves no earlier verdict behind."""
    if out and report_file(out).resolve() not in [report_file(one).resolve() for one in inputs]:
        remove_report(out)

"""`et-hil compare`, `et-hil merge` and `et-hil baseline`."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from pydantic import ValidationError

from ..errors import ConfigError
from ..report.combine import changed_outcomes, compare_reports, damaged, is_measured, merge_reports
from ..report.stored.baseline_file import load_baseline, update_baseline
from ..report.stored.folder import claimed, copy_bundles, read_report, report_file, write_report
from ..report.terminal import render_comparison, render_summary
from ..report.thresholds import Thresholds
from ..text import counted, first, printable
from .common import Commands

_REPORT_HELP = "a report.json, or its folder"
_LISTED = 5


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

    parser = commands.add_parser("baseline", help="record a report, such as CI's, as the baseline")
    option = parser.add_argument
    option("report", type=Path, metavar="REPORT", help=_REPORT_HELP)
    option("--out", type=Path, metavar="FILE", required=True, help="make or update this baseline")
    option("--drop-vanished", action="store_true", help="remove the tests that the run lacked")
    parser.set_defaults(run=record_baseline)


def compare(arguments: argparse.Namespace) -> int:
    inputs = [report_file(arguments.old), report_file(arguments.new)]
    with claimed(arguments.out, inputs) if arguments.out else nullcontext():
        return _compare(arguments)


def _compare(arguments: argparse.Namespace) -> int:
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
    fails_gate |= bool(compared.baseline and compared.baseline.uncompared)
    return int(fails_gate or not new.complete or any(one.is_worse for one in news))


def merge(arguments: argparse.Namespace) -> int:
    with claimed(arguments.out, [*map(report_file, arguments.reports)]):
        reports = {report_file(place): read_report(place) for place in arguments.reports}
        merged = merge_reports(reports)
        for path, report in reports.items():
            copy_bundles(report, path.parent, arguments.out)
        write_report(merged, arguments.out)
    print(*render_summary(merged), sep="\n")
    return 0


def record_baseline(arguments: argparse.Namespace) -> int:
    report, path = read_report(arguments.report), arguments.out
    if not report.complete:
        raise ConfigError(f"{arguments.report} is of a run that did not finish, so it is not used")
    measured = [entry for entry in report.tests if is_measured(entry)]
    if not (count := sum(bool(entry.checks or entry.recorded) for entry in measured)):
        raise ConfigError(f"{arguments.report} has no passing test with figures to record")
    vanished = report.baseline.vanished if report.baseline else []
    try:
        update_baseline(path, measured, vanished if arguments.drop_vanished else ())
    except ValidationError as error:
        raise damaged(error) from None
    print(f"Recorded {counted(count, 'test')} in {path}.")
    left = [f"{entry.nodeid}: {entry.outcome}" for entry in report.tests if not is_measured(entry)]
    fate = "and dropped" if arguments.drop_vanished else "and kept (--drop-vanished removes them)"
    for title, lines in (("Not recorded", left), (f"Vanished, {fate}", vanished)):
        if lines:
            print(f"{title}:", *map(printable, first(lines, _LISTED)), sep="\n  ")
    return 0

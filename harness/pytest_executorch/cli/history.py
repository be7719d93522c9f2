"""`et-hil history`."""

import argparse
from pathlib import Path

from ..errors import ConfigError
from ..files import require_replaceable, write_atomically
from ..report.stored.folder import report_file
from .common import Commands

_MOST_REPORTS = 5000


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("history", help="show each metric over many runs")
    option = parser.add_argument
    option("reports", type=Path, nargs="+", metavar="REPORT", help="a report.json, or its folder")
    option(
        "--out",
        type=Path,
        default=Path("hil-history.html"),
        metavar="FILE",
        help="the page; default: hil-history.html",
    )
    option("-k", dest="wanted", default="", metavar="TEXT", help="only tests whose id has this")
    option("-v", "--verbose", action="store_true", help="list every step and every metric")
    parser.set_defaults(run=show_history)


def show_history(arguments: argparse.Namespace) -> int:
    from ..report.history.history import history_of
    from ..report.history.rendering import PAGE_MARK, render_page, render_text

    # A report that is named twice would count as two runs.
    paths = list({path.resolve(): path for path in map(report_file, arguments.reports)}.values())
    if len(paths) > _MOST_REPORTS:
        raise ConfigError(f"a history takes at most {_MOST_REPORTS:,} reports, not {len(paths):,}")
    page = arguments.out / "history.html" if arguments.out.is_dir() else arguments.out
    require_replaceable(page, PAGE_MARK, paths)
    history = history_of(paths, arguments.wanted)
    if arguments.wanted and not any(run.outcomes for run in history.runs):
        raise ConfigError(f"no test that ran has {arguments.wanted!r} in its id")
    print(*render_text(history, arguments.verbose), sep="\n")
    write_atomically(page, render_page(history), PAGE_MARK)
    print(f"\nPlots: {page}")
    return 0

"""`et-hil explore`."""

import argparse
import os
import sys
import time
from pathlib import Path

from ..config.settings import DEFAULT_SHRINK_SECONDS
from ..config.target_files import shipped_targets
from ..device.station import Station
from ..errors import BenchError, ConfigError
from ..fault import Fault
from ..files import below, write_atomically
from ..frontend.exploring.survey import Survey
from ..frontend.exploring.workers import Workers, started
from ..text import counted
from ..versions import installed
from .common import Commands, add_options, opened_station, print_table, settings_from

_MARK = rb"# Found by `et-hil explore`\."
_FILE = """\
# Found by `et-hil explore`. Run it with Python, or with pytest and a --target.
#
{test}

if __name__ == "__main__":
    import sys

    import pytest

    sys.exit(pytest.main([__file__, {target!r}, *sys.argv[1:]]))
"""
_SECONDS_BETWEEN_LINES = 10


def add_commands(commands: Commands) -> None:
    explore = commands.add_parser("explore", help="check generated networks, and shrink failures")
    option, default = explore.add_argument, "default: %(default)s"
    option("--target", default="corstone-300", metavar="NAME", help=default)
    option("--count", type=int, default=100, metavar="N", help=f"how many networks; {default}")
    option("--seed", type=int, default=0, metavar="S", help=f"which networks; {default}")
    option("--out", type=Path, default=Path("hil-explore"), metavar="DIR", help=default)
    option("--agreement", action="store_true", help="compare verdicts with and without libraries")
    option("--jobs", type=int, default=_cores(), metavar="N", help="default: one for each core")
    budget = f"seconds for each failure, or 0 to leave it whole; {default}"
    option("--shrink-budget", type=float, default=DEFAULT_SHRINK_SECONDS, metavar="N", help=budget)
    add_options(explore)
    add_options(explore, "flow")
    explore.set_defaults(run=explore_networks)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def explore_networks(arguments: argparse.Namespace) -> int:
    settings, survey, written = settings_from(arguments), Survey(), dict[int, Path]()
    with opened_station(arguments.target, settings) as station:
        _require_possible(arguments, station)
        print(f"Checking {counted(arguments.count, 'network')} of seed {arguments.seed}.")
        stand_in = station.stand_in if settings.flow == "ethos-u" else None
        info = stand_in.info if stand_in else station.info
        print(f"{info}: {info.launcher_description}; {info.runtime_description}", flush=True)
        jobs = min(arguments.jobs, arguments.count)
        with started(station.target, settings, arguments.seed, jobs) as workers:
            try:
                try:
                    _check(workers, survey, arguments)
                finally:
                    written = _write_whole(survey, arguments)
                if arguments.shrink_budget and not arguments.agreement:
                    _shrink(workers, written, arguments)
            finally:
                _summarize(survey, written, arguments)
    if survey.differences if arguments.agreement else survey.failed:
        return 1
    if survey.not_run:
        raise BenchError(f"{counted(len(survey.not_run), 'network')} got no verdict")
    return 0


def _require_possible(arguments: argparse.Namespace, station: Station) -> None:
    for name in ("count", "jobs"):
        if (value := getattr(arguments, name)) < 1:
            raise ConfigError(f"--{name} must be at least 1, not {value}")
    if not 0 <= arguments.shrink_budget < 1e6:
        raise ConfigError(f"--shrink-budget must be a number of seconds: {arguments.shrink_budget}")
    if arguments.out.exists() and not arguments.out.is_dir():
        raise ConfigError(f"--out must be a folder, and {arguments.out} is not one")
    if not installed("executorch"):
        raise ConfigError("explore compiles models, so it needs the package executorch")
    if arguments.agreement and (station.target.native or station.info.runtime != "executorch"):
        raise ConfigError(
            "--agreement compares with ExecuTorch's Cortex-M libraries: give --executorch-sdk, "
            "and a Cortex-M --target that they were built for"
        )


def _check(workers: Workers, survey: Survey, arguments: argparse.Namespace) -> None:
    shown = -float("inf")
    for outcome in workers.check(range(arguments.count), arguments.agreement):
        survey.add(outcome, arguments.agreement)
        if time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
            shown, found = time.monotonic(), f"{survey.failed:,} failed"
            found += f", {len(survey.differences):,} differ" * arguments.agreement
            _progress(f"{survey.checked:,} of {arguments.count:,} checked: {found}")


def _write_whole(survey: Survey, arguments: argparse.Namespace) -> dict[int, Path]:
    """Before any is shrunk, so that an interruption loses no failure."""
    files = {group.file_name: group.example for group in survey.groups}
    if arguments.agreement:
        files = {f"test_differs_{one.number}.py": one for one in survey.differences}
    for name, outcome in files.items():
        _write(below(arguments.out, name), outcome.test_source, arguments.target)
    return {outcome.number: arguments.out / name for name, outcome in files.items()}


def _shrink(workers: Workers, written: dict[int, Path], arguments: argparse.Namespace) -> None:
    if written:
        _progress(f"shrinking {counted(len(written), 'failure')}")
    for done, (number, source) in enumerate(workers.shrink(written, arguments.shrink_budget), 1):
        if source:
            _write(written[number], source, arguments.target)
        outcome = "shrunk" if source else "left whole, since a cut loses the failure"
        _progress(f"{done} of {len(written)} {outcome}: {written[number]}")


def _write(path: Path, test: str, target: str) -> None:
    named = target if target.lower() in shipped_targets() else Path(target).expanduser().absolute()
    write_atomically(path, _FILE.format(test=test, target=f"--hil-target={named}"), _MARK)


def _progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _summarize(survey: Survey, written: dict[int, Path], arguments: argparse.Namespace) -> None:
    passed = survey.checked - survey.failed - len(survey.not_run)
    print(
        f"\n{survey.checked:,} of {counted(arguments.count, 'network')} checked: "
        f"{passed:,} passed, and {survey.failed:,} failed "
        f"with {counted(len(survey.groups), 'distinct fault')}."
    )
    if survey.not_run:
        print(f"{len(survey.not_run):,} got no verdict. The first was {survey.not_run[0]}")
    rows = [
        (one.count, one.label, written.get(one.example.number, f"number {one.example.number}"))
        for one in survey.groups
    ]
    if rows:
        print_table(("Networks", "Fault", "Example"), rows)
    if arguments.agreement:
        print(f"\nWithout the libraries, the verdict differs on {len(survey.differences):,}.")
    for one in sorted(survey.differences, key=lambda one: one.number):
        print(written.get(one.number, f"number {one.number}"))
        print(
            f"  with them:    {_verdict(one.fault)}\n  without them: {_verdict(one.default_fault)}"
        )


def _verdict(fault: Fault | None) -> str:
    return f"fails at '{fault.stage}': {fault.summary}" if fault else "passes"

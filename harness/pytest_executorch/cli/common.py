"""Options and output that several commands share."""

import argparse
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from ..config.settings import Settings
from ..config.target_files import load_target
from ..device.station import Station
from ..device.unused import unused_settings
from ..errors import CheckFailed
from ..frontend.oracle.torch_oracle import python_kernels
from ..tables import table_lines

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_CHECK_FAILED, _NO_VERDICT = 1, 2


def add_program(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("program", type=Path, metavar="FILE", help="a .pte, a .bpte, or C source with either")
    option("--data", type=Path, action="append", metavar="FILE.ptd", help="weights; repeatable")


def add_call(parser: argparse.ArgumentParser, method_help: str) -> None:
    """A program, with what to give it and where to run it."""
    add_program(parser)
    option = parser.add_argument
    option("inputs", type=Path, nargs="*", default=[], metavar="INPUT", help=".npy or .npz")
    option("--target", default="corstone-300", metavar="NAME", help="default: %(default)s")
    option("--method", metavar="NAME", help=method_help)
    add_kernels(parser)


def input_files(arguments: argparse.Namespace) -> list[Path]:
    lists = (vars(arguments).get(name) or () for name in ("inputs", "data", "expect", "kernels"))
    return [arguments.program, *(Path(one) for given in lists for one in given)]


def add_kernels(parser: argparse.ArgumentParser) -> None:
    help_text = "C++ sources or static libraries that register your operators"
    parser.add_argument("--kernels", nargs="+", action="extend", metavar="FILE", help=help_text)


def add_options(parser: argparse.ArgumentParser, *only: str) -> None:
    """The pytest options of the same names."""
    for name, option in Settings.options().items():
        if name in only or (option.in_commands and not only):
            parser.add_argument(option.flag, **option.parser_keywords)


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings.from_text(
        {
            name: (getattr(arguments, option.key), Path())
            for name, option in Settings.options().items()
            if option.key in arguments
        }
    )


@contextmanager
def opened_station(target: str, settings: Settings) -> Iterator[Station]:
    station = Station(load_target(target), settings, python_kernels)
    for line in unused_settings(settings, [station]):
        print(f"et-hil: {line}", file=sys.stderr)
    with closing(station), station.cache.in_use():
        yield station


def report_error(error: BaseException) -> int:
    """Gives the exit status."""
    if isinstance(error, CheckFailed):
        print(f"FAILED at {error}")
        return _CHECK_FAILED
    sys.stdout.flush()  # A log that holds both keeps their order.
    print(f"et-hil: {error}", file=sys.stderr)
    return _NO_VERDICT


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Into a pipe, each row keeps to one line, for grep."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    print(*table_lines([headings, *rows], width=width), sep="\n")

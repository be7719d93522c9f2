"""Options and output that several commands share."""

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..config.settings import Settings

    Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("HIL_CACHE")
    parser.add_argument("--hil-cache", metavar="DIR", default=default, help="the cache")


def add_bench_options(parser: argparse.ArgumentParser) -> None:
    """The pytest options of the same names."""
    parser.add_argument("--hil-launcher", metavar="NAME", help="insist on a launcher")
    parser.add_argument("--hil-runtime", metavar="NAME", help="insist on a runtime")
    parser.add_argument(
        "--executorch-sdk", metavar="DIR", type=Path, action="append", help="ExecuTorch's libraries"
    )
    parser.add_argument(
        "--hil-fvp", metavar="PATH", default=os.environ.get("HIL_FVP"), help="an FVP's place"
    )
    parser.add_argument("--hil-boards", metavar="FILE", type=Path, help="the board inventory")
    parser.add_argument("--hil-timeout", metavar="SECONDS", type=float, help="a run's deadline")
    add_cache_option(parser)


def settings_from(arguments: argparse.Namespace) -> "Settings":
    from ..config.settings import Settings

    listed = filter(None, os.environ.get("HIL_EXECUTORCH_SDK", "").split(os.pathsep))
    return Settings(
        launcher=arguments.hil_launcher,
        runtime=arguments.hil_runtime,
        sdks=tuple(arguments.executorch_sdk or map(Path, listed)),
        boards=arguments.hil_boards,
        fvp=Path(arguments.hil_fvp) if arguments.hil_fvp else None,
        timeout=arguments.hil_timeout,
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console()
    if not console.is_terminal:
        console.width = 1000  # One row a line, for grep.
    table = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console.print(table)

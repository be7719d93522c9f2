"""Options and output that several commands share."""

import argparse
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from ..config.settings import Settings
from ..tables import table_lines

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_options(parser: argparse.ArgumentParser, *only: str) -> None:
    """The pytest options of the same names."""
    for name, option in Settings.options().items():
        if name in only or (option.in_commands and not only):
            parser.add_argument(option.flag, **option.parser_keywords)


def settings_from(arguments: argparse.Namespace) -> Settings:
    return Settings.from_text(
        {
            name: (getattr(arguments, option.key) or option.from_environment(), Path())
            for name, option in Settings.options().items()
            if option.key in arguments
        }
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Into a pipe, each row keeps to one line, for grep."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    print(*table_lines([headings, *rows], width=width), sep="\n")

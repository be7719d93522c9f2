"""Parses the command line and turns errors into messages and exit statuses."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from ..errors import CheckFailed, HarnessError, harmless
from ..versions import installed
from . import (
    agent,
    boards,
    cache,
    check,
    debug,
    doctor,
    explore,
    export,
    history,
    inspection,
    new_target,
    profile,
    programs,
    reports,
    targets,
)
from .common import report_error

_INTERRUPTED = 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="et-hil", description="ExecuTorch on Arm Cortex-M.")
    parser.add_argument("--version", action="version", version=str(installed("pytest-executorch")))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (
        targets,
        new_target,
        doctor,
        inspection,
        check,
        programs,
        profile,
        debug,
        explore,
        export,
        agent,
        boards,
        reports,
        history,
        cache,
    ):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may be plain ASCII.
    out: Any = _OutlivesItsReader(sys.stdout)
    errors: Any = _OutlivesItsReader(sys.stderr)
    with redirect_stdout(out), redirect_stderr(errors):
        try:
            parsed = _parse(arguments)
            out.shown = errors.shown = harmless  # Only now, since argparse may colour its help.
            status: int = parsed.run(parsed)
        except (CheckFailed, HarnessError) as error:
            status = report_error(error)
        except KeyboardInterrupt:
            status = _INTERRUPTED
        finally:
            out.flush()
            errors.flush()
    return status


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """By itself, argparse refuses input files that follow an option."""
    parser = make_parser()
    parsed, rest = parser.parse_known_args(arguments)
    if "inputs" in parsed and not any(word.startswith("-") for word in rest):
        parsed.inputs = [*parsed.inputs, *map(Path, rest)]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return parsed


class _OutlivesItsReader:
    """Once `head` has had enough, a command still writes its files and gives its own status."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.shown: Callable[[str], str] = str

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, self.shown(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except BrokenPipeError:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

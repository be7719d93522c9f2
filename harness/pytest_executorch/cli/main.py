"""Parses the command line and turns errors into messages and exit statuses."""

import argparse
import io
import sys
from collections.abc import Sequence

from ..errors import CheckFailed, HarnessError
from ..versions import installed
from . import boards, cache, programs, reports, targets

_CHECK_FAILED, _NO_VERDICT, _INTERRUPTED = 1, 2, 130


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="et-hil", description="ExecuTorch on Arm Cortex-M.")
    parser.add_argument("--version", action="version", version=str(installed("pytest-executorch")))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (targets, programs, boards, reports, cache):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may be plain ASCII.
    parsed = make_parser().parse_args(arguments)
    try:
        status: int = parsed.run(parsed)
    except CheckFailed as failure:
        print(f"FAILED at {failure}")
        return _CHECK_FAILED
    except HarnessError as error:
        print(f"et-hil: {error}", file=sys.stderr)
        return _NO_VERDICT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status

"""Runs programs on ExecuTorch's libraries."""

import argparse
import os
import pickle
from functools import cache
from pathlib import Path

from pytest_executorch import Harness
from tests.rules.calls import TARGETS


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    given = os.environ.get("HIL_EXECUTORCH_SDK")
    parser.add_argument("--sdk", default=given, required=not given, help="folders, joined by ':'")
    parser.add_argument("--core", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="reuses the measurements in it")
    return parser


@cache
def real(core: str, sdks: str) -> Harness:
    folders = sdks.split(os.pathsep)
    return Harness(TARGETS[core], launcher="qemu", runtime="executorch", sdks=folders, rules=False)


def kept(folder: Path | None, name: str, measure, *arguments):
    """Measurements take minutes, and a change of the loops' model needs no new ones."""
    path = folder and folder / f"{name.replace(':', '_')}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    found = measure(*arguments)
    if path:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(found))
    return found

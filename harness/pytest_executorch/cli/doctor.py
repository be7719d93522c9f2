"""`et-hil doctor`."""

import argparse
import platform
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from ..cache import Cache
from ..config.settings import NO_LAUNCHER, NPU_MODEL, Settings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.firmware_device import describe_runtime, select_launcher
from ..device.station import HOST_STAGES_ONLY, Station
from ..errors import ConfigError, HarnessError
from ..files import write_atomically
from ..firmware.select import missing_npu_part, select_runtime
from ..firmware.toolchain import find_toolchain
from ..text import printable
from ..versions import installed, untested_executorch, versions
from .common import Commands, add_options, settings_from
from .self_test import setups, try_setup

_TITLE = "Written by `et-hil doctor --run`"
_MARK = _TITLE.encode()


def add_commands(commands: Commands) -> None:
    doctor = commands.add_parser("doctor", help="show what would run each target's tests")
    option = doctor.add_argument
    option("--target", action="append", metavar="NAME", help="default: all")
    option(
        "--run", action="store_true", dest="runs", help="run a known program on all that is set up"
    )
    option("--out", type=Path, metavar="FILE", help="what --run found; default: hil-doctor.txt")
    add_options(doctor)
    doctor.set_defaults(run=diagnose)


def diagnose(arguments: argparse.Namespace) -> int:
    """Without --run, it fails only for a target that was asked for by name and cannot run."""
    settings = settings_from(arguments)
    if arguments.runs:
        return _run(arguments.target or [], settings, arguments.out or Path("hil-doctor.txt"))
    if arguments.out:
        raise ConfigError("--out needs --run")
    print(*_installation(), sep="\n")
    cache = Cache(settings.cache_dir)
    ready = [
        _diagnose_target(load_target(name), settings, cache)
        for name in arguments.target or shipped_targets()
    ]
    return 1 if arguments.target and not all(ready) else 0


def _run(names: list[str], settings: Settings, out: Path) -> int:
    """The file is brought up to date after each run, since the next may hang."""
    lines = [_TITLE, f"{platform.platform()}, Python {platform.python_version()}", *_installation()]
    lines += [f"{name}: {value}" for name, value in settings.harness_keywords.items() if value]
    print(*_installation(), sep="\n")
    chosen, statuses = setups(names, settings), []
    for setup in chosen:
        write_atomically(out, "\n".join([*lines, "", f"{setup}: did not finish", ""]), _MARK)
        for outcome in try_setup(setup):
            statuses.append(outcome.status)
            said = "\n".join(map(printable, outcome.summary.splitlines()))
            text = f"{outcome.status:<8}{outcome.subject}\n{textwrap.indent(said, ' ' * 8)}"
            print(text, flush=True)
            lines += ["", text, *(f"        {printable(line)}" for line in outcome.details)]
    total = f"{statuses.count('passed')} of {len(statuses)} passed."
    write_atomically(out, "\n".join([*lines, "", total, ""]), _MARK)
    print(f"{total} A bug report can have {out} attached.")
    return 1 if "FAILED" in statuses or "passed" not in statuses else 0


def _installation() -> Iterator[str]:
    yield ", ".join(f"{name} {version}" for name, version in versions().items())
    if not installed("executorch"):
        yield "With no executorch, programs can be inspected, run and replayed, but not compiled."
    elif warning := untested_executorch():
        yield warning
    if sys.platform != "linux":
        yield f"This is {sys.platform}. The host target and the cross-check on it need Linux."
    if not shutil.which("lsof"):
        yield "With no lsof, an error cannot name the process that holds a serial port."


def _diagnose_target(target: Target, settings: Settings, cache: Cache) -> bool:
    def launcher() -> tuple[str, str]:
        if settings.launcher == NO_LAUNCHER:
            return NO_LAUNCHER, HOST_STAGES_ONLY
        if settings.launcher == NPU_MODEL:
            return NPU_MODEL, Station(target, settings).info.launcher_description
        chosen = select_launcher(target, settings)
        return chosen.name, chosen.description

    def runtime() -> tuple[str, str]:
        chosen = select_runtime(target, settings, cache)
        return chosen.name, describe_runtime(chosen, target, settings)

    parts: dict[str, Callable[[], tuple[str, ...]]] = {
        "compiler": lambda: (find_toolchain(target).version,),
        "launcher": launcher,
        "runtime": runtime,
    }
    print(f"\n{target.name}")
    found = {}
    for part, describe in parts.items():
        try:
            found[part], *_ = words = describe()
            print(f"  {part:<9} {': '.join(words)}")
        except HarnessError as error:
            print(f"  {part:<9} MISSING: {error}")
    if found.get("runtime") == "bundled" and not target.native:
        print(f"  next      for ExecuTorch's own kernels, give --executorch-sdk for a {target.cpu}")
    if found.get("launcher") == "qemu" and target.fvp:
        print(f"  next      for Arm's FVP, put {target.fvp.executables[0]} on PATH")
    has_npu = found.get("launcher") in ("fvp", "board") and "runtime" in found
    if has_npu and (lack := missing_npu_part(select_runtime(target, settings, cache), target)):
        print(f"  next      for the NPU, {lack}")
    if target.npu and not installed("ethos-u-vela"):
        print(
            "  next      for the ethos-u flow, install pytest-executorch with its extra [ethos-u]"
        )
    return len(found) == len(parts)

"""`et-hil targets` and `et-hil doctor`."""

import argparse
import shutil
import sys
from collections.abc import Callable

from ..cache import Cache
from ..config.settings import Settings
from ..config.target import Target
from ..config.target_files import load_target, shipped_targets
from ..device.device import describe_runtime, select_launcher
from ..errors import HarnessError
from ..firmware.toolchain import find_toolchain
from ..versions import installed, untested_executorch, versions
from .common import Commands, add_options, print_table, settings_from


def add_commands(commands: Commands) -> None:
    targets = commands.add_parser("targets", help="list the shipped targets, or check your own")
    targets.add_argument("names", nargs="*", metavar="TARGET", help="names or YAML files")
    targets.set_defaults(run=list_targets)

    doctor = commands.add_parser("doctor", help="show what would run each target's tests")
    doctor.add_argument("--target", action="append", metavar="NAME", help="default: all")
    add_options(doctor)
    doctor.set_defaults(run=diagnose)


def list_targets(arguments: argparse.Namespace) -> int:
    targets = [load_target(name) for name in arguments.names or shipped_targets()]
    rows = [
        (
            target.name,
            target.cpu,
            target.npu.accelerator if target.npu else "-",
            ", ".join(f"{name} {_size(region.size)}" for name, region in target.memory.items()),
            target.description,
        )
        for target in targets
    ]
    print_table(("Target", "CPU", "NPU", "Memory", "Description"), rows)
    return 0


def _size(size: int) -> str:
    units = (("M", 1 << 20), ("K", 1 << 10), ("", 1))
    return next(f"{size // factor}{unit}" for unit, factor in units if size % factor == 0)


def diagnose(arguments: argparse.Namespace) -> int:
    """Fails only for a target that was asked for by name and cannot run."""
    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    if installed("executorch"):
        if warning := untested_executorch():
            print(warning)
    else:
        print("With no executorch, programs can be inspected, run and replayed, but not compiled.")
    if sys.platform != "linux":
        print(f"This is {sys.platform}. The host target and the cross-check on it need Linux.")
    if not shutil.which("lsof"):
        print("With no lsof, an error cannot name the process that holds a serial port.")
    settings = settings_from(arguments)
    cache = Cache(settings.cache_dir)
    ready = [
        _diagnose_target(load_target(name), settings, cache)
        for name in arguments.target or shipped_targets()
    ]
    return 1 if arguments.target and not all(ready) else 0


def _diagnose_target(target: Target, settings: Settings, cache: Cache) -> bool:
    def launcher() -> str:
        chosen = select_launcher(target, settings)
        return f"{chosen.name}: {chosen.description}"

    parts: dict[str, Callable[[], str]] = {
        "compiler": lambda: find_toolchain(target).version,
        "launcher": launcher,
        "runtime": lambda: ": ".join(describe_runtime(target, settings, cache)),
    }
    print(f"\n{target.name}")
    found = {}
    for part, describe in parts.items():
        try:
            found[part] = describe()
            print(f"  {part:<9} {found[part]}")
        except HarnessError as error:
            print(f"  {part:<9} MISSING: {error}")
    if found.get("runtime", "").startswith("bundled") and not target.native:
        print(f"  next      for ExecuTorch's own kernels, give --executorch-sdk for a {target.cpu}")
    if found.get("launcher", "").startswith("qemu") and target.fvp:
        print(f"  next      for Arm's FVP, put {target.fvp.executables[0]} on PATH")
    if target.npu and not installed("ethos-u-vela"):
        print(
            "  next      for the ethos-u flow, install pytest-executorch with its extra [ethos-u]"
        )
    return len(found) == len(parts)

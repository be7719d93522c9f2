"""`et-hil inspect`, `et-hil run` and `et-hil replay`: working with a .pte and no model code."""

import argparse
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..cache import Cache
from ..config.settings import Settings
from ..config.target_files import load_target, shipped_targets
from ..device.device import Device
from ..device.unused import unused_settings
from ..errors import ConfigError, HarnessError
from ..files import replacing
from ..firmware.builder import Builder
from ..firmware.image import Link
from ..firmware.select import select_runtime
from ..frontend import recompute_instruction
from ..pte.compatibility import require_compatible
from ..pte.method import Method, TensorSpec
from ..pte.outputs import returned_outputs, with_text
from ..pte.program import Program
from ..pte.values import Array, portable
from ..report.bundle import read_bundle
from ..report.failure import exception_for
from ..report.replay import replay
from ..verify.case import Case
from ..verify.stages import verify
from ..verify.verdict import DeviceRun, Verdict
from .common import Commands, add_options, print_table, settings_from

_DEFAULT_TARGET = "corstone-300"


def add_commands(commands: Commands) -> None:
    inspect = commands.add_parser("inspect", help="show a .pte's operators, memory and targets")
    inspect.add_argument("program", type=Path, metavar="FILE.pte")
    inspect.add_argument("--target", action="append", metavar="NAME", help="default: all")
    inspect.set_defaults(run=inspect_program)

    run = commands.add_parser("run", help="run a .pte on .npy inputs")
    run.add_argument("program", type=Path, metavar="FILE.pte")
    run.add_argument("inputs", type=Path, nargs="*", metavar="INPUT.npy", help="one a tensor input")
    run.add_argument(
        "--target", default=_DEFAULT_TARGET, metavar="NAME", help="default: %(default)s"
    )
    run.add_argument("--method", default="forward", metavar="NAME")
    run.add_argument("--out", type=Path, metavar="DIR", help="write output_N.npy here")
    run.set_defaults(run=run_program)

    replay = commands.add_parser("replay", help="repeat a failure bundle")
    replay.add_argument("bundle", type=Path, metavar="BUNDLE")
    replay.add_argument("--target", metavar="NAME", help="default: where it failed")
    replay.set_defaults(run=replay_bundle)

    for parser in (inspect, run, replay):
        add_options(parser)


def inspect_program(arguments: argparse.Namespace) -> int:
    program = Program.load(arguments.program)
    print(f"{arguments.program}: {len(program.pte):,} bytes")
    for method in program.methods.values():
        _print_method(method)
    print()
    names, settings = arguments.target or shipped_targets(), settings_from(arguments)
    print_table(("Target", "Fit"), [(name, _fit(program, name, settings)) for name in names])
    return 0


def _print_method(method: Method) -> None:
    print(f"\nmethod {method.name}: {len(method.instructions)} instructions")
    print(f"  inputs   {', '.join(map(str, method.inputs))}")
    print(f"  outputs  {', '.join(map(str, method.outputs))}")
    scratch = f", {method.scratch_bytes:,} of NPU scratch" if method.delegates else ""
    print(f"  memory   {method.planned_bytes:,} bytes planned{scratch}")
    for name, count in method.calls.items():
        print(f"  {count:>6} x {name}")


def _fit(program: Program, name: str, settings: Settings) -> str:
    """Links the real image, since only the linker knows what memory it leaves."""
    target, cache = load_target(name), Cache(settings.cache_dir)
    link: Link = "native" if target.native else "serial" if target.uart else "semihosting"
    try:
        runtime = select_runtime(target, settings, cache)
        if missing := [one for one in program.backends if not runtime.has_backend(target, one)]:
            return f"no: the {runtime.name} runtime has no libraries for {', '.join(missing)}"
        builder = Builder(target, runtime, cache)
        images = []
        for method in program.methods.values():
            require_compatible(program, method, target)
            images.append(builder.image(program, method, link))
    except HarnessError as error:
        return f"no: {str(error).splitlines()[0]}"
    in_flash = ", with the .pte in flash" if any(r.program_in_flash for r in images) else ""
    return f"fits ({runtime.name} runtime{in_flash})"


def run_program(arguments: argparse.Namespace) -> int:
    program = Program.load(arguments.program)
    method = program.method(arguments.method)
    tensors = [value for value in method.inputs if isinstance(value, TensorSpec)]
    if len(arguments.inputs) != len(tensors):
        raise ConfigError(
            f"the method takes {len(tensors)} .npy files ({', '.join(map(str, tensors))}), "
            f"but got {len(arguments.inputs)}"
        )
    arrays = map(_load_npy, arguments.inputs)
    sample: list[Any] = [next(arrays) if one in tensors else one for one in method.inputs]
    case = Case(program, [sample], returned_outputs(method), method.name)
    run = _judge(partial(verify, case), arguments.target, settings_from(arguments))
    print(f"Ran on {run.where}. Nothing was compared.")
    for position, output in enumerate(with_text(method, run.outputs[0]) if run.outputs else ()):
        print(f"output {position}: {output}")
        if arguments.out and isinstance(output, np.ndarray):
            with replacing(arguments.out / f"output_{position}.npy") as stream:
                np.save(stream, portable(output))
    return 0


def replay_bundle(arguments: argparse.Namespace) -> int:
    bundle = read_bundle(arguments.bundle, recompute_instruction)
    settings = settings_from(arguments)
    print(f"Recorded on {bundle.target} ({bundle.launcher}, {bundle.runtime} runtime):")
    print(f"  {bundle.message.partition(chr(10))[0]}")
    if arguments.target is None:
        if bundle.target not in shipped_targets():
            raise ConfigError(
                f"'{bundle.target}' is not a shipped target: give its file with --target"
            )
        # Another runtime has other kernels, so its pass would say nothing about this failure.
        settings = replace(settings, runtime=settings.runtime or bundle.runtime)
    run = _judge(partial(replay, bundle), arguments.target or bundle.target, settings)
    outcome = "the outputs match" if run.comparisons else "nothing was compared"
    if not all(comparison.passed for comparison in run.comparisons):
        outcome = "every instruction is right. The outputs drift, which takes the model to judge"
    print(f"Ran on {run.where}: {outcome}.")
    return 0


def _judge(judge: Callable[[Device], Verdict], target: str, settings: Settings) -> DeviceRun:
    device = Device(load_target(target), settings)
    for line in unused_settings(settings, [device]):
        print(f"et-hil: {line}", file=sys.stderr)
    with closing(device.launcher):
        verdict = judge(device)
    if error := exception_for(verdict):
        raise error
    assert verdict.on_target
    return verdict.on_target


def _load_npy(path: Path) -> Array:
    try:
        with path.open("rb") as stream:
            array: Array = np.lib.format.read_array(stream, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"cannot read {path} as a .npy array of numbers: {error}") from None

"""`et-hil inspect`, `et-hil run` and `et-hil replay`: working with a .pte and no model code."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ConfigError, HarnessError
from .common import add_bench_options, print_table, settings_from

if TYPE_CHECKING:
    from ..api import Harness
    from ..config.settings import Settings
    from ..config.target import Target
    from ..firmware.image import Link
    from ..pte.method import Method
    from ..pte.program import Program
    from ..results import Result
    from .common import Commands

_DEFAULT_TARGET = "corstone-300"


def add_commands(commands: "Commands") -> None:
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
        add_bench_options(parser)


def inspect_program(arguments: argparse.Namespace) -> int:
    from ..config.target_files import shipped_targets
    from ..pte.program import Program

    program = Program.load(arguments.program)
    print(f"{arguments.program}: {len(program.pte):,} bytes")
    for method in program.methods.values():
        _print_method(method)
    print()
    names = arguments.target or shipped_targets()
    print_table(("Target", "Fit"), [(name, _fit(program, name, arguments)) for name in names])
    return 0


def _print_method(method: "Method") -> None:
    print(f"\nmethod {method.name}: {len(method.instructions)} instructions")
    print(f"  inputs   {', '.join(map(str, method.inputs))}")
    print(f"  outputs  {', '.join(map(str, method.outputs))}")
    scratch = f", {method.scratch_bytes:,} of NPU scratch" if method.delegates else ""
    print(f"  memory   {method.planned_bytes:,} bytes planned{scratch}")
    calls = Counter(
        step.name for step in method.instructions if step.kind in ("kernel", "delegate")
    )
    for name, count in sorted(calls.items()):
        print(f"  {count:>6} x {name}")


def _fit(program: "Program", name: str, arguments: argparse.Namespace) -> str:
    """Links the real image, since only the linker knows what memory it leaves."""
    from ..cache import Cache
    from ..config.target_files import load_target
    from ..firmware.builder import Builder
    from ..firmware.select import select_runtime
    from ..pte.compatibility import require_compatible

    target, cache = load_target(name), Cache(arguments.hil_cache)
    try:
        runtime = select_runtime(target, settings_from(arguments), cache)
        if missing := [one for one in program.backends if not runtime.has_backend(target, one)]:
            return f"no: the {runtime.name} runtime has no libraries for {', '.join(missing)}"
        builder = Builder(target, runtime, cache)
        runners = []
        for method in program.methods.values():
            require_compatible(program, method, target)
            runners.append(builder.runner(program, method, _usual_link(target)))
    except HarnessError as error:
        return f"no: {str(error).splitlines()[0]}"
    in_flash = ", with the .pte in flash" if any(r.program_in_flash for r in runners) else ""
    return f"fits ({runtime.name} runtime{in_flash})"


def _usual_link(target: "Target") -> "Link":
    return "native" if target.native else "serial" if target.uart else "semihosting"


def _harness(target: str, settings: "Settings", arguments: argparse.Namespace) -> "Harness":
    from ..api import Harness

    return Harness(target, cache_dir=arguments.hil_cache, **vars(settings))


def run_program(arguments: argparse.Namespace) -> int:
    import torch

    from ..pte.method import TensorSpec
    from ..pte.program import Program

    program = Program.load(arguments.program)
    wanted = program.method(arguments.method).inputs
    tensors = [value for value in wanted if isinstance(value, TensorSpec)]
    if len(arguments.inputs) != len(tensors):
        raise ConfigError(
            f"the method takes {len(tensors)} .npy files ({', '.join(map(str, tensors))}), "
            f"but got {len(arguments.inputs)}"
        )
    files = iter(arguments.inputs)
    inputs = [_load_npy(next(files)) if isinstance(one, TensorSpec) else one for one in wanted]
    harness = _harness(arguments.target, settings_from(arguments), arguments)
    result = harness.run(program, inputs, method=arguments.method)
    print(f"Ran on {_where(result)}. Nothing was compared.")
    for position, output in enumerate(torch.utils._pytree.tree_leaves(result.outputs)):
        print(f"output {position}: {output}")
        if arguments.out and isinstance(output, torch.Tensor):
            _save_npy(arguments.out / f"output_{position}.npy", output)
    return 0


def _where(result: "Result") -> str:
    return f"{result.target} ({result.launcher}, {result.runtime} runtime)"


def _load_npy(path: Path) -> Any:
    import numpy as np
    import torch

    try:
        with path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"cannot read {path} as a .npy array of numbers: {error}") from None


def _save_npy(path: Path, tensor: Any) -> None:
    import numpy as np

    from ..pte.values import as_array

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, as_array(tensor))
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def replay_bundle(arguments: argparse.Namespace) -> int:
    from ..config.target_files import shipped_targets
    from ..report.bundle import read_bundle

    bundle, settings = read_bundle(arguments.bundle), settings_from(arguments)
    print(f"Recorded on {bundle.target} ({bundle.launcher}, {bundle.runtime} runtime):")
    print(f"  {bundle.message.partition(chr(10))[0]}")
    if arguments.target is None:
        if bundle.target not in shipped_targets():
            raise ConfigError(
                f"'{bundle.target}' is not a shipped target: give its file with --target"
            )
        # Another runtime has other kernels, so its pass would say nothing about this failure.
        settings = replace(settings, runtime=settings.runtime or bundle.runtime)
    result = _harness(arguments.target or bundle.target, settings, arguments).replay(bundle)
    verdict = "nothing was compared" if bundle.expected is None else "the outputs match"
    print(f"Ran on {_where(result)}: {verdict}.")
    if bundle.stage in ("quantize", "audit"):
        print(f"The stage '{bundle.stage}' needs the model, and was not repeated: it still stands.")
        return 1
    return 0

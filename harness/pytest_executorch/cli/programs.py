"""`et-hil run` and `et-hil replay`: running a program with no model code."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..cache import Cache
from ..config.kernel_files import KernelFiles, kernel_paths
from ..config.settings import NPU_MODEL, Settings
from ..config.target_files import shipped_targets
from ..errors import ConfigError, error_for
from ..files import below
from ..frontend.oracle.torch_oracle import TorchOracle
from ..pte.edges import read_edges
from ..pte.method import Method
from ..pte.outputs import with_text
from ..pte.program import Program
from ..pte.values import Samples
from ..report.failure import exception_for
from ..report.replay import replay
from ..report.stored.bundle import Bundle, read_bundle
from ..text import printable
from ..verify.case import Calls, Case
from ..verify.plan import Plan, verify
from ..verify.verdict import DeviceRun, Verdict
from .arrays import read_inputs, write_outputs
from .common import (
    Commands,
    add_call,
    add_kernels,
    add_options,
    input_files,
    opened_station,
    settings_from,
)


def add_commands(commands: Commands) -> None:
    run = commands.add_parser("run", help="run a program, and compare nothing")
    add_call(run, "default: forward")
    run.add_argument("--out", type=Path, metavar="DIR", help="write output_N.npy here")
    add_options(run)
    run.set_defaults(run=run_program)

    replay = commands.add_parser("replay", help="repeat a failure bundle")
    add_bundle(replay)
    replay.set_defaults(run=replay_bundle)


def add_bundle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE")
    parser.add_argument("--target", metavar="NAME", help="default: where it failed")
    add_kernels(parser)
    add_options(parser)


def run_program(arguments: argparse.Namespace) -> int:
    program = Program.load(arguments.program, data=arguments.data)
    method = program.method(arguments.method or "forward")
    stored = program.stored_inputs(method)
    given = stored if stored and not arguments.inputs else read_inputs(arguments.inputs, method)
    case = case_to_run(program, method, given, arguments.kernels)
    with opened_station(arguments.target, settings_from(arguments)) as station:
        run = _finished(verdict := verify(case, Plan.to_run(station)))
    for warning in verdict.warnings:
        print(f"Warning: {printable(warning)}")
    print(f"Ran on {run.where}. Nothing was compared.")
    for number, values in enumerate(run.outputs or ()):
        outputs, is_alone = with_text(method, values), len(given) == 1
        for position, output in enumerate(outputs):
            print(f"output {position}{'' if is_alone else f' of sample {number}'}: {output}")
        if arguments.out:
            folder = arguments.out if is_alone else below(arguments.out, f"sample_{number}")
            write_outputs(folder, outputs, input_files(arguments))
    return 0


def case_to_run(program: Program, method: Method, given: Samples, kernels: KernelFiles) -> Case:
    calls = Calls.on(method, read_edges(program, method), given)
    return Case.to_run(program, calls, kernel_paths(kernels))


def bundle_and_bench(arguments: argparse.Namespace) -> tuple[Bundle, str, Settings]:
    """With the target and the settings that repeat it. It also prints what was recorded."""
    settings, kernels = settings_from(arguments), kernel_paths(arguments.kernels)
    bundle = read_bundle(arguments.bundle, TorchOracle(Cache(settings.cache_dir)), kernels)
    recorded = bundle.manifest
    print(f"Recorded on {recorded.target} ({recorded.launcher}, {recorded.runtime} runtime):")
    brief = [replace(fault, details=(), hints=()) for fault in recorded.faults[:1]]
    print(f"  {error_for(brief) if brief else recorded.message}")
    if arguments.target is None:
        if recorded.target not in shipped_targets():
            raise ConfigError(
                f"'{recorded.target}' is not a shipped target: give its file with --target"
            )
        # Another runtime has other kernels, so its pass would say nothing about this failure.
        if recorded.launcher == NPU_MODEL:
            settings = replace(settings, launcher=settings.launcher or NPU_MODEL)
        else:
            settings = replace(settings, runtime=settings.runtime or recorded.runtime)
    return bundle, arguments.target or recorded.target, settings


def replay_bundle(arguments: argparse.Namespace) -> int:
    bundle, target, settings = bundle_and_bench(arguments)
    with opened_station(target, settings) as station:
        run = _finished(replay(bundle, station))
    outcome = "the outputs match" if run.comparisons else "nothing was compared"
    if not all(comparison.passed for comparison in run.comparisons):
        outcome = "every instruction is right. The outputs drift, which takes the model to judge"
    print(f"Ran on {run.where}: {outcome}.")
    return 0


def _finished(verdict: Verdict) -> DeviceRun:
    if error := exception_for(verdict):
        raise error
    assert verdict.on_target
    return verdict.on_target

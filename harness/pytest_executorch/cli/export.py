"""`et-hil export`: checks a ready program, and writes it as sources for firmware."""

import argparse
from pathlib import Path

import numpy as np

from ..config.kernel_files import kernel_paths
from ..frontend.oracle.torch_oracle import TorchOracle
from ..program import as_checked
from ..pte.edges import input_grids
from ..pte.grid import real_values
from ..pte.method import Method, TensorSpec
from ..pte.program import Program
from ..pte.values import Sample, unpack
from ..verify.criteria import Criteria
from ..verify.plan import Plan, verify
from ..verify.ready import Reference, ready_case, stored_cases
from .arrays import read_expected, read_inputs
from .check import add_expected, report_verdict
from .common import Commands, add_call, add_options, opened_station, settings_from


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("export", help="check a program, and write it as C sources")
    add_call(parser, "default: forward")
    add_expected(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the program's name")
    parser.add_argument("--name", help="what its C names begin with; default: the folder's")
    add_options(parser)
    parser.set_defaults(run=export_program)


def export_program(arguments: argparse.Namespace) -> int:
    program = Program.load(arguments.program, data=arguments.data)
    method = program.method(arguments.method or "forward")
    with opened_station(arguments.target, settings_from(arguments)) as station:
        judging = Criteria(), kernel_paths(arguments.kernels), TorchOracle(station.cache)
        if program.stored_inputs(method) and not (arguments.inputs or arguments.expect):
            case = next(iter(stored_cases(program, method.name, *judging)))
        else:
            is_given = arguments.inputs or arguments.expect
            samples = (
                read_inputs(arguments.inputs, method) if is_given else [_made_up(program, method)]
            )
            expected = arguments.expect and Reference(
                read_expected(arguments.expect, program, method)
            )
            case = ready_case(program, method.name, samples, expected, *judging)
        verdict = verify(case, Plan.to_check(station))
        if status := report_verdict(verdict, case):
            return status
        folder = arguments.out or Path(arguments.program.stem)
        as_checked(verdict).export(folder, name=arguments.name, cache=station.cache)
    print(f"Wrote the program and its self-test to {folder}.")
    return 0


def _made_up(program: Program, method: Method) -> Sample:
    """Seeded numbers within the calibrated ranges. An integer may be an index, so it is 0."""
    chance, grids, sample = np.random.default_rng(0), input_grids(program, method), []
    for position, spec in enumerate(method.inputs):
        value: object = spec
        if isinstance(spec, TensorSpec):
            value = zeros = unpack(spec, bytes(spec.nbytes))
            if grid := grids.get(position):
                codes = chance.normal(grid.zero_point, 32, spec.shape).clip(-128, 127).round()
                value = real_values(codes, grid.scale, grid.zero_point)
            elif spec.is_float:
                value = chance.uniform(0.1, 1, spec.shape).astype(zeros.dtype)
        sample.append(value)
    return sample  # type: ignore[return-value]

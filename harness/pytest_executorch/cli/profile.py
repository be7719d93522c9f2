"""`et-hil profile`: cost, memory and weights by layer."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..device.station import Station
from ..errors import ConfigError
from ..measure.layers import layers_of
from ..measure.metrics import measure
from ..pte.containers import holds_program
from ..pte.lifetimes import lifetimes
from ..pte.method import Method, TensorSpec, Value
from ..pte.program import Program
from ..pte.values import HostValue, Sample, numpy_dtype
from ..report import summary
from ..report.failure import exception_for
from ..report.profile import Profile
from ..report.stored.folder import read_report
from ..text import printable
from ..verify.case import Case
from ..verify.plan import Plan, verify
from .arrays import fixed_value, read_inputs
from .common import Commands, add_call, add_options, opened_station, settings_from
from .programs import case_to_run

_NO_NAMES = "A .pte holds no module names. For those, profile a .pt2 or a test's report."


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser(
        "profile",
        help="show cost, memory and weights by layer",
        description="FILE may also be a model's .pt2, or a report.json or its folder.",
    )
    add_call(parser, "default: forward")
    parser.add_argument("--test", metavar="TEXT", help="of a report, the tests with this in the id")
    add_options(parser)
    parser.set_defaults(run=profile)


def profile(arguments: argparse.Namespace) -> int:
    path: Path = arguments.program
    if path.is_dir() or path.suffix.lower() == ".json":
        if arguments.inputs or arguments.data or arguments.method:
            raise ConfigError("a report is not run again: leave out inputs, --data and --method")
        print(*_of_report(path, arguments.test or ""), sep="\n\n")
        return 0
    if arguments.test:
        raise ConfigError(f"--test chooses among a report's tests, and {path} is not a report")
    with opened_station(arguments.target, settings_from(arguments)) as station:
        case, inputs = _case(arguments, station)
        verdict = verify(case, Plan.to_run(station))
    error = exception_for(verdict)
    print(f"Not run on {verdict.where}." if error else f"Ran on {verdict.where}, with {inputs}.")
    print("", Profile(layers_of(verdict), lifetimes(case.method), measure(verdict)), sep="\n")
    if error:  # What the file itself tells is most wanted when the program does not fit.
        raise error
    print("Nothing was compared." + ("" if case.program.compiled else f" {_NO_NAMES}"))
    return 0


def _of_report(place: Path, wanted: str) -> Iterator[str]:
    rows = [row for row in summary.rows(read_report(place)) if wanted in row.name]
    if not any(row.check.layers for row in rows):
        which = f" with '{wanted}' in its id" if wanted else ""
        raise ConfigError(f"{place} has no test{which} that recorded layers")
    for row in rows:
        if row.check.layers:
            yield printable(f"{row.name}, on {row.entry.bench}: {row.check.outcome}")
            yield str(Profile(row.check.layers, row.check.memory_plan, row.check.metrics))


def _case(arguments: argparse.Namespace, station: Station) -> tuple[Case, str]:
    """And in words, the inputs that it has."""
    if holds_program(arguments.program):
        program = Program.load(arguments.program, data=arguments.data)
        method = program.method(arguments.method or "forward")
        stored = program.stored_inputs(method)
    else:
        if arguments.data or arguments.method:
            raise ConfigError("--data and --method are for a ready program, and not for a .pt2")
        program, example = _compiled(arguments.program, station)
        method, stored = program.method(), [example]
    if arguments.inputs:
        sample, inputs = read_inputs(arguments.inputs, method)[0], "the given inputs"
    elif stored:
        sample, inputs = stored[0], "the file's own inputs"
    else:
        sample, inputs = _made_up(method), "made-up inputs"
    return case_to_run(program, method, [sample], arguments.kernels), inputs


def _compiled(path: Path, station: Station) -> tuple[Program, Sample]:
    try:
        from ..frontend.compiler.saved_models import compile_saved
    except ImportError as error:
        raise ConfigError(f"compiling {path} needs torch and executorch: {error}") from None
    return compile_saved(path, station)


def _made_up(method: Method) -> Sample:
    """Other integers than codes may be indices, and 0 is the one that is always in range."""
    random = np.random.RandomState(0)

    def value(spec: Value) -> HostValue:
        if not isinstance(spec, TensorSpec):
            return fixed_value(spec)
        codes = random.randint(-128, 128, spec.shape) * (spec.dtype == "int8")
        drawn = random.standard_normal(spec.shape) if spec.is_float else codes
        return np.asarray(drawn).astype(numpy_dtype(spec.dtype))

    return [value(spec) for spec in method.inputs]

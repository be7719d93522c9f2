"""`et-hil check`: takes a ready program to a verdict, with or without torch."""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..config.kernel_files import kernel_paths
from ..config.settings import NPU_MODEL
from ..device.station import Station
from ..errors import ConfigError, HarnessError
from ..files import require_replaceable
from ..frontend.oracle.torch_oracle import TorchOracle
from ..measure.kernels import kernel_owners
from ..measure.metrics import measure
from ..pte.program import Program
from ..report import chip
from ..report.failure import describe_drift, exception_for
from ..report.stored.bundle import BUNDLE_MARK, write_bundle
from ..text import counted, first, printable
from ..verify.case import Case
from ..verify.compare import Tolerance
from ..verify.criteria import DEFAULT_SQNR_DB, Criteria
from ..verify.plan import Plan, verify
from ..verify.ready import Reference, ready_case, stored_cases
from ..verify.verdict import Verdict
from .arrays import read_expected, read_inputs
from .common import (
    Commands,
    add_call,
    add_options,
    input_files,
    opened_station,
    report_error,
    settings_from,
)

_SHOWN_FLOAT_OPS = 5


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("check", help="run a program, and judge its outputs")
    add_call(parser, "default: forward, or every method that a .bpte tests")
    add_expected(parser)
    option = parser.add_argument
    option("--qtol", type=float, metavar="STEPS", help="how far a quantized output may be off")
    option("--atol", type=float, metavar="X", help="how far a float output may be off")
    option("--rtol", type=float, metavar="X", help="the same, as a share of the expected value")
    option(
        "--min-sqnr-db",
        type=decibels,
        default=DEFAULT_SQNR_DB,
        metavar="DB",
        help="for a float model's outputs; or none (default: %(default)s)",
    )
    option(
        "--float-ops",
        type=_float_ops,
        default="report",
        metavar="RULE",
        help="report (default), forbid, or the allowed names with commas between them",
    )
    option("--bundle", type=Path, metavar="FILE.zip", help="leave the first failure's bundle here")
    add_options(parser)
    parser.set_defaults(run=check_program)


def add_expected(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--expect", type=Path, nargs="+", action="extend", metavar="OUTPUT", help=".npy or .npz")


def decibels(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _float_ops(text: str) -> str | list[str]:
    return text.lower() if text.lower() in ("report", "forbid") else text.replace(",", " ").split()


def check_program(arguments: argparse.Namespace) -> int:
    """A failure outranks an error, and neither keeps the other methods from being checked."""
    if arguments.bundle:
        require_replaceable(arguments.bundle, BUNDLE_MARK, input_files(arguments))
    tolerance = Tolerance(arguments.qtol, arguments.atol, arguments.rtol)
    criteria = Criteria(tolerance, arguments.min_sqnr_db, float_ops=arguments.float_ops)
    program = Program.load(arguments.program, data=arguments.data)
    is_stored = bool(program.tests) and not arguments.inputs and not arguments.expect
    names = [arguments.method or "forward"]
    if is_stored and not arguments.method:
        names = list(dict.fromkeys(test.method for test in program.tests))

    statuses, failures = [], []
    with opened_station(arguments.target, settings_from(arguments)) as station:
        for name in names:
            try:
                for case in _cases(program, name, is_stored, arguments, criteria, station):
                    verdict = verify(case, Plan.to_check(station))
                    statuses.append(report_verdict(verdict, case))
                    failures += [] if verdict.passed else [verdict]
            except HarnessError as error:
                statuses.append(report_error(error))
    if len(statuses) > 1:
        print(f"{statuses.count(0)} of {len(statuses)} checks passed.")
    if failures and arguments.bundle and write_bundle(failures[0], arguments.bundle):
        print(f"To repeat the failure, give {arguments.bundle} to `et-hil replay`.")
    return min(filter(None, statuses), default=0)


def _cases(
    program: Program,
    name: str,
    is_stored: bool,
    arguments: argparse.Namespace,
    criteria: Criteria,
    station: Station,
) -> Iterable[Case]:
    method = program.method(name)
    judging = criteria, kernel_paths(arguments.kernels), TorchOracle(station.cache)
    if is_stored:
        return stored_cases(program, name, *judging)
    samples = read_inputs(arguments.inputs, method)
    expected = read_expected(arguments.expect, program, method) if arguments.expect else None
    reference = None if expected is None else Reference(expected)
    return [ready_case(program, name, samples, reference, *judging)]


def report_verdict(verdict: Verdict, case: Case) -> int:
    print(f"method {printable(case.method.name)}: {counted(len(case.samples), 'sample')}")
    for label, text in _facts(verdict, case):
        print(f"  {label:<9} {printable(text)}")
    if error := exception_for(verdict):
        return report_error(error)
    if not verdict.comparisons and verdict.sqnr_db is None:
        return report_error(ConfigError("nothing was compared, so there is no verdict"))
    print("PASSED")
    return 0


def _facts(verdict: Verdict, case: Case) -> Iterator[tuple[str, str]]:
    for run in (run for run in verdict.runs if run.execution):
        board = f", on the board {run.job.board}" if run.job and run.job.board else ""
        yield "ran on", f"{run.where}{board}"
        if run.where.launcher == NPU_MODEL:
            yield "", f"That is {run.where.launcher_description}."
    metrics = measure(verdict)
    if verdict.comparisons:
        is_own = case.references.source == "own"
        yield "against", f"the {case.references.name}" if is_own else "the expected outputs"
    if metrics.error_steps is not None:
        steps = metrics.error_steps
        yield "error", f"at most {steps:.4g} {'step' if steps == 1 else 'steps'}"
    if metrics.error_abs is not None:
        yield "error", f"at most {metrics.error_abs:.4g}"
    if verdict.sqnr_db is not None:
        limit = "no limit" if case.min_sqnr_db is None else f"at least {case.min_sqnr_db:g} needed"
        yield "SQNR", f"{verdict.sqnr_db:.1f} dB against the expected outputs ({limit})"
        if case.references.expected is None:
            yield "", "They are taken for a float model's, and only the SQNR is judged."
    if verdict.drift:
        yield "drift", describe_drift(verdict.drift)
    if kernels := _whose_kernels(verdict, case):
        yield "kernels", kernels
    if metrics.on_chip_instructions is not None:
        yield "on chip", chip.brief(metrics) + " (~ is estimated)" * bool(metrics.on_chip_estimated)
    if metrics.on_chip_unmodelled:
        yield "", chip.unmodelled(metrics.on_chip_unmodelled)
    if metrics.cost is not None:
        yield "cost", f"{metrics.cost:,} {metrics.cost_unit}"
    yield from (
        ("float op", one) for one in first([*map(str, verdict.float_ops)], _SHOWN_FLOAT_OPS)
    )
    yield from (("warning", message) for message in verdict.warnings)


def _whose_kernels(verdict: Verdict, case: Case) -> str | None:
    calls = Counter[str]()
    for name, owner in kernel_owners(verdict).items():
        calls[owner] += case.method.operator_counts[name]
    if not calls:
        return None
    rest = f", yours ran {calls['custom']:,}" if calls["custom"] else ""
    if others := calls["bundled"] + calls["model"]:
        rest += f", and only this harness's ran the other {others:,}"
    return f"ExecuTorch's own ran {calls['executorch']:,} of {counted(calls.total(), 'call')}{rest}"

"""`et-hil inspect`."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..config.target import Target, kernel_family
from ..config.target_files import load_target, shipped_targets
from ..errors import ConfigError
from ..pte.edges import read_edges
from ..pte.ethos_u import vela_options
from ..pte.explain import which_method
from ..pte.grid import Grid
from ..pte.method import Method, Value
from ..pte.program import Program
from ..releases import describe_release, release_in_use
from ..rules.compatibility import require_compatible
from ..rules.kernels.call import Chip
from ..rules.kernels.rule import Rule
from ..rules.kernels.table import Finding, find_breaches
from ..rules.kernels.wording import place
from ..text import counted, first, printable, shorten
from .chips import describe_chips
from .common import Commands, add_options, add_program, settings_from

_SHOWN_NAMES = 5


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("inspect", help="show a program's operators, memory and targets")
    add_program(parser)
    parser.add_argument("--target", action="append", metavar="NAME", help="default: all")
    add_options(parser)
    parser.set_defaults(run=inspect_program)


def inspect_program(arguments: argparse.Namespace) -> int:
    program = Program.load(arguments.program, data=arguments.data)
    print(f"{arguments.program}: a program of {len(program.pte):,} bytes")
    print(*map(printable, _describe(program)), "", sep="\n")
    targets = [*map(load_target, arguments.target or shipped_targets())]
    targets = [one for one in targets if arguments.target or not one.native]
    print(*map(printable, describe_chips(program, targets)), sep="\n")
    if settings_from(arguments).rules:
        print("", *map(printable, _broken_rules(program, targets)), sep="\n")
    return 0


def _broken_rules(program: Program, targets: Sequence[Target]) -> Iterator[str]:
    """Each once, for the cores of these targets that the program may be meant for."""
    found: dict[Rule, dict[str, list[Finding]]] = {}
    methods, cores = program.methods.values(), set[str]()
    for target in targets:
        with suppress(ConfigError):
            for method in methods:
                require_compatible(program, method, target)
            cores |= set() if target.native else {kernel_family(target.cpu)}
    for core in sorted(cores):
        for method in methods:
            for finding in find_breaches(method, Chip(core, release_in_use())):
                found.setdefault(finding.rule, {}).setdefault(core, []).append(finding)
    if cores:
        outcome = f"breaks {counted(len(found), 'rule')}" if found else "breaks no rule"
        yield f"It {outcome} about the kernels of {describe_release()}. Some rules need a run."
    for rule, by_core in found.items():
        example, *others = next(iter(by_core.values()))
        more = f" (and {len(others):,} more)" if others else ""
        yield f"  {rule.name}: on {' and '.join(by_core)} cores, the kernel {rule.effect}"
        yield f"    at {place(program, example)}{which_method(program, example.call.method)}{more}"
        yield f"    {example.evidence}"
        yield f"    Way out: {example.way_out}"


def _is_constant(method: Method) -> bool:
    return not method.instructions and not method.inputs


def _describe(program: Program) -> Iterator[str]:
    if external := program.external:
        size = sum(spec.nbytes for spec in external.values())
        where = ", ".join(file.name for file in program.data) or "a .ptd that was not given"
        yield f"{counted(len(external), 'tensor')} of {size:,} bytes in all, in {where}:"
        yield from first([f"  {key}  {spec}" for key, spec in external.items()], _SHOWN_NAMES)
    for method in program.methods.values():
        if not _is_constant(method):
            yield from ("", *_describe_method(program, method))
    if constants := [
        f"{method.name} = {shorten(', '.join(map(str, method.outputs)), 60)}"
        for method in program.methods.values()
        if _is_constant(method)
    ]:
        yield from ("", f"{counted(len(constants), 'constant method')}:")
        yield from (f"  {line}" for line in first(constants, _SHOWN_NAMES))


def _describe_method(program: Program, method: Method) -> Iterator[str]:
    edges = read_edges(program, method)
    unreturned = len(method.outputs) - len(program.outputs(method))
    grids = {position + unreturned: grid for position, grid in edges.outputs.items()}
    yield f"method {method.name}: {counted(len(method.instructions), 'instruction')}"
    yield f"  inputs   {_values(method.inputs, edges.inputs)}"
    yield f"  outputs  {_values(method.outputs, grids)}"
    scratch = f", {method.scratch_bytes:,} of NPU scratch" if method.delegates else ""
    yield f"  memory   {method.planned_bytes:,} bytes planned{scratch}"
    yield from (f"  NPU      {options}" for options in vela_options(method))
    if tests := [test for test in program.tests if test.method == method.name]:
        judged = sum(test.expected is not None for test in tests)
        yield f"  tests    {counted(len(tests), 'test set')}, {judged:,} with expected outputs"
    for name, count in method.operator_counts.items():
        yield f"  {count:>6} x {name}"


def _values(values: Sequence[Value], grids: Mapping[int, Grid]) -> str:
    scales = {
        at: f" (scale {one.scale:.6g}, zero point {one.zero_point})" for at, one in grids.items()
    }
    return ", ".join(f"{value}{scales.get(at, '')}" for at, value in enumerate(values))

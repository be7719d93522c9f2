"""The table of `et-hil inspect`: a program on each chip, from the file alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..config.target import Target
from ..errors import BuildError, ConfigError
from ..firmware.executorch.wheel import installed_wheel
from ..on_chip.figures import on_chip
from ..on_chip.fit import overflow
from ..protocol.load import Load
from ..pte.ethos_u import BACKEND
from ..pte.program import Program
from ..pte.releases import changed_operators
from ..releases import describe_release
from ..report.chip import HEADINGS, marked, unmodelled
from ..rules.compatibility import Incompatible, require_compatible, target_for
from ..tables import table_lines


def describe_chips(program: Program, targets: Sequence[Target]) -> Iterator[str]:
    methods = [one for one in program.methods.values() if one.instructions]
    load = Load(program, tuple(methods or program.methods.values()))
    rows, reasons, unknown = [["Target", "Fit", *HEADINGS]], dict[str, int](), set[str]()
    everywhere = _obstacle_everywhere(program)
    for target in targets:
        fits, figures = "fits", ["-"] * len(HEADINGS)
        if not target.native:
            chip = on_chip(load, target)
            values = chip.flash_bytes, chip.ram_bytes, chip.instructions, chip.milliseconds
            figures, unknown = [marked(one, True) for one in values], {*unknown, *chip.unmodelled}
            if target.firmware:
                fits = "your firmware decides"
            elif full := overflow(chip, _with_its_npu(program, target)):
                fits = f"no: {full.needed - full.size:,} bytes too many in '{full.region}'"
        if reason := everywhere or _obstacle(load, target):
            fits = f"no ({reasons.setdefault(reason, len(reasons) + 1)})"
        rows.append([target.name, fits, *figures])
    yield from table_lines(rows, has_figures=True, word_columns=2)
    yield from (f"({number}) {reason}" for reason, number in reasons.items())
    yield f"~ marks an estimate for the runtime and kernels of {describe_release()}."
    if unknown:
        yield unmodelled(sorted(unknown))


def _obstacle_everywhere(program: Program) -> str | None:
    if change := next(filter(None, map(changed_operators, program.methods.values())), None):
        return change
    if others := [name for name in program.backends if name != BACKEND]:
        return f"no Cortex-M runs a delegate of {', '.join(others)}"
    try:
        with suppress(ConfigError):  # With no package installed, there is no list of its kernels.
            installed_wheel().kernel_sets(program.kernels)
    except BuildError as error:
        return error.fault.summary
    return None


def _obstacle(load: Load, target: Target) -> str | None:
    """In words that name no target, so that it is said once."""
    if load.backends and target.npu is None:
        return "it has no NPU"
    try:
        if target.native:
            installed_wheel()
        for method in load.methods:
            require_compatible(load.program, method, target)
    except Incompatible as error:
        return f"the program was compiled for {error.made_for}: compile it for this target"
    except ConfigError as error:
        return str(error)
    return None


def _with_its_npu(program: Program, target: Target) -> Target:
    with suppress(ConfigError):
        return target_for(program, target)
    return target

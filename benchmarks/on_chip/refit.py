"""Measures random calls on ExecuTorch's libraries, and writes the tables that fit them."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from scipy.optimize import nnls

from pytest_executorch import FirmwareError, Program
from pytest_executorch.on_chip.estimate import parts_of, work_of
from pytest_executorch.on_chip.portable_work import any_work
from pytest_executorch.on_chip.tables import ANY, FOLDER
from pytest_executorch.releases import release_in_use
from pytest_executorch.rules.kernels.call import Chip, KernelCall
from pytest_executorch.rules.kernels.table import find_breaches
from pytest_executorch.tables import table_lines
from tests.firmware.kernels.pte import Writer
from tests.rules.calls import TARGETS, OneCall, floats

from ..planted.pool import workers
from .calls import DRAWS, calls_of
from .running import kept, parser_for, real

IN_A_PROGRAM = 30
RUNTIME = "executorch_prim::et_view.default"  # It needs no kernel, so its image is the runtime's.


@dataclass
class Measurement:
    runs: list[tuple[bytes, list[int], int]] = field(default_factory=list)  # Costs, allocations.
    symbols: Counter = field(default_factory=Counter)  # In flash, by name and size.
    code: int = 0
    static: int = 0
    stack: int = 0


def program_of(calls):
    writer = Writer()
    for call in calls:
        call.write(writer)
    del writer.plan.outputs[1:]
    return Program.load(writer.serialize())


def measure(core, operator, sdks):
    found, chip = Measurement(), Chip(core, release_in_use())
    views = [OneCall(RUNTIME, [floats(2, size), [-1]]) for size in range(1, 9)]
    calls = views if operator == RUNTIME else calls_of(operator, core)
    for start in range(0, len(calls), IN_A_PROGRAM):
        batch = calls[start : start + IN_A_PROGRAM]
        program = program_of(batch)
        if broken := {one.call.index for one in find_breaches(program.method(), chip)}:
            batch = [call for index, call in enumerate(batch) if index not in broken]
            program = program_of(batch)
        while True:
            try:
                result = real(core, sdks).run(program)
                break
            except FirmwareError as error:  # An overrun that the rules hold to be harmless.
                print(core, error.fault.summary, file=sys.stderr)
                del batch[error.fault.site.instruction]
                program = program_of(batch)
        memory = result.metrics
        allocations = memory.peak_bytes - memory.planned_bytes
        found.runs.append((program.pte, [one.cost for one in result.layers], allocations))
        found.stack = max(found.stack, memory.stack_bytes)
    layout = real(core, sdks).target.layout
    found.code, found.static = memory.flash_bytes, result.runner.static_bytes(layout)
    command = ["arm-none-eabi-nm", "-S", result.runner.elf]
    listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) == 4]
    by_address = {row[0]: row for row in rows if row[2] in "tTwWrRV"}  # Aliases count once.
    found.symbols = Counter((row[3], int(row[1], 16)) for row in by_address.values())
    return found


def fitted(samples):
    """Weights, none of them negative, for the least relative error. Also each sample's error."""
    names = sorted({name for counts, _ in samples for name in counts})
    rows = np.array([[counts.get(name, 0) / cost for name in names] for counts, cost in samples])
    norms = np.linalg.norm(rows, axis=0) + 1e-30
    weights = nnls(rows / norms, np.ones(len(rows)), maxiter=100 * len(names))[0] / norms
    kept = {
        name: float(f"{one:.4g}") for name, one in zip(names, weights, strict=True) if one > 1e-4
    }
    return kept, abs(rows @ weights - 1)


def shared_code(measured):
    """Each symbol counts for the operators whose images have it, and strings for each alone."""
    base, users, flash = measured[RUNTIME], defaultdict(list), Counter()
    flash[""] = base.code
    for operator, one in measured.items():
        own = one.symbols - base.symbols
        flash[operator] += one.code - base.code - sum(size * own[name, size] for name, size in own)
        for symbol in own:
            users[symbol].append(operator)
    for (_, size), operators in users.items():
        flash[" ".join(operators)] += size
    return {names: size for names, size in flash.items() if size}


def table_of(core, measured):
    samples, chip, loads, each_element = defaultdict(list), Chip(core, release_in_use()), [], []
    for pte, costs, allocations in (run for one in measured.values() for run in one.runs):
        method = Program.load(pte).method()
        loads.append((parts_of(method), allocations))
        for index, cost in enumerate(costs):
            work = work_of(call := KernelCall(method, index, chip))
            samples[work.path].append((work.counts, cost))
            if call.operator.startswith("aten::"):
                each_element.append((cost, any_work(call)["elements"]))
    fits = {path: fitted(found) for path, found in sorted(samples.items())}
    rows = [[f"{core}: path", "Calls", "Median error", "Worst"]]
    for path, (_, errors) in fits.items():
        rows.append([path, str(len(errors)), f"{np.median(errors):.1%}", f"{errors.max():.1%}"])
    print(*table_lines(rows, has_figures=True), "", sep="\n")
    average = {
        "": round(median(cost for cost, count in each_element if count <= 16)),
        "elements": round(median(cost / count for cost, count in each_element if count > 256), 1),
    }
    return {
        "instructions": {path: weights for path, (weights, _) in fits.items()} | {ANY: average},
        "allocations": fitted(loads)[0],
        "flash": shared_code(measured),
        "static_ram": round(median(one.static for one in measured.values())),
        "stack": {"" if name == RUNTIME else name: one.stack for name, one in measured.items()},
    }


def as_text(table):
    """With one line for each path or operator, so that a review shows what moved."""

    def block(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = (f"  {json.dumps(key)}: {json.dumps(one)}" for key, one in value.items())
        return "{\n" + ",\n".join(lines) + "\n }"

    return "{\n" + ",\n".join(f' "{key}": {block(one)}' for key, one in table.items()) + "\n}\n"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--release", default="1.5", help="the folder of the tables to write")
    arguments = parser.parse_args()
    (folder := FOLDER / arguments.release).mkdir(parents=True, exist_ok=True)
    with workers() as (pool, _):
        for core in arguments.core or TARGETS:
            jobs = {
                name: pool.submit(
                    kept, arguments.keep, f"{core} {name}", measure, core, name, arguments.sdk
                )
                for name in (RUNTIME, *DRAWS)
            }
            table = table_of(core, {name: job.result() for name, job in jobs.items()})
            (folder / f"{core.lower()}.json").write_text(as_text(table))


if __name__ == "__main__":
    from benchmarks.on_chip import refit  # So that its measurements can be read back by name.

    refit.main()

"""Checks generated networks that break no rule on each way in, and counts those that fail."""

import argparse
import math
import sys
import traceback
from collections import Counter
from functools import cache
from itertools import count, islice
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from pytest_executorch import FirmwareError, Harness
from pytest_executorch.frontend.generation.network import generate
from pytest_executorch.frontend.graph.tensors import to_sample
from pytest_executorch.pte.values import Samples
from pytest_executorch.tables import table_lines
from pytest_executorch.verify.case import Case
from pytest_executorch.verify.compare import column, sqnr_db
from pytest_executorch.verify.verdict import Verdict

from .planted.pool import workers
from .planted.ways import MODEL, WAYS, Brought, is_refuted

PASSED, FAILED, DAMAGED, REFUSED = "Passed", "Failed", "Damaged by quantization", "Refused"
WRONG, NOT_RUN = "Really wrong", "Not run"
TWICE_DB = 6  # A program is really wrong if it errs by twice as much as quantization does.


@cache
def harness_on(folder: Path, launcher: str = "qemu") -> Harness:
    return Harness(
        "corstone-300", launcher=launcher, cache_dir=folder, cross_check=False, advice=False
    )


def outcome_of(verdict: Verdict, folder: Path) -> str:
    if not is_refuted(verdict):
        return NOT_RUN if isinstance(verdict.lowered, str) and not verdict.runs else PASSED
    fault = verdict.fault
    if fault is None:
        return FAILED
    if fault.rule or fault.stage in ("compile", "audit", "build"):
        return REFUSED
    return (
        DAMAGED
        if fault.kind in ("low_sqnr", "changed_answers")
        else WRONG
        if is_wrong(verdict, folder)
        else FAILED
    )


def is_wrong(verdict: Verdict, folder: Path) -> bool:
    """ExecuTorch's passes have faults of their own. This tells them by a measure of its own."""
    case, run = verdict.case, verdict.on_target
    if not case.is_of_model or verdict.fault.stage == "quantize":
        return False
    outputs = run.outputs if run else outputs_of_the_program(case, folder)
    if outputs is None:
        return True
    expected = column(case.references.expected, 0)
    if (ratio := sqnr_db(expected, column(outputs, 0))) is None:
        return False
    return ratio < (verdict.sqnr_db or math.inf) - TWICE_DB


def outputs_of_the_program(case: Case, folder: Path) -> Samples | None:
    """Not those of the lowered graph in Python, which is the very thing that failed the check."""
    harness = harness_on(folder, "npu-model" if case.method.delegates else "qemu")
    try:
        runs = [harness.run(case.program.pte, tuple(sample)) for sample in case.samples]
    except FirmwareError:
        return None
    return [case.real(to_sample(tree_leaves(run.outputs))) for run in runs]


def check(seed: int, number: int, ways: list[str], folder: Path) -> dict[str, str]:
    """Nothing, if ExecuTorch refuses the model, or really gets it wrong."""
    network = generate(seed, number)
    module, inputs = network.make()
    torch.manual_seed(number)
    # Every other one is checked on data that it was not calibrated on, which clips here and there.
    others = [(torch.randn_like(inputs[0]),) for _ in range(10 * (number % 2))]
    brought = Brought(module, inputs, [inputs, *others[3:]], others[:3], network.explicit_layout)
    outcomes = {}
    for way in dict.fromkeys([MODEL, *ways]):
        try:
            verdict = brought.check(harness_on(folder), way)
            outcomes[way] = outcome_of(verdict, folder)
        except Exception:  # One crash would otherwise lose the whole run.
            print(f"{network.name}, as {way}: {traceback.format_exc()}", file=sys.stderr)
            outcomes[way] = FAILED
            continue
        if outcomes[way] == FAILED or (outcomes[way] in (WRONG, NOT_RUN) and way != MODEL):
            print(
                f"{network.name}, as {way}. {outcomes[way]}: {verdict.error}",
                file=sys.stderr,
                flush=True,
            )
        is_hidden = way == MODEL and outcomes[way] == DAMAGED  # The later stages did not run.
        later = brought.check(harness_on(folder), way, min_sqnr_db=None) if is_hidden else verdict
        if way == MODEL and outcome_of(later, folder) in (REFUSED, WRONG):
            return {}
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=4001)
    parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
    arguments = parser.parse_args()
    ways, numbers = arguments.way or [*WAYS], count()
    counts = {way: Counter[str]() for way in (MODEL, *ways)}
    with workers() as (pool, folder):
        while missing := arguments.count - counts[MODEL].total():
            jobs = [
                pool.submit(check, arguments.seed, number, ways, folder)
                for number in islice(numbers, missing)
            ]
            for job in jobs:
                for way, outcome in job.result().items():
                    counts[way][outcome] += 1
            print(f"{counts[MODEL].total()} networks", file=sys.stderr, flush=True)
    columns = (PASSED, DAMAGED, REFUSED, NOT_RUN, WRONG, FAILED)
    rows = [[way, *(str(one[name]) for name in columns)] for way, one in counts.items()]
    print("\n".join(table_lines([["Way in", *columns], *rows])))
    sys.exit(any(one[FAILED] for one in counts.values()))


if __name__ == "__main__":
    main()

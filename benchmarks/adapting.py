"""Checks generated networks as written and with `adapt=True`, on ExecuTorch's own libraries."""

import argparse
import sys
from collections import Counter
from functools import cache
from itertools import count, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from pytest_executorch import CheckFailed, Harness, HarnessError
from pytest_executorch.frontend.generation.network import generate
from pytest_executorch.tables import table_lines

from .planted.pool import workers

SLOWER = 1.05


class Outcome(NamedTuple):
    instructions: int | None  # None unless it passed, with nothing in float.
    failure: str = ""


@cache
def harness_on(target: str, sdk: Path, folder: Path) -> Harness:
    return Harness(
        target, launcher="qemu", runtime="executorch", sdks=sdk, cache_dir=folder, advice=False
    )


def check(seed: int, number: int, target: str, sdk: Path, folder: Path) -> list[Outcome]:
    network, outcomes = generate(seed, number), []
    for options in ({"explicit_layout": network.explicit_layout}, {"adapt": True}):
        try:
            result = harness_on(target, sdk, folder).check(
                *network.make(), float_ops="forbid", **options
            )
            outcomes.append(Outcome(result.on_chip.instructions))
        except (CheckFailed, HarnessError) as error:
            outcomes.append(Outcome(None, f"{error.fault.stage}: {error.fault.kind}"))
            if "adapt" in options:
                print(f"{network.name}: {error}", file=sys.stderr, flush=True)
    return outcomes


def chosen(seed: int, wanted: int) -> list[int]:
    """Half of them have contiguous inputs."""
    halves = (
        islice(
            (n for n in count() if ("channels_last" in generate(seed, n).source) == is_last), size
        )
        for is_last, size in ((True, wanted // 2), (False, wanted - wanted // 2))
    )
    return sorted(number for half in halves for number in half)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sdk", type=Path)
    parser.add_argument("--target", default="corstone-300")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=4001)
    arguments = parser.parse_args()
    numbers = chosen(arguments.seed, arguments.count)
    with workers() as (pool, folder):
        bench = arguments.target, arguments.sdk, folder
        jobs = [pool.submit(check, arguments.seed, number, *bench) for number in numbers]
        written, adapted = zip(*(job.result() for job in jobs), strict=True)
    counts = [
        Counter(one.failure or "passed, all int8" for one in side) for side in (written, adapted)
    ]
    rows = [
        [name, *(str(side[name]) for side in counts)] for name in sorted({*counts[0], *counts[1]})
    ]
    print("\n".join(table_lines([["Outcome", "As written", "With adapt=True"], *rows])))
    ratios = {
        number: new.instructions / old.instructions
        for number, old, new in zip(numbers, written, adapted, strict=True)
        if old.instructions and new.instructions
    }
    low, middle, high = (f"{pick(ratios.values()):.3f}" for pick in (min, median, max))
    print(
        f"{len(ratios)} pass both ways. Adapted, they take {low} to {high} times the instructions,"
    )
    print(f"with a median of {middle}.")
    if slower := {number: round(ratio, 2) for number, ratio in ratios.items() if ratio > SLOWER}:
        sys.exit(f"These got slower: {slower}")


if __name__ == "__main__":
    main()

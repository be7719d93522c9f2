"""Damaged programs are refused or run, but never reach outside their buffers."""

import random
import subprocess

import pytest

from .cases import RECIPES, Case
from .effort import EFFORT
from .sandbox import ENVIRONMENT
from .test_executor import adder, row_stacker

RUNS = 100_000


def seeds():
    for operator in sorted(RECIPES):
        for variant in range(min(EFFORT, 8)):
            yield Case.draw(operator, random.Random(f"{operator} {variant}")).program()
    yield adder(dynamic=True).serialize()
    yield adder(planned=False).serialize(segments=False)
    yield row_stacker().serialize()


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
def test_mutated_programs_stay_inside_their_buffers(sanitized, tmp_path):
    paths = []
    for number, pte in enumerate(seeds()):
        paths.append(tmp_path / f"{number}.pte")
        paths[-1].write_bytes(pte)
    crash = tmp_path / "crash.pte"
    command = [sanitized / "fuzz", str(EFFORT), str(RUNS * EFFORT), crash, *paths]
    fuzzer = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert fuzzer.returncode == 0, f"{fuzzer.stderr}\nThe program is {crash}"

    print(fuzzer.stdout)
    words = fuzzer.stdout.split()
    counts = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    # Mutants that all die in the reader, or that all run, would show little.
    assert counts["runs"] - counts["loaded"] > counts["runs"] / 20
    assert counts["loaded"] - counts["finished"] > counts["runs"] / 20
    assert counts["finished"] > counts["runs"] / 20

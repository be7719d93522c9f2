"""Runs over damaged cables while ports vanish, boards are reset and killed, and workers are killed.

HIL_SOAK_RUNS=200 gives the long version, HIL_SOAK_SEED another sequence of faults, and
HIL_SOAK_TARGET another target: a name, or a file that a virtual board can be made of.
"""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from pytest_executorch.device.boards.records import set_aside
from tests.fakes.noisy_cable import NoisyCable

from .rig import NUCLEO, PATIENCE, forked, free_boards, run_square, wait_until, write_inventory

RUNS = int(os.environ.get("HIL_SOAK_RUNS", "6"))
SEED = int(os.environ.get("HIL_SOAK_SEED", "0"))
TARGET = os.environ.get("HIL_SOAK_TARGET", NUCLEO)
MISHAPS = [
    *("none", "reset in mid-reply", "vanished port"),
    *("killed board", "killed worker", "reset that takes the port away"),
]
LONGEST_ABSENCE = 1.5
PORT_WAIT = 3


@pytest.fixture
def boards_and_cables(start_boards, tmp_path):
    rack = start_boards(TARGET, count=2)
    with ExitStack() as stack:
        cables = [
            stack.enter_context(NoisyCable(board, tmp_path / f"cable-{index}", f"{SEED} {index}"))
            for index, board in enumerate(rack.boards)
        ]
        wait_until(lambda: all(cable.port.exists() for cable in cables), "the cables are in")
        yield rack, cables


def test_soak(square, boards_and_cables, harness_on, tmp_path):
    (rack, cables), draw, happened = boards_and_cables, random.Random(SEED), Counter()
    boards = [
        {**board, "port": str(cable.port), "port_wait": PORT_WAIT}
        for board, cable in zip(rack.boards, cables, strict=True)
    ]
    inventory = write_inventory(tmp_path / "soak.yaml", boards)
    harness = harness_on(inventory, TARGET)

    def arm(mishap, action):
        def strike(index):
            for cable in cables:
                cable.disarm()
            happened[mishap] += 1
            action(index)

        # Within the output's 2400 bytes or the acknowledgements before them.
        after_bytes = draw.randrange(30, 2000)
        for index, cable in enumerate(cables):
            cable.cut_reply(after_bytes, lambda index=index: strike(index))

    def kill_a_worker(seed):
        with forked(lambda: run_square(harness, square, seed)) as worker:
            arm("killed worker", lambda _: os.kill(worker.pid, signal.SIGKILL))
            worker.join(PATIENCE)
            assert worker.exitcode == -signal.SIGKILL

    def unplug(index):
        cables[index].unplug(draw.uniform(0.1, LONGEST_ABSENCE))

    def reset(index):
        cables[index].reset_board()

    actions = {
        "reset in mid-reply": reset,
        "vanished port": unplug,
        "killed board": rack.kill,
        "reset that takes the port away": lambda index: (reset(index), unplug(index)),
    }
    slowest = 0
    for run in range(RUNS):
        mishap = MISHAPS[run % len(MISHAPS)]
        if mishap in actions:
            arm(mishap, actions[mishap])
        elif mishap == "killed worker":
            kill_a_worker(RUNS + run)
        started = time.monotonic()
        # Compares exactly, and each run's numbers differ from those of every other.
        result = run_square(harness, square, seed=run)
        slowest = max(slowest, time.monotonic() - started)
        happened[f"runs on {result.board}"] += 1
        happened["flashes"] += result.flashed
        assert free_boards(inventory) == ["virtual-1", "virtual-2"]
        assert set_aside(inventory, 0) == {}

    damage = sum((cable.damage for cable in cables), Counter())
    print(f"{RUNS} correct runs, slowest {slowest:.1f} s: {dict(happened)}, {dict(damage)}")
    planned = Counter(MISHAPS[run % len(MISHAPS)] for run in range(RUNS))
    assert all(happened[name] == count for name, count in planned.items() if name != "none")
    assert damage.total() > 0

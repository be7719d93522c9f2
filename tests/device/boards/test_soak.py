"""Runs over damaged cables while boards are reset and killed, and workers are killed.

HIL_SOAK_RUNS=200 gives the long version, and HIL_SOAK_SEED another sequence of faults.
"""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

from tests.fakes.noisy_cable import NoisyCable

from .rig import PATIENCE, forked, free_boards, run_square, wait_until, write_inventory

RUNS = int(os.environ.get("HIL_SOAK_RUNS", "5"))
SEED = int(os.environ.get("HIL_SOAK_SEED", "0"))
MISHAPS = ["none", "reset in mid-reply", "none", "killed board", "killed worker"]


def test_soak(square, start_boards, harness_on, tmp_path):
    rack, draw, happened = start_boards(count=2), random.Random(SEED), Counter()
    with ExitStack() as stack:
        cables = [
            stack.enter_context(NoisyCable(board, tmp_path / f"cable-{index}", draw.random()))
            for index, board in enumerate(rack.boards)
        ]
        boards = [{**b, "port": str(c.port)} for b, c in zip(rack.boards, cables, strict=True)]
        inventory = write_inventory(tmp_path / "soak.yaml", boards)
        harness = harness_on(inventory)
        wait_until(lambda: all(cable.port.exists() for cable in cables), "the cables are in")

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

        slowest = 0
        for run in range(RUNS):
            mishap = MISHAPS[run % len(MISHAPS)]
            if mishap == "reset in mid-reply":
                arm(mishap, lambda index: cables[index].reset_board())
            elif mishap == "killed board":
                arm(mishap, rack.kill)
            elif mishap == "killed worker":
                kill_a_worker(RUNS + run)
            started = time.monotonic()
            # Compares exactly, and each run's numbers differ from those of every other.
            result = run_square(harness, square, seed=run)
            slowest = max(slowest, time.monotonic() - started)
            happened[f"runs on {result.board}"] += 1
            happened["flashes"] += result.flashed
            assert free_boards(inventory) == ["virtual-1", "virtual-2"]

    damage = sum((cable.damage for cable in cables), Counter())
    print(f"{RUNS} correct runs, slowest {slowest:.1f} s: {dict(happened)}, {dict(damage)}")
    planned = Counter(MISHAPS[run % len(MISHAPS)] for run in range(RUNS))
    assert all(happened[name] == count for name, count in planned.items() if name != "none")
    assert damage.total() > 0

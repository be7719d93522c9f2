"""A flash command never runs on a board that shows as free."""

import os
import signal

import psutil
import pytest

from pytest_executorch import BenchError

from .rig import NUCLEO, PATIENCE, forked, free_boards, run_square, wait_until, write_inventory

NOTE_AND_SLEEP = "sh -c 'echo $$ > draft; mv draft pid; exec sleep 600'"


@pytest.fixture
def flashed_by(tmp_path):
    def write(script, **flasher):
        flasher = {"kind": "command", "flash": ["sh", "-c", script], **flasher}
        board = {"name": "desk", "target": NUCLEO, "port": "/absent", "flasher": flasher}
        return write_inventory(tmp_path / "desk.yaml", [board], wait=0.1)

    return write


def flashing_process(folder):
    wait_until((folder / "pid").exists, "the flash command runs")
    return int((folder / "pid").read_text())


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_a_pipeline_ends_with_the_run(ending, square, flashed_by, harness_on, tmp_path):
    inventory = flashed_by(f"{NOTE_AND_SLEEP} | cat")
    with forked(lambda: run_square(harness_on(inventory), square)) as run:
        pid = flashing_process(tmp_path)
        os.kill(run.pid, ending)
        wait_until(lambda: free_boards(inventory), "the board is free")
        wait_until(lambda: has_ended(pid), "the pipeline has ended")


def test_the_lock_outlives_a_command_that_escapes(square, flashed_by, harness_on, tmp_path):
    inventory = flashed_by(f"timeout {PATIENCE} {NOTE_AND_SLEEP} | cat")
    with forked(lambda: run_square(harness_on(inventory), square)):
        pid = flashing_process(tmp_path)
    try:
        with pytest.raises(BenchError, match=rf"its lock is open in .*sleep \(pid {pid}\)"):
            run_square(harness_on(inventory), square)
    finally:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: free_boards(inventory), "the board is free")


def test_a_deadline_ends_a_command_that_escapes(square, flashed_by, harness_on, tmp_path):
    inventory = flashed_by(f"test -e pid || timeout 600 {NOTE_AND_SLEEP} | cat; false", timeout=1)
    with pytest.raises(BenchError, match="did not finish within 1 s"):
        run_square(harness_on(inventory), square)
    pid = flashing_process(tmp_path)
    wait_until(lambda: has_ended(pid), "the command has ended")

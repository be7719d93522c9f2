"""A command never runs without the watchdog that ends it with its owner."""

import subprocess
import sys

import pytest

from pytest_executorch import process

KILLED_BEFORE_THE_WATCHDOG = """
import os, signal, sys
from pytest_executorch import process

def die(event, arguments):
    if event == "subprocess.Popen" and tuple(arguments[1][:-1]) == process._WATCHDOG:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
with process.spawn(["echo", "it ran"], output=1):
    pass
"""


@pytest.mark.slow
def test_a_command_does_not_start_if_its_owner_dies_first():
    # The output ends only when the command's own process has gone too.
    owner = subprocess.run(
        [sys.executable, "-c", KILLED_BEFORE_THE_WATCHDOG], capture_output=True, timeout=120
    )
    assert (owner.returncode, owner.stdout) == (-9, b"")


def test_a_command_has_no_input():
    assert process.run(["sh", "-c", "cat; echo end"], timeout=60) == process.Finished(0, "end\n")

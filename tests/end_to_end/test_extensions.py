"""Another package brings a flasher and a launcher, as the manual shows."""

import os
import sys

import numpy as np
import pytest

from pytest_executorch import process
from tests.device.boards.rig import ET_HIL, NUCLEO, virtual_boards, write_inventory

MODULE = """
import subprocess

from pytest_executorch import Flasher, Launcher, ProcessConnection


class AcmeFlasher(Flasher):
    def flash(self, elf):
        server = self.settings.options["server"]
        lines = [f"target extended-remote {server}", "load", "monitor system_reset", "detach"]
        command = ["gdb-multiarch", "-nx", "-batch", elf, *(f"-ex={line}" for line in lines)]
        subprocess.run(command, check=True, timeout=self.settings.timeout)

    def reset(self):
        return False


class AcmeLauncher(Launcher):
    name = "acme"
    description = "Acme's simulator"

    def open(self, image):
        command = ["qemu-system-arm", "-M", "mps3-an547", "-display", "none", "-semihosting"]
        command += ["-kernel", image.elf]
        return ProcessConnection("Acme", image, lambda folder, job: command, self.timeout)
"""
ENTRY_POINTS = """
[pytest_executorch.flashers]
acme = acme:AcmeFlasher
broken = acme:Gone

[pytest_executorch.launchers]
acme = acme:AcmeLauncher
"""


@pytest.fixture
def run_relu(tmp_path, cache_dir, relu_program):
    """Runs `et-hil run` where the package acme is installed."""
    (tmp_path / "acme.py").write_text(MODULE)
    (info := tmp_path / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "relu.pte").write_bytes(relu_program[0].pte)
    np.save(tmp_path / "x.npy", np.arange(-6, 6, dtype=np.float32))
    variables = {**os.environ, "HIL_CACHE": str(cache_dir), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, ET_HIL, "run", "relu.pte", "x.npy", "--out=out"]
    return lambda *more: process.run([*command, *more], timeout=300, cwd=tmp_path, env=variables)


def outputs(folder):
    return np.load(folder / "out/output_0.npy").tolist()


def test_a_flasher_from_another_package(run_relu, tmp_path):
    with virtual_boards(tmp_path) as rack:
        (board,) = rack.boards
        flasher = {"kind": "acme", "options": {"server": board["flasher"]["server"]}}
        inventory = write_inventory(tmp_path / "lab.yaml", [{**board, "flasher": flasher}])
        finished = run_relu(f"--target={NUCLEO}", f"--hil-boards={inventory}")
    assert f"Ran on {NUCLEO} (board, bundled runtime)" in finished.output
    assert outputs(tmp_path) == [0] * 7 + [1, 2, 3, 4, 5]


def test_a_launcher_from_another_package(run_relu, tmp_path):
    assert "Ran on corstone-300 (acme, " in run_relu("--hil-launcher=acme").output
    assert outputs(tmp_path) == [0] * 7 + [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("kind", "message"),
    [("broken", "cannot load 'broken' from acme:Gone"), ("acne", "Did you mean 'acme'?")],
)
def test_a_flasher_that_cannot_be_had_is_named(kind, message, run_relu, tmp_path):
    board = {"name": "desk", "target": NUCLEO, "port": "/absent", "flasher": kind}
    inventory = write_inventory(tmp_path / "lab.yaml", [board])
    finished = run_relu(f"--target={NUCLEO}", f"--hil-boards={inventory}")
    assert (finished.status, message in finished.output) == (2, True), finished.output

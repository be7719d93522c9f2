"""A full disk is named, and is never taken for the firmware's or the compiler's fault."""

import errno
import os
import tempfile
from types import SimpleNamespace

import pytest

from pytest_executorch import ConfigError, Harness, process
from pytest_executorch.device.semihosting import REPLY_FILE, ProcessConnection
from pytest_executorch.firmware.objects import run_compiler

DISK = f"the disk of {tempfile.gettempdir()}"


@pytest.fixture(params=["bytes", "files"])
def full_disk(request, monkeypatch):
    blocks, files = (1, 99) if request.param == "bytes" else (1 << 30, 0)
    disk = SimpleNamespace(f_bavail=blocks, f_frsize=4096, f_files=100, f_favail=files)
    monkeypatch.setattr(os, "statvfs", lambda _: disk)


@pytest.mark.usefixtures("full_disk")
def test_replies_that_were_cut_short(cache_dir, relu_program):
    harness = Harness("host", runtime="bundled", cache_dir=cache_dir)

    def open_connection(image):
        def run_and_lose_the_end(folder, job):
            process.run([image.elf], timeout=60, cwd=folder)
            os.truncate(folder / REPLY_FILE, 100)
            return ["true"]

        return ProcessConnection("the runner", image, run_and_lose_the_end, timeout=60)

    harness.station.device.launcher.open = open_connection
    with pytest.raises(ConfigError, match=f"running the runner failed, and {DISK} has only"):
        harness.run(*relu_program)


@pytest.mark.usefixtures("full_disk")
def test_any_tool_that_fails():
    with pytest.raises(ConfigError, match=f"running false failed, and {DISK} has only"):
        process.run(["false"], timeout=60)


@pytest.mark.parametrize("printed", ["", "fatal error: cannot write: No space left on device"])
def test_a_compiler_that_has_deleted_what_filled_the_disk(printed, monkeypatch):
    disk = SimpleNamespace(f_bavail=1000, f_frsize=4096, f_files=0)
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    with pytest.raises(ConfigError, match=f"failed, and {DISK} has only"):
        run_compiler(["sh", "-c", 'printf "$0"; exit 1', printed], "compiling")


def test_a_folder_that_cannot_be_made(cache_dir, relu_program, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    harness = Harness("corstone-300", cache_dir=cache_dir)
    harness.run(*relu_program)
    harness.station.device.launcher.close()
    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    with pytest.raises(ConfigError, match=f"running QEMU failed, since {DISK} is full"):
        harness.run(*relu_program)

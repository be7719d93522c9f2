"""`et-hil boards` and `et-hil virtual-boards`."""

import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from pytest_executorch import ConfigError, process
from pytest_executorch.cli.main import main
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.device.boards import discovery
from pytest_executorch.device.boards.records import StateFolder

from .rig import (
    ET_HIL,
    NUCLEO,
    PATIENCE,
    run_square,
    virtual_boards_command,
    wait_until,
    write_inventory,
)


@pytest.fixture
def usb(tmp_path, monkeypatch):
    """Plugs devices into pyserial's list, and into a /dev of the test's own."""
    ports = [ListPortInfo("/dev/ttyS0", skip_link_detection=True)]  # Not on USB.
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    monkeypatch.setattr(
        "pytest_executorch.cli.boards.discover", partial(discovery.discover, tmp_path)
    )

    def plug(place, ids, product, serial_number, *terminals, is_linux=True):
        for number, terminal in enumerate(terminals):
            port = ListPortInfo(f"/dev/{terminal}", skip_link_detection=True)
            port.vid, port.pid = (int(part, 16) for part in ids.split(":"))
            port.product, port.serial_number = product, serial_number
            port.location = f"{place}:1.{number}" if is_linux else place
            ports.insert(0, port)
            if is_linux:
                link = tmp_path / f"dev/serial/by-id/usb-{serial_number}-if0{number}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(f"../../{terminal}")

    return plug


def test_ports_are_grouped_by_device_where_there_are_no_stable_names(usb):
    usb("20-1", "1366:1051", "J-Link", "0010", "cu.usbmodem1", "cu.usbmodem3", is_linux=False)
    usb("20-2", "0483:5740", None, None, "cu.usbmodem5", is_linux=False)
    usb("20-3", "0483:5740", "\x1b[2J", None, "cu.usbmodem7", is_linux=False)

    assert [(d.probe_kind, d.product, d.serial_number, d.ports) for d in discovery.discover()] == [
        ("J-Link", "J-Link", "0010", ("/dev/cu.usbmodem1", "/dev/cu.usbmodem3")),
        (None, "", "", ("/dev/cu.usbmodem5",)),
        (None, "", "", ("/dev/cu.usbmodem7",)),
    ]


def test_probes_are_found_and_drafted(usb, tmp_path, capsys):
    usb("1-1", "1366:1015", "J-Link", "000683012345", "ttyACM0")
    usb("1-2", "0483:374b", "[bold]STM32 STLink", "12E45678", "ttyACM1")
    usb("1-3", "0403:6011", "Quad RS232", "FT1", "ttyUSB0", "ttyUSB1")
    draft = tmp_path / "boards.yaml"

    assert main(["boards", "--draft", str(draft), "--target", NUCLEO]) == 0

    table = capsys.readouterr().out
    assert "[bold]STM32 STLink" in table
    assert "usb-FT1-if01" in table
    assert "ttyS0" not in table
    assert [(b.probe, Path(b.port).name, b.flasher.kind) for b in load_inventory(draft).boards] == [
        ("000683012345", "usb-000683012345-if00", "jlink"),
        ("12E45678", "usb-12E45678-if00", "openocd"),
    ]
    assert main(["boards", "--draft", str(draft)]) == 2
    assert "exists already" in capsys.readouterr().err


def test_a_draft_is_refused_until_it_is_filled_in(usb, tmp_path, capsys):
    draft = tmp_path / "boards.yaml"
    assert main(["boards", "--draft", str(draft)]) == 2
    assert "No debug probe" in capsys.readouterr().out

    usb("1-1", "2e8a:000c", "Debug Probe (CMSIS-DAP)", "E6614103", "ttyACM0")
    assert main(["boards", "--draft", str(draft)]) == 0
    with pytest.raises(ConfigError, match=r"boards\.yaml:4: 'boards\.target' is missing"):
        load_inventory(draft)


def test_health_and_holders(square, start_boards, harness_on, tmp_path, capsys):
    boards = start_boards(count=3).boards
    unplugged = {**boards[0], "name": "unplugged", "port": "/absent"}
    inventory = write_inventory(tmp_path / "farm.yaml", [*boards, unplugged])
    run_square(harness_on(inventory, board_tags="virtual-1"), square)
    listed = load_inventory(inventory)
    state, held = StateFolder(listed), listed.boards[2]

    with state.try_lock(held):
        state.record(held).note_holder(held.name)
        status = main(["boards", str(inventory)])

    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert status == 1
    assert "ready, with aten::mul.out" in rows["virtual-1"]
    assert "no runner answers" in rows["virtual-2"]
    assert f"(pid {os.getpid()})" in rows["virtual-3"]
    assert "there is no port /absent" in rows["unplugged"]


@pytest.fixture
def command(tmp_path):
    with virtual_boards_command(tmp_path, count=2) as rack:
        yield rack


def test_virtual_boards_can_be_used_and_power_cycled(command, square, harness_on):
    command.kill(1)
    harness = harness_on(command.inventory, board_tags="virtual-2")
    assert run_square(harness, square).board == "virtual-2"


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_virtual_boards_end_with_their_command(ending, command):
    qemu, folder = command.qemu_pid(), Path(command.boards[0]["port"]).parents[1]
    assert is_running(qemu)

    command.server.send_signal(ending)
    status = command.server.wait(PATIENCE)

    wait_until(lambda: not is_running(qemu), "QEMU has ended")
    if ending == signal.SIGKILL:
        shutil.rmtree(folder)
    else:
        assert (status, command.inventory.exists(), folder.exists()) == (0, False, False)


@pytest.mark.parametrize(
    ("options", "existing", "message"),
    [
        (["--target=pico2"], "", "pico2 is not one. These are: corstone-300"),
        ([f"--target={NUCLEO}", "--count=0"], "", "--count must be from 1 to 64"),
        ([f"--target={NUCLEO}"], "boards: []", "will not be overwritten"),
    ],
)
@pytest.mark.slow
def test_virtual_boards_refuses(options, existing, message, tmp_path):
    out = tmp_path / "boards.yaml"
    out.write_text(existing)
    finished = process.run([ET_HIL, "virtual-boards", *options, "--out", out], timeout=PATIENCE)
    assert finished.status == 2
    assert message in finished.output
    assert not existing or out.read_text() == existing


@pytest.mark.slow
def test_choosing_boards_and_summing_up_need_no_torch():
    check = (
        "import sys, pytest_executorch.device.station; assert 'serial' not in sys.modules;"
        "import pytest_executorch.device.boards.launcher; assert 'torch' not in sys.modules"
    )
    finished = process.run([sys.executable, "-c", check], timeout=PATIENCE)
    assert finished.status == 0, finished.output

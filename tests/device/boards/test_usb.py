"""Ports that leave and come back, as they do on USB when a board restarts."""

import threading

import pytest
import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from pytest_executorch import BenchError
from pytest_executorch.device.boards.records import set_aside
from pytest_executorch.device.boards.usb_identity import UsbIdentity, find_after_restart, find_later
from tests.fakes.noisy_cable import NoisyCable

from .rig import PATIENCE, run_square, wait_until, write_inventory


def usb_port(device, serial_number, location):
    port = ListPortInfo(str(device), skip_link_detection=True)
    port.vid, port.pid, port.serial_number, port.location = 0x2E8A, 9, serial_number, location
    return port


@pytest.fixture
def desk(rack, tmp_path):
    """An inventory of one board that has no power switch."""

    def write(**changes):
        entry = {**rack.boards[0], "power_cycle": None, "port_wait": PATIENCE, **changes}
        return write_inventory(tmp_path / "desk.yaml", [entry])

    return write


def test_a_port_that_is_away_or_held_for_a_while_is_waited_for(
    square, rack, desk, harness_on, tmp_path, caplog
):
    with NoisyCable(rack.boards[0], tmp_path / "port") as cable:
        harness = harness_on(desk(port=str(cable.port)))
        run_square(harness, square)

        cable.unplug(1)
        wait_until(lambda: not cable.port.is_symlink(), "the port is gone")
        assert not run_square(harness, square).flashed

        cable.cut_reply(500, lambda: cable.unplug(1))
        assert not run_square(harness, square).flashed

        modem_manager = serial.Serial(str(cable.port), exclusive=True)
        threading.Timer(1, modem_manager.close).start()
        assert not run_square(harness, square).flashed

    assert not caplog.records


def test_a_port_that_never_returns_is_given_up(square, rack, desk, harness_on, tmp_path):
    with NoisyCable(rack.boards[0], tmp_path / "port") as cable:
        inventory = desk(port=str(cable.port), port_wait=0.2)
        wait_until(cable.port.exists, "the cable is in")
        cable.cut_reply(500, lambda: cable.unplug(PATIENCE))
        with pytest.raises(BenchError, match="there is no port"):
            run_square(harness_on(inventory), square)
    assert list(set_aside(inventory, 0)) == ["virtual-1"]


def test_a_port_is_followed_to_its_new_name(
    square, rack, desk, harness_on, tmp_path, monkeypatch, caplog
):
    first, second = tmp_path / "ttyACM0", tmp_path / "ttyACM1"

    def listed():
        return [usb_port(name, "E66", "1-2:1.0") for name in (first, second) if name.exists()]

    def come_back_renamed():
        cable.port = second
        cable.unplug(0.2)

    monkeypatch.setattr(list_ports, "comports", listed)
    with NoisyCable(rack.boards[0], first) as cable:
        inventory = desk(port=str(first))
        cable.cut_reply(500, come_back_renamed)
        runs = [run_square(harness_on(inventory), square) for _ in range(2)]
        assert not first.is_symlink()

    assert [run.flashed for run in runs] == [True, False]
    assert not caplog.records


def test_a_board_has_no_port_until_it_is_flashed(square, rack, desk, harness_on, tmp_path, caplog):
    (board,) = rack.boards
    load = ["-ex=set architecture arm", f"-ex=target extended-remote {board['flasher']['server']}"]
    load += ["-ex=load {elf}", "-ex=monitor system_reset", "-ex=detach"]
    script = 'ln -s "$0" usb && gdb-multiarch -nx -batch "$@"'
    flasher = {"kind": "command", "flash": ["sh", "-c", script, board["port"], *load]}

    assert run_square(harness_on(desk(port=str(tmp_path / "usb"), flasher=flasher)), square).flashed
    assert not caplog.records


OURS = UsbIdentity("E66", "1-2", "1.0")


@pytest.mark.parametrize(
    ("present", "after_restart", "later"),
    [
        ({"old": "E66 1-2:1.0"}, "old", "old"),
        ({"new": "E66 1-2:1.0", "console": "E66 1-2:1.2"}, "new", "new"),
        ({"new": "E66 3-1:1.0"}, "new", "new"),
        ({"new": "OTHER-FIRMWARE 1-2:1.0"}, "new", "old"),
        ({"old": "NEIGHBOUR 1-3:1.0"}, None, "old"),
        ({"old": "NEIGHBOUR 1-3:1.0", "new": "E66 1-2:1.0"}, "new", "old"),
        ({"new": "E66 1-2:1.0", "clone": "E66 1-3:1.0"}, "new", "new"),
        ({"clone": "E66 1-3:1.0", "twin": "E66 1-4:1.0"}, "old", "old"),
        ({}, "old", "old"),
    ],
)
def test_which_port_is_ours(present, after_restart, later, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ports = [usb_port(tmp_path / name, *facts.split()) for name, facts in present.items()]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)
    for name in present:
        (tmp_path / name).touch()

    found = [find(OURS, "old") for find in (find_after_restart, find_later)]

    assert [name and name.rpartition("/")[2] for name in found] == [after_restart, later]

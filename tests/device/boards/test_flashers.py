"""Each flasher puts a real image on a virtual board; pyOCD and OpenOCD also run for real."""

import os
import pty
import re
import select
import threading
from contextlib import contextmanager

import pytest

from pytest_executorch import BenchError, ConfigError, FirmwareError, Harness, process
from pytest_executorch.config.inventory import load_inventory
from pytest_executorch.device.boards.flashers.openocd import tcl_word
from pytest_executorch.device.boards.lease import Lease
from pytest_executorch.device.boards.records import StateFolder
from tests.fakes.probe_tools import PROBE

from .rig import NUCLEO, PATIENCE, REFUSE, gdb, ordering, run_square, write_inventory, write_program

# No real probe has this serial number, so none that is attached is ever touched.
ABSENT = "999999999"
HOSTILE = 'a b"; echo [pwd] $env(HOME) {\\ é'


def flasher_in(inventory):
    listed = load_inventory(inventory)
    (board,) = listed.boards
    record = StateFolder(listed).record(board)
    return board.flasher.driver(Lease(board, listed.targets[board.name], record, inventory.parent))


@pytest.fixture
def lone_flasher(tmp_path):
    def make(flasher, target=NUCLEO, probe=ABSENT):
        board = {"name": "desk", "target": target, "probe": probe, "port": "/absent"}
        return flasher_in(write_inventory(tmp_path / "lone.yaml", [{**board, "flasher": flasher}]))

    return make


@pytest.fixture(scope="module")
def elf(square, cache_dir):
    return run_square(Harness(NUCLEO, launcher="qemu", cache_dir=cache_dir), square).runner.elf


@pytest.mark.parametrize(
    "flasher",
    ["pyocd", "openocd", "jlink", "probe-rs", {"kind": "probe-rs", "usb": "1366:1015"}],
    ids=["pyocd", "openocd", "jlink", "probe-rs", "probe-rs-with-usb"],
)
def test_a_probe_tool_flashes_and_resets(
    flasher, square, rack, use_stand_ins, harness_on, tmp_path
):
    (board,) = rack.boards
    use_stand_ins(board["flasher"]["server"])
    entry = {**board, "probe": PROBE, "flasher": flasher, "power_cycle": None}
    inventory = write_inventory(tmp_path / "desk.yaml", [entry])

    assert run_square(harness_on(inventory), square).flashed
    assert flasher_in(inventory).reset()


def test_a_users_command_gets_its_values_as_single_words(square, rack, harness_on, tmp_path):
    (board,) = rack.boards
    load = (
        "import os, sys\n"
        "server, image, name = sys.argv[1:]\n"
        "open('name', 'w').write(name)\n"
        "lines = ['set architecture arm', 'target extended-remote ' + server,\n"
        "         f'restore {image} binary 0x8000000', 'monitor system_reset', 'detach']\n"
        "os.execvp('gdb-multiarch', ['gdb', '-nx', '-batch', *(f'-ex={x}' for x in lines)])\n"
    )
    write_program(tmp_path / "my tools" / "load", load)
    command = f"'my tools/load' {board['flasher']['server']} {{bin}} {{name}}"
    entry = {**board, "name": HOSTILE + "{elf}", "flasher": {"kind": "command", "flash": command}}

    assert run_square(harness_on(write_inventory(tmp_path / "own.yaml", [entry])), square).flashed
    assert (tmp_path / "name").read_text() == entry["name"]


def test_status_zero_is_not_believed(square, square_plus, rack, harness_on, tmp_path):
    run_square(harness_on(rack.inventory), square)
    liar = {**rack.boards[0], "flasher": {"kind": "command", "flash": "true"}, "power_cycle": None}
    harness = harness_on(write_inventory(tmp_path / "liar.yaml", [liar]))

    with pytest.raises(BenchError, match="reported success, but another image answers"):
        harness.run(square_plus, ordering(0))


def test_a_failure_printed_with_status_zero_is_a_failure(elf, lone_flasher, use_stand_ins):
    use_stand_ins("unused")
    with pytest.raises(BenchError, match=f"JLinkExe: the probe {ABSENT} was not found"):
        lone_flasher("jlink").flash(elf)


def test_a_tool_gets_no_input_and_a_deadline(elf, lone_flasher):
    with pytest.raises(BenchError, match="failed with status 1"):
        lone_flasher({"kind": "command", "flash": "sh -c 'read answer'"}).flash(elf)
    with pytest.raises(BenchError, match=r"did not finish within 0\.2 s"):
        lone_flasher({"kind": "command", "flash": "sleep 600", "timeout": 0.2}).flash(elf)


def test_a_missing_tool_says_how_to_get_it(elf, lone_flasher):
    with pytest.raises(ConfigError, match="SEGGER's J-Link software"):
        lone_flasher({"kind": "jlink", "executable": "./JLinkExe"}).flash(elf)


def test_a_j_link_that_finds_no_chip_fails_whatever_its_status(elf, lone_flasher, tmp_path):
    says = "print('Error occurred: Could not connect to the target device.')"
    tool = write_program(tmp_path / "bin" / "JLinkExe", says)
    with pytest.raises(BenchError, match="Could not connect"):
        lone_flasher({"kind": "jlink", "executable": str(tool)}).flash(elf)


def test_probe_rs_reports_a_probe_that_is_not_on_usb(elf, lone_flasher, use_stand_ins):
    use_stand_ins("unused")
    with pytest.raises(BenchError, match=f"probe-rs: the probe {ABSENT} was not found"):
        lone_flasher("probe-rs").flash(elf)


@pytest.mark.parametrize(
    ("probe", "selector"),
    [("e6614103", "2e8a:000c:E6614103"), (PROBE.lstrip("0"), f"1366:1015:{PROBE}")],
)
def test_probe_rs_gets_the_probe_as_it_lists_it(probe, selector, lone_flasher, use_stand_ins):
    use_stand_ins("unused")
    assert f"--probe={selector}" in lone_flasher("probe-rs", probe=probe)._options()


def test_real_gdb_reports_a_missing_server(elf, lone_flasher, tmp_path):
    with pytest.raises(BenchError, match=r"(?s)gdb-multiarch failed.*No such file"):
        lone_flasher({"kind": "gdb", "server": str(tmp_path / "gone")}).flash(elf)


@pytest.mark.parametrize(
    ("tool", "target", "probe"),
    [
        ("pyocd", "nrf52840-dk", ABSENT),
        ("openocd", "nrf52840-dk", ABSENT),
        ("openocd", "nucleo-f446re", HOSTILE),
        ("openocd", "nucleo-h743zi", ABSENT),
        ("openocd", "nucleo-l4r5zi", ABSENT),
    ],
)
def test_the_real_tool_accepts_our_arguments_and_finds_no_probe(
    tool, target, probe, elf, lone_flasher
):
    flasher = lone_flasher(tool, target, probe)
    message = re.escape(f"{tool}: the probe {probe} was not found")
    with pytest.raises(BenchError, match=message):
        flasher.flash(elf)
    with pytest.raises(BenchError, match=message):
        flasher.reset()


@pytest.mark.slow
def test_real_openocd_reads_quoted_text_back_unchanged():
    command = ["openocd", "-c", f"echo <{tcl_word(HOSTILE)}>", "-c", "shutdown"]
    assert f"<{HOSTILE}>" in process.run(command, timeout=PATIENCE).output


def test_semihosting_through_openocd(square, sabotaged, use_stand_ins, harness_on, tmp_path):
    flash = tmp_path / "flash"
    use_stand_ins(flash)
    board = {"name": "desk", "target": NUCLEO, "probe": PROBE, "flasher": "openocd"}
    inventory = write_inventory(tmp_path / "desk.yaml", [{**board, "link": "semihosting"}])
    harness = harness_on(inventory, sabotaged)

    assert [run_square(harness, square, seed).flashed for seed in (1, 2)] == [True, False]
    flash.write_bytes(b"someone else's firmware")
    assert run_square(harness, square).flashed
    with pytest.raises(FirmwareError, match="told to refuse"):
        harness.run(square, ordering(REFUSE))


@contextmanager
def mps3_controller(board, listing, to_core_address):
    """Stands in for the controller's console: `reboot` loads what images.txt lists."""
    near, far = pty.openpty()
    stop = threading.Event()

    def reboot():
        found = re.findall(
            r"ADDRESS: (\w+)\s.*?FILE: \\SOFTWARE\\(\w{1,8}\.bin)", listing.read_text(), re.S
        )
        software = listing.parents[3] / "SOFTWARE"
        loads = [f"restore {software / n} binary {to_core_address(int(a, 16))}" for a, n in found]
        gdb(board, *loads, *board["flasher"]["start"])
        os.write(near, b"Image loaded from \\SOFTWARE\\file\r\n" * len(found))

    def serve():
        typed = b""
        while not stop.is_set():
            if select.select([near], [], [], 0.05)[0]:
                typed += os.read(near, 64)
                if typed.endswith(b"\rreboot\r"):
                    reboot()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(far)
    finally:
        stop.set()
        thread.join(PATIENCE)
        os.close(near)
        os.close(far)


@pytest.mark.parametrize(
    ("note", "addresses", "lines"),
    [
        (
            "AN547",
            {0: 0x10000000, 0x02000000: 0x11000000},
            ["TOTALIMAGES: 2", "IMAGE1UPDATE: AUTO"],
        ),
        ("AN555", {0x11000000: 0x11000000}, ["IMAGE0PORT: 1", "IMAGE0ADDRESS: 0x00_1100_0000"]),
    ],
)
def test_the_mps3_is_flashed_through_its_drive(
    note, addresses, lines, square, start_boards, harness_on, tmp_path
):
    target = f"mps3-{note.lower()}"
    (board,) = start_boards(target).boards
    listing = tmp_path / "V2M-MPS3/MB/HBI0309C" / note / "images.txt"
    listing.parent.mkdir(parents=True)
    listing.write_text("the user's own list")

    with mps3_controller(board, listing, addresses.__getitem__) as console:
        flasher = {"kind": "mps3", "drive": "V2M-MPS3", "console": console, "unmount": "touch left"}
        inventory = write_inventory(tmp_path / "fpga.yaml", [{**board, "flasher": flasher}])
        assert run_square(harness_on(inventory, target), square).flashed

    assert set(lines) <= set(listing.read_text().splitlines())
    assert listing.with_suffix(".bak").read_text() == "the user's own list"
    assert (tmp_path / "left").exists()


def test_an_mps3_drive_that_is_not_mounted(elf, lone_flasher):
    with mps3_controller(None, None, None) as console:
        flasher = {"kind": "mps3", "drive": "V2M-MPS3", "console": console, "timeout": 0.1}
        with pytest.raises(BenchError, match=r"drive is not mounted at .*V2M-MPS3: the mount comm"):
            lone_flasher({**flasher, "mount": "false"}, "mps3-an547").flash(elf)

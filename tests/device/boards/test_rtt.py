"""RTT through the real OpenOCD and the real pyOCD, attached to a modelled probe on QEMU."""

import re
from contextlib import ExitStack, closing

import pytest

from pytest_executorch import BenchError, ConfigError, FirmwareError, process
from pytest_executorch.config.inventory import Rtt, load_inventory
from pytest_executorch.device.boards.lease import Lease
from pytest_executorch.device.boards.records import StateFolder
from pytest_executorch.device.boards.rtt.control_block import search_ranges
from pytest_executorch.device.boards.rtt.pipe import RttPipe
from pytest_executorch.device.serial_port import PortMissing
from pytest_executorch.resources import RUNNERS
from tests.fakes.debug_probe import debug_probe, openocd_script
from tests.support import FAKES

from .rig import (
    FAULT,
    NUCLEO,
    PATIENCE,
    gdb,
    ordering,
    run_square,
    wait_until,
    write_inventory,
    write_program,
)

FLASH = 0x08000000


@pytest.fixture
def over_rtt(rack, tmp_path):
    """Writes an inventory whose board has no serial port."""
    (board,) = rack.boards

    def write(tool, **rtt):
        port = stack.enter_context(debug_probe(board, tool, vectors=FLASH))
        (tmp_path / "probe.cfg").write_text(openocd_script(port))
        probe, server = {
            "openocd": ("1", {"kind": "openocd", "config": "probe.cfg"}),
            "pyocd": (f"remote:127.0.0.1:{port}", {"kind": "pyocd", "chip": "cortex_m"}),
        }[tool]
        link = {"link": "rtt", "rtt": {"server": server, **rtt}, "probe": probe, "port": None}
        entry = {**board, **link, "port_wait": PATIENCE, "power_cycle": None}
        return write_inventory(tmp_path / "rtt.yaml", [entry])

    with ExitStack() as stack:
        yield write


def pipe_in(inventory, elf):
    listed = load_inventory(inventory)
    (board,) = listed.boards
    record = StateFolder(listed).record(board)
    return RttPipe(Lease(board, listed.targets[board.name], record, inventory.parent), lambda: elf)


def test_programs_run_and_fault_through_openocd(square, sabotaged, over_rtt, harness_on, caplog):
    harness = harness_on(over_rtt("openocd"), sabotaged)

    assert run_square(harness, square).flashed
    with pytest.raises(FirmwareError, match="undefined instruction"):
        harness.run(square, ordering(FAULT))
    assert not run_square(harness, square, seed=1).flashed
    assert not caplog.records


def test_a_program_runs_through_pyocd(square, over_rtt, harness_on, caplog):
    assert run_square(harness_on(over_rtt("pyocd")), square).flashed
    assert not caplog.records


@pytest.fixture
def echo(rack, tmp_path):
    """Starts firmware that is not ours, and has SEGGER's symbol and a console on channel 0."""

    def start(*flags):
        elf = tmp_path / "echo.elf"
        command = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-Os", "-nostdlib", FAKES / "rtt_echo.c"]
        layout = [f"-Wl,--section-start=.vectors={FLASH:#x},-Ttext={FLASH + 8:#x},-Tbss=0x20004000"]
        built = process.run([*command, *layout, *flags, "-e", "start", "-o", elf], timeout=PATIENCE)
        assert built.status == 0, built.output
        gdb(rack.boards[0], f"load {elf}", "monitor system_reset")
        return elf

    return start


def hear_back(pipe, message):
    heard = bytearray()
    try:
        pipe.open(PATIENCE)
        pipe.write(message)
        wait_until(lambda: heard.extend(pipe.read()) or len(heard) >= len(message), "it echoes")
    finally:
        pipe.close()
    return heard


def test_another_channel_of_a_stripped_image_is_found_by_search(echo, over_rtt):
    elf, message = echo("-DDOWN_BYTES=1100", "-s"), bytes(range(256))
    assert hear_back(pipe_in(over_rtt("openocd", channel=1), elf), message) == message


def test_a_small_down_buffer_is_refused_only_where_it_would_lose_bytes(echo, over_rtt):
    elf, message = echo("-DDOWN_BYTES=16"), bytes(range(100))
    with pytest.raises(ConfigError, match="has 16 bytes, and this OpenOCD drops"):
        pipe_in(over_rtt("openocd", channel=1), elf).open(PATIENCE)
    assert hear_back(pipe_in(over_rtt("pyocd", channel=1), elf), message) == message


def test_a_wrong_channel_or_address_is_named(echo, over_rtt):
    elf = echo("-DDOWN_BYTES=1100")
    with pytest.raises(ConfigError, match="has no RTT channel 2 in both directions"):
        pipe_in(over_rtt("openocd", channel=2), elf).open(PATIENCE)
    with pytest.raises(PortMissing, match="openocd found no RTT control block at 0x20000100"):
        pipe_in(over_rtt("openocd", address="0x20000100"), elf).open(0)


def test_the_flasher_serves_by_default_and_reports_a_missing_probe(echo, tmp_path):
    board = {"name": "desk", "target": NUCLEO, "probe": "999999999", "flasher": "openocd"}
    inventory = write_inventory(tmp_path / "desk.yaml", [{**board, "link": "RTT"}])
    with pytest.raises(BenchError, match="openocd: the probe 999999999 was not found"):
        pipe_in(inventory, echo("-DDOWN_BYTES=16")).open(0)


RING_TEST = r"""
#include <assert.h>
#include <string.h>
#include "ports/rtt/rtt.c"

char _SEGGER_RTT[16];

int main(void) {
  volatile control_block *block = &hil_rtt_control_block;
  assert(hil_rtt_read() == -1 && !strcmp((char *)block->id, "SEGGER RTT"));
  for (int round = 0; round < 600; round++) { // Both rings wrap.
    down_bytes[block->down.write_at] = (uint8_t)round;
    block->down.write_at = (block->down.write_at + 1) % 8;
    uint8_t byte = (uint8_t)hil_rtt_read();
    assert(byte == round % 256 && hil_rtt_read() == -1);
    hil_rtt_write(&byte, 1);
    assert(up_bytes[block->up.read_at] == byte);
    block->up.read_at = block->up.write_at;
  }
  hil_rtt_write((const uint8_t *)"nobody is reading", 17); // It returns, and overwrites nothing.
  assert(!memcmp((char *)up_bytes, "nobody ", 7) && block->up.write_at == 7);
  block->up.read_at = 7;
  hil_rtt_write((const uint8_t *)"!", 1);
  assert(up_bytes[7] == '!');
}
"""


@pytest.mark.slow
def test_the_rings_wrap_and_outlive_a_host_that_is_gone(tmp_path):
    (tmp_path / "rings.c").write_text(RING_TEST)
    sizes = ["-DHIL_RTT_UP_BYTES=8", "-DHIL_RTT_DOWN_BYTES=8", "-DHIL_RTT_PATIENCE=1000"]
    compiler = ["gcc", "-no-pie", *sizes, "-I", RUNNERS, "-I", RUNNERS / "include", "rings.c"]
    for command in (compiler, ["./a.out"]):
        finished = process.run(command, timeout=PATIENCE, cwd=tmp_path)
        assert finished.status == 0, finished.output

    symbols = process.run(["nm", "a.out"], timeout=PATIENCE, cwd=tmp_path).output
    for channel, name in enumerate(("hil_rtt_control_block", "_SEGGER_RTT")):
        (found,) = search_ranges(tmp_path / "a.out", Rtt(channel=channel))
        assert found.start == int(re.search(rf"(\w+) B {name}", symbols)[1], 16)


def test_an_openocd_whose_start_fails_for_want_of_a_block_keeps_looking(echo, over_rtt, tmp_path):
    inventory = over_rtt("openocd", address="0x20000100")
    as_newer = 'proc "rtt start" {} {error "No control block found"}'
    with (tmp_path / "probe.cfg").open("a") as script:
        script.write(f'\n{as_newer}\necho "Searching for control block"\n')
    with pytest.raises(PortMissing, match="found no RTT control block"):
        pipe_in(inventory, echo("-DDOWN_BYTES=16")).open(2)


def test_an_openocd_that_stopped_polling_is_not_taken_for_a_silent_board(echo, over_rtt):
    with closing(pipe_in(over_rtt("openocd", channel=1), echo("-DDOWN_BYTES=1100"))) as pipe:
        pipe.open(PATIENCE)
        pipe._output = lambda: "Error: rtt: Failed to read up-channel 1 description"
        with pytest.raises(BenchError, match="polls no more"):
            pipe.read()


def test_a_pyocd_that_is_too_old_is_named(echo, tmp_path):
    old = "import sys, time; print('0.45.0 [gdbserver]', flush=True); "
    old += "time.sleep(60 * ('--version' not in sys.argv))"
    flasher = {"kind": "pyocd", "executable": str(write_program(tmp_path / "bin/pyocd", old))}
    board = {"name": "desk", "target": NUCLEO, "probe": "1", "flasher": flasher, "link": "rtt"}
    with pytest.raises(ConfigError, match=r"RTT needs pyOCD 0\.47 or later, and this is 0\.45"):
        pipe_in(write_inventory(tmp_path / "desk.yaml", [board]), echo("-DDOWN_BYTES=16")).open(0)

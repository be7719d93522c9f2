"""Board targets: their images, their UART drivers, and which launcher they get."""

from functools import cache

import pytest
import torch

from models import networks
from pytest_executorch import ConfigError, Harness, process
from pytest_executorch.cache import Cache
from pytest_executorch.config.settings import Settings
from pytest_executorch.config.target_files import load_target, shipped_targets
from pytest_executorch.device.firmware_device import select_launcher
from pytest_executorch.firmware.builder import Builder
from pytest_executorch.firmware.bundled import BundledRuntime
from pytest_executorch.firmware.image import blocks
from tests.device.test_calls import CALLS, expected, stream
from tests.pte.test_named_data import BIAS, WEIGHT, affine, ptd_of

from .rig import NUCLEO, large_model, run_square, write_inventory

BOARDS = [
    *("mps3-an547", "mps3-an552", "mps3-an555", "nrf52840-dk"),
    *("nucleo-f446re", "nucleo-h743zi", "nucleo-l4r5zi", "pico2"),
]


@pytest.fixture(scope="module")
def ds_cnn(cache_dir):
    """The program for a target. All but the MPS3 can share one, which is for the DSP extension."""

    @cache
    def compiled_for(name):
        return Harness(name, launcher="qemu", cache_dir=cache_dir).compile(*networks.ds_cnn())

    return lambda name: compiled_for("mps3-an547" if name.startswith("mps3") else NUCLEO)


def test_the_list_here_has_every_shipped_board():
    assert [name for name in shipped_targets() if load_target(name).board] == BOARDS


@pytest.mark.parametrize("name", BOARDS)
def test_ds_cnn_links_and_fits_with_no_semihosting(name, ds_cnn, cache_dir):
    target, program = load_target(name), ds_cnn(name)
    builder = Builder(target, BundledRuntime(), Cache(cache_dir))
    runner = builder.image(program, program.method(), "serial")

    assert runner.operators == program.operators
    assert not runner.program_in_flash
    listing = process.run(["arm-none-eabi-objdump", "-d", runner.elf], timeout=60).output
    assert "<hil_uart_init>:" in listing
    assert "bkpt" not in listing
    first = blocks(runner.elf, target)[0]
    assert first.address == target.memory[target.layout.vectors or target.layout.code].origin
    assert first.data[:8].hex() == runner.boot_vectors
    if name == "pico2":
        assert bytes.fromhex("d3deffff 42012110 ff010000 00000000 793512ab") in first.data[:4096]


@pytest.mark.parametrize("name", [NUCLEO, "mps3-an547"])
def test_ds_cnn_passes_on_a_virtual_board(name, start_boards, harness_on):
    result = harness_on(start_boards(name).inventory, name).check(*networks.ds_cnn())

    assert (result.launcher, result.board, result.flashed) == ("board", "virtual-1", True)
    assert result.runner.operators == result.program.operators
    assert result.metrics.cost is None


def test_a_board_whose_dwt_counts_reports_cycles(square, sabotaged, rack, harness_on):
    metrics = run_square(harness_on(rack.inventory, sabotaged), square).metrics
    assert (metrics.cost, metrics.cost_unit, metrics.cost_source) == (1234, "cycles", "DWT")


def test_a_machine_that_boots_elsewhere_can_be_a_virtual_board(square, start_boards, harness_on):
    harness = harness_on(start_boards("mps3-an555").inventory, "mps3-an555")
    assert run_square(harness, square).flashed


def test_a_program_too_big_for_ram_is_flashed_once(rack, harness_on):
    model, inputs = large_model()
    first, second = (harness_on(rack.inventory).check(model, inputs, adapt=True) for _ in range(2))

    assert first.metrics.pte_bytes > 300_000
    assert first.runner.program_in_flash
    assert (first.flashed, second.flashed) == (True, False)


def test_other_data_and_other_calls_need_no_new_image(rack, harness_on):
    harness, pte = harness_on(rack.inventory), affine()
    for weight, is_first in ((WEIGHT, True), (-WEIGHT, False)):
        result = harness.run(pte, (BIAS,), data=ptd_of(weight=weight, bias=BIAS))
        assert result.flashed == is_first
        assert torch.equal(result.outputs, BIAS * weight + BIAS)

    assert harness.run(stream(True), calls=CALLS[:1]).flashed
    result = harness.run(stream(True), calls=CALLS)
    assert not result.flashed
    torch.testing.assert_close(result.sample_outputs, expected(True))


OWN_BOARD = """
cpu: cortex-m3
memory:
  flash: {origin: 0, size: 256K}
  ram: {origin: 0x20000000, size: 64K}
layout: {code: flash, data: ram, pools: [ram]}
"""
OWN_DRIVER = """
#include "hil/port.h"
static volatile uint32_t *const uart = (uint32_t *)0x4000C000;
void hil_uart_init(void) { uart[0x30 / 4] = 0x301; }
uint8_t hil_uart_read(void) { while (uart[0x18 / 4] & 0x10) {} return uart[0]; }
void hil_uart_write(uint8_t byte) { while (uart[0x18 / 4] & 0x20) {} uart[0] = byte; }
"""
MICROBIT = """
cpu: cortex-m0
memory:
  flash: {origin: 0, size: 256K}
  ram: {origin: 0x20000000, size: 16K}
layout: {code: flash, data: ram, pools: [ram], stack: 3K, heap: 0}
uart: {driver: nrf, base: 0x40002000, clock: 16000000}
qemu: {machine: microbit, uart_irq: 2}
"""


@pytest.mark.parametrize(
    "text",
    [
        OWN_BOARD + "uart: {driver: pl011, base: 0x4000C000, clock: 12000000}\n"
        "qemu: {machine: lm3s6965evb, uart_irq: 5}",
        OWN_BOARD + "uart: {driver: custom}\nsources: uart.c\nqemu: {machine: lm3s6965evb}",
        MICROBIT,
    ],
    ids=["pl011", "custom", "nrf"],
)
def test_a_users_own_board(text, square, tmp_path, start_boards, harness_on):
    target = tmp_path / "my board.yaml"
    target.write_text(text)
    (tmp_path / "uart.c").write_text(OWN_DRIVER)

    result = run_square(harness_on(start_boards(target).inventory, target), square)

    assert (result.target, result.launcher) == ("my board", "board")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("uart: {driver: pl011, base: 0x4000C000}", r":7: the pl011 driver needs 'uart.clock'"),
        ("uart: {driver: custom}", r":7: a custom UART driver needs its C file"),
        ("setup: pico", r":7: unknown setup 'pico'. Did you mean 'pico2'"),
    ],
)
def test_a_faulty_board_file_is_refused(line, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(OWN_BOARD + line)
    with pytest.raises(ConfigError, match=message):
        load_target(tmp_path / "mine.yaml")


def test_a_board_target_does_not_fall_back_to_qemu(tmp_path, cache_dir):
    for inventory in (None, write_inventory(tmp_path / "empty.yaml", [])):
        with pytest.raises(ConfigError, match=r"(?s)--hil-boards.*et-hil virtual-boards"):
            Harness(NUCLEO, boards=inventory, cache_dir=cache_dir)
    with pytest.raises(ConfigError, match="QEMU cannot run pico2"):
        Harness("pico2", launcher="qemu", cache_dir=cache_dir)


def test_qemu_runs_a_board_target_when_asked_to(square, cache_dir):
    result = run_square(Harness(NUCLEO, launcher="qemu", cache_dir=cache_dir), square)
    assert (result.launcher, result.board) == ("qemu", None)


def test_a_listed_board_comes_first_and_only_a_real_one_has_an_npu(tmp_path):
    flasher = {"kind": "command", "flash": "true"}

    def launcher(target, listed, virtual=False):
        board = {"name": "fpga", "target": listed, "port": "/absent", "flasher": flasher}
        path = write_inventory(tmp_path / "boards.yaml", [{**board, "virtual": virtual}])
        return select_launcher(load_target(target), Settings(boards=path))

    assert launcher("corstone-300", "corstone-300").name == "board"
    assert launcher("cortex-m4", NUCLEO).name == "qemu"
    real, virtual = (launcher("mps3-an547", "mps3-an547", flag) for flag in (False, True))
    assert (real.has_npu, real.description) == (True, "fpga")
    assert not virtual.has_npu
    assert virtual.description.startswith("virtual, not hardware: fpga on QEMU mps3-an547")

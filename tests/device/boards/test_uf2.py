"""The uf2 flasher, against a stand-in bootloader that starts what it is given on QEMU."""

import errno
import os
from types import SimpleNamespace

import psutil
import pytest
import torch

from pytest_executorch import BenchError, ConfigError, process
from pytest_executorch.config.target_files import load_target
from pytest_executorch.device.boards.flashers.uf2_file import uf2_of
from tests.fakes.uf2_bootloader import INFO, Uf2Board, parse

from .rig import NUCLEO, PATIENCE, numbers, run_square, write_inventory
from .test_flashers import flasher_in

pytestmark = pytest.mark.slow

STM32F4, RP2350 = 0x57755A57, 0xE48BFF59


@pytest.fixture
def mount(monkeypatch):
    """Makes folders the only mounted drives."""
    mounts = []
    monkeypatch.setattr(psutil, "disk_partitions", lambda: mounts)
    return lambda folder, device=os.devnull: mounts.append(
        SimpleNamespace(device=device, mountpoint=str(folder), fstype="vfat")
    )


@pytest.mark.parametrize(
    ("keys", "entry"),
    [({}, "1200 baud"), ({"drive": "BOOT", "bootloader": "touch button"}, "button")],
    ids=["found", "given"],
)
def test_a_board_is_flashed_from_blank_and_then_from_its_firmware(
    keys, entry, square, square_plus, rack, harness_on, mount, tmp_path, caplog
):
    with Uf2Board(rack.boards[0], tmp_path, STM32F4) as board:
        mount(tmp_path)  # A drive of another kind.
        if "drive" not in keys:
            mount(board.drive)
        flasher = {"kind": "uf2", "family": "STM32F4", **keys}
        listed = {"name": "desk", "target": NUCLEO, "port": str(board.port), "flasher": flasher}
        inventory = write_inventory(tmp_path / "desk.yaml", [{**listed, "port_wait": PATIENCE}])
        harness, x = harness_on(inventory), numbers()

        assert [run_square(harness, square).flashed for _ in range(2)] == [True, False]
        assert torch.equal(harness.run(square_plus, (x,)).outputs, x * x + x)

    assert board.entries == [entry]
    assert not caplog.records


APPLICATION = """
__attribute__((section(".far"))) const char far[300] = {[0 ... 299] = 'f'};
char greeting[] = "kept in flash", zeros[4096];
void _start(void) {}
"""
# Behind a bootloader, and off a page's boundary. The linker puts the ELF's header in front of it.
SCRIPT = """
SECTIONS {
  .anything 0x10026010 : { *(.text) }
  .far 0x10028f80 : { *(.far) }
  .variables 0x20000000 : AT(0x10026100) { *(.data) }
  .zeros : { *(.bss) }
}
"""


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    (folder / "app.c").write_text(APPLICATION)
    (folder / "app.ld").write_text(SCRIPT)
    command = ["arm-none-eabi-gcc", "-nostdlib", "-Tapp.ld", "-Wl,-z,max-page-size=65536", "app.c"]
    objcopy = ["arm-none-eabi-objcopy", "-Obinary", "--gap-fill=0xff", "a.out", "app.bin"]
    for step in (command, objcopy):
        finished = process.run(step, timeout=PATIENCE, cwd=folder)
        assert finished.status == 0, finished.output
    return folder / "a.out"


def test_any_elf_gives_the_bytes_that_objcopy_gives(elf):
    pages = parse(uf2_of(elf, STM32F4), STM32F4)

    assert list(pages) == [0x10026000, 0x10026100, 0x10028F00, 0x10029000]
    flash = b"".join(pages.get(at, b"\xff" * 256) for at in range(0x10026000, 0x10029100, 256))
    assert flash.strip(b"\xff") == elf.with_name("app.bin").read_bytes()
    assert flash[0x100:].startswith(b"kept in flash")


def test_a_pico_gets_whole_sectors(elf):
    assert load_target("pico2").flashers.uf2 == RP2350
    expected = [*range(0x10026000, 0x10027000, 256), *range(0x10028000, 0x10029100, 256)]
    assert list(parse(uf2_of(elf, RP2350), RP2350)) == expected


def test_what_is_no_elf_is_refused(elf):
    with pytest.raises(ConfigError, match=r"cannot read .*app\.bin as an ELF"):
        uf2_of(elf.with_name("app.bin"), RP2350)


@pytest.fixture
def flasher(tmp_path):
    def make(**keys):
        settings = {"kind": "uf2", "timeout": 0.2, **keys}
        board = {"name": "desk", "target": "pico2", "port": "/absent", "flasher": settings}
        return flasher_in(write_inventory(tmp_path / "desk.yaml", [board]))

    return make


def drive_at(folder, name="INFO_UF2.TXT"):
    folder.mkdir()
    (folder / name).write_text(INFO)
    return folder


def test_a_bootloader_that_ignores_the_file_is_described(elf, flasher, mount, tmp_path):
    mount(drive_at(tmp_path / "BOOT", "info_uf2.txt"))
    with pytest.raises(BenchError, match=r"did not restart.*0x12345678.*Board-ID: STM32F446"):
        flasher(family="0x12345678").flash(elf)


def test_no_drive_is_guessed_at(elf, flasher, mount, tmp_path):
    mount(drive_at(tmp_path / "left over"), device=str(tmp_path / "sda1"))
    with pytest.raises(
        BenchError, match=r"(?s)no drive with INFO_UF2.*no port.*mount command fail"
    ):
        flasher(mount="false").flash(elf)

    for name in ("A", "B"):
        mount(drive_at(tmp_path / name))
    with pytest.raises(BenchError, match=r"A and .*B are each a UF2 drive"):
        flasher().flash(elf)
    assert not list(tmp_path.glob("*/*.UF2"))


def test_only_the_error_of_a_leaving_drive_is_forgiven(elf, flasher, tmp_path, monkeypatch):
    drive = drive_at(tmp_path / "BOOT")

    def fail_with(code):
        def fsync(_):
            (drive / "INFO_UF2.TXT").rename(drive / "gone")
            raise OSError(code, os.strerror(code))

        monkeypatch.setattr(os, "fsync", fsync)

    fail_with(errno.EIO)
    flasher(drive="BOOT", unmount="touch unmounted").flash(elf)
    assert (tmp_path / "unmounted").exists()

    (drive / "gone").rename(drive / "INFO_UF2.TXT")
    fail_with(errno.ENOSPC)
    with pytest.raises(BenchError, match=r"cannot write to the UF2 drive .*No space"):
        flasher(drive="BOOT").flash(elf)

"""The shipped boards' set-up code, run on the host against plain memory in place of registers."""

import pytest

from pytest_executorch import process
from pytest_executorch.config.target import SETUPS
from pytest_executorch.resources import RUNNERS

from .rig import PATIENCE

pytestmark = pytest.mark.slow

DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

void hil_board_init(void);

// The arguments are registers, each with its value. It prints them all as they are afterwards.
int main(int count, char **words) {
  mmap((void *)0x10000000, 0x50000000, PROT_READ | PROT_WRITE,
       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (int i = 1; i < count; i += 2) *(unsigned *)atol(words[i]) = atol(words[i + 1]);
  hil_board_init();
  for (int i = 1; i < count; i += 2) printf("%u ", *(unsigned *)atol(words[i]));
}
"""


@pytest.fixture
def set_up(tmp_path):
    def run(board, registers):
        (tmp_path / "driver.c").write_text(DRIVER)
        sources = ["-I", RUNNERS / "include", "driver.c", SETUPS / f"{board}.c"]
        words = [str(number) for pair in registers.items() for number in pair]
        for command in (["gcc", "-w", "-fPIE", "-pie", *sources], ["./a.out", *words]):
            finished = process.run(command, timeout=PATIENCE, cwd=tmp_path)
            assert finished.status == 0, finished.output
        return dict(zip(registers, map(int, finished.output.split()), strict=True))

    return run


@pytest.mark.parametrize(("revision", "unlocked"), [(4, 0), (5, 0x5A)])
def test_a_newer_nrf52840_keeps_its_debug_port_open(revision, unlocked, set_up):
    chip = {0x10000130: 8, 0x10000134: revision, 0x10001208: 0x5A, 0x40000100: 1}
    assert set_up("nrf52840-dk", {**chip, 0x40000558: 0})[0x40000558] == unlocked


@pytest.mark.parametrize(("idcode", "limit"), [(0x10036450, 1), (0x20036450, 0)], ids=["Y", "V"])
def test_the_h743_gets_its_supply_and_its_erratum_fix(idcode, limit, set_up):
    chip = {0x5C001000: idcode, 0x58024804: 1 << 13}
    after = set_up("nucleo-h743zi", {**chip, 0x5802480C: 4, 0x51008108: 0})
    assert (after[0x5802480C], after[0x51008108]) == (6, limit)

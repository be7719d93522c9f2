"""`et-hil new-target`, on scripts in the manner of each vendor's tools."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_executorch import ConfigError, Harness
from pytest_executorch.cli.main import main
from pytest_executorch.config.linker_script import LinkerScript
from pytest_executorch.config.target_files import load_target

K = 1024
PLACED = "SECTIONS { .text : { *(.text*) } > %s  .bss (NOLOAD) : { *(.bss) } > %s }"
PLAIN = (
    """
/* 512K of flash, © someone */
MEMORY {
  CCMRAM (xrw) : ORIGIN = 0x10000000, LENGTH = 64K
  RAM (xrw) : ORIGIN = 0x20000000, LENGTH = 128K
  FLASH (rx) : ORIGIN = 0x8000000, LENGTH = 512K
}
"""
    + PLACED % ("FLASH", "RAM")
)
SCRIPTS = {
    "plain": (PLAIN, 512 * K, [128 * K, 64 * K]),
    "sections in a file that is absent": (
        """MEMORY { FLASH (rx) : ORIGIN = 0x0, LENGTH = 0x100000
        EXTFLASH (rx) : ORIGIN = 0x12000000, LENGTH = 0x8000000
        RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 0x40000
        CODE_RAM (rwx) : ORIGIN = 0x800000, LENGTH = 0x40000 } INCLUDE "common.ld" """,
        1024 * K,
        [256 * K],
    ),
    "preprocessed": (
        """# 1 "linker.ld"
        MEMORY { FLASH (rx) : ORIGIN = (0x0 + 0xc000), LENGTH = (1024 * 1024 - 0xc000 - 0x0)
        RAM (wx) : ORIGIN = 0x20000000, LENGTH = (448 * 1K)
        IDT_LIST (wx) : ORIGIN = 0xFFFF7FFF, LENGTH = 32K }""",
        976 * K,
        [448 * K],
    ),
    "symbols and conditions": (
        """BOOT = DEFINED(BOOT) ? BOOT : DEFINED(__xip__) ? unknown : 1 << 14;
        MEMORY { m_interrupts (RX) : org = 0, len = 0x400
        m_text (RX) : org = ORIGIN(m_interrupts) + LENGTH(m_interrupts), len = 256k - 1k
        m_data (RW) : o = 0x1FFF0000 + BOOT, l = 0x10000 - BOOT
        m_data_2 (RW) : o = 0x20000000, l = 1M / 8 }
        REGION_ALIAS("DATA", m_data);"""
        + PLACED % ("m_text", "DATA"),
        255 * K,
        [48 * K, 128 * K],
    ),
}
REFUSED = {
    'MEMORY { INCLUDE "flash_region.ld" }': "includes flash_region.ld, which is not beside it",
    "MEMORY { FLASH : ORIGIN = 0, LENGTH = __size__ }": "needs '__size__'",
    "#define SIZE 1\nMEMORY { FLASH : ORIGIN = 0, LENGTH = SIZE }": "the C preprocessor",
    "define symbol __ICFEDIT_region_ROM_start__ = 0;": "IAR's linker",
    "LR_IROM1 0x0 0x1000 { }": "Arm's own linker",
    "SECTIONS { }": "no MEMORY block",
    "MEMORY { FLASH : ORIGIN = 0, LENGTH = 1K": "cut short",
    "a = b; b = a; MEMORY { FLASH : ORIGIN = 0, LENGTH = a }": "circular",
    'INCLUDE "chip.ld"': "includes itself",
    "MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 1K }": "no region for RAM",
}


def new_target(folder, script, *words, cpu="cortex-m4"):
    (folder / "chip.ld").write_bytes(script if isinstance(script, bytes) else script.encode())
    files = f"--linker-script={folder / 'chip.ld'}", f"--out={folder / 'chip.yaml'}"
    return main(["new-target", "--cpu", cpu, *files, *words])


def sizes(folder):
    target = load_target(folder / "chip.yaml")
    memory, layout = target.memory, target.layout
    return memory[layout.code].size, [memory[name].size for name in layout.pools]


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_sizes(tmp_path, name):
    script, *wanted = SCRIPTS[name]
    assert new_target(tmp_path, script) == 0
    assert [*sizes(tmp_path)] == wanted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_script_as_windows_saves_it(tmp_path, encoding):
    assert new_target(tmp_path, PLAIN.replace("\n", "\r\n").encode(encoding), cpu="M4") == 0
    assert sizes(tmp_path) == (512 * K, [128 * K, 64 * K])


def test_a_region_that_the_build_generates(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/flash.ld").write_text(
        "FLASH(rx) : ORIGIN = 0x10000000, LENGTH = (4 * 1024 * 1024)"
    )
    script = 'MEMORY { INCLUDE "flash.ld" RAM(rwx) : ORIGIN = 0x20000000, LENGTH = 512k }'
    assert new_target(tmp_path, script, f"--search={tmp_path / 'build'}") == 0
    assert sizes(tmp_path) == (4096 * K, [512 * K])


@pytest.mark.parametrize("script", REFUSED)
def test_a_script_that_cannot_be_read_names_the_cause(tmp_path, capsys, script):
    assert new_target(tmp_path, script) == 2
    assert REFUSED[script] in capsys.readouterr().err
    assert not (tmp_path / "chip.yaml").exists()


def test_a_target_file_that_may_have_been_edited_stays(tmp_path):
    assert new_target(tmp_path, PLAIN) == 0
    (tmp_path / "chip.yaml").write_text(edited := (tmp_path / "chip.yaml").read_text() + "# Mine.")
    assert new_target(tmp_path, PLAIN) == 2
    assert (tmp_path / "chip.yaml").read_text() == edited


@given(
    st.lists(st.sampled_from([*PLAIN.split(), *"?:()=,-/", "DEFINED", "MAX", "09"]), max_size=40)
)
def test_any_script_is_read_or_refused(tmp_path, words):
    (tmp_path / "chip.ld").write_text("MEMORY { A : ORIGIN = " + " ".join(words))
    try:
        regions = LinkerScript(tmp_path / "chip.ld").regions
    except ConfigError:
        return
    assert regions[0].name == "A"


@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m85"])
def test_it_runs_on_its_cores_machine(tmp_path, cache_dir, cpu):
    assert new_target(tmp_path, PLAIN, "--clock=80MHz", cpu=cpu) == 0
    with Harness(tmp_path / "chip.yaml", cache_dir=cache_dir, cross_check=False) as harness:
        assert harness.check(torch.nn.Linear(8, 4), (torch.randn(2, 8),)).on_chip.milliseconds

"""Memory modes, from Arm's Vela file and from a vendor's."""

from pathlib import Path

import pytest
from ethosu.vela.architecture_features import CONFIG_FILES_PATH

from pytest_executorch import ConfigError
from pytest_executorch.config.npu_memory import arena_cache_size, fast_scratch_bytes
from pytest_executorch.config.target_files import load_target
from pytest_executorch.config.vela import ARM_MODES, memory_mode_names, read_memory_mode
from tests.support import VENDORS_VELA_FILE, write_target

K = 1024


def load(folder, content=VENDORS_VELA_FILE, extends="corstone-300", **npu):
    raw = content if isinstance(content, bytes) else content.encode()
    (folder / "my vela.ini").write_bytes(raw)
    return load_target(write_target(folder, extends=extends, npu=npu))


def test_the_built_in_modes_are_those_of_velas_own_file():
    path = Path(CONFIG_FILES_PATH, "Arm", "vela.ini")
    assert {name: read_memory_mode(path, name) for name in memory_mode_names(path)} == ARM_MODES


@pytest.mark.parametrize(
    ("npu", "regions", "sram", "fast_scratch"),
    [
        ({}, ("ddr", "isram"), 2047 * K, 0),
        ({"memory_mode": "sram_only"}, ("isram", "isram"), 2047 * K, 0),
        ({"arena_cache_size": "100K"}, ("ddr", "isram"), 100 * K, 0),
        ({"extends": "corstone-310"}, ("ddr", "isram"), (4096 - 32 - 16 - 64 - 1) * K, 0),
        (
            {"extends": "corstone-320", "memory_mode": "Dedicated_Sram_256KB"},
            ("ddr", "ddr"),
            256 * K,
            256 * K,
        ),
        (
            {"vela_ini": "my vela.ini", "memory_mode": "Tcm_Cache"},
            ("ddr", "ddr"),
            2047 * K,
            2047 * K,
        ),
        ({"vela_ini": "my vela.ini", "memory_mode": "Small_Cache"}, ("ddr", "ddr"), 64 * K, 64 * K),
    ],
)
def test_the_mode_decides_where_things_lie(tmp_path, npu, regions, sram, fast_scratch):
    target = load(tmp_path, **npu)
    assert (target.npu.program_region, target.npu.scratch_region) == regions
    assert (arena_cache_size(target), fast_scratch_bytes(target)) == (sram, fast_scratch)


def test_a_program_that_lies_in_sram_leaves_vela_less_of_it(tmp_path):
    assert arena_cache_size(load(tmp_path, memory_mode="Sram_Only"), 1000 * K) == 1047 * K
    assert arena_cache_size(load(tmp_path), 1000 * K) == 2047 * K


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    saved = f"; \xa9 A vendor\n{VENDORS_VELA_FILE}".replace("\n", "\r\n").encode(encoding)
    target = load(tmp_path, saved, vela_ini="my vela.ini", memory_mode="Small_Cache")
    assert fast_scratch_bytes(target) == 64 * K


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[Memory_Mode.Mien]", "unknown memory mode 'Mine' in .* Did you mean 'Mien'"),
        ("[Memory_Mode.Mine]\ninherit=Memory_Mode.Mine", "inherits from itself"),
        ("[Memory_Mode.Mine]\ninherit=Other", r"inherits from \[Other\], which is absent"),
        ("[Memory_Mode.Mine]\nconst_mem_area=Axi2", "must be Axi0 or Axi1, not 'Axi2'"),
        ("[Memory_Mode.Mine]\narena_cache_size=1M", "must be a number, not '1M'"),
        ("macs=128", "is not a Vela file"),
        pytest.param(";" * (2 << 20), "has over 1,048,576 bytes", id="huge"),
    ],
)
def test_a_bad_file_is_refused_as_the_target_loads(tmp_path, content, message):
    with pytest.raises(ConfigError, match=f"custom.yaml:1: .*{message}"):
        load(tmp_path, content, vela_ini="my vela.ini", memory_mode="Mine")


def test_a_mode_that_cannot_be_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'Shared_Sram'"):
        load(tmp_path, memory_mode="Shared_Sarm")
    with pytest.raises(ConfigError, match="cannot read the Vela file"):
        load(tmp_path, vela_ini="absent.ini")
    with pytest.raises(ConfigError, match="needs its Vela file"):
        arena_cache_size(load(tmp_path, memory_mode="Tcm_Cache"))
    with pytest.raises(ConfigError, match="an ethos-u55 cannot use Dedicated_Sram_384KB"):
        arena_cache_size(load(tmp_path, memory_mode="Dedicated_Sram_384KB"))

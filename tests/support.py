"""Small models, target files and process checks that many tests share."""

import json
import time
from pathlib import Path

import psutil
import torch
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[1]
FAKES = ROOT / "tests" / "fakes"
VENDORS_VELA_FILE = """\
[System_Config.Tcm_And_Sram]
core_clock=400e6
axi0_port=Sram
axi1_port=Dram
Sram_clock_scale=1.0
Dram_clock_scale=0.5

[Memory_Mode.Tcm_Cache]
const_mem_area=Axi1
arena_mem_area=Axi1
cache_mem_area=Axi0

[Memory_Mode.Small_Cache]
inherit=Memory_Mode.Tcm_Cache
arena_cache_size=65536
"""


def listed_programs(root=ROOT):
    """The programs that the tests run, each with its Debian package."""
    lines = (root / ".ci" / "programs.txt").read_text().splitlines()
    return dict(line.split() for line in lines if line[:1] not in ("", "#"))


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def write_target(folder, name="custom", **keys):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(keys))
    return path


def kernels_in(elf):
    """The bundled kernels that the linker really kept, by their C names."""
    with elf.open("rb") as stream:
        symbols = ELFFile(stream).get_section_by_name(".symtab").iter_symbols()
        return {symbol.name for symbol in symbols if symbol.name.startswith("hil_op_")}


def processes_naming(text):
    found = []
    for candidate in psutil.process_iter(["cmdline"]):
        words = candidate.info["cmdline"] or [""]
        if "qemu-system-arm" in words[0] and any(str(text) in word for word in words):
            found.append(candidate.pid)
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)

"""The Corstones' timing adapters, which give the NPU's two bus ports a real memory's delays."""

from typing import NamedTuple

from ...config.npu_memory import npu_of
from ...config.target import Target


class Timing(NamedTuple):
    """An adapter's first registers, in their order. A limit of 0 is none."""

    reads: int
    writes: int
    transfers: int
    read_latency: int
    write_latency: int
    cycles_on: int
    cycles_off: int
    words_a_window: int


_SRAM = Timing(8, 8, 0, 32, 32, 3999, 1, 4000)
_DRAM = Timing(0, 32, 0, 500, 250, 4000, 1000, 3750)
# What ExecuTorch's own runner sets for the SRAM and the other memory, by system configuration.
_TIMINGS = {
    "Ethos_U55_High_End_Embedded": (_SRAM, Timing(2, 0, 0, 64, 0, 320, 80, 50)),
    "Ethos_U55_Deep_Embedded": (
        Timing(4, 4, 0, 8, 8, 3999, 1, 4000),
        Timing(2, 0, 0, 32, 0, 360, 40, 25),
    ),
    "Ethos_U65_High_End": (
        Timing(16, 16, 0, 32, 32, 15999, 1, 16000),
        _DRAM._replace(reads=24, writes=12),
    ),
    "Ethos_U85_SYS_DRAM_Low": (
        _SRAM._replace(read_latency=16, write_latency=16),
        Timing(24, 12, 0, 250, 125, 4000, 1000, 2344),
    ),
    "Ethos_U85_SYS_DRAM_Mid": (_SRAM, _DRAM),
    "Ethos_U85_SYS_DRAM_High": (_SRAM, _DRAM),
}
_CORSTONE_300_NPU, _CORSTONE_320_NPU = 0x48102000, 0x40004000
_SECURE_ALIAS = 0x10000000


def timing_adapters(target: Target) -> dict[int, Timing]:
    """By address. Empty for a system that has none, or a configuration that is not Arm's."""
    npu = npu_of(target)
    place = npu.base & ~_SECURE_ALIAS
    is_mps3 = target.fvp or (target.flashers and target.flashers.mps3)
    if place == _CORSTONE_300_NPU and is_mps3:
        offsets = (0x1000, 0x1200)
    elif place == _CORSTONE_320_NPU and npu.kind == "ethos-u85" and target.fvp:
        offsets = (0x2000, 0x2800)
    else:
        return {}
    if npu.system_config not in _TIMINGS:
        return {}
    sram, other = _TIMINGS[npu.system_config]
    if npu.mode.has_constants_in_sram:
        other = sram
    elif npu.mode.has_own_cache and npu.kind == "ethos-u65":
        sram, other = _SRAM, _DRAM
    return {npu.base + offsets[0]: sram, npu.base + offsets[1]: other}

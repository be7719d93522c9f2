"""How much of a target's SRAM the NPU may use."""

from ..errors import ConfigError
from .npu import Npu
from .target import Target

_GUARD_ZONES = 1 << 10
_STATIC_DATA = 64 << 10  # Most of it is ExecuTorch's kernel registry.
_CODE = 256 << 10
_LEAST = 1 << 10


def npu_of(target: Target) -> Npu:
    if target.npu is None:
        raise ConfigError(f"the ethos-u flow needs a target with an NPU; {target.name} has none")
    return target.npu


def with_npu(target: Target, **changes: object) -> Target:
    return target.model_copy(update={"npu": npu_of(target).model_copy(update=changes)})


def arena_cache_size(target: Target, program_bytes: int = 0) -> int:
    """The SRAM that Vela plans within: what the runner leaves, unless the mode asks for less."""
    npu, layout = npu_of(target), target.layout
    if npu.arena_cache_size:
        return npu.arena_cache_size
    mode, taken = npu.mode, _GUARD_ZONES
    if layout and layout.data == npu.sram:
        taken += layout.stack + layout.heap + _STATIC_DATA
    if layout and layout.code == npu.sram:
        taken += _CODE
    if mode.has_constants_in_sram:
        taken += program_bytes
    room = max((target.memory[npu.sram].size - taken) // _LEAST * _LEAST, _LEAST)
    return min(room, mode.arena_cache_size or room)


def fast_scratch_bytes(target: Target) -> int:
    return arena_cache_size(target) if npu_of(target).mode.has_own_cache else 0

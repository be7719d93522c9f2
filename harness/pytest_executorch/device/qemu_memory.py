"""Moves a chip's memory to where a QEMU machine has some."""

from typing import NamedTuple

from ..config.target import Region, Target

_M = 1 << 20
_ALIGNMENT = 4096


class _Machine(NamedTuple):
    boots_from: tuple[int, ...]
    banks: dict[int, int]  # Each one's size, by its address. A moved target's code is in the first.
    others: dict[int, int]  # Memory that a target may have as it is, such as aliases.


def _mps2(large: int) -> _Machine:
    banks = {0: 4 * _M, 0x20000000: 4 * _M, large: 16 * _M}
    return _Machine((0,), banks, {0x00400000: 4 * _M, 0x01000000: 1 << 16, 0x20400000: 4 * _M})


def _both_states(banks: dict[int, int]) -> dict[int, int]:
    return banks | {address + 0x10000000: size for address, size in banks.items()}


_MACHINES = {
    "mps2-an385": _mps2(0x21000000),
    "mps2-an386": _mps2(0x21000000),
    "mps2-an500": _mps2(0x60000000),
    "mps2-an505": _Machine(
        (0, 0x10000000),
        {0x10000000: 4 * _M, 0x38000000: 4 * _M, 0x80000000: 16 * _M},
        _both_states({0: 4 * _M, 0x20000000: 1 << 15, 0x28000000: 4 * _M}),
    ),
    "mps3-an547": _Machine(
        (0, 0x10000000),
        {0x11000000: 2 * _M, 0x31000000: 4 * _M, 0x70000000: 256 * _M},
        {0x60000000: 2048 * _M}
        | _both_states({0: _M // 2, 0x01000000: 2 * _M, 0x20000000: _M // 2, 0x21000000: 4 * _M})
        | _both_states({0x28000000: 8 * _M}),
    ),
}


def on_its_machine(target: Target) -> Target:
    """The target itself, if it can run as it is. Otherwise each region keeps its size if it can."""
    qemu, layout = target.qemu, target.layout
    if not (qemu and layout) or target.firmware or qemu.machine not in _MACHINES:
        return target
    machine = _MACHINES[qemu.machine]
    spans = [(start, start + size) for start, size in (machine.banks | machine.others).items()]
    vectors = target.memory[layout.vectors or layout.code]
    names = dict.fromkeys((layout.code, layout.data, *layout.pools, layout.program or layout.code))
    used = [target.memory[name] for name in names]
    can_boot = qemu.boot_address is not None or vectors.origin in machine.boots_from
    if can_boot and all(_is_covered(one, spans) for one in (vectors, *used)):
        return target
    free = {address: address + size for address, size in machine.banks.items()}
    memory: dict[str, Region] = {}
    for name in names:
        wanted = target.memory[name].size
        roomy = (at for at in free if free[at] - at >= wanted or not memory)
        start = next(roomy, max(free, key=lambda at: free[at] - at))
        end = free.pop(start)
        memory[name] = Region(origin=start, size=min(wanted, end - start))
        if (rest := -(-memory[name].end // _ALIGNMENT) * _ALIGNMENT) < end and len(memory) > 1:
            free[rest] = end
        if not free:
            break
    pools = tuple(name for name in layout.pools if name in memory)
    kept = {"pools": pools, "program": layout.program if layout.program in memory else None}
    is_at_boot = memory[layout.code].origin in machine.boots_from
    return target.model_copy(
        update={
            "memory": memory,
            "layout": layout.model_copy(update={"vectors": None, **kept}),
            "qemu": qemu.model_copy(update={"boot_address": None if is_at_boot else 0}),
        }
    )


def _is_covered(region: Region, spans: list[tuple[int, int]]) -> bool:
    reached = region.origin
    for start, end in sorted(spans):
        reached = end if start <= reached < end else reached
    return reached >= region.end

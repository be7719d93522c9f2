"""Whether a program fits its chip, and what takes the room if it does not."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..config.target import Target
from ..fault import Fault, Kind
from ..protocol.load import Load
from ..pte.footprint import describe_peak, describe_storage
from .figures import OnChip

_CODE, _PROGRAM, _PLANNED = "ExecuTorch's runtime and kernels", "the program", "planned memory"


class Overflow(NamedTuple):
    region: str
    size: int
    uses: dict[str, int]

    @property
    def needed(self) -> int:
        return sum(self.uses.values())


def overflow(figures: OnChip, target: Target) -> Overflow | None:
    """Of the arrangement that comes nearest to fitting. A buffer lies in one pool, whole."""
    memory, layout = figures.memory, target.layout
    if layout is None:
        return None
    choices = {
        _CODE: (memory.code, [layout.code]),
        _PROGRAM: (memory.program, [layout.program or layout.code]),
        _PLANNED: (memory.planned, layout.pools),
        "NPU scratch": (
            memory.npu_scratch,
            [target.npu.scratch_region if target.npu else layout.data],
        ),
        "the method's tables": (memory.allocations, layout.pools),
        "static data": (memory.static, [layout.data]),
        "the stack": (memory.stack, [layout.data]),
    }
    nearest: list[Overflow] = []
    for regions in product(*(allowed for _, allowed in choices.values())):
        uses = defaultdict[str, dict[str, int]](dict)
        for (name, (size, _)), region in zip(choices.items(), regions, strict=True):
            uses[region] |= {name: size} if size else {}
        filled = (Overflow(name, target.memory[name].size, one) for name, one in uses.items())
        if not (full := [one for one in filled if one.needed > one.size]):
            return None
        nearest = min(nearest or full, full, key=lambda ones: sum(o.needed - o.size for o in ones))
    return nearest[0]


def misfit(figures: OnChip, load: Load, target: Target) -> Fault | None:
    if (full := overflow(figures, target)) is None:
        return None
    is_flash = not full.uses.keys().isdisjoint((_PROGRAM, _CODE))
    is_estimated = ("flash_bytes" if is_flash else "ram_bytes") in figures.estimated
    how = "estimated" if is_estimated else "measured"
    summary = (
        f"as shipped, the program does not fit {target.name}: it needs {full.needed:,} bytes of "
        f"'{full.region}' ({how}), which is {full.needed - full.size:,} more than its {full.size:,}"
    )
    details = tuple(f"  {line}" for line in _what_takes_it(full, load))
    return Fault("build", Kind.DOES_NOT_FIT, summary, details, figures={"bytes": full.needed})


def _what_takes_it(full: Overflow, load: Load) -> Iterator[str]:
    width = len(f"{full.needed:,}")
    for name, size in sorted(full.uses.items(), key=lambda use: -use[1]):
        yield f"{size:>{width},}  {name}"
    if _PROGRAM in full.uses:
        yield from describe_storage(load.program)
        yield "If the product keeps the program in another memory, name that as layout.program."
    if _PLANNED in full.uses:
        yield from describe_peak(load.program, max(load.methods, key=lambda one: one.planned_bytes))

"""The figures of a program on its chip: measured where a run gives them, and else estimated."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..config.target import Target
from ..protocol.load import Load
from .estimate import Memory, estimate_instructions, estimate_memory, table_of

FIGURES = ("flash_bytes", "ram_bytes", "instructions", "milliseconds")

# The middle of MLPerf Tiny's published times, over our counts for the same four networks.
_M4, _M33, _M85 = 1.5, 1.25, 0.95
_CYCLES_PER_INSTRUCTION = {
    **dict.fromkeys(("cortex-m7", "cortex-m33", "cortex-m35p"), _M33),
    "cortex-m85": _M85,
}


class Measured(NamedTuple):
    """What a run on ExecuTorch's own libraries showed. None for what it did not."""

    memory: Mapping[str, int] = {}  # By the fields of Memory.
    instructions: Mapping[str, Sequence[int]] | None = None
    cycles: int | None = None  # Of the whole run, on a board.
    npu_cycles: int | None = None


@dataclass(frozen=True)
class OnChip:
    flash_bytes: int
    ram_bytes: int
    instructions: int
    milliseconds: float | None  # None if the target has no clock, or a delegate's time is unknown.
    estimated: frozenset[str]  # Those of the four that were not measured.
    unmodelled: Sequence[str]  # Operators with no model, each of which counts as an average one.
    memory: Memory = field(repr=False)
    by_instruction: Mapping[str, Sequence[int]] = field(repr=False)  # For each method.
    tables: str = field(repr=False)  # Which gave the estimates.


def on_chip(
    load: Load, target: Target, measured: Measured | None = None, custom: Collection[str] = ()
) -> OnChip:
    measured = measured or Measured()
    memory = estimate_memory(load, target)._replace(**measured.memory)
    counts: Mapping[str, Sequence[int]] | None = measured.instructions
    unmodelled: Sequence[str] = ()
    if counts is None:
        counts, unmodelled = estimate_instructions(load, target, custom)
    instructions = sum(map(sum, counts.values()))
    cycles = measured.cycles or _cycles(load, target, instructions, measured.npu_cycles)
    is_measured = {
        "flash_bytes": "code" in measured.memory,
        "ram_bytes": {"static", "stack", "allocations"} <= measured.memory.keys(),
        "instructions": measured.instructions is not None,
        "milliseconds": bool(measured.cycles and target.clock),
    }
    return OnChip(
        memory.flash,
        memory.ram,
        instructions,
        float(f"{1000 * cycles / target.clock:.6g}") if cycles and target.clock else None,
        frozenset(name for name in FIGURES if not is_measured[name]),
        unmodelled,
        memory,
        counts,
        table_of(target).name,
    )


def _cycles(load: Load, target: Target, instructions: int, on_npu: int | None) -> float | None:
    each = target.cycles_per_instruction or _CYCLES_PER_INSTRUCTION.get(target.cpu, _M4)
    if load.backends and not on_npu:
        if not (vela := load.program.compiled and load.program.compiled.vela_estimates):
            return None
        on_npu = vela.cycles
    return instructions * each + (on_npu or 0)

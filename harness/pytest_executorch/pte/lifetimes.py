"""When each tensor of a method's planned memory is alive, and where it lies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .method import Method, TensorSpec

Role = Literal["input", "output", "state", "scratch", "result"]


@dataclass(frozen=True)
class Lifetime:
    tensor: str  # As in "int8[1, 8, 14, 14]".
    role: Role
    offset: int  # From the start of the first arena.
    size: int
    first: int  # The first instruction during which it is alive, and the last.
    last: int


def lifetimes(method: Method) -> list[Lifetime]:
    """A view has none of its own: it keeps its source alive."""
    end = max(len(method.instructions) - 1, 0)
    aliases: dict[int, int] = {}  # Views that are made while the method runs.

    def source_of(value: int) -> int:
        value = method.views.get(value, value)
        return aliases.get(value, value)

    spans = dict.fromkeys(method.input_indices, (0, 0))
    for at, instruction in enumerate(method.instructions):
        if instruction.kind == "free":
            continue
        if instruction.is_alias:
            aliases[instruction.args[-1]] = source_of(instruction.args[0])
        for value in map(source_of, method.flatten(instruction.args)):
            spans[value] = (spans.get(value, (at, at))[0], at)
    outputs = {source_of(value) for value in method.output_indices}
    spans |= {value: (spans.get(value, (0, 0))[0], end) for value in outputs}
    spans |= dict.fromkeys(method.state, (0, end))
    for at, instruction in enumerate(method.instructions):
        if (start := instruction.destination) is not None and start <= at:
            # The next turn of a loop reads again what was made before the loop.
            spans |= {v: (a, at) for v, (a, b) in spans.items() if a < start <= b < at}
    return [
        Lifetime(f"{spec.dtype}{list(spec.shape)}", role, spec.planned_offset, spec.nbytes, *span)
        for value, span in spans.items()
        if isinstance(spec := method.values[value], TensorSpec) and spec.nbytes
        if spec.planned_offset is not None and (role := _role(method, value, outputs))
    ]


def _role(method: Method, value: int, outputs: set[int]) -> Role:
    if value in method.state:
        return "state"
    if value in method.input_indices:
        return "input"
    if value in outputs:
        return "output"
    return "result" if value in method.computed_values else "scratch"


def alive_at(plan: Iterable[Lifetime], instruction: int) -> list[Lifetime]:
    """The largest first."""
    alive = (one for one in plan if one.first <= instruction <= one.last)
    return sorted(alive, key=lambda one: -one.size)


def live_bytes(plan: Sequence[Lifetime], instructions: int) -> list[int]:
    """During each instruction. Bytes that two tensors share count once."""
    totals, ends = [0] * instructions, [0] * instructions
    for one in sorted(plan, key=lambda one: one.offset):
        end = one.offset + one.size
        for at in range(one.first, min(one.last + 1, instructions)):
            totals[at] += max(end - max(one.offset, ends[at]), 0)
            ends[at] = max(ends[at], end)
    return totals

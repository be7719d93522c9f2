"""In words: what takes a method's planned memory, and what takes a program's file."""

from collections.abc import Callable, Iterator, Sequence

from .explain import origin_of, which_method
from .lifetimes import Lifetime, alive_at, lifetimes, live_bytes
from .method import Method
from .program import Program
from .storage import storage_of

_SHOWN_TENSORS = 6
_SHOWN_LAYERS = 3
_OWN_SHARE = 20  # Unread constants are worth a remedy from one part in so many.


def describe_peak(program: Program, method: Method) -> Iterator[str]:
    plan = lifetimes(method)
    live = live_bytes(plan, len(method.instructions))
    if not any(live):
        return
    peak = live.index(max(live))
    yield f"Planned memory peaks at {_name(program, method, peak)}{which_method(program, method)}."
    yield f"Alive there, {live[peak]:,} bytes:"
    yield from describe_alive(plan, peak, lambda at: _name(program, method, at))
    if gaps := method.planned_bytes - live[peak]:
        yield f"The other {gaps:,} planned bytes are gaps that ExecuTorch's planner left."


def describe_alive(plan: Sequence[Lifetime], at: int, name: Callable[[int], str]) -> Iterator[str]:
    alive = alive_at(plan, at)
    width = len(f"{alive[0].size:,}") if alive else 0
    for one in alive[:_SHOWN_TENSORS]:
        made = "its result" if one.first == at else f"the result of {name(one.first)}"
        what = {"input": "an input", "state": "a mutable buffer", "scratch": "its scratch"}
        yield f"  {one.size:>{width},}  {one.tensor}, {what.get(one.role, made)}"
    if rest := alive[_SHOWN_TENSORS:]:
        yield f"  {sum(one.size for one in rest):>{width},}  in {len(rest):,} more"


def describe_storage(program: Program) -> Iterator[str]:
    storage = storage_of(program)
    if largest := (+storage.weight_bytes).most_common(_SHOWN_LAYERS):
        yield f"The largest weights, of {storage.weight_bytes.total():,} bytes in all:"
    for (name, at), size in largest:
        width = len(f"{largest[0][1]:,}")
        yield f"  {size:>{width},}  {_name(program, program.methods[name], at)}"
    if advice := unread_advice(unread := storage.unread_bytes, program.file_bytes):
        yield f"No instruction reads {unread:,} of the program's {program.file_bytes:,} bytes."
        yield advice


def unread_advice(unread_bytes: int, file_bytes: int) -> str | None:
    if unread_bytes * _OWN_SHARE < max(file_bytes, 1):
        return None
    return "Compiling the model with adapt=True leaves unread constants out."


def _name(program: Program, method: Method, at: int) -> str:
    origin = origin_of(program, method, at)
    return f"instruction {at}, {method.instructions[at].name}" + (
        f" from {origin}" if origin else ""
    )

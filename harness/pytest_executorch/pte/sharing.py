"""Whether a program's methods were planned to share their mutable buffers."""

from collections.abc import Iterable

from .method import Method, TensorSpec
from .program import Program

SHARED_ARENA = 1  # ExecuTorch's mem_id 2.


def shares_state(program: Program) -> bool:
    """The file has no flag, but such a plan ends every method with one like arena, all state."""
    methods = [method for method in program.methods.values() if method.arena_sizes]
    tails = {method.arena_sizes[SHARED_ARENA:] for method in methods}
    if [len(tail) for tail in tails] != [1]:
        return False
    state = {offset for method in methods for offset in _offsets(method, method.state)}
    return all(
        _offsets(method, [*method.input_indices, *method.computed_values]) <= state
        for method in methods
    )


def _offsets(method: Method, indices: Iterable[int]) -> set[int]:
    """Of those values that lie in the second arena."""
    values = (method.values[index] for index in indices)
    planned = (one for one in values if isinstance(one, TensorSpec) and one.is_planned)
    places = (method.place_of(spec) for spec in planned if spec.nbytes)
    return {offset for arena, offset in places if arena == SHARED_ARENA}

"""The methods that one job loads together, and where each lies in the job's buffers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ..pte.method import Method, TensorSpec, aligned
from ..pte.program import Program
from ..pte.sharing import SHARED_ARENA, shares_state
from .messages import COST_BYTES, GUARD_BYTES, RESULT_BYTES, guarded
from .payload import payload
from .results import fresh_results

Part = tuple[int, int]  # An offset and a size.


@dataclass(frozen=True)
class Load:
    program: Program
    methods: tuple[Method, ...]

    def number(self, method: Method) -> int:
        return [one.name for one in self.methods].index(method.name)

    @cached_property
    def payload(self) -> bytes:
        return payload(self.program)

    @property
    def data_part(self) -> Part:
        start = aligned(len(self.program.pte))
        return start, max(len(self.payload) - start, 0)

    @property
    def planned_bytes(self) -> int:
        """Of all arenas, without their guard zones."""
        own = (size for method in self.methods for size in self._own_arenas(method))
        return sum(map(aligned, own)) + aligned(self._shared_bytes)

    @property
    def planned_room(self) -> int:
        """Each method's own arenas in turn, and then the shared one, all with guard zones."""
        return self._starts[-1] + (self._shared_bytes and guarded(self._shared_bytes))

    def planned_part(self, method: Method) -> Part:
        start, end = self._starts[self.number(method) :][:2]
        return start, end - start

    @property
    def shared_part(self) -> Part:
        return self._starts[-1] + GUARD_BYTES, self._shared_bytes

    def part_of(self, method: Method, tensor: TensorSpec) -> Part:
        """Where a planned tensor lies in the planned buffer."""
        arena, offset = method.place_of(tensor)
        if arena == SHARED_ARENA and self._shared_bytes:
            return self.shared_part[0] + offset, tensor.nbytes
        room = self.planned_part(method)[0] + sum(map(guarded, method.arena_sizes[:arena]))
        return room + GUARD_BYTES + offset, tensor.nbytes

    @cached_property
    def results(self) -> list[list[tuple[int, int]]]:
        """Each method's `fresh_results`."""
        return [fresh_results(method) for method in self.methods]

    @property
    def results_bytes(self) -> int:
        return RESULT_BYTES * sum(map(len, self.results))

    def results_part(self, method: Method) -> Part:
        *earlier, own = self.results[: self.number(method) + 1]
        return RESULT_BYTES * sum(map(len, earlier)), RESULT_BYTES * len(own)

    @property
    def costs_bytes(self) -> int:
        return COST_BYTES * max(len(method.instructions) for method in self.methods)

    @property
    def scratch_bytes(self) -> int:
        return max(method.scratch_bytes for method in self.methods)

    @property
    def backends(self) -> list[str]:
        return sorted({one.backend for method in self.methods for one in method.delegates})

    @property
    def has_state(self) -> bool:
        return any(method.state for method in self.methods)

    @cached_property
    def _shared_bytes(self) -> int:
        planned = [method for method in self.methods if method.arena_sizes]
        is_shared = len(planned) > 1 and shares_state(self.program)
        return planned[0].arena_sizes[SHARED_ARENA] if is_shared else 0

    def _own_arenas(self, method: Method) -> tuple[int, ...]:
        return method.arena_sizes[:SHARED_ARENA] if self._shared_bytes else method.arena_sizes

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(sum(map(guarded, self._own_arenas(one))) for one in self.methods)]

"""A program as a runner holds it: the .pte unchanged, and then an index of its named data.

runners/include/hil/named_data.h is the other side.
"""

import struct

from ..errors import ConfigError
from ..pte.method import ALIGNMENT, TensorSpec, aligned
from ..pte.named_data import MAX_DATA_BYTES
from ..pte.program import Program

_COUNT = struct.Struct("<I")
_ENTRY = struct.Struct("<5IhH")
_NO_TENSOR = TensorSpec(-1, (), ())


def payload(program: Program) -> bytes:
    named = _named(program)
    if not named:
        return program.pte
    block = bytearray(_COUNT.pack(len(named)) + bytes(_ENTRY.size * len(named)))

    def append(content: bytes | memoryview, alignment: int) -> int:
        block.extend(bytes(-len(block) % alignment))
        block.extend(content)
        return len(block) - len(content)

    places: dict[int, int] = {}  # Several keys may name the same bytes.
    for number, (key, (spec, content)) in enumerate(named.items()):
        name, rank = key.encode(), len(spec.shape)
        layout = struct.pack(f"<{rank}i{rank}B", *spec.shape, *spec.dim_order)
        if id(content) not in places:
            places[id(content)] = append(content, ALIGNMENT)
        offsets = append(name + b"\0", 1), append(layout, 4), places[id(content)]
        fields = *offsets, len(name), len(content), spec.scalar_type, rank
        _ENTRY.pack_into(block, _COUNT.size + number * _ENTRY.size, *fields)
    return program.pte.ljust(aligned(len(program.pte)), b"\0") + block


def _named(program: Program) -> dict[str, tuple[TensorSpec, bytes | memoryview]]:
    """Zeros stand in for a .ptd that was not given, so that the program's fit can be judged."""
    external = program.external
    if sum(spec.nbytes for spec in external.values() if spec.stored is None) > MAX_DATA_BYTES:
        raise ConfigError(f"the program's .ptd is over the limit of {MAX_DATA_BYTES:,} bytes")
    named: dict[str, tuple[TensorSpec, bytes | memoryview]] = {
        key: (entry.layout or _NO_TENSOR, entry.content)
        for file in program.data
        for key, entry in file.entries.items()
        if program.backends  # A .pte does not say which keys its delegates ask for.
    }
    return named | {
        key: (spec, spec.stored or bytes(spec.nbytes)) for key, spec in external.items()
    }

"""Bounds-checked FlatBuffers access.

ExecuTorch's own reader imports its whole compiler, and neither it nor the flatbuffers package
checks offsets, so a damaged file would read as garbage rather than fail.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import ConfigError

SCALAR_CODES = {2: "q", 3: "?", 4: "d"}  # By the kind of value, in a .pte and a .bpte alike.
_SPARE_BYTES = 4 << 20


class Damaged(ValueError):
    pass


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (Damaged, IndexError) as error:
        cause = error if isinstance(error, Damaged) else "an index is out of range"
        raise ConfigError(f"{name} is truncated or damaged: {cause}") from None


def part(whole: memoryview, start: int, size: int) -> memoryview:
    if size and start + size > len(whole):
        raise Damaged(f"{start + size:,} bytes are needed where there are {len(whole):,}")
    return whole[start : start + size]


class _Allowance:
    """Tables can share their lists, so a file's size does not bound what reading it allocates."""

    def __init__(self, data: bytes) -> None:
        self._left = 2 * len(data) + _SPARE_BYTES

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Damaged("its lists overlap")


class Table:
    """Fields are addressed by their position in the schema; a union takes two positions."""

    def __init__(self, data: bytes, position: int, allowance: _Allowance) -> None:
        self._data, self._allowance = data, allowance
        self._position = position
        self._vtable = position - self._unpack("i", position)[0]
        self._vtable_size: int = self._unpack("H", self._vtable)[0]

    @classmethod
    def root(cls, data: bytes) -> "Table":
        return cls(data, int.from_bytes(data[:4], "little"), _Allowance(data))

    def scalar(self, field: int, code: str) -> Any:
        at = self._find(field)
        return self._unpack(code, at)[0] if at else struct.unpack_from(f"<{code}", bytes(8))[0]

    def table(self, field: int) -> "Table | None":
        at = self._find(field)
        return self._table_at(at) if at else None

    def required(self, field: int) -> "Table":
        found = self.table(field)
        if found is None:
            raise Damaged("a required table is missing")
        return found

    def tables(self, field: int) -> list["Table"]:
        start, count = self.extent(field, 4)
        self._allowance.spend(4 * count)
        return [self._table_at(start + 4 * index) for index in range(count)]

    def scalars(self, field: int, code: str) -> tuple[Any, ...]:
        start, count = self.extent(field, struct.calcsize(code))
        self._allowance.spend(count)
        return self._unpack(f"{count}{code}", start)

    def text(self, field: int) -> str:
        start, count = self.extent(field, 1)
        self._allowance.spend(count)
        return self._data[start : start + count].decode(errors="replace")

    def extent(self, field: int, item_size: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        at = self._find(field)
        if not at:
            return 0, 0
        vector = self._follow(at)
        count: int = self._unpack("I", vector)[0]
        if vector + 4 + count * item_size > len(self._data):
            raise Damaged("a list runs past the end of the file")
        return vector + 4, count

    def _find(self, field: int) -> int:
        slot = 4 + 2 * field
        offset: int = self._unpack("H", self._vtable + slot)[0] if slot < self._vtable_size else 0
        return self._position + offset if offset else 0

    def _table_at(self, at: int) -> "Table":
        return Table(self._data, self._follow(at), self._allowance)

    def _follow(self, at: int) -> int:
        offset: int = self._unpack("I", at)[0]
        return at + offset

    def _unpack(self, code: str, at: int) -> tuple[Any, ...]:
        if at < 0 or at + struct.calcsize(f"<{code}") > len(self._data):
            raise Damaged("an offset points outside the file")
        return struct.unpack_from(f"<{code}", self._data, at)

"""Reads a .bpte: a program, with test sets for its methods."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..errors import ConfigError
from .flatbuffer import SCALAR_CODES, Damaged, Table, refusing_damage
from .method import DTYPES, TensorSpec
from .values import Array, HostValue, Sample, unpack

MARKS = (b"BP06", b"BP07", b"BP08")  # From ExecuTorch 0.1 on. They share one layout.
MAX_TEST_SETS = 50_000
MAX_VALUES = 200_000

_TENSOR = 1
_MAX_DIMS = 16
_MAX_NAME_BYTES = 1024


@dataclass(frozen=True)
class StoredTest:
    """One call that a file holds beside its program."""

    method: str
    inputs: Sample
    expected: Sample | None


def read_bpte(data: bytes, name: str) -> tuple[bytes, tuple[StoredTest, ...]]:
    """The .pte and the test sets, in the file's order."""
    with refusing_damage(name):
        reader = _BpteReader(data, name)
        return reader.pte(), tuple(reader.tests())


class _BpteReader:
    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = memoryview(data), name
        self._root = Table.root(data)
        self._unread_bytes = len(data)

    def pte(self) -> bytes:
        return bytes(self._bytes(self._root, 2))

    def tests(self) -> Iterator[StoredTest]:
        # Tables can share their lists, so the file's size does not bound these counts.
        self._limit("test sets", self._root.extent(1, 4)[1], MAX_TEST_SETS)
        suites = self._root.tables(1)
        self._limit("test sets", sum(suite.extent(1, 4)[1] for suite in suites), MAX_TEST_SETS)
        tests = [(_method(suite), test) for suite in suites for test in suite.tables(1)]
        count = sum(test.extent(side, 4)[1] for _, test in tests for side in (0, 1))
        self._limit("inputs and outputs", count, MAX_VALUES)
        for method, test in tests:
            inputs, expected = ([self._value(one) for one in test.tables(side)] for side in (0, 1))
            yield StoredTest(method, inputs, expected or None)

    def _limit(self, what: str, count: int, limit: int) -> None:
        if count > limit:
            raise ConfigError(f"{self._name} holds {count:,} {what}, over the limit of {limit:,}")

    def _value(self, value: Table) -> HostValue:
        kind, body = value.scalar(0, "B"), value.required(1)
        if kind == _TENSOR:
            return self._tensor(body)
        if kind not in SCALAR_CODES:
            raise Damaged(f"a test set has a value of the unknown kind {kind}")
        scalar: int | bool | float = body.scalar(0, SCALAR_CODES[kind])
        return scalar

    def _tensor(self, table: Table) -> Array:
        if max(table.extent(1, 4)[1], table.extent(3, 1)[1]) > _MAX_DIMS:
            raise Damaged(f"a test set has a tensor of more than {_MAX_DIMS} dimensions")
        spec = TensorSpec(table.scalar(0, "b"), table.scalars(1, "i"), table.scalars(3, "B"))
        if spec.scalar_type not in DTYPES:
            raise Damaged(f"a test set has the unsupported scalar type {spec.scalar_type}")
        data = self._bytes(table, 2)
        if spec.is_possible and len(data) >= spec.nbytes:
            with suppress(ValueError):  # An empty tensor's other sizes may be too much for NumPy.
                return unpack(spec, data)
        raise Damaged(f"a test set has {len(data):,} bytes for a tensor of {spec}")

    def _bytes(self, table: Table, field: int) -> memoryview:
        start, size = table.extent(field, 1)
        self._unread_bytes -= size
        if self._unread_bytes < 0:
            raise Damaged("its tensors overlap")
        return self._data[start : start + size]


def _method(suite: Table) -> str:
    if not 0 < suite.extent(0, 1)[1] <= _MAX_NAME_BYTES:
        raise Damaged("a test set does not name its method")
    return suite.text(0)

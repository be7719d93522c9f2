"""Reads .ptd files, and gives a program's external tensors their bytes."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import ConfigError
from ..text import listed
from .containers import MAX_FILE_BYTES, Source, read_file
from .flatbuffer import Damaged, Table, part, refusing_damage
from .foreign import foreign_kind
from .method import DTYPES, Method, TensorSpec, Value

MAX_DATA_BYTES = MAX_FILE_BYTES
MAX_KEYS = 65_536
MAX_KEY_BYTES = 1024

_MAX_RANK = 16  # ExecuTorch's own.
_HEADER = struct.Struct("<4x4s4s20xQQ")


@dataclass(frozen=True)
class NamedData:
    content: memoryview
    layout: TensorSpec | None  # None for a delegate's bytes, which are no tensor.


@dataclass(frozen=True)
class DataFile:
    name: str
    ptd: bytes = field(repr=False)
    entries: dict[str, NamedData] = field(repr=False)


def load_data(given: Source | Iterable[Source]) -> tuple[DataFile, ...]:
    sources = given if isinstance(given, Iterable) and not isinstance(given, Source) else [given]
    return tuple(map(_load, sources))


def _load(source: object) -> DataFile:
    if isinstance(source, bytes | bytearray):
        return read_data(bytes(source), "the data")
    if not isinstance(source, str | Path):
        kind = type(source).__name__
        raise ConfigError(f"data must be a .ptd's path or bytes, or a list of them, not a {kind}")
    return read_data(read_file(source), str(source))


def read_data(ptd: bytes, name: str) -> DataFile:
    if len(ptd) > MAX_DATA_BYTES:
        raise ConfigError(f"{name} is over the limit of {MAX_DATA_BYTES:,} bytes")
    if ptd[4:8] != b"FT01":
        raise ConfigError(f"{name} is not an ExecuTorch .ptd file: {_what_else(ptd)}")
    with refusing_damage(name):
        return DataFile(name, ptd, dict(_entries(ptd)))


def _what_else(content: bytes) -> str:
    if content[4:6] == b"FT":
        return "no supported release writes its format"
    kind = "a program" if content[4:6] in (b"ET", b"BP") else foreign_kind(content)
    return f"it is {kind}" if kind else "it lacks the mark 'FT01'"


def _entries(ptd: bytes) -> Iterator[tuple[str, NamedData]]:
    """Follows ExecuTorch's flat_tensor.fbs."""
    _, mark, base, size = _HEADER.unpack_from(ptd[: _HEADER.size].ljust(_HEADER.size))
    if mark != b"FH01" or len(ptd) < _HEADER.size:
        raise Damaged("its header is missing")
    body, root = part(memoryview(ptd), base, size), Table.root(ptd)
    # Release 0.6 has other fields under the same mark, and packs its tensors into one segment.
    is_packed = root.extent(3, 4)[1] > 0
    segments = [
        part(body, segment.scalar(0, "Q"), segment.scalar(1, "Q"))
        for segment in _tables(root, 3 if is_packed else 1)
    ]
    if sum(map(len, segments)) > len(body):
        raise Damaged("its segments overlap")
    for table in _tables(root, 2):
        _require_at_most(table, 0, MAX_KEY_BYTES, "bytes in a key")
        if is_packed:
            spec = _layout(table, 1)
            content = part(segments[table.scalar(4, "I")], table.scalar(5, "Q"), spec.nbytes)
            yield table.text(0), NamedData(content, spec)
        else:
            layout = table.table(2)
            content = segments[table.scalar(1, "I")]
            yield table.text(0), NamedData(content, _layout(layout, 0) if layout else None)


def _tables(table: Table, position: int) -> list[Table]:
    _require_at_most(table, position, MAX_KEYS, "entries")
    return table.tables(position)


def _require_at_most(table: Table, position: int, limit: int, what: str) -> None:
    if (count := table.extent(position, 1)[1]) > limit:
        raise Damaged(f"it has {count:,} {what}, and the limit is {limit:,}")


def _layout(table: Table, first: int) -> TensorSpec:
    for position in (first + 1, first + 2):
        _require_at_most(table, position, _MAX_RANK, "dimensions in a tensor")
    shape, dim_order = table.scalars(first + 1, "i"), table.scalars(first + 2, "B")
    spec = TensorSpec(table.scalar(first, "b"), shape, dim_order)
    if spec.scalar_type not in DTYPES or min(shape, default=0) < 0:
        raise Damaged("a tensor has an unsupported scalar type or an impossible shape")
    return spec


def missing_data(method: Method) -> str | None:
    missing = [key for key, spec in method.external.items() if spec.stored is None]
    if not missing:
        return None
    return (
        f"the program keeps the tensor {listed([*map(repr, missing)], 1)} in a .ptd file: "
        "give that with data=, or --data on the command line"
    )


def with_data(methods: Mapping[str, Method], files: tuple[DataFile, ...]) -> dict[str, Method]:
    """The methods, with `stored` set in each external tensor."""
    holders: dict[str, DataFile] = {}
    for file in files:
        for key, entry in file.entries.items():
            if (first := holders.setdefault(key, file)) is not file and first.entries[key] != entry:
                raise ConfigError(f"{first.name} and {file.name} hold different data for {key!r}")
    names = " and ".join(file.name for file in files)
    if not any(method.external or method.delegates for method in methods.values()):
        raise ConfigError(f"{names} does not belong to the program, which holds all of its tensors")

    def filled(value: Value) -> Value:
        if not isinstance(value, TensorSpec) or value.key is None:
            return value
        if value.key not in holders:
            raise ConfigError(
                f"the program needs the tensor {value.key!r}, which is not in {names}"
            )
        return replace(value, stored=_content(value, value.key, holders[value.key]))

    return {name: replace(m, values=tuple(map(filled, m.values))) for name, m in methods.items()}


def _content(spec: TensorSpec, key: str, file: DataFile) -> memoryview:
    entry = file.entries[key]
    if entry.layout != TensorSpec(spec.scalar_type, spec.shape, spec.dim_order):
        found, wanted = str(entry.layout or "no tensor"), str(spec)
    elif len(entry.content) != spec.nbytes:
        found, wanted = f"{len(entry.content):,} bytes", f"{spec.nbytes:,}"
    else:
        return entry.content
    raise ConfigError(
        f"{file.name} does not belong to the program: its {key!r} is {found}, "
        f"where the program needs {wanted}"
    )

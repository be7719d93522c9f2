"""What the host and Cortex-M builds of the runtime share."""

from collections.abc import Iterable
from pathlib import Path

from ...cache import digest
from ...config.target import Target
from ...pte.method import Method, TensorSpec, Value, ValueList
from ...resources import RUNNERS
from ..runtime import Source

FOLDER = RUNNERS / "runtimes" / "executorch"

_EVALUE_BYTES = 16
_PADDING_BYTES = 8


def header_flags(include: Path) -> tuple[str, ...]:
    """The flags for code that includes <executorch/...> from this folder."""
    c10 = include / "executorch" / "runtime" / "core" / "portable_type" / "c10"
    return (
        *("-isystem", str(include), "-isystem", str(c10), "-DC10_USING_CUSTOM_GENERATED_MACROS"),
        *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-Wno-psabi"),
    )


def runtime_sources(flags: tuple[str, ...], fingerprint: str, *extra: str) -> list[Source]:
    """The files that every image has, and the named ones."""
    return [
        Source(FOLDER / "runtime.cpp", (*flags, "-fno-access-control"), fingerprint),
        *(
            Source(FOLDER / name, flags, fingerprint)
            for name in ("messages.cpp", "platform.cpp", *extra)
        ),
    ]


def libraries_fingerprint(libraries: Iterable[Path]) -> str:
    """Changes whenever one is written. They can be too big to read on every run."""
    states = [(path, path.stat()) for path in libraries if path.is_file()]
    return digest([(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in states])


def work_bytes(target: Target, method: Method) -> int:
    return method_bytes(method, pointer=8 if target.native else 4)


def method_bytes(method: Method, pointer: int) -> int:
    """An upper bound on what Method::init() and the runtime allocate."""
    size = 256 * pointer  # The Program, the Method and their allocators.
    size += pointer * (2 * len(method.arena_sizes) + 2 * len(method.input_indices))
    size += sum(_EVALUE_BYTES + _boxed_bytes(value, pointer) for value in method.values)
    size += sum(pointer * (3 + len(one.args)) for one in method.instructions)
    size += sum(pointer * (64 + 3 * len(each.compile_specs)) for each in method.delegates)
    # Looking up a kernel describes each argument in temporary memory.
    size += 8 * pointer * max((len(one.args) for one in method.instructions), default=0)
    return size + method.unplanned_bytes


def _boxed_bytes(value: Value, pointer: int) -> int:
    if isinstance(value, TensorSpec):
        # A dynamic tensor has its own sizes and dim order, as well as its strides.
        per_dimension = 9 if value.dynamic else 4
        return 9 * pointer + per_dimension * len(value.shape) + 2 * _PADDING_BYTES
    if isinstance(value, ValueList):
        nones = _EVALUE_BYTES * value.indices.count(-1)
        return 3 * pointer * (1 + len(value.indices)) + nones + 2 * _PADDING_BYTES
    return 2 * pointer + _PADDING_BYTES if isinstance(value, str | tuple) else 0

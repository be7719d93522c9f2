"""Finds the .pte in what a user gives. The content decides what a file is, not its name."""

import re
import stat
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import ConfigError
from ..files import cannot
from . import bpte
from .bpte import StoredTest as StoredTest
from .c_arrays import byte_arrays
from .foreign import EXPORTED_MODEL, foreign_kind

MAX_FILE_BYTES = 1 << 30

Source = bytes | bytearray | str | Path

PTE_MARK = b"ET12"
_PROGRAM_SUFFIXES = (".pte", ".bpte", ".h", ".hpp", ".c", ".cc", ".cpp", ".inc")


@dataclass(frozen=True)
class Contents:
    pte: bytes
    name: str | None  # What messages call it, if it came from a file.
    tests: tuple[StoredTest, ...] = ()


def unwrap(source: Source) -> Contents:
    """From a .pte, a .bpte, or C source that holds either."""
    if isinstance(source, bytes | bytearray):
        data, name = bytes(source), None
    else:
        data, name = read_file(source), str(source)
    if not _is_marked(data):
        data = _from_c_source(data, name or "the program")
        name = name and f"the array in {name}"
    if data[4:8] == PTE_MARK:
        return Contents(data, name)
    pte, tests = bpte.read_bpte(data, name or "the program")
    return Contents(pte, name and f"the program in {name}", tests)


def read_file(path: str | Path) -> bytes:
    with cannot(f"read {path}"):
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):  # A pipe or a device may never end.
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ConfigError(f"{path} is {kind}, not a file")
        if status.st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return Path(path).read_bytes()


def holds_program(path: Path) -> bool:
    """Rather than an exported model. A program's name never gets one."""
    suffix = path.suffix.lower()
    with suppress(OSError, zipfile.BadZipFile):
        if path.is_file() and suffix not in _PROGRAM_SUFFIXES:
            with path.open("rb") as stream:
                if _is_marked(stream.read(8)):
                    return True
                with zipfile.ZipFile(stream) as archive:
                    if any(re.search(EXPORTED_MODEL, name.encode()) for name in archive.namelist()):
                        return False
    return suffix != ".pt2"


def _is_marked(data: bytes) -> bool:
    return data[4:8] in (PTE_MARK, *bpte.MARKS)


def _from_c_source(source: bytes, name: str) -> bytes:
    refusal = f"{name} is not an ExecuTorch program"
    if kind := foreign_kind(source):
        raise ConfigError(f"{refusal}: it is {kind}")
    arrays = list(byte_arrays(source, name))
    programs = {array.content(name): array for array in arrays if _is_marked(array.head)}
    if len(programs) > 1:
        first, second, *_ = programs.values()
        raise ConfigError(
            f"{name} holds different programs, on lines {first.line} and {second.line}; keep one"
        )
    if programs:
        return next(iter(programs))
    for array in arrays:
        if kind := foreign_kind(array.head):
            raise ConfigError(f"{refusal}: the array on line {array.line} is {kind}")
    raise ConfigError(f"{refusal}: it lacks the mark 'ET12', and has no C array of bytes with it")

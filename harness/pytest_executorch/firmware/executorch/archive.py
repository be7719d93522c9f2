"""Reading a static library: the symbols it defines and the processor it was built for."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import ARMAttributesSection

from ...errors import ConfigError

_MAGIC = b"!<arch>\n"
_HEADER = struct.Struct("16s32x10s2s")
_INDEX = b"/"
_LONG_NAMES = b"//"


def defined_symbols(library: Path) -> frozenset[str]:
    """The names in the library's index, which is what the linker goes by."""
    with library.open("rb") as file:
        name, index = next(_members(file, library), (b"", b""))
    if name != _INDEX:
        raise ConfigError(f"{library} has no symbol index: run arm-none-eabi-ranlib on it.")
    count = int.from_bytes(index[:4], "big")
    return frozenset(index[4 + 4 * count :].decode(errors="replace").split("\0")[:count])


def arm_attributes(library: Path) -> dict[str, int | str] | None:
    """The EABI attributes of the library's first object, or None if that is not 32-bit Arm code."""
    with library.open("rb") as file:
        objects = (
            data for name, data in _members(file, library) if name not in (_INDEX, _LONG_NAMES)
        )
        first = next(objects, b"")
    try:
        section = ELFFile(io.BytesIO(first)).get_section_by_name(".ARM.attributes")
        if not isinstance(section, ARMAttributesSection):
            return None
        return {
            attribute.tag: attribute.value
            for vendor in section.iter_subsections("aeabi")
            for scope in vendor.iter_subsubsections()
            for attribute in scope.iter_attributes()
        }
    except ELFError:
        return None


def _members(file: BinaryIO, library: Path) -> Iterator[tuple[bytes, bytes]]:
    damaged = ConfigError(f"{library} is not a whole static library: build or copy it again.")
    if file.read(len(_MAGIC)) != _MAGIC:
        raise damaged
    while header := file.read(_HEADER.size):
        try:
            name, size_field, _ = _HEADER.unpack(header)
            size = int(size_field)
        except (struct.error, ValueError):
            raise damaged from None
        data = file.read(size)
        if len(data) != size:
            raise damaged
        file.read(size % 2)
        yield name.rstrip(), data

"""Reading a static library: the symbols it defines and the processor it was built for."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import ARMAttributesSection

from ... import process
from ...errors import ConfigError

_THIN = b"!<thin>"


def defined_symbols(library: Path) -> frozenset[str]:
    """The names in the library's index, which is what the linker goes by."""
    listing = _ask("nm", "--print-armap", "--extern-only", "--defined-only", library=library)
    if "Archive index:" not in listing:
        raise ConfigError(f"{library} has no symbol index: run arm-none-eabi-ranlib on it.")
    return frozenset(re.findall(r"^(\S+) in ", listing, re.MULTILINE))


def members(library: Path) -> Iterator[bytes]:
    """The library's objects, for whichever processor."""
    with library.open("rb") as file:
        if file.read(len(_THIN)) == _THIN:
            raise ConfigError(
                f"{library} is not a whole static library, but a thin one: leave out ar's T."
            )
        # A line is "rw-r--r-- 0/0 SIZE DATE NAME OFFSET".
        listed = re.findall(
            r"^\S+ \S+ +(\d+) .* (0x\w+)$", _ask("ar", "tvO", library=library), re.M
        )
        if not listed:
            raise _damaged(library)
        for size, offset in listed:
            file.seek(int(offset, 16))
            if len(member := file.read(int(size))) != int(size):
                raise _damaged(library)
            yield member


def arm_attributes(library: Path) -> dict[str, int | str]:
    """The EABI attributes of the library's first object; none if that is not 32-bit Arm code."""
    member = next(members(library))
    with suppress(ELFError):
        return {
            attribute.tag: attribute.value
            for section in ELFFile(io.BytesIO(member)).iter_sections()
            if isinstance(section, ARMAttributesSection)
            for vendor in section.iter_subsections("aeabi")
            for scope in vendor.iter_subsubsections()
            for attribute in scope.iter_attributes()
        }
    return {}


def _ask(tool: str, *options: str, library: Path) -> str:
    # The host target needs no Arm tools, and any GNU ar lists any archive.
    name = f"arm-none-eabi-{tool}"
    name = tool if tool == "ar" and not shutil.which(name) and shutil.which(tool) else name
    program = process.find_tool(name, "gcc-arm-none-eabi")
    finished = process.run([program, *options, library], timeout=120, env={"LC_ALL": "C"})
    if finished.status != 0:
        raise _damaged(library)
    return finished.output


def _damaged(library: Path) -> ConfigError:
    return ConfigError(f"{library} is not a whole static library: build or copy it again.")

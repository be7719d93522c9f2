"""Finds sections that a link loses, or that nothing gives their first values."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ..errors import BuildError
from .elf import is_stored, stored_sections

VECTOR_SECTIONS = (".vectors", ".isr_vector", ".interrupts", "rom_start")
# Those that our linker script places, with their subsections.
_PLACED = {
    *(*VECTOR_SECTIONS, ".boot", ".text", ".rodata", ".data", ".got", ".igot", ".ARM", ".eh_frame"),
    *(".preinit_array", ".init_array", ".fini_array", ".note", ".npu_fast_scratch"),
}


def refuse_lost_sections(objects: Mapping[Path, Path], linked: Path) -> None:
    """For our runner. `objects` has the object of each of the user's sources."""
    if not objects:
        return
    with linked.open("rb") as stream:
        elf = ELFFile(stream)
        kept = {section.name for section in elf.iter_sections()}
        copied = {one.name for at, one in stored_sections(elf) if at != one["sh_addr"]}
    for source, compiled in objects.items():
        for name, is_code in _own_sections(compiled):
            # Code that nothing calls is rightly dropped, unless a boot ROM is to call it.
            if name not in kept and (not is_code or "boot" in name):
                raise BuildError(
                    f"{source} has the section {name}, which the runner's link drops. A block "
                    "that a boot ROM looks for belongs in the section .boot, after the vectors."
                )
            if name in copied:
                raise BuildError(
                    f"{source} has the section {name}, which the runner's start-up code would "
                    "leave uninitialized. Put its contents in .data."
                )


def _own_sections(compiled: Path) -> Iterator[tuple[str, bool]]:
    with compiled.open("rb") as stream:
        for section in filter(is_stored, ELFFile(stream).iter_sections()):
            if ".".join(section.name.split(".")[:2]) not in _PLACED:
                yield section.name, bool(section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


def uncopied_sections(elf: ELFFile) -> Iterator[str]:
    """Of an application. It is a suspicion, since start-up code may copy by a table.

    A section that has to be copied is suspect if no symbol of the linker script lies in it.
    """
    table = elf.get_section_by_name(".symtab")
    symbols = list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
    bounded = {
        one["st_shndx"]
        for one in symbols
        if (one["st_info"]["type"], one["st_info"]["bind"]) == ("STT_NOTYPE", "STB_GLOBAL")
    }
    for address, section in stored_sections(elf):
        is_bounded = elf.get_section_index(section.name) in bounded
        is_suspect = not is_bounded if symbols else section.name.startswith(".got")
        if address != section["sh_addr"] and is_suspect:
            yield section.name

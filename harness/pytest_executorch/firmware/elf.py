"""What several steps read from an ELF file."""

from collections.abc import Iterator
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section, Symbol, SymbolTableSection


def is_stored(section: Section) -> bool:
    """Whether it has bytes that are loaded onto the device."""
    is_allocated = section["sh_flags"] & SH_FLAGS.SHF_ALLOC
    return bool(is_allocated and section["sh_type"] != "SHT_NOBITS" and section["sh_size"])


def stored_sections(elf: ELFFile) -> Iterator[tuple[int, Section]]:
    """Each with the address that it is loaded at."""
    segments = list(elf.iter_segments("PT_LOAD"))
    for section in filter(is_stored, elf.iter_sections()):
        if segment := next((one for one in segments if one.section_in_segment(section)), None):
            yield segment["p_paddr"] + section["sh_offset"] - segment["p_offset"], section


def symbols(path: Path) -> list[Symbol]:
    with path.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".symtab")
        return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []

"""Where an image keeps its RTT control block."""

from pathlib import Path

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ....config.inventory import Rtt

_ID_BYTES = 16
_OURS, _SEGGERS = "hil_rtt_control_block", "_SEGGER_RTT"
_LARGEST_SEARCH = 1 << 20  # Of one segment: a probe reads as little as 100 kB a second.


def search_ranges(elf: Path, settings: Rtt) -> list[range]:
    """The addresses to look at, likeliest first."""
    if settings.address is not None:
        return [range(settings.address, settings.address + _ID_BYTES)]
    with elf.open("rb") as stream:
        image = ELFFile(stream)
        table = image.get_section_by_name(".symtab")
        # An image may have both, and ours has only channel 0.
        for name in (_SEGGERS, _OURS) if settings.channel else (_OURS, _SEGGERS):
            if isinstance(table, SymbolTableSection) and (found := table.get_symbol_by_name(name)):
                return [range(found[0]["st_value"], found[0]["st_value"] + _ID_BYTES)]
        # Not all of RAM, where an earlier image's block may have outlasted the reset.
        variables = [
            segment
            for segment in image.iter_segments("PT_LOAD")
            if segment["p_flags"] & P_FLAGS.PF_W and segment["p_memsz"] >= _ID_BYTES
        ]
    variables.sort(key=lambda segment: segment["p_filesz"] - segment["p_memsz"])  # .bss first.
    return [
        range(segment["p_vaddr"], segment["p_vaddr"] + min(segment["p_memsz"], _LARGEST_SEARCH))
        for segment in variables
    ]

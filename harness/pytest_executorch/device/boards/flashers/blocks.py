"""An image as raw bytes, for tools that take no ELF."""

from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ....config.target import Target

_ERASED = b"\xff"


@dataclass(frozen=True)
class Block:
    region: str
    address: int
    data: bytes


def blocks(elf: Path, target: Target) -> list[Block]:
    """One for each memory region that the image is loaded into."""
    pieces = sorted(_stored_sections(elf))
    found = []
    for name, region in target.memory.items():
        inside = [piece for piece in pieces if region.origin <= piece[0] < region.end]
        data = b""
        for address, content in inside:
            data = data.ljust(address - inside[0][0], _ERASED) + content
        if inside:
            found.append(Block(name, inside[0][0], data))
    return found


def _stored_sections(elf: Path) -> list[tuple[int, bytes]]:
    with elf.open("rb") as stream:
        image = ELFFile(stream)
        return [
            (segment["p_paddr"] + section["sh_offset"] - segment["p_offset"], section.data())
            for section in image.iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
            for segment in image.iter_segments("PT_LOAD")
            if section["sh_size"] and segment.section_in_segment(section)
        ]

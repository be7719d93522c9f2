"""An ELF as a UF2 file: blocks of 512 bytes, each with one page and its address."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ....config.uf2_families import FAMILIES
from ....errors import ConfigError
from ....firmware.elf import is_stored

_PAGE_BYTES = 256
_BLOCK = struct.Struct("<8I476sI")
_MAGIC_START = (0x0A324655, 0x9E5D5157)
_MAGIC_END = 0x0AB16F30
_HAS_FAMILY = 0x2000
_ERASED_PAGE = b"\xff" * _PAGE_BYTES
# These boot ROMs work out which sector to erase from a block's number, so sectors must be whole.
_RP2_FAMILIES = {number for name, number in FAMILIES.items() if name.startswith("rp2")}
_RP2_SECTOR_BYTES = 4096


def uf2_of(elf: Path, family: int) -> bytes:
    try:
        pages = _pages(elf)
    except ELFError as error:
        raise ConfigError(f"cannot read {elf} as an ELF file: {error}") from None
    if not pages:
        raise ConfigError(f"{elf} holds nothing to load")
    addresses = set(pages)
    if family in _RP2_FAMILIES:
        last = max(pages)
        for sector in {address - address % _RP2_SECTOR_BYTES for address in pages}:
            addresses.update(range(sector, min(sector + _RP2_SECTOR_BYTES, last), _PAGE_BYTES))
    return b"".join(
        _BLOCK.pack(
            *(*_MAGIC_START, _HAS_FAMILY, address, _PAGE_BYTES, number, len(addresses), family),
            *(pages.get(address, _ERASED_PAGE), _MAGIC_END),
        )
        for number, address in enumerate(sorted(addresses))
    )


def _pages(elf: Path) -> dict[int, bytearray]:
    pages: dict[int, bytearray] = defaultdict(lambda: bytearray(_ERASED_PAGE))
    for address, data in _loads(elf):
        done = 0
        while done < len(data):
            offset = (address + done) % _PAGE_BYTES
            piece = data[done : done + _PAGE_BYTES - offset]
            pages[address + done - offset][offset : offset + len(piece)] = piece
            done += len(piece)
    return pages


def _loads(elf: Path) -> Iterator[tuple[int, bytes]]:
    """The stored bytes of each segment, at its load address."""
    with elf.open("rb") as stream:
        image = ELFFile(stream)
        starts = [section["sh_offset"] for section in filter(is_stored, image.iter_sections())]
        for segment in image.iter_segments("PT_LOAD"):
            # The linker may begin one with the ELF's own header, which would land on a bootloader.
            offsets = (start - segment["p_offset"] for start in starts)
            inside = [offset for offset in offsets if 0 <= offset < segment["p_filesz"]]
            if inside or not starts:
                skipped = min(inside, default=0)
                yield segment["p_paddr"] + skipped, segment.data()[skipped:]

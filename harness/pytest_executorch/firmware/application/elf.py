"""Reads an application's ELF, which may be stripped and may come from any linker script."""

import io
import zlib
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from ...errors import BuildError
from ...files import cannot
from ..elf import stored_sections
from ..sections import VECTOR_SECTIONS, uncopied_sections
from .manifest import Manifest, find_manifest

MAX_ELF_BYTES = 512 << 20

_MOST_CHARACTERS = 400
_MOST_RANGES = 128  # What a handshake holds.
# Signing and flashing tools write headers and checksums into these, or put them elsewhere.
_REWRITTEN_SECTIONS = (*VECTOR_SECTIONS, ".flash_config", ".boot_hdr", ".uicr", ".binary_info")


@dataclass(frozen=True)
class _Section:
    name: str
    address: int  # Where its first bytes can still be read once the application runs.
    data: bytes
    is_lasting: bool


@dataclass(frozen=True)
class Application:
    content: bytes
    manifest: Manifest
    code: tuple[tuple[int, int], ...]  # An address and a size for each range that never changes.
    crc: int  # Of those ranges.
    flash_bytes: int
    ram_bytes: int
    boot_vectors: bytes
    compiler: str
    uncopied: tuple[str, ...]


def read_application(path: Path) -> Application:
    with cannot(f"read the firmware {path}", BuildError):
        if path.stat().st_size > MAX_ELF_BYTES:
            raise BuildError(f"{path} is over the limit of {MAX_ELF_BYTES:,} bytes.")
        content = path.read_bytes()
    try:
        elf = ELFFile(io.BytesIO(content))
        if elf["e_machine"] != "EM_ARM" or elf["e_type"] != "ET_EXEC":
            raise BuildError(f"{path} is not a linked image for a Cortex-M.")
        sections = sorted(starmap(_read_section, stored_sections(elf)), key=lambda one: one.address)
        ram_bytes = sum(
            section["sh_size"]
            for section in elf.iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and _is_variable(section["sh_flags"])
        )
        compiler, uncopied = _compilers(elf), tuple(uncopied_sections(elf))
    except ELFError:
        raise BuildError(
            f"{path} is not a whole ELF file. Give the linker's output, not a .bin, .hex or .uf2."
        ) from None
    manifest = find_manifest(b"".join(section.data for section in sections), path)
    # On some chips, reading flash that was never written faults, so gaps are left out.
    lasting = [one for one in sections if one.is_lasting and one.name not in _REWRITTEN_SECTIONS]
    lasting = sorted(lasting, key=lambda section: -len(section.data))[:_MOST_RANGES]
    vectors = next((one for one in sections if one.name in VECTOR_SECTIONS), sections[0])
    return Application(
        content,
        manifest,
        code=tuple((section.address, len(section.data)) for section in lasting),
        crc=zlib.crc32(b"".join(section.data for section in lasting)),
        flash_bytes=sum(len(section.data) for section in sections),
        ram_bytes=ram_bytes,
        boot_vectors=vectors.data[:8],
        compiler=compiler,
        uncopied=uncopied,
    )


def _compilers(elf: ELFFile) -> str:
    """All that built a part of it, such as the C library's."""
    comment = elf.get_section_by_name(".comment")
    names = comment.data().decode(errors="replace").split("\0") if comment else []
    return "; ".join(sorted({" ".join(name.split()) for name in names if name}))[:_MOST_CHARACTERS]


def _is_variable(flags: int) -> bool:
    # Code that shares a section with the table of constructors is marked writable.
    return bool(flags & SH_FLAGS.SHF_WRITE and not flags & SH_FLAGS.SHF_EXECINSTR)


def _read_section(address: int, section: Section) -> _Section:
    if len(data := section.data()) != section["sh_size"]:
        raise ELFError
    # Variables keep their first values only where those are copied from. A writable section
    # with code in it may hold both.
    is_writable = section["sh_flags"] & SH_FLAGS.SHF_WRITE and section.name != ".text"
    return _Section(section.name, address, data, address != section["sh_addr"] or not is_writable)

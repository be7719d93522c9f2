"""A linked image, and what its ELF says about memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ..config.target import Layout, Target
from ..protocol.load import Load
from ..pte.method import ALIGNMENT, is_primitive
from .elf import is_stored, stored_sections

Link = Literal["semihosting", "serial", "rtt", "native"]

_ERASED = b"\xff"
_WIDEST_GAP = 4096
_POOL_SECTION = ".pool."
_NATIVE_POOL_BYTES = (1 << 32) - ALIGNMENT


@dataclass(frozen=True)
class Block:
    region: str
    address: int
    data: bytes


@dataclass(frozen=True)
class Image:
    elf: Path
    identity: str  # What the firmware answers a handshake with, in hex.
    # The same for images that differ only in their `kernels` and `contents`.
    family: str
    kernels: tuple[str, ...]
    program_in_flash: bool
    pools: dict[str, int]  # Free bytes by region, in the firmware's order.
    flash_bytes: int
    ram_bytes: int  # Static data, stack and heap.
    boot_vectors: str  # The first two words of the vector table, in hex.
    contents: tuple[str, ...] = ()  # The runtime's objects and libraries, such as a delegate's.
    # For a user's application: the address and size of each range that its identity covers.
    code: tuple[tuple[int, int], ...] = ()
    compiler: str = ""  # As an application's ELF names it.
    can_list_programs: bool = False
    is_built_in: bool = False  # Whether the program in flash is one that the application lists.
    uncopied: tuple[str, ...] = ()  # Sections that an application's start-up code seems to miss.

    def can_stand_in_for(self, exact: "Image") -> bool:
        """Whether it holds all that the other does, built in the same way."""
        has_all = {*exact.kernels, *exact.contents} <= {*self.kernels, *self.contents}
        return has_all and self.family == exact.family

    def code_bytes(self, load: Load) -> int:
        """Its flash without the program, wherever that lies."""
        return max(self.flash_bytes - len(load.payload) * self.program_in_flash, 0)

    def static_bytes(self, layout: Layout) -> int:
        return self.ram_bytes - layout.stack - layout.heap

    @property
    def operators(self) -> list[str]:
        """What the image registers, primitive operators aside."""
        return [name for name in self.kernels if not is_primitive(name)]

    @property
    def entry_point(self) -> int:
        return int.from_bytes(bytes.fromhex(self.boot_vectors)[4:], "little")


def blocks(elf: Path, target: Target) -> list[Block]:
    """An image as raw bytes: a block for each memory region that it is loaded into.

    A user's firmware may lie outside the target's regions. There, a wide gap starts a new block.
    """
    with elf.open("rb") as stream:
        stored = sorted((at, section.data()) for at, section in stored_sections(ELFFile(stream)))
    found: list[Block] = []
    for address, content in stored:
        names = (name for name, one in target.memory.items() if one.origin <= address < one.end)
        name, last = next(names, None), found[-1] if found else None
        if name is None:
            is_near = last and address - last.address - len(last.data) <= _WIDEST_GAP
            name = last.region if last and is_near else f"{address:#010x}"
        if last and last.region == name:
            data = last.data.ljust(address - last.address, _ERASED) + content
            found[-1] = Block(name, last.address, data)
        else:
            found.append(Block(name, address, content))
    order = {name: number for number, name in enumerate(target.memory)}
    return sorted(found, key=lambda block: order.get(block.region, len(order)))


def measure(elf: Path, target: Target) -> dict[str, object]:
    """The fields of an Image that only the linker knows."""
    pools = {"heap": _NATIVE_POOL_BYTES} if target.native else {}
    flash_bytes = ram_bytes = 0
    boot_vectors = ""
    with elf.open("rb") as stream:
        for section in ELFFile(stream).iter_sections():
            if section.name.startswith(_POOL_SECTION):
                region = section.name.removeprefix(_POOL_SECTION)
                end = target.memory[region].end // ALIGNMENT * ALIGNMENT
                pools[region] = end - section["sh_addr"]
            elif section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                is_code = section.name == ".text"  # Writable only by way of .init_array's flags.
                flash_bytes += section["sh_size"] if is_stored(section) else 0
                if section["sh_flags"] & SH_FLAGS.SHF_WRITE and not is_code:
                    ram_bytes += section["sh_size"]
            if section.name == ".vectors":
                boot_vectors = section.data()[:8].hex()
    if target.layout:
        pools = {region: pools[region] for region in target.layout.pools}
    return {
        "pools": pools,
        "flash_bytes": flash_bytes,
        "ram_bytes": ram_bytes,
        "boot_vectors": boot_vectors,
    }

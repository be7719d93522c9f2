"""Reads from compiled code which operators it registers, since the host cannot run it to ask."""

import io
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ...cache import Cache, digest, file_digest
from ...errors import BuildError
from ..executorch.archive import members

# In the symbol table, as part of the mangled name of register_kernel or register_kernels.
_REGISTERS = re.compile(rb"15register_kernelE|16register_kernelsE")
_OPERATOR = re.compile(rb"(?<![\w: ])\w+::\w+(?:\.\w+)?(?=\0)")
_KERNEL_KEY = re.compile(rb"v1/\d+;")
_ONLY_FOR_THE_LINKER = b"__gnu_lto_slim\0"


@dataclass(frozen=True)
class KernelContents:
    # The strings that look like an operator's name, in objects that register something. The
    # runtime has the last word: it does not load a program if one was not registered after all.
    names: list[str]
    has_keys: bool  # Whether a kernel is only for some dtypes or dim orders.
    machines: list[str]


def read_contents(compiled: Path, given: Path, cache: Cache) -> KernelContents:
    """Of an object or a static library. `given` is the file that the user knows."""

    def produce(folder: Path) -> None:
        objects = members(compiled) if compiled.suffix == ".a" else [compiled.read_bytes()]
        try:
            found = _read(objects, given)
        except ELFError:
            raise BuildError(f"{given} holds something other than ELF objects.") from None
        (folder / "contents.json").write_text(json.dumps(asdict(found)))

    key = digest(file_digest(compiled), Path(__file__).read_bytes())
    stored = cache.get("kernel-contents", key, produce) / "contents.json"
    return KernelContents(**json.loads(stored.read_bytes()))


def _read(objects: Iterable[bytes], given: Path) -> KernelContents:
    constants, machines = b"", set()
    for code in objects:
        elf = ELFFile(io.BytesIO(code))
        machines.add(elf.get_machine_arch())
        if _ONLY_FOR_THE_LINKER in code:
            raise BuildError(f"{given} holds no machine code: build it with -ffat-lto-objects.")
        for section in elf.iter_sections("SHT_PROGBITS") if _REGISTERS.search(code) else ():
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                constants += section.data() + b"\0"
    names = sorted({name.decode() for name in _OPERATOR.findall(constants)})
    return KernelContents(names, bool(_KERNEL_KEY.search(constants)), sorted(machines))

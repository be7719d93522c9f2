"""What a program says about the Ethos-U that it was compiled for."""

from dataclasses import dataclass
from itertools import pairwise

from ..fault import Origin
from .method import Delegate, Method

BACKEND = "EthosUBackend"


@dataclass(frozen=True)
class VelaEstimates:
    """What Vela predicted as it compiled a program's delegates. Nothing in it was measured."""

    sram_bytes: int
    dram_bytes: int  # Working memory, without the constants.
    flash_bytes: int  # The constants, wherever the memory mode puts them.
    cycles: int
    operators: int


@dataclass(frozen=True)
class NpuOperation:
    """One that Vela scheduled. It may have split it into many commands."""

    name: str
    cycles: int | None = None  # Vela's estimate.
    origin: Origin | None = None


@dataclass(frozen=True)
class VelaOptions:
    """None for one that the program does not record."""

    accelerator: str | None
    system_config: str | None
    memory_mode: str | None
    arena_cache_size: int | None

    @classmethod
    def of(cls, delegate: Delegate) -> "VelaOptions":
        words = delegate.compile_specs.get("compile_flags", b"").decode(errors="replace")
        flags = words.replace("=", " ").split()
        values = dict(pairwise(flags))
        size = values.get("--arena-cache-size", "")
        return cls(
            values.get("--accelerator-config"),
            values.get("--system-config"),
            values.get("--memory-mode"),
            int(size) if size.isascii() and size.isdecimal() and len(size) < 20 else None,
        )

    def __str__(self) -> str:
        size = self.arena_cache_size and f"planned within {self.arena_cache_size:,} bytes of SRAM"
        parts = (self.accelerator, self.system_config, self.memory_mode, size)
        return ", ".join(str(part) for part in parts if part) or "not recorded"


def npu_uses_planned_memory(method: Method) -> bool:
    """Otherwise it touches only the .pte and its own scratch, and the CPU copies the rest."""
    flags = (delegate.compile_specs.get("compile_flags", b"") for delegate in method.delegates)
    return method.plans_delegate_scratch or any(b"--separate-io-regions" in one for one in flags)


def vela_options(*methods: Method) -> list[VelaOptions]:
    """Each set of options that the methods' delegates were compiled with."""
    delegates = (one for method in methods for one in method.delegates if one.backend == BACKEND)
    return list(dict.fromkeys(map(VelaOptions.of, delegates)))

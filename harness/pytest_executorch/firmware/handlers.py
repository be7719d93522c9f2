"""Refuses a target's interrupt handlers, which our runner's vector table would never call."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..errors import BuildError
from .elf import symbols

# As CMSIS and the Pico SDK name them.
_HANDLER = re.compile(r"\w+_(IRQ)?Handler|isr_\w+")
_MANGLED = re.compile(r"_Z\d+(\w+)v")


def refuse_dropped_handlers(objects: Mapping[Path, Path], elf: Path) -> None:
    """`objects` has the object of each source. A handler that the user's code installs is kept."""
    kept = _functions(elf) if objects else set()
    for source, compiled in objects.items():
        names = (_MANGLED.sub(r"\1", name) for name in sorted(_functions(compiled) - kept))
        if dropped := [name for name in names if _HANDLER.fullmatch(name)]:
            raise BuildError(
                f"{source} defines {', '.join(dropped)}, which would never run: the harness's "
                "runner owns the vector table. To test with your own interrupts, put the agent "
                "in your firmware (`et-hil agent`), and give the target a 'firmware' key."
            )


def _functions(path: Path) -> set[str]:
    """Weak ones aside, which are a start-up file's defaults."""
    defined = (symbol for symbol in symbols(path) if symbol["st_shndx"] != "SHN_UNDEF")
    return {symbol.name for symbol in defined if symbol["st_info"]["bind"] == "STB_GLOBAL"}

"""A target's own firmware: an application that has the agent in it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from .schema import Folded, Section
from .words import Arguments

_PATHS = ("elf", "agent", "folder")


class Firmware(Section):
    elf: Path
    build: Arguments = ()
    folder: Path = Path()  # Where `build` runs.
    agent: Path | None = None  # The folder of the agent's sources, which `build` compiles.
    link: Annotated[Literal["serial", "semihosting"], Folded] = "serial"  # On a simulator.


def anchored(keys: Any, folder: Path) -> Any:
    """A file's `firmware` with its paths made absolute. One path alone is a fixed ELF."""
    keys = {"elf": keys} if isinstance(keys, str) else keys
    if not isinstance(keys, dict):
        return keys
    keys = {"folder": ".", **keys} if keys.get("build") else keys
    return keys | {
        key: (folder / Path(keys[key]).expanduser()).absolute()
        for key in _PATHS
        if isinstance(keys.get(key), str)
    }

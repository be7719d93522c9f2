"""Vela's memory modes: which of the NPU's two bus ports serves each kind of data."""

import configparser
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import ConfigError, suggestion
from ..files import cannot
from .document import decode

_MAX_BYTES = 1 << 20
_AREAS = ("const_mem_area", "arena_mem_area", "cache_mem_area")
_PORTS = ("Axi0", "Axi1")


@dataclass(frozen=True)
class MemoryMode:
    constants_port: int
    arena_port: int
    cache_port: int  # Vela insists that this one leads to SRAM.
    arena_cache_size: int | None = None

    @property
    def has_constants_in_sram(self) -> bool:
        return self.constants_port == self.cache_port

    @property
    def has_own_cache(self) -> bool:
        """Whether the arena lies beyond the SRAM, which then only caches it."""
        return self.arena_port != self.cache_port


# Those of Vela's own file, which need not be installed to run a ready program.
ARM_MODES = {
    "Sram_Only": MemoryMode(0, 0, 0),
    "Shared_Sram": MemoryMode(1, 0, 0),
    "Dedicated_Sram": MemoryMode(1, 1, 0),
    **{f"Dedicated_Sram_{size}KB": MemoryMode(1, 1, 0, size << 10) for size in (256, 384, 512)},
}


def read_vela_file(path: Path) -> str:
    """Its text as Vela can read it, however an editor saved it."""
    with cannot(f"read the Vela file {path}"), path.open("rb") as stream:
        content = stream.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ConfigError(f"{path} has over {_MAX_BYTES:,} bytes, so it is not a Vela file")
    try:
        text = decode(content)
    except yaml.YAMLError:  # Only a comment would hold what is not ASCII.
        text = content.decode("ascii", errors="replace")
    return "".join(f"{line}\n" for line in text.splitlines())


def read_memory_mode(path: Path, name: str) -> MemoryMode | None:
    """None if the file has no such mode."""
    parser = _parse(path)
    if not parser.has_section(f"Memory_Mode.{name}"):
        return None
    values = _inherited(parser, path, f"Memory_Mode.{name}", ())
    for key in _AREAS:
        if values.setdefault(key, _PORTS[0]) not in _PORTS:
            raise ConfigError(f"{path}: {key} of {name} must be Axi0 or Axi1, not '{values[key]}'")
    size = values.get("arena_cache_size")
    if size is not None and not size.isdecimal():
        raise ConfigError(f"{path}: arena_cache_size of {name} must be a number, not '{size}'")
    constants, arena, cache = (_PORTS.index(values[key]) for key in _AREAS)
    return MemoryMode(constants, arena, cache, None if size is None else int(size))


def memory_mode_names(path: Path) -> list[str]:
    sections = (section.partition(".") for section in _parse(path).sections())
    return [name for kind, _, name in sections if kind == "Memory_Mode"]


def _parse(path: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_vela_file(path), str(path))
    except configparser.Error as error:
        raise ConfigError(f"{path} is not a Vela file: {' '.join(str(error).split())}") from None
    return parser


def _inherited(
    parser: configparser.ConfigParser, path: Path, section: str, heirs: tuple[str, ...]
) -> dict[str, str]:
    if section in heirs:
        raise ConfigError(f"{path}: [{section}] inherits from itself")
    if not parser.has_section(section):
        hint = suggestion(section, parser.sections())
        raise ConfigError(
            f"{path}: [{heirs[-1]}] inherits from [{section}], which is absent. {hint}"
        )
    own = dict(parser[section])
    parent = own.get("inherit")
    return (_inherited(parser, path, parent, (*heirs, section)) if parent else {}) | own

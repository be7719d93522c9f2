"""Launchers and flashers, which any installed package can bring as entry points."""

from functools import cache
from importlib import metadata
from typing import Any

from ..errors import ConfigError

LAUNCHERS = "pytest_executorch.launchers"
FLASHERS = "pytest_executorch.flashers"


@cache
def _entry_points(group: str) -> metadata.EntryPoints:
    found = metadata.entry_points(group=group)
    if not found:
        raise ConfigError(f"no {group} are registered: install pytest-executorch again")
    return found


def extension_names(group: str) -> tuple[str, ...]:
    return tuple(sorted({entry.name.lower() for entry in _entry_points(group)}))


def load_extension(group: str, name: str) -> Any:
    named = {entry.value: entry for entry in _entry_points(group) if entry.name.lower() == name}
    if len(named) > 1:
        raise ConfigError(f"{' and '.join(sorted(named))} are both '{name}': uninstall one")
    (entry,) = named.values()
    try:
        return entry.load()
    except Exception as error:
        raise ConfigError(f"cannot load '{name}' from {entry.value}: {error!r}") from error

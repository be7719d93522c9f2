"""What was measured on ExecuTorch's libraries, by release and by kind of core."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from ..cache import digest
from ..releases import Release
from .work import Counts

FOLDER = Path(__file__).with_name("tables")
ANY, BOOKKEEPING = "any", "bookkeeping"  # The paths of unknown operators, and of primitive ones.

_FILES = dict.fromkeys(Release, "1.5")  # No other release's libraries have been measured.


@dataclass(frozen=True)
class CoreTable:
    name: str  # It changes with the content.
    instructions: Mapping[str, Counts]  # By path, for each turn of each loop.
    allocations: Counts  # Bytes for each part of a method.
    # The runtime's own are under "". Code that kernels share is under all of their names.
    flash: Mapping[str, int]
    static_ram: int
    stack: Mapping[str, int]  # By operator.

    def weights(self, path: str) -> Counts | None:
        """For a way that was not measured, those of the kernel's most like one."""
        if path in self.instructions:
            return self.instructions[path]
        kernel, *way = path.split()
        others = [one for one in self.instructions if one.split()[0] == kernel]
        nearest = max(others, key=lambda one: len({*one.split()} & {*way}), default=None)
        return self.instructions[nearest] if nearest else None

    def code_bytes(self, operators: Collection[str]) -> int:
        """An operator that was not measured counts as the median one."""
        names = {"", *operators}
        shared = (
            size for users, size in self.flash.items() if not names.isdisjoint(users.split(" "))
        )
        unknown = len({*operators} - self.stack.keys())
        usual = median(self.flash.get(name, 0) for name in self.stack) if unknown else 0
        return sum(shared) + round(unknown * usual)


@cache
def table_for(release: Release, core: str) -> CoreTable:
    text = (FOLDER / _FILES[release] / f"{core.lower()}.json").read_bytes()
    return CoreTable(f"{_FILES[release]}-{digest(text)[:8]}", **json.loads(text))

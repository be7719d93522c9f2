"""GDB, talking to a server that is already attached to the board."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from .base import IMAGE, Tool, workspace


class Gdb(Tool):
    programs = ("gdb-multiarch", "arm-none-eabi-gdb")
    install = "On Debian or Ubuntu: apt install gdb-multiarch"
    symptoms: ClassVar[Mapping[str, str]] = {
        "MIS-MATCHED": "the board's memory does not hold what was written.",
        "Connection refused": "no GDB server listens at the flasher's 'server'.",
    }
    fatal = ("MIS-MATCHED",)

    def flash(self, elf: Path) -> None:
        with workspace(elf) as folder:
            steps = (*self.settings.halt, "load", "compare-sections")
            self._run_script(folder, f"file {IMAGE}", *steps)

    def reset(self) -> bool:
        with workspace() as folder:
            self._run_script(folder, "set architecture arm")
        return True

    def _run_script(self, folder: Path, introduce: str, *steps: str) -> None:
        # A script stops at its first error, whereas -ex options carry on and hide it.
        lines = [
            *("set confirm off", "set tcp auto-retry off", "set remotetimeout 10", introduce),
            f"target extended-remote {self.lease.fill(self.settings.server or '')}",
            *(*steps, *self.settings.start, "detach"),
        ]
        (folder / "script.gdb").write_text("\n".join([*lines, ""]), encoding="utf-8")
        self.call(folder, "-nx", "-batch", *self.settings.arguments, "-x", "script.gdb")

"""GDB, talking to a server that is already attached to the board."""

from pathlib import Path

from .base import IMAGE, TOOL_KEYS, Tool


class Gdb(Tool):
    needed_keys = ("server",)
    optional_keys = ("halt", "start", *TOOL_KEYS)
    needs_probe = False
    programs = ("gdb-multiarch", "arm-none-eabi-gdb")
    install = "On Debian or Ubuntu: apt install gdb-multiarch"
    symptoms = {
        "MIS-MATCHED": "the board's memory does not hold what was written.",
        "Connection refused": "no GDB server listens at the flasher's 'server'. "
        "pyOCD's ends with its first client unless it is given --persist.",
    }
    fatal = ("MIS-MATCHED",)

    def flash(self, elf: Path) -> None:
        commands = (*self.settings.halt, "load", "compare-sections")
        self._run_script({IMAGE: elf.read_bytes()}, f"file {IMAGE}", *commands)

    def reset(self) -> bool:
        self._run_script({}, "set architecture arm")
        return True

    def _run_script(self, files: dict[str, bytes], introduce: str, *commands: str) -> None:
        # A script stops at its first error, whereas -ex options carry on and hide it.
        lines = [
            *("set confirm off", "set tcp auto-retry off", "set remotetimeout 10", introduce),
            f"target extended-remote {self.lease.fill(self.settings.server or '')}",
            *(*commands, *self.settings.start, "detach"),
        ]
        files = {**files, "script.gdb": "\n".join([*lines, ""]).encode()}
        self.call("-nx", "-batch", *self.settings.arguments, "-x", "script.gdb", files=files)

"""OpenOCD, as a flasher and as the host of a semihosted run."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from .... import process
from ....errors import BenchError
from ....protocol.transcript import Job, Transcript
from ...batch import run_batch
from .base import IMAGE, NO_ACCESS, NO_CHIP, NO_PROBE, Tool, workspace

# Parallel runs would fight over these ports, and nothing here connects to them.
NO_SERVERS = ("gdb_port disabled", "tcl_port disabled", "telnet_port disabled")

_SEMIHOSTING_BYTES_A_SECOND = 2000
_CONNECT_SECONDS = 5


def tcl_word(text: str) -> str:
    """Text as one word of Tcl, in which nothing is substituted."""
    return re.sub(r"""[\s"$;\[\]{}\\#]""", r"\\\g<0>", text)


class OpenOcd(Tool):
    programs = ("openocd",)
    install = "On Debian or Ubuntu: apt install openocd"
    symptoms: ClassVar[Mapping[str, str]] = {
        "LIBUSB_ERROR_ACCESS": NO_ACCESS,
        "Error: open failed": NO_PROBE,
        "unable to find a matching CMSIS-DAP device": NO_PROBE,
        "No J-Link device found": NO_PROBE,
        "unable to connect to the target": NO_CHIP,
        "cannot read IDR": NO_CHIP,
        "Error: Can't find": "this release lacks a script. Set the flasher's 'config'.",
        "** Programming Failed **": "it could not write the flash.",
        "** Verify Failed **": "the flash does not hold what was written.",
    }

    def flash(self, elf: Path) -> None:
        with workspace(elf) as folder:
            self.call(folder, *self._options(f"program {IMAGE} verify reset exit"))

    def reset(self) -> bool:
        with workspace() as folder:
            self.call(folder, *self._options("init", "reset run", "shutdown"))
        return True

    def run_semihosted(self, elf: Path, job: Job, timeout: float) -> Transcript:
        """Runs the flashed image with OpenOCD attached. The firmware's exit call ends both."""

        def command(folder: Path) -> process.Command:
            shutil.copy(elf, folder / IMAGE)
            # Another image might never end, so the flash is compared first.
            check = ("init", "reset halt", f"verify_image {IMAGE}")
            start = ("reset halt", "arm semihosting enable", "resume")
            return [self.program(), *self._options(*check, *start)]

        transfer = sum(len(frame.payload) for frame in job.frames) // _SEMIHOSTING_BYTES_A_SECOND
        try:
            transcript = run_batch("OpenOCD", job, command, timeout + transfer + _CONNECT_SECONDS)
        except BenchError as error:
            advice = self.diagnose(str(error))
            raise BenchError(f"openocd: {advice}\n{error}" if advice else str(error)) from None
        if transcript.silence and not transcript.timed_out:
            raise BenchError(f"OpenOCD {transcript.silence}")
        return transcript

    def _options(self, *commands: str) -> list[str | Path]:
        # Not --file, which puts a path between braces as it is.
        scripts = (
            f"script {tcl_word(name)}" for name in self.settings.config or self.names.openocd
        )
        setup = (*scripts, f"adapter serial {tcl_word(self.probe)}", *NO_SERVERS)
        return [
            *("--search", self.lease.folder),
            *(word for line in setup for word in ("--command", line)),
            *self.settings.arguments,
            *(word for line in commands for word in ("--command", line)),
        ]

"""OpenOCD, as a flasher and as the host of a semihosted run."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from .... import process
from ....errors import BenchError
from ....firmware.image import Image
from ....protocol.messages import Counter
from ....protocol.transcript import Transcript
from ...launcher import Job
from ...semihosting import ProcessConnection
from .base import IMAGE, NO_ACCESS, NO_CHIP, NO_PROBE, TOOL_KEYS, Tool

# Parallel runs would fight over these ports, and nothing here connects to them.
NO_SERVERS = ("gdb_port disabled", "tcl_port disabled", "telnet_port disabled")

_CONNECT_SECONDS = 5


def tcl_word(text: str) -> str:
    """Text as one word of Tcl, in which nothing is substituted."""
    return re.sub(r"""[\s"$;\[\]{}\\#]""", r"\\\g<0>", text)


def script_lines(names: Iterable[str]) -> list[str]:
    # Not --file, which puts a path between braces as it is.
    return [f"script {tcl_word(name)}" for name in names]


class OpenOcd(Tool):
    optional_keys = ("config", *TOOL_KEYS)
    programs = ("openocd",)
    install = "On Debian or Ubuntu: apt install openocd"
    symptoms = {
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
        self.call(
            *self._options(f"program {IMAGE} verify reset exit"), files={IMAGE: elf.read_bytes()}
        )

    def reset(self) -> bool:
        self.call(*self._options("init", "reset run", "shutdown"))
        return True

    def run_semihosted(self, image: Image, job: Job, timeout: float) -> Transcript:
        """Runs the flashed image with OpenOCD attached. The firmware's exit call ends both."""

        def command(folder: Path, job: Job) -> process.Command:
            shutil.copy(image.elf, folder / IMAGE)
            # Another image might never end, so the flash is compared first.
            check = ("init", "reset halt", f"verify_image {IMAGE}")
            start = ("reset halt", "arm semihosting enable", "resume")
            return [self.program(), *self._options(*check, *start)]

        seconds = timeout + _CONNECT_SECONDS
        link = ProcessConnection(
            "OpenOCD", image, command, seconds, Counter.DWT, diagnose=self.diagnose
        )
        transcript = link.run(job).transcript
        if transcript.silence and not transcript.timed_out:
            raise BenchError(f"OpenOCD {transcript.silence}")
        return transcript

    def _options(self, *commands: str) -> list[str | Path]:
        scripts = script_lines(self.settings.config or self.names.openocd)
        setup = (*scripts, f"adapter serial {tcl_word(self.probe)}", *NO_SERVERS)
        return [
            *("--search", self.lease.folder),
            *(word for line in setup for word in ("--command", line)),
            *self.settings.arguments,
            *(word for line in commands for word in ("--command", line)),
        ]

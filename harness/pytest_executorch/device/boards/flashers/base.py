"""What the flashers share."""

import os
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from .... import process
from ....config.target import Flashers
from ....errors import BenchError
from ....files import naming_a_full_disk
from ..lease import Lease, find_program, require_success

IMAGE = "image.elf"
TOOL_KEYS = ("executable", "arguments")

NO_PROBE = "the probe {probe} was not found. `et-hil boards` lists the ones that have a port."
NO_CHIP = "the probe {probe} cannot reach its chip. Check the board's power and the SWD wires."
NO_ACCESS = "this user may not open the probe {probe}. Install its udev rules, then replug it."


class Flasher(ABC):
    """Its keys are those under `flasher` in an inventory, beside `kind` and `timeout`."""

    needed_keys: ClassVar[tuple[str, ...]] = ()
    optional_keys: ClassVar[tuple[str, ...]] = ("options",)
    needs_probe: ClassVar[bool] = False

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.settings = lease.board.flasher
        self.probe = lease.board.probe or ""
        self.names = lease.target.flashers or Flashers()

    @abstractmethod
    def flash(self, elf: Path) -> None:
        """Writes the image and starts it."""

    @abstractmethod
    def reset(self) -> bool:
        """Restarts the image that the board holds. False if this flasher has no way to."""


class Tool(Flasher):
    """A flasher that drives one program."""

    needs_probe = True
    programs: ClassVar[tuple[str, ...]]
    install: ClassVar[str]
    symptoms: ClassVar[Mapping[str, str]]  # What to tell the user, by a sign in the output.
    fatal: ClassVar[tuple[str, ...]] = ()  # Signs of a failure that leaves the status at 0.

    def program(self) -> str:
        if self.settings.executable:
            return find_program([self.settings.executable], self.lease.folder, self.install)
        # A virtual environment's programs are not on PATH unless it has been activated.
        beside_python = [Path(sys.executable).with_name(name) for name in self.programs]
        names = [*self.programs, *(str(path) for path in beside_python if path.is_file())]
        return find_program(names, self.lease.folder, self.install)

    def call(self, *arguments: str | Path, files: Mapping[str, bytes] | None = None) -> None:
        """Runs it in a folder of these files."""
        environment = tool_environment()
        timeout, name = self.settings.timeout, self.programs[0]
        with workspace(files or {}) as folder:
            command = [self.program(), *arguments]
            finished = process.run(
                command, timeout=timeout, cwd=folder, env=environment, pass_fds=self.lease.locks
            )
        has_failed = finished.status != 0 or any(sign in finished.output for sign in self.fatal)
        if has_failed and (advice := self.diagnose(finished.output)):
            raise BenchError(f"{name}: {advice}\n{finished.last_lines(5)}")
        require_success(name, finished, timeout)

    def diagnose(self, output: str) -> str | None:
        found = (text for sign, text in self.symptoms.items() if sign.lower() in output.lower())
        return next((text.format(probe=self.probe) for text in found), None)


def tool_environment() -> dict[str, str]:
    # GDB would otherwise look on the network for debugging information.
    return {**os.environ, "DEBUGINFOD_URLS": "", "NO_COLOR": "1"}


@contextmanager
def workspace(files: Mapping[str, bytes]) -> Iterator[Path]:
    """A folder with files under fixed names, so that no path needs quoting in a script."""
    try:
        with (
            naming_a_full_disk("flashing"),
            tempfile.TemporaryDirectory(prefix="hil-flash-") as folder,
        ):
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            yield Path(folder)
    except OSError as error:
        raise BenchError(f"cannot flash: {error}") from None

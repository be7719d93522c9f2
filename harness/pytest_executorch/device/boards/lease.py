"""A board while it is held, and what a launcher asks of whatever lends boards."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ... import process
from ...config.inventory import PLACEHOLDER, Board
from ...config.target import Target
from ...errors import BenchError, ConfigError
from ...firmware.image import Image
from .records import BoardRecord, BoardRecordFile

_COMMAND_SECONDS = 120


@dataclass(frozen=True)
class Lease:
    board: Board  # For a labgrid place, with the place's name and port filled in.
    target: Target
    record: BoardRecordFile
    folder: Path  # The inventory's, where relative paths start.
    host: str = ""  # A labgrid place's exporter.
    client: tuple[str, ...] = ()  # labgrid-client, with the coordinator and the place.

    def fill(self, text: str, **more: object) -> str:
        """Replaces placeholders, in one pass so that a value is never expanded in turn."""
        board = self.board
        values = {"name": board.name, "probe": board.probe, "port": board.port, "host": self.host}
        known = {**values, "place": board.name if board.labgrid else None, **more}

        def value(name: str) -> str:
            if not known.get(name):
                raise ConfigError(f"the board {board.name} has no value for {{{name}}} in '{text}'")
            return str(known[name])

        return PLACEHOLDER.sub(lambda found: value(found[1]), text)

    def run(
        self, what: str, command: Sequence[str], timeout: float = _COMMAND_SECONDS, **more: object
    ) -> str:
        """Runs a user's command, with no shell, and returns its output."""
        name, *arguments = (self.fill(word, **more) for word in command)
        program = find_program([name], self.folder, f"It is {self.board.name}'s {what} command.")
        finished = process.run([program, *arguments], timeout=timeout, cwd=self.folder)
        require_success(f"the {what} command", finished, timeout)
        return finished.output


class BoardQuery(Protocol):
    """What a job wants of a board."""

    @property
    def run_started(self) -> float: ...

    @property
    def failures(self) -> dict[str, str]:
        """Why each board that is out of the question is so. A pool adds those set aside."""

    def is_served_by(self, image: Image | None) -> bool: ...


class BoardPool(Protocol):
    def lease(self, query: BoardQuery) -> AbstractContextManager[Lease | None]:
        """Waits for a board. Gives None at once if none of its boards is usable."""


@dataclass
class Shortlist:
    """Sorts the usable boards, best first."""

    query: BoardQuery
    _ranks: dict[str, tuple[object, ...]] = field(default_factory=dict)

    def consider(self, name: str, record: BoardRecord) -> None:
        if record.is_set_aside(self.query.run_started):
            self.query.failures.setdefault(name, f"set aside: {record.reason}")
        if name not in self.query.failures:
            needs_flashing = not self.query.is_served_by(record.image)
            # Flashing a blank or long idle board spares the images that others are using.
            is_in_use = record.image is not None
            self._ranks[name] = (record.failed_jobs > 0, needs_flashing, is_in_use, record.held_at)

    def names(self) -> list[str]:
        return sorted(self._ranks, key=self._ranks.__getitem__)


def find_program(names: Sequence[str], folder: Path, advice: str) -> str:
    """The first of these that exists. A name with a slash is a path from `folder`."""
    for name in names:
        if found := shutil.which(folder / Path(name).expanduser() if "/" in name else name):
            return str(Path(found).absolute())
    raise ConfigError(f"cannot find the program {' or '.join(names)}. {advice}")


def require_success(what: str, finished: process.Finished, timeout: float) -> None:
    if finished.status == 0:
        return
    if finished.status is None:
        ending = f"did not finish within {timeout:g} s"
    else:
        ending = f"failed with status {finished.status}"
    printed = f":\n{finished.last_lines(8)}" if finished.output.strip() else ""
    raise BenchError(f"{what} {ending}{printed}")

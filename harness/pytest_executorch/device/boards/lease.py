"""A board while it is held, and what a launcher asks of whatever lends boards."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ... import process
from ...config.inventory import PLACEHOLDER, Board
from ...config.target import Target
from ...errors import BenchError, BuildError, ConfigError
from ...firmware.image import Image
from ...protocol.messages import Counter
from ..launcher import Job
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
    locks: tuple[int, ...] = ()  # Tools inherit them, so that none outlives the hold on its board.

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

    def command(self, what: str, words: Sequence[str], **more: object) -> list[str]:
        """A user's command, ready to start in `folder`."""
        name, *arguments = (self.fill(word, **more) for word in words)
        program = find_program([name], self.folder, f"It is {self.board.name}'s {what} command.")
        return [program, *arguments]

    def run(
        self, what: str, command: Sequence[str], timeout: float = _COMMAND_SECONDS, **more: object
    ) -> bool:
        """Runs a user's command, with no shell. False if they gave none."""
        if command:
            filled = self.command(what, command, **more)
            finished = process.run(filled, timeout=timeout, cwd=self.folder, pass_fds=self.locks)
            require_success(f"the {what} command", finished, timeout)
        return bool(command)


def can_serve(image: Image | None, exact: Image, job: Job, exact_only: bool) -> bool:
    """Whether an image that is already on a board can stand in for the exact one."""
    if image is None or not image.can_stand_in_for(exact):
        return False
    if image.identity == exact.identity:
        return True
    if exact_only:
        return False
    try:
        job.transcript(image, Counter.NONE)
    except BuildError:
        return False
    return True


@dataclass
class BoardQuery:
    """What a job wants of a board."""

    job: Job
    images: Sequence[Image]  # The exact one for each link.
    run_started: float
    exact_only: bool = False  # Another image has its code at other addresses, and other cycles.
    # Why each board that is out of the question is so. A pool adds those that are set aside.
    failures: dict[str, str] = field(default_factory=dict)

    def is_served_by(self, image: Image | None) -> bool:
        return any(can_serve(image, exact, self.job, self.exact_only) for exact in self.images)

    def shortlist(self, records: Mapping[str, BoardRecord]) -> list[str]:
        """The names of the usable boards, best first."""
        ranks = {}
        for name, record in records.items():
            if record.is_set_aside(self.run_started):
                self.failures.setdefault(name, f"set aside: {record.reason}")
            needs_flashing = not self.is_served_by(record.image)
            # Flashing a blank or long idle board spares the images that others are using.
            is_in_use = record.image is not None
            ranks[name] = (record.failed_jobs > 0, needs_flashing, is_in_use, record.held_at)
        return sorted((name for name in ranks if name not in self.failures), key=ranks.__getitem__)


class BoardPool(Protocol):
    def lease(self, query: BoardQuery) -> AbstractContextManager[Lease | None]:
        """Waits for a board. Gives None at once if none of its boards is usable."""


def find_program(names: Sequence[str], folder: Path, advice: str) -> str:
    """The first of these that exists. A name with a slash is a path from `folder`."""
    for name in names:
        if found := shutil.which(folder / Path(name).expanduser() if "/" in name else name):
            return str(Path(found).absolute())
    raise ConfigError(f"cannot find the program {' or '.join(names)}. {advice}")


def output_of(what: str, command: process.Command, timeout: float) -> str:
    return require_success(what, process.run(command, timeout=timeout), timeout)


def require_success(what: str, finished: process.Finished, timeout: float) -> str:
    if finished.status == 0:
        return finished.output
    if finished.status is None:
        ending = f"did not finish within {timeout:g} s"
    else:
        ending = f"failed with status {finished.status}"
    printed = f":\n{finished.last_lines(8)}" if finished.output.strip() else ""
    raise BenchError(f"{what} {ending}{printed}")

"""What the processes on one host share about each board: its lock and its record."""

import fcntl
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, ConfigDict

from ...cache import digest
from ...config.inventory import Board, Inventory, Labgrid, load_inventory, probe_key
from ...errors import ConfigError
from ...files import ALREADY_CHECKED, write_atomically
from ...firmware.image import Image
from .events import BoardEvent
from .usb_identity import UsbIdentity

REST_SECONDS = 600
_MOST_EVENTS = 200
_SHARED_FILE_MODE = 0o664  # For a state folder that belongs to a group.


class BoardRecord(BaseModel):
    """Only a board's holder writes it. It is a hint: the handshake decides what a board runs."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str = ""
    holder: str = ""  # The last one.
    held_at: float = 0
    image: Image | None = None
    usb: UsbIdentity | None = None  # Of its port, when that was last open.
    failed_jobs: int = 0  # In a row.
    set_aside_at: float | None = None
    reason: str = ""
    advice: str = ""  # From its last job.
    events: tuple[BoardEvent, ...] = ()  # The latest.
    failed_rate: int | None = None  # In baud. It is tried again after a rest.
    failed_rate_at: float = 0

    def is_set_aside(self, run_started: float) -> bool:
        """A later run tries the board again, since someone may have mended it."""
        earliest = max(run_started, time.time() - REST_SECONDS)
        return self.set_aside_at is not None and self.set_aside_at >= earliest


class BoardRecordFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.folder = path.parent

    def read(self) -> BoardRecord:
        try:
            return BoardRecord.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return BoardRecord()

    def update(self, **changes: object) -> None:
        record = self.read().model_copy(update=changes)
        write_atomically(self._path, record.model_dump_json(), ALREADY_CHECKED, _SHARED_FILE_MODE)

    def note(self, event: BoardEvent) -> None:
        self.update(events=(*self.read().events, event)[-_MOST_EVENTS:])

    def note_holder(self, name: str) -> None:
        user = psutil.Process().username()
        program = Path(sys.argv[0])
        program = program.parent if program.name == "__main__.py" else program
        command = "a worker" if program.name == "-c" else program.name or "python"
        holder = f"{command} (pid {os.getpid()}) of {user}"
        self.update(name=name, holder=holder, held_at=time.time())


class StateFolder:
    """The folder of locks and records. They follow the hardware, whatever an inventory calls it."""

    def __init__(self, inventory: Inventory) -> None:
        # Not under HOME or TMPDIR, which CI jobs on one host often have their own of.
        self.folder = inventory.state or Path(f"/tmp/pytest-executorch-boards-{os.getuid()}")
        with _state_errors(self.folder):
            self.folder.mkdir(0o777 if inventory.state else 0o700, parents=True, exist_ok=True)
            status = self.folder.lstat()
        is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
        if not is_ours and not inventory.state:
            raise ConfigError(
                f"{self.folder} belongs to someone else: remove it, or set 'state' in "
                f"{inventory.path} to another folder"
            )

    def record(self, board: Board) -> BoardRecordFile:
        return BoardRecordFile(self.folder / f"{_keys(board)[0]}.json")

    def place_record(self, lab: Labgrid, place: str) -> BoardRecordFile:
        return BoardRecordFile(self.folder / f"{_lab_key(lab)}-{digest(place)}.json")

    def records(self, board: Board) -> list[BoardRecord]:
        """The board's own, or for a labgrid entry those of the places that it has used."""
        if board.labgrid is None:
            return [self.record(board).read().model_copy(update={"name": board.name})]
        paths = sorted(self.folder.glob(f"{_lab_key(board.labgrid)}-*.json"))
        return [BoardRecordFile(path).read() for path in paths]

    @contextmanager
    def try_lock(self, board: Board) -> Iterator[tuple[int, ...]]:
        """Holds the board and gives its locks, or gives none if it is taken.

        If the holder is killed, they last until each process that inherited them has ended.
        """
        with ExitStack() as stack:
            with _state_errors(self.folder):
                try:
                    locks = tuple(stack.enter_context(_lock(p)) for p in self.lock_files(board))
                except BlockingIOError:
                    locks = ()
            yield locks

    def lock_files(self, board: Board) -> list[Path]:
        return [self.folder / f"{key}.lock" for key in _keys(board)]


@contextmanager
def _lock(path: Path) -> Iterator[int]:
    # Not filelock, which keeps the descriptor to itself.
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, _SHARED_FILE_MODE)
    owner = os.getpid()
    try:
        with suppress(PermissionError):  # Another user made it.
            os.fchmod(descriptor, _SHARED_FILE_MODE)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        if os.getpid() == owner:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Even if a tool has left a daemon behind.
        os.close(descriptor)


def set_aside(inventory: Path, since: float) -> dict[str, str]:
    """One line on each board that has been set aside since a time, as time.time() gives it."""
    return {
        record.name: " | ".join(line.strip() for line in record.reason.splitlines())
        for record in _records(inventory)
        if record.set_aside_at is not None and record.set_aside_at >= since
    }


def events(inventory: Path, since: float) -> list[BoardEvent]:
    found = (one for record in _records(inventory) for one in record.events if one.at >= since)
    return sorted(found, key=lambda one: one.at)


def _records(inventory: Path) -> list[BoardRecord]:
    with suppress(ConfigError):  # Then no test had a board, and each has said why.
        listed = load_inventory(inventory)
        state = StateFolder(listed)
        return [record for board in listed.boards for record in state.records(board)]
    return []


def _keys(board: Board) -> list[str]:
    # The port as written: where a link leads can change while its board is held.
    port = [f"port-{digest(board.port)}"] if board.port else []
    return [f"probe-{digest(probe_key(board.probe))}", *port] if board.probe else port


def _lab_key(lab: Labgrid) -> str:
    return f"place-{digest(lab.coordinator or os.environ.get('LG_COORDINATOR'))}"


@contextmanager
def _state_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"cannot keep the boards' locks in {folder}: {error}. "
            "Set 'state' in the inventory to a folder that you can write to."
        ) from None

"""Locks between the processes that share a folder. They end with their process."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import ConfigError
from .files import cannot

_LOCK = ".hil-lock"
_POLL_SECONDS = 0.05


def take_lock(descriptor: int, seconds: float, is_shared: bool = False) -> bool:
    """False if another process still holds it after so long."""
    deadline, kind = time.monotonic() + seconds, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
            continue
        except OSError:  # Some network file systems have no locks.
            pass
        return True


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a folder that another run writes in. It leaves nothing behind."""
    path = folder / _LOCK  # Not the folder itself, which the update of a baseline in it locks.
    with ExitStack() as stack:
        with cannot(f"write in {folder}"):
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                stack.callback(_remove_if_empty, folder)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        stack.callback(os.close, descriptor)
        if not take_lock(descriptor, 0) or not os.fstat(descriptor).st_nlink:
            raise ConfigError(f"another run is writing in {folder}: give each its own folder")
        stack.callback(path.absolute().unlink, missing_ok=True)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

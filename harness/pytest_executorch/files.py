"""Writing files whole or not at all, and naming a disk that is full."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import ConfigError

_NEARLY_FULL_BYTES = 1 << 20


def require_room(what: str, size: int = _NEARLY_FULL_BYTES, output: Path | None = None) -> None:
    """After a failure: blames the temporary folder's disk, or the output's, if it is that full."""
    for folder, advice in (
        (_temporary_folder(), ", or set TMPDIR to another folder"),
        (output, ""),
    ):
        with suppress(OSError):
            if folder and (free := _free_bytes(folder)) < size:
                raise ConfigError(
                    f"{what} failed, and the disk of {folder} has only {free:,} bytes free. "
                    f"Free some space{advice}."
                )


def _temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:  # None of the usual ones takes a file.
        return Path(os.environ.get("TMPDIR", "/tmp"))


def _free_bytes(folder: Path) -> int:
    disk = os.statvfs(folder)
    is_out_of_files = disk.f_files and not disk.f_favail
    return 0 if is_out_of_files else disk.f_bavail * disk.f_frsize


@contextmanager
def naming_a_full_disk(what: str) -> Iterator[None]:
    """For a block that writes in the temporary folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ConfigError(
            f"{what} failed, since the disk of {_temporary_folder()} is full. "
            "Free some space, or set TMPDIR to another folder."
        ) from None


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, even if the disk fills or the process dies."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if mode is not None:
                draft.chmod(mode)
            elif real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def write_atomically(path: Path, content: str | bytes, mode: int | None = None) -> None:
    raw = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing(path, mode) as stream:
        stream.write(raw)

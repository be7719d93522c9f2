"""Writing files whole, only over our own and never through a link, and naming a full disk.

A `mark` is a pattern for the first bytes of a file that we wrote.
"""

import errno
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import ConfigError, HarnessError

ALREADY_CHECKED = b""  # The mark for a caller that has its own way to know its files.

_NEARLY_FULL_BYTES = 1 << 20
_MARKED_BYTES = 1024


@contextmanager
def cannot(action: str, kind: type[HarnessError] = ConfigError) -> Iterator[None]:
    """Turns the block's OSError into 'cannot ACTION: CAUSE'."""
    try:
        yield
    except OSError as error:
        raise kind(f"cannot {action}: {error.strerror}") from None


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


def require_replaceable(path: Path, mark: bytes, inputs: Iterable[Path] = ()) -> None:
    if obstacle := _obstacle(path, mark, inputs):
        raise ConfigError(f"cannot write {path}: {obstacle}, so it will not be overwritten")


def _obstacle(path: Path, mark: bytes, inputs: Iterable[Path] = ()) -> str | None:
    try:
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            return "it is a link" if stat.S_ISLNK(mode) else "it is not a plain file"
        if any(one.exists() and path.samefile(one) for one in inputs):
            return "it is one of the inputs"
        with path.open("rb") as stream:
            start = stream.read(_MARKED_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        return f"it cannot be examined ({error.strerror})"
    is_ours = not start or re.match(mark, start, re.DOTALL)  # An empty file has nothing to lose.
    return None if is_ours else "it is not a file of this kind that pytest-executorch wrote"


def below(folder: Path, name: str) -> Path:
    """The user chose the folder, and it may be a link. What we name inside it may not."""
    for part in (Path(name), *Path(name).parents[:-1]):
        if (folder / part).is_symlink():
            raise ConfigError(f"cannot write {folder / part}, since it is a link: move it")
    return folder / name


def remove_if_ours(path: Path, mark: bytes) -> None:
    with cannot(f"remove {path}"):
        if not _obstacle(path, mark):
            path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, mark: bytes, mode: int | None = None) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, even if the disk fills or the process dies."""
    require_replaceable(path, mark)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with cannot(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if mode is not None:
                draft.chmod(mode)
            elif path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(
    path: Path, content: str | bytes, mark: bytes, mode: int | None = None
) -> None:
    raw = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with replacing(path, mark, mode) as stream:
        stream.write(raw)

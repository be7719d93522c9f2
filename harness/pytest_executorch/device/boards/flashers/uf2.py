"""A bootloader that shows itself as a USB drive, and restarts once a UF2 file is copied there."""

import errno
import os
import time
from contextlib import closing, suppress
from pathlib import Path

import filelock
import psutil

from ....errors import BenchError
from ....files import require_replaceable
from ...polling import polls
from ...serial_port import PortMissing
from ..board_port import BoardPort
from .base import Flasher
from .uf2_file import uf2_of

_INFO_FILE = "info_uf2.txt"
_FAT = ("vfat", "msdos")  # Looking into other mounts could hang, or wake them.
_TOUCH_BAUD = 1200
_DRIVE_SECONDS = 30
_TURNS = 4  # Of other boards' flashes, that are waited for.
_POLL_SECONDS = 0.05
# The board may leave USB before it has acknowledged the last block.
_SIGNS_OF_LEAVING = (errno.EIO, errno.ENODEV, errno.ENXIO, errno.ENOENT)


class Uf2(Flasher):
    optional_keys = ("family", "drive", "bootloader", "mount", "unmount", "reset")

    def flash(self, elf: Path) -> None:
        family = self.settings.family or self.names.uf2
        assert family is not None
        content = uf2_of(elf, family)
        # Drives look alike, so only one board at a time is let into its bootloader.
        turn = filelock.FileLock(self.lease.record.folder / "uf2.lock", mode=0o664)
        try:
            with turn.acquire(_TURNS * self.settings.timeout):
                drive = self._drive() or self._enter_bootloader()
                _copy(content, drive)
                self._await_restart(drive, family)
        except filelock.Timeout:
            raise BenchError(f"another UF2 flash has not released {turn.lock_file}") from None
        self.lease.run("unmount", self.settings.unmount)

    def reset(self) -> bool:
        return self.lease.run("reset", self.settings.reset, self.settings.timeout)

    @property
    def _patience(self) -> float:
        return min(_DRIVE_SECONDS, self.settings.timeout)

    def _drive(self) -> Path | None:
        if self.settings.drive:
            candidates = [self.lease.folder / Path(self.settings.drive).expanduser()]
        else:
            mounts = psutil.disk_partitions()
            candidates = [Path(mount.mountpoint) for mount in mounts if mount.fstype in _FAT]
        found = sorted({drive for drive in candidates if _is_bootloader(drive)})
        if len(found) > 1:
            raise BenchError(
                f"{' and '.join(map(str, found))} are each a UF2 drive: "
                f"give the flasher of {self.lease.board.name} a 'drive'"
            )
        return found[0] if found else None

    def _enter_bootloader(self) -> Path:
        was_asked = self.lease.run("bootloader", self.settings.bootloader, self.settings.timeout)
        deadline, trouble = time.monotonic() + self._patience, ""
        while not (drive := self._drive()):
            if time.monotonic() > deadline:
                raise BenchError(self._explain_no_drive(was_asked) + trouble)
            was_asked = was_asked or self._touch()
            try:
                self.lease.run("mount", self.settings.mount)
            except BenchError as error:
                trouble = f"\n{error}"
            time.sleep(_POLL_SECONDS)
        return drive

    def _touch(self) -> bool:
        """Opens the port at 1200 baud and hangs up. False while there is no port."""
        if self.lease.board.port:
            with suppress(PortMissing), closing(BoardPort(self.lease, _TOUCH_BAUD)) as port:
                port.open(patience=0)
                port.hang_up()
                return True
        return False

    def _explain_no_drive(self, was_asked: bool) -> str:
        if self.settings.bootloader:
            cause = "after the bootloader command"
        elif was_asked:
            cause = f"after {self.lease.board.port} was opened at {_TOUCH_BAUD} baud"
        else:
            cause = "and the board has no port through which to ask for it"
        where = f" at {self.settings.drive}" if self.settings.drive else ""
        return (
            f"no drive with INFO_UF2.TXT was mounted{where} within {self._patience:g} s, {cause}. "
            "Start the bootloader with the board's button or a 'bootloader' command. If nothing "
            "on this computer mounts new drives, give the flasher a 'mount' command."
        )

    def _await_restart(self, drive: Path, family: int) -> None:
        if all(_is_bootloader(drive) for _ in polls(self._patience, _POLL_SECONDS)):
            raise BenchError(
                f"the bootloader at {drive} did not restart. It ignores a file of another "
                f"family than its own, and addresses that it keeps for itself. This file's "
                f"family is {family:#010x}. The drive says: {_describe(drive)}"
            )


def _copy(content: bytes, drive: Path) -> None:
    require_replaceable(drive / "HIL.UF2", rb"UF2\n")
    is_open = False
    try:
        with (drive / "HIL.UF2").open("wb") as stream:
            is_open = True
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        if not (is_open and error.errno in _SIGNS_OF_LEAVING):
            raise BenchError(f"cannot write to the UF2 drive {drive}: {error}") from None


def _info_file(drive: Path) -> Path | None:
    with suppress(OSError):
        return next((path for path in drive.iterdir() if path.name.lower() == _INFO_FILE), None)
    return None


def _is_bootloader(drive: Path) -> bool:
    # A mount that nobody removes outlasts its device, and still lists its files.
    place = os.path.realpath(drive)
    devices = [mount.device for mount in psutil.disk_partitions() if mount.mountpoint == place]
    is_stale = bool(devices) and not Path(devices[-1]).exists()
    return not is_stale and _info_file(drive) is not None


def _describe(drive: Path) -> str:
    with suppress(OSError):
        if info := _info_file(drive):
            lines = info.read_text(errors="replace")[:300].splitlines()
            return "; ".join(line.strip() for line in lines if line.strip() and line.isprintable())
    return "nothing"

"""The MPS3: files on its USB drive, which the board's controller loads when it reboots."""

import itertools
import os
import time
from pathlib import Path

from ....errors import BenchError, ConfigError
from ....files import ALREADY_CHECKED, below, require_replaceable
from ....firmware.image import Block, blocks
from ...serial_port import Port, open_port
from .base import Flasher

_CONSOLE_BAUD = 115200
_LOADED = b"Image loaded from"
_MOUNT_SECONDS = 30
_TITLE = "TITLE: pytest-executorch runner"


class Mps3(Flasher):
    needed_keys = ("drive", "console")
    optional_keys = ("mount", "unmount")

    def flash(self, elf: Path) -> None:
        loads = blocks(elf, self.lease.target)
        with open_port(self.settings.console or "", _CONSOLE_BAUD) as console:
            drive = self.lease.folder / (self.settings.drive or "")
            try:
                self._write_files(drive, self._find_listings(drive, console), loads)
            except OSError as error:
                raise BenchError(f"cannot write to the MPS3's drive {drive}: {error}") from None
            self.lease.run("unmount", self.settings.unmount)
            _type(console, "reboot")
            self._await_loading(console, len(loads))

    def reset(self) -> bool:
        with open_port(self.settings.console or "", _CONSOLE_BAUD) as console:
            _type(console, "reset")
        return True

    def _find_listings(self, drive: Path, console: Port) -> list[Path]:
        """The application note's images.txt, for each board revision that the drive serves."""
        assert self.names.mps3 is not None
        if not (drive / "MB").is_dir():
            _type(console, "usb_on")  # A reboot may have left the drive off.
        deadline = time.monotonic() + min(_MOUNT_SECONDS, self.settings.timeout)
        trouble = ""
        while not (drive / "MB").is_dir():
            if time.monotonic() > deadline:
                raise BenchError(
                    f"the MPS3's drive is not mounted at {drive}{trouble}\n"
                    "Its label is V2M-MPS3 on some boards, and V2MMPS3 on others."
                )
            try:
                self.lease.run("mount", self.settings.mount)
            except BenchError as error:
                trouble = f": {error}"
            time.sleep(0.2)
        note = self.names.mps3.note
        folders = sorted(drive.glob(f"MB/HBI0309?/{note}"))
        if not folders:
            raise BenchError(f"{drive} has no MB/HBI0309*/{note}: install that FPGA image first")
        return [folder / "images.txt" for folder in folders]

    def _write_files(self, drive: Path, listings: list[Path], loads: list[Block]) -> None:
        lines = [_TITLE, "", "[IMAGES]", f"TOTALIMAGES: {len(loads)}"]
        below(drive, "SOFTWARE").mkdir(exist_ok=True)
        for index, block in enumerate(loads):
            name = f"hil{index}.bin"  # Short enough for the 8.3 form.
            _write_through(drive / "SOFTWARE" / name, block.data)
            settings = {**self._placement(block), "FILE": f"\\SOFTWARE\\{name}"}
            lines += ["", *(f"IMAGE{index}{key}: {value}" for key, value in settings.items())]
        for listing in listings:
            _keep_a_copy(below(drive, str(listing.relative_to(drive))))
            _write_through(listing, "\r\n".join([*lines, ""]).encode())

    def _placement(self, block: Block) -> dict[str, str]:
        assert self.names.mps3 is not None
        addresses = self.names.mps3.addresses
        if not addresses:
            high, low = divmod(block.address, 1 << 16)
            return {"PORT": "1", "ADDRESS": f"0x00_{high:04X}_{low:04X}", "UPDATE": "RAM"}
        if block.region not in addresses:
            raise ConfigError(
                f"the MPS3's controller cannot load '{block.region}': "
                "it is not in the target's flashers.mps3.addresses"
            )
        offset = block.address - self.lease.target.memory[block.region].origin
        return {"ADDRESS": f"0x{addresses[block.region] + offset:08X}", "UPDATE": "AUTO"}

    def _await_loading(self, console: Port, count: int) -> None:
        log, deadline = b"", time.monotonic() + self.settings.timeout
        while log.count(_LOADED) < count:
            if time.monotonic() > deadline:
                printed = log[-400:].decode(errors="replace").strip() or "nothing"
                raise BenchError(
                    f"the MPS3 did not load its images within {self.settings.timeout:g} s. "
                    f"Its console {console.name} printed: {printed}"
                )
            log += console.read()


def _type(console: Port, command: str) -> None:
    # The line has no flow control, so each character waits briefly for its echo.
    for character in f"\r{command}".encode():
        console.write(bytes([character]))
        console.read()
    console.write(b"\r")


def _keep_a_copy(listing: Path) -> None:
    """Of a list that is not ours: as images.bak, or else images.001 and so on."""
    theirs = listing.read_bytes() if listing.is_file() else b""
    if theirs and not theirs.startswith(_TITLE.encode()):
        copies = (listing.with_suffix(f".{n:03}" if n else ".bak") for n in itertools.count())
        copy = next(one for one in copies if not one.exists() or one.read_bytes() == theirs)
        _write_through(copy, theirs)


def _write_through(path: Path, data: bytes) -> None:
    require_replaceable(path, ALREADY_CHECKED)
    with path.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())

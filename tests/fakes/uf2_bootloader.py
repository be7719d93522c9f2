"""A strict stand-in for a board with a UF2 bootloader, and firmware that makes its own USB port."""

import os
import shutil
import struct
import termios
import threading
from contextlib import suppress

from tests.device.boards.rig import PATIENCE, gdb
from tests.fakes.noisy_cable import NoisyCable

INFO = "UF2 Bootloader v1.0\r\nModel: Stand-in\r\nBoard-ID: STM32F446-StandIn-v1\r\n"


def parse(content, family):
    """The pages by their addresses, from the blocks of this family."""
    pages, blocks = {}, list(struct.iter_unpack("<8I256s220sI", content))
    for index, block in enumerate(blocks):
        first, second, flags, address, size, number, total, its_family, page, rest, last = block
        assert (first, second, last) == (0x0A324655, 0x9E5D5157, 0x0AB16F30)
        assert (flags, size, number, total) == (0x2000, 256, index, len(blocks))
        assert (address % 256, address in pages, any(rest)) == (0, False, False)
        if its_family == family:
            pages[address] = page
    return pages


class Uf2Board:
    """It has a drive or a port, never both. It starts in its bootloader, as a blank board does."""

    def __init__(self, board, folder, family):
        self.drive, self.port, self.button = folder / "BOOT", folder / "ttyACM0", folder / "button"
        self.entries = []  # What has started the bootloader.
        self._board, self._family = board, family
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._live)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(PATIENCE)

    def _live(self):
        while pages := self._be_a_drive():
            start, memory = min(pages), self.drive.with_name("flash.bin")
            every_page = range(start, max(pages) + 256, 256)
            memory.write_bytes(b"".join(pages.get(at, bytes(256)) for at in every_page))
            shutil.rmtree(self.drive)
            gdb(self._board, f"restore {memory} binary {start:#x}", "monitor system_reset")
            with NoisyCable(self._board, self.port):
                while not self._stop.wait(0.02) and not (cause := self._reason_to_leave()):
                    pass
            if self._stop.is_set():
                return
            self.entries.append(cause)

    def _be_a_drive(self):
        self.drive.mkdir()
        (self.drive / "INFO_UF2.TXT").write_text(INFO)
        while not self._stop.wait(0.02):
            for path in self.drive.glob("*.UF2"):
                content = path.read_bytes()
                is_whole = (
                    content and len(content) == 512 * struct.unpack_from("<I", content, 24)[0]
                )
                if is_whole and (pages := parse(content, self._family)):
                    return pages
        return None

    def _reason_to_leave(self):
        if self.button.exists():
            self.button.unlink()
            return "button"
        with suppress(OSError, termios.error), open(self.port, "rb", 0, opener=_quietly) as port:
            return "1200 baud" if termios.tcgetattr(port)[5] == termios.B1200 else None
        return None


def _quietly(path, flags):
    return os.open(path, flags | os.O_NOCTTY | os.O_NONBLOCK)

"""Runs the firmware as a process on this computer."""

import platform

from ..firmware.image import Image
from .gdb.processes import HoldingConnection
from .launcher import Connection, Launcher
from .semihosting import ProcessConnection


class NativeLauncher(Launcher):
    name = "native"
    description = f"a process on this {platform.machine()} computer, not a Cortex-M"
    links = ("native",)
    can_hold = True

    def open(self, image: Image, *others: Image) -> Connection:
        usual = ProcessConnection(
            "the host runner", image, lambda *_: [image.elf], self.timeout, as_pipes=True
        )
        return HoldingConnection(usual, usual, is_native=True)

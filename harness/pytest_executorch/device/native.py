"""Runs the firmware as a process on this computer."""

import platform

from ..firmware.image import Image
from .files import ProcessConnection
from .launcher import Connection, Launcher


class NativeLauncher(Launcher):
    name = "native"
    description = f"a process on this {platform.machine()} computer, not a Cortex-M"
    links = ("native",)

    def open(self, image: Image, *others: Image) -> Connection:
        return ProcessConnection(
            "the host runner", image, lambda *_: [image.elf], self.timeout, as_pipes=True
        )

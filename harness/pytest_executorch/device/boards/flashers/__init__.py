"""Flashers. None of them is believed: only the handshake shows what a board runs."""

from ..lease import Lease
from .base import Flasher
from .command import UserCommand
from .gdb import Gdb
from .labgrid import LabgridBootstrap
from .mps3 import Mps3
from .openocd import OpenOcd
from .probes import JLink, ProbeRs, PyOcd

__all__ = ["Flasher", "OpenOcd", "make_flasher"]

_KINDS: dict[str, type[Flasher]] = {
    "pyocd": PyOcd,
    "openocd": OpenOcd,
    "jlink": JLink,
    "probe-rs": ProbeRs,
    "gdb": Gdb,
    "mps3": Mps3,
    "command": UserCommand,
    "labgrid": LabgridBootstrap,
}


def make_flasher(lease: Lease) -> Flasher:
    return _KINDS[lease.board.flasher.kind](lease)

"""--hil-launcher=none: asks for the stages on the host alone."""

from ..config.settings import NO_LAUNCHER
from ..errors import CannotRun
from ..firmware.image import Image
from .launcher import Connection, Launcher

UNREACHED_STAGES = ("build", "firmware", "device", "accuracy")


class NoLauncher(Launcher):
    name = NO_LAUNCHER
    description = "nothing runs on a device; only the quantize, audit and lower stages are checked"
    obstacle = "the launcher is 'none'"

    def open(self, image: Image, *others: Image) -> Connection:
        raise CannotRun(f"not run, since {self.obstacle}")

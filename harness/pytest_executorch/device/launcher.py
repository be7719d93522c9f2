"""What a device asks of a launcher."""

from dataclasses import dataclass
from typing import Protocol

from ..firmware.image import Image, Link
from ..protocol.messages import Counter
from ..protocol.transcript import Job, Transcript


class Order(Protocol):
    """One piece of work, which the launcher may try on more than one image or board."""

    @property
    def timeout(self) -> float | None:
        """Seconds that the program may run, if the user chose."""

    def runner(self, link: Link) -> Image:
        """Builds the exact image for the program. Raises BuildError."""

    def job(self, runner: Image, counter: Counter, announce_progress: bool) -> Job:
        """A new job for that image, or for one of its family that has more kernels.

        Raises BuildError if the program does not fit the memory that this image leaves.
        """


@dataclass(frozen=True)
class Delivery:
    transcript: Transcript
    runner: Image  # The exact image, whose sizes are reported.
    counter: Counter = Counter.NONE  # SYSTICK stands for instructions, and DWT for cycles.
    running: Image | None = None  # The image that ran, if it was another one.
    board: str | None = None
    flashed: bool | None = None
    description: str | None = None  # If more exact than the launcher's own.


class Launcher(Protocol):
    @property
    def name(self) -> str:
        """'fvp', 'qemu', 'board' or 'native'."""

    @property
    def description(self) -> str:
        """For the header: exactly what runs the image, and what it only stands in for."""

    @property
    def has_npu(self) -> bool: ...

    def execute(self, order: Order) -> Delivery:
        """Raises BenchError for its own trouble. The runner's goes into the transcript."""

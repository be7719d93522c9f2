"""What a device asks of a launcher: a connection to an image, which runs one job after another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..config.settings import Settings
from ..config.target import Target
from ..firmware.image import Image, Link
from ..firmware.placement import place
from ..protocol import script
from ..protocol.load import Load
from ..protocol.messages import Counter
from ..protocol.transcript import Script, Transcript
from .gdb.hold import Hold


@dataclass(frozen=True)
class Job:
    """Loads methods afresh and then works on them. It can be tried again, on another image too."""

    target: Target
    load: Load
    work_bytes: int
    script: Script = tuple  # What follows the load.
    samples: int = 0  # How often it runs a method.
    hold: Hold | None = None  # Only for a launcher that can hold a job for GDB.

    def transcript(self, image: Image, counter: Counter, in_turns: bool = False) -> Transcript:
        """Raises BuildError if the program does not fit the memory that this image leaves.

        `in_turns` says that each request is sent only after the reply to the one before.
        """
        placement = place(self.target, image, self.load, self.work_bytes)

        def requests() -> script.Messages:
            reply_to = (lambda key: transcript.results.get(key)) if in_turns else None
            yield from script.load(self.load, placement, reply_to, image.is_built_in)
            yield from self.script()

        transcript = Transcript(image.identity, counter, requests, image.code)
        return transcript


class Greeting(Job):
    """Loads nothing: it only asks an image that we did not link what it has."""

    def transcript(self, image: Image, counter: Counter, in_turns: bool = False) -> Transcript:
        return Transcript(image.identity, script=self.script, code=image.code)


@dataclass(frozen=True)
class JobResult:
    transcript: Transcript
    image: Image  # The exact image, whose sizes are reported.
    running: Image | None = None  # The image that ran, if a board held one with more kernels.
    board: str | None = None
    flashed: bool | None = None
    description: str | None = None  # If more exact than the launcher's own.


class Connection(ABC):
    @abstractmethod
    def run(self, job: Job) -> JobResult:
        """Raises BenchError for its own trouble. The runner's goes into the transcript."""

    def close(self) -> None:  # noqa: B027
        """Releases whatever it holds between jobs."""


class Launcher(ABC):
    """Starts images, and builds none. Making one raises ConfigError if it cannot serve."""

    name: str  # That of its entry point.
    description: str  # For the header: exactly what runs the image, and what it stands in for.
    links: tuple[Link, ...] = ("semihosting",)
    has_npu = False
    can_hold = False
    default_timeout: float = 60

    def __init__(self, target: Target, settings: Settings) -> None:
        self.target = target
        self.timeout = settings.timeout or self.default_timeout  # Seconds for each sample.

    @abstractmethod
    def open(self, image: Image, *others: Image) -> Connection:
        """Is given the program's image for each of `links`."""

    def close(self) -> None:  # noqa: B027
        """Releases whatever it holds between connections."""

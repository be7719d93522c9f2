"""Runs one job on a held board: flashes it if need be, and recovers it from bench faults."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...errors import BenchError
from ...firmware.image import Image
from ...progress import announce
from ...protocol.messages import Counter
from ...protocol.transcript import Transcript
from ...text import counted
from ..launcher import Job, JobResult
from ..line_speed import LineSpeed, fastest_rate
from ..serial_link import PIECE_BYTES, SerialLink
from ..serial_port import PortMissing, PortRefused, other_users
from .board_port import BoardPort
from .debugging import held_for_gdb
from .events import BoardEvent, Recovery
from .flashers.base import Flasher
from .flashers.openocd import OpenOcd
from .lease import Lease, can_serve
from .records import REST_SECONDS
from .rtt.pipe import RttPipe

logger = logging.getLogger("pytest_executorch.boards")

_GLANCE_SECONDS = 0.1  # For a board that is not expected to answer.
_GREETING_SECONDS = 4.0
_START_SECONDS = 10.0
_ENUMERATION_SECONDS = 10.0  # The added wait for USB devices after a power cycle.
_FAILED_JOBS_LIMIT = 3
_PIECES_ADVICE = (
    f"a request got through only in pieces of {PIECE_BYTES} bytes. If the port is a J-Link's, its "
    "USB drive is the likely cause: enter MSDDisable in JLinkExe, then replug the board."
)


class HeldBoard:
    def __init__(
        self, lease: Lease, job: Job, exact: Image, timeout: float, exact_only: bool = False
    ) -> None:
        self._lease = lease
        self._name = lease.board.name
        self._job = job
        self._exact = exact
        self._timeout = timeout
        self._flasher: Flasher = lease.board.flasher.driver(lease)
        recorded = lease.record.read().image
        if recorded and (recorded.identity, recorded.family) == (exact.identity, exact.family):
            recorded = exact  # It was recorded before an application's pools were known.
        # The image that the board is believed to hold, if it suits this job.
        self._image = recorded if can_serve(recorded, exact, job, exact_only) else None
        # A checksum of a user's code misses its variables' first values, so the record must agree.
        self._is_unknown = recorded is None and not exact.code
        self._flashed = False
        # A virtual board has no DWT, and a user's own timer there follows the host's clock.
        self._counter = Counter.NONE if lease.board.virtual and exact.code else Counter.DWT
        self._answered = False  # During the latest attempt.
        self._pipe: BoardPort | RttPipe | None = None
        if lease.board.link == "rtt":
            self._pipe = RttPipe(lease, self._elf)
        elif lease.board.link == "serial":
            self._pipe = BoardPort(lease)
        self._is_powering_up = False

    def serve(self) -> JobResult:
        """Raises BenchError once a reset and a power cycle have both failed to help."""
        faults: list[str] = []
        spelled_out: BenchError | None = None  # By the last of the faults.
        for label, kind, remedy in self._remedies():
            self._answered = False
            if faults:
                self._note(kind, faults[-1])
            try:
                result = self._attempt(remedy)
            except BenchError as error:
                logger.warning("board %s: %s%s", self._name, label, error)
                is_repeat = spelled_out is not None and spelled_out.args == error.args
                spelled_out = None if is_repeat else error
                faults.append(f"{label}{'the same' if is_repeat else error}")
                if isinstance(error, PortRefused):
                    break
            else:
                self._lease.record.update(failed_jobs=0, set_aside_at=None, reason="")
                return result
        reason = "\n".join(faults)
        self._note_failure(reason)
        raise BenchError(reason)

    def _remedies(self) -> Iterator[tuple[str, Recovery, Callable[[], None] | None]]:
        yield "", "retry", None
        if self._image:
            yield "after a reset: ", "reset", self._reset
        else:
            yield "on a second try: ", "retry", self._reset
        if self._lease.board.power_cycle:
            yield "after a power cycle: ", "power cycle", self._cycle_power

    def _note(self, kind: Recovery, cause: str) -> None:
        self._lease.record.note(BoardEvent(self._name, kind, cause.partition("\n")[0]))

    def _note_failure(self, reason: str) -> None:
        failed_jobs = self._lease.record.read().failed_jobs + 1
        # A board that still answers gets more chances, since the program may be what upsets it.
        gives_up = not self._answered or failed_jobs >= _FAILED_JOBS_LIMIT
        self._lease.record.update(
            failed_jobs=failed_jobs,
            reason=reason,
            set_aside_at=time.time() if gives_up else None,
            image=self._image if self._answered else None,
        )
        if gives_up:
            self._note("set aside", reason)

    def _attempt(self, remedy: Callable[[], None] | None) -> JobResult:
        if remedy:
            remedy()
        if self._pipe is None:
            return self._run_semihosted(may_reuse=remedy is None)
        speed = self._line_speed()
        link = SerialLink(self._pipe, isinstance(self._pipe, RttPipe), speed)
        with closing(self._pipe), self._noting_trouble(link, speed):
            if crash := self._boot(link, is_first_try=remedy is None):
                return self._result(crash, self._exact)
            image = self._image or self._exact
            with announce(f"running on the board {self._name}"):
                transcript = self._job.transcript(image, self._counter, in_turns=True)
                hold = self._job.hold
                held = held_for_gdb(hold, self._lease, image.elf) if hold else None
                link.run(transcript, self._timeout, held)
            self._note_advice(link)
            if transcript.silence:
                # It is the program's hang only if the board itself proves to be fine.
                self._answered = False
                self._note("reset", f"the program {transcript.silence}")
                self._reset()
                self._boot(link, is_first_try=False)
            return self._result(transcript, image)

    def _line_speed(self) -> LineSpeed | None:
        """Only our runner changes its rate, and a plain socket cannot."""
        uart, record = self._lease.target.uart, self._lease.record.read()
        if (
            not (uart and isinstance(self._pipe, BoardPort))
            or self._exact.code
            or self._pipe.name.startswith("socket://")
        ):
            return None
        is_recent = time.time() < record.failed_rate_at + REST_SECONDS
        return LineSpeed(self._pipe, fastest_rate(uart, record.failed_rate if is_recent else None))

    @contextmanager
    def _noting_trouble(self, link: SerialLink, speed: LineSpeed | None) -> Iterator[None]:
        try:
            yield
        finally:
            if link.repeated:
                self._note("retry", f"{counted(link.repeated, 'request')} had to be sent again")
            if speed and speed.failed_rate:
                self._note("slower line", f"the line did not hold {speed.failed_rate:,} baud")
                self._lease.record.update(failed_rate=speed.failed_rate, failed_rate_at=time.time())

    def _note_advice(self, link: SerialLink) -> None:
        advice = _PIECES_ADVICE if link.needs_pieces else ""
        if advice:
            logger.warning("board %s: %s", self._name, advice)
        self._lease.record.update(advice=advice)

    def _elf(self) -> Path:
        return (self._image if self._image and self._image.elf.is_file() else self._exact).elf

    @property
    def _link_name(self) -> str:
        assert self._pipe is not None
        return self._pipe.name

    def _result(self, transcript: Transcript, image: Image) -> JobResult:
        running = None if image.identity == self._exact.identity else image
        return JobResult(transcript, self._exact, running, self._name, self._flashed)

    def _boot(self, link: SerialLink, is_first_try: bool) -> Transcript | None:
        """Gets a suitable image to answer. Returns the report of one that fails as it starts."""
        try:
            self._connect()
            if self._image or self._is_unknown:
                greeting = link.greet(
                    _GREETING_SECONDS if self._image else _GLANCE_SECONDS, self._exact.code
                )
                if self._recognise(greeting):
                    return None
                if self._image and is_first_try and not (greeting.hello or greeting.failure):
                    raise BenchError(f"no answer on {self._link_name}")
        except PortMissing:
            # Where the firmware makes the port, there is none until the board is flashed.
            if self._image and is_first_try:
                raise
        self._flash()
        self._connect()
        greeting = link.greet(_START_SECONDS, self._exact.code)
        if greeting.failure:
            return greeting
        if not self._recognise(greeting):
            raise BenchError(self._explain_failed_flash(greeting))
        return None

    def _connect(self) -> None:
        """A board that is to be flashed anyway is waited for only if someone else has its port."""
        assert self._pipe is not None
        patience = self._lease.board.port_wait
        if self._is_powering_up:
            self._is_powering_up = False
            self._pipe.open(patience + _ENUMERATION_SECONDS)
        elif not self._image:
            with suppress(PortRefused):
                self._pipe.open(0)
        self._pipe.open(patience)

    def _disconnect(self) -> None:
        if self._pipe:
            self._pipe.close()

    def _recognise(self, greeting: Transcript) -> bool:
        for image in (self._image, self._exact):
            if image and greeting.hello and greeting.hello.identity == image.identity:
                self._image, self._answered = image, True
                self._lease.record.update(image=image)
                return True
        return False

    def _flash(self) -> None:
        # Forgotten first, in case this process is killed half-way.
        self._image, self._is_unknown = None, False
        self._lease.record.update(image=None)
        self._disconnect()
        with announce(f"flashing the board {self._name}"):
            self._flasher.flash(self._exact.elf)
        self._image, self._flashed = self._exact, True

    def _explain_failed_flash(self, greeting: Transcript) -> str:
        assert self._pipe
        board, link = self._lease.board, self._link_name
        start = f"the {board.flasher.kind} flasher reported success, but"
        if greeting.hello:
            return (
                f"{start} another image answers on {link} ({greeting.hello.identity}, not "
                f"{self._exact.identity}). Do the probe and the port belong to the same board?"
            )
        if board.link == "rtt":
            return f"{start} nothing answers on {link}. Does the firmware poll that channel?"
        if not board.virtual and (users := other_users(board.port or "")):
            return f"{start} no answer came on {board.port}. It is also open in {', '.join(users)}."
        return (
            f"{start} nothing answers on {board.port} at {self._pipe.baud} baud. Is that the "
            f"board's port, is the board a {self._lease.target.name}, and is uart.baud the "
            "firmware's rate?"
        )

    def _reset(self) -> None:
        self._disconnect()
        # With no image worth starting, or no way to reset, the flash that follows is the reset.
        if not (self._image and self._flasher.reset()):
            self._image, self._is_unknown = None, False

    def _cycle_power(self) -> None:
        with announce(f"cycling the power of the board {self._name}"):
            self._lease.run("power_cycle", self._lease.board.power_cycle)
        self._is_powering_up = True

    def _run_semihosted(self, may_reuse: bool) -> JobResult:
        assert isinstance(self._flasher, OpenOcd)
        if not (may_reuse and self._image and self._image.elf.is_file()):
            self._flash()
        image = self._image or self._exact
        transcript = self._flasher.run_semihosted(image, self._job, self._timeout)
        self._image, self._answered = image, True
        self._lease.record.update(image=image)
        if transcript.silence:
            self._flasher.reset()  # Fails if it was the board that died.
        return self._result(transcript, image)

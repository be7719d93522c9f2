"""Carries a job over a serial line, one request at a time, until each is answered.

The firmware polls a UART that may hold one byte, so nothing is sent while a reply is due. It
answers a repeated request from memory, so sending one again is always safe.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol

from ..errors import BenchError
from ..protocol.console import Console
from ..protocol.frames import MAX_PAYLOAD, Decoder, Frame
from ..protocol.messages import NO_INSTRUCTION, Request
from ..protocol.transcript import Transcript
from .line_speed import BITS_A_BYTE, LineSpeed

_FRAMING_BYTES = 20
_FIRST_PAUSE_SECONDS = 0.2  # For USB, a network and a slow core's checksum.
_LONGEST_PAUSE_SECONDS = 1.0
_LONGEST_HELD_PAUSE_SECONDS = 30.0  # A core that GDB has stopped reads nothing.
_QUEUE_SLOWNESS = 8
_CLOGGING_BYTES = 128  # More than a handshake, which a board that is starting may miss.
_LONGEST_SECONDS_A_BYTE = 0.01  # Or one stalled reply could stretch every later deadline to hours.
_PATIENCE_SECONDS = 8.0
_PATIENCE_ROUND_TRIPS = 8
# Late tries, so that a lost reply or a stalled host is not taken for silence.
_TRIES_AFTER_DEADLINE = 2
# The serial port of some J-Links damages USB packets that are longer than this.
PIECE_BYTES = 64
_WHOLE_TRIES = 3
_TRIES_AT_A_RATE = 2
_USB_FRAME_SECONDS = 0.001
# These execute the program's own code, which may take long or never end.
_EXECUTING = (Request.LOAD, Request.RUN, Request.STEP)
_ANSWERED_AT_ONCE = (Request.WRITE, Request.READ, Request.SET_INPUT, Request.DESCRIBE)


class Pipe(Protocol):
    name: str
    baud: int

    def read(self) -> bytes:
        """Whatever has arrived, after a short wait if nothing has."""

    def write(self, data: bytes) -> None: ...


def _bytes_both_ways(request: Frame) -> int:
    reply_bytes = MAX_PAYLOAD if request.type == Request.READ else 0
    return len(request.payload) + reply_bytes + 2 * _FRAMING_BYTES


class SerialLink:
    def __init__(self, pipe: Pipe, is_queued: bool = False, speed: LineSpeed | None = None) -> None:
        """A queued pipe delays bytes rather than damage them, and early repeats would clog it."""
        self._pipe = pipe
        self._is_queued, self._speed = is_queued, speed
        self.repeated = 0  # Requests that were lost or damaged, and got through later.
        self._measured_seconds_a_byte = 0.0  # The slowest that a queued pipe has been.
        self._decoder = Decoder()
        self._console = Console()
        self._garbled = False  # Whether the last thing to arrive was not an intact frame.
        self._is_held: Callable[[], bool] = lambda: False  # By GDB, which suspends every deadline.
        self.needs_pieces = False  # Whether a request got through only when it was cut up.

    def greet(self, patience: float, code: Sequence[tuple[int, int]] = ()) -> Transcript:
        """A handshake with whichever image runs. Its `hello` is None if none answered."""
        transcript = Transcript(identity=None, code=code)
        self._exchange(transcript, next(transcript.frames()), patience)
        return transcript

    def console_so_far(self) -> str:
        """For the end of a message: the last that a console on the same line has printed."""
        lines = "".join(f"\n  {line}" for line in self._console.lines)
        return f"\nIts console printed:{lines}" if lines else ""

    def run(
        self,
        transcript: Transcript,
        timeout: float,
        hold: AbstractContextManager[Callable[[], bool]] | None = None,
    ) -> Transcript:
        """`timeout` is for each load, run or step; time on the wire does not count against it.

        A program that outlasts it sets the transcript's `silence`. Other silence is a BenchError.
        """
        with ExitStack() as stack:
            if hold:
                # After the handshake, whose checksum of the code a breakpoint could change.
                self._run_while(lambda: transcript.hello is None, transcript, timeout)
                self._is_held = stack.enter_context(hold) if transcript.pending else self._is_held
            return self._run_while(lambda: True, transcript, timeout)

    def _run_while(
        self, condition: Callable[[], bool], transcript: Transcript, timeout: float
    ) -> Transcript:
        while condition() and (request := transcript.pending):
            if self._speed:
                self._speed.suit(request)
            is_executing = request.type in _EXECUTING
            patience = _PATIENCE_SECONDS + _PATIENCE_ROUND_TRIPS * self._round_trip(request)
            if self._exchange(transcript, request, timeout if is_executing else patience):
                continue
            never_began = request.type == Request.RUN and transcript.instruction == NO_INSTRUCTION
            if self._garbled or never_began or not is_executing:
                what = "only damaged bytes" if self._garbled else "no reply"
                raise BenchError(
                    f"{what} came from {self._pipe.name} for a {Request(request.type).name} "
                    f"request (number {transcript.answered + 1} of its job){self.console_so_far()}"
                )
            transcript.time_out(timeout)
            break
        if transcript.unanswered:
            transcript.logs += [f"console: {line}" for line in self._console.lines]
        return transcript

    def _round_trip(self, request: Frame) -> float:
        nominal = BITS_A_BYTE / self._pipe.baud
        return _bytes_both_ways(request) * max(nominal, self._measured_seconds_a_byte)

    def _measure(self, request: Frame, seconds: float) -> None:
        seconds_a_byte = min(seconds / _bytes_both_ways(request), _LONGEST_SECONDS_A_BYTE)
        self._measured_seconds_a_byte = max(self._measured_seconds_a_byte, seconds_a_byte)

    def _exchange(self, transcript: Transcript, request: Frame, patience: float) -> bool:
        """Sends the request until it is answered. False if it never is."""
        encoded, round_trip = request.encode(), self._round_trip(request)
        started = time.monotonic()
        deadline = started + patience
        pause, tries, late_tries = _FIRST_PAUSE_SECONDS, 0, 0
        is_long = len(encoded) > PIECE_BYTES
        may_be_too_long = is_long and not self._is_queued and request.type not in _EXECUTING
        only_waits_for_queue = self._is_queued and request.type not in _EXECUTING
        slowness = _QUEUE_SLOWNESS if self._is_queued else 1
        self._garbled = False
        while late_tries < _TRIES_AFTER_DEADLINE:
            if is_held := self._is_held():
                deadline = time.monotonic() + patience
            elif time.monotonic() >= deadline:
                pause, late_tries = _FIRST_PAUSE_SECONDS, late_tries + 1
            tries += 1
            if self._speed and tries == _TRIES_AT_A_RATE + 1:
                if self._speed.is_fast:
                    self._speed.give_up()
                    round_trip, tries = self._round_trip(request), 1
                elif request.type == Request.HELLO:
                    self._speed.restore()
            in_pieces = self.needs_pieces or (may_be_too_long and tries > _WHOLE_TRIES)
            self._send(encoded, PIECE_BYTES if in_pieces else len(encoded))
            until = time.monotonic() + round_trip + pause * slowness
            if only_waits_for_queue and _bytes_both_ways(request) > _CLOGGING_BYTES:
                until = max(until, deadline)  # The reply would have to wait behind each copy.
            if self._listen(transcript, request, until):
                self.needs_pieces = in_pieces
                self.repeated += tries > 1 and request.type in _ANSWERED_AT_ONCE
                if only_waits_for_queue:
                    self._measure(request, time.monotonic() - started)
                return True
            pause = min(
                pause * 1.5, _LONGEST_HELD_PAUSE_SECONDS if is_held else _LONGEST_PAUSE_SECONDS
            )
        return False

    def _send(self, encoded: bytes, piece_bytes: int) -> None:
        for start in range(0, len(encoded), piece_bytes):
            if start:  # Or the driver would join the pieces again.
                time.sleep(piece_bytes * BITS_A_BYTE / self._pipe.baud + _USB_FRAME_SECONDS)
            self._pipe.write(encoded[start : start + piece_bytes])

    def _listen(self, transcript: Transcript, request: Frame, until: float) -> bool:
        was_held = self._is_held()
        while True:
            if data := self._pipe.read():
                frames = self._decoder.feed(data)
                # Neither a console's text nor a frame's opening zero says anything either way.
                if self._console.feed(data) or frames:
                    self._garbled = not frames
                for frame in frames:
                    transcript.accept(frame)
                if transcript.pending != request:
                    return True
            if time.monotonic() >= until or was_held != self._is_held():
                return False

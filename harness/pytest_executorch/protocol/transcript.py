"""The requests of one job, numbered, and what has come back for them."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ..errors import BenchError
from .frames import Frame
from .messages import (
    NO_INSTRUCTION,
    Counter,
    CpuException,
    Hello,
    Refusal,
    Reply,
    Request,
    word,
    words,
)

_MAX_LOG_LINES = 1000


class Message(NamedTuple):
    request: Request
    payload: bytes = b""
    key: Hashable = None  # Replies that share a key are joined in order. With none, it is dropped.


# Requests are made as they are sent, so a long job takes no memory. Only over a link that waits for
# each reply may one depend on those before it.
Script = Callable[[], Iterable[Message]]


class Transcript:
    def __init__(
        self,
        identity: str | None,
        counter: Counter = Counter.NONE,
        script: Script = tuple,
        code: Sequence[tuple[int, int]] = (),
    ) -> None:
        """`identity` is the image that has to answer the handshake; None accepts any.

        `code` has the address and size of each range that an application is known by.
        """
        self.is_application = bool(code)
        self._greeting = Message(Request.HELLO, words(counter, *chain(*code)))
        self.identity = identity
        self.counter = counter
        self.answered = 0
        self.hello: Hello | None = None
        self.results: dict[Hashable, bytearray] = {}
        self.logs: list[str] = []
        self.instruction = NO_INSTRUCTION  # The last one announced for the unanswered request.
        self.method = 0  # The number of the one that was last loaded or rewound, or is being.
        self.failure: Refusal | CpuException | None = None
        # Set by a transport whose runner fell silent: "did not finish within 60 s".
        self.silence: str | None = None
        self.timed_out = False  # Whether a deadline ended that silence, rather than an early exit.
        self._script = script
        # Random, and not from the seeded generator, so that no earlier job's reply can match.
        self._first_number = int.from_bytes(os.urandom(4), "little") >> 1
        self._due = self._numbered()
        self.unanswered: Frame | None
        self._key: Hashable
        self.unanswered, self._key = next(self._due)

    def frames(self) -> Iterator[Frame]:
        """Every request, for a transport that sends ahead of the replies."""
        return (frame for frame, _ in self._numbered())

    @property
    def pending(self) -> Frame | None:
        """The request that is to be answered next; None once the job has ended."""
        return None if self.failure else self.unanswered

    def accept(self, frame: Frame) -> bool:
        """Takes a frame from the runner. False if it is not about the pending request."""
        pending = self.pending
        if pending is None or frame.number != pending.number:
            return False
        match frame.type:
            case Reply.DONE:
                self._record(frame.payload)
            case Reply.LOG:
                self.logs.append(frame.payload.decode(errors="replace").rstrip())
                del self.logs[:-_MAX_LOG_LINES]
            case Reply.PROGRESS:
                self.instruction = word(frame.payload)
            case Reply.ERROR:
                self.failure = Refusal.parse(frame.payload)
            case Reply.FAULT:
                self.failure = CpuException.parse(frame.payload)
            case Reply.NO_SESSION:
                raise BenchError("the runner restarted, or lost a request, in the middle of a job")
            case _:
                return False
        return True

    def time_out(self, seconds: float) -> None:
        self.silence, self.timed_out = f"did not finish within {seconds:g} s (--hil-timeout)", True

    def _numbered(self) -> Iterator[tuple[Frame, Hashable]]:
        messages = chain([self._greeting], self._script())
        for number, (request, payload, key) in enumerate(messages, self._first_number):
            yield Frame(request, number, payload), key

    def _record(self, payload: bytes) -> None:
        if self.answered == 0:
            self.hello = Hello.parse(payload)
            if self.identity not in (None, self.hello.identity):
                raise BenchError(
                    f"the wrong image answered: {self.hello.identity}, not {self.identity}"
                )
        if self._key is not None:
            self.results.setdefault(self._key, bytearray()).extend(payload)
        self.answered += 1
        self.instruction = NO_INSTRUCTION
        self.unanswered, self._key = next(self._due, (None, None))
        if self.unanswered and self.unanswered.type in (Request.LOAD, Request.REWIND):
            self.method = int.from_bytes(self.unanswered.payload[:4], "little")

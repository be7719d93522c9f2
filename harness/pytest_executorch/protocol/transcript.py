"""A job: requests that do not depend on their replies, and the transcript of its answers."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field

from ..errors import BenchError
from .frames import Frame
from .messages import NO_INSTRUCTION, Counter, Fault, Hello, Refusal, Reply, Request, word, words

_MAX_LOG_LINES = 1000


class Job:
    """Starts with the handshake. Replies to requests that share a key are joined in order."""

    def __init__(self, identity: str | None, counter: Counter = Counter.NONE) -> None:
        """`identity` is the image that has to answer; None accepts any."""
        self.identity = identity
        self.frames: list[Frame] = []
        self.keys: list[Hashable] = []
        # Random, and not from the seeded generator, so that no earlier job's reply can match.
        self._first_number = int.from_bytes(os.urandom(4), "little") >> 1
        self.add(Request.HELLO, words(counter))

    def add(self, request: Request, payload: bytes = b"", key: Hashable = None) -> None:
        self.frames.append(Frame(request, self._first_number + len(self.frames), payload))
        self.keys.append(key)


@dataclass
class Transcript:
    job: Job
    answered: int = 0
    hello: Hello | None = None
    results: dict[Hashable, bytearray] = field(default_factory=dict)
    logs: list[str] = field(default_factory=list)
    instruction: int = NO_INSTRUCTION  # The last one announced for the pending request.
    failure: Refusal | Fault | None = None
    # Set by a transport whose runner fell silent: "did not finish within 60 s".
    silence: str | None = None
    timed_out: bool = False  # Whether a deadline ended that silence, rather than an early exit.

    @property
    def pending(self) -> Frame | None:
        """The request that is to be answered next; None once the job has ended."""
        ended = self.failure or self.answered == len(self.job.frames)
        return None if ended else self.job.frames[self.answered]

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
                self.failure = Fault.parse(frame.payload)
            case Reply.NO_SESSION:
                raise BenchError("the runner restarted, or lost a request, in the middle of a job")
            case _:
                return False
        return True

    def _record(self, payload: bytes) -> None:
        if self.answered == 0:
            self.hello = Hello.parse(payload)
            if self.job.identity not in (None, self.hello.identity):
                raise BenchError(
                    f"the wrong image answered: {self.hello.identity}, not {self.job.identity}"
                )
        if (key := self.job.keys[self.answered]) is not None:
            self.results.setdefault(key, bytearray()).extend(payload)
        self.answered += 1
        self.instruction = NO_INSTRUCTION

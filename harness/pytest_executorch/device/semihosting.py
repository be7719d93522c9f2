"""The transport for semihosting and the host: the runner reads one file and writes another."""

import io
import os
import selectors
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .. import process
from ..errors import BenchError
from ..files import naming_a_full_disk, require_room
from ..firmware.image import Image
from ..progress import announce
from ..protocol.frames import Decoder
from ..protocol.messages import Counter
from ..protocol.transcript import Transcript
from .launcher import Connection, Job, JobResult

REQUEST_FILE = "requests.bin"
REPLY_FILE = "replies.bin"
LOG_FILE = "output.log"

_PIECE_BYTES = 1 << 16
_POLL_SECONDS = 0.02


class FileLink(ExitStack):
    """One job's two files. As pipes they hold no more than is on its way."""

    def __init__(self, folder: Path, transcript: Transcript, as_pipes: bool) -> None:
        super().__init__()
        self._folder = folder
        self._transcript = transcript
        self._as_pipes = as_pipes
        self._encoded = (frame.encode() for frame in transcript.frames())
        self._unsent = bytearray()
        self._selector = selectors.PollSelector()

    @contextmanager
    def opened(self) -> Iterator["FileLink"]:
        with self:
            for name in (REQUEST_FILE, REPLY_FILE):
                (os.mkfifo if self._as_pipes else Path.touch)(self._folder / name)
                self.callback((self._folder / name).unlink, missing_ok=True)
            self._replies = self._open(REPLY_FILE, "r")
            self._open(REQUEST_FILE, "r")  # A pipe takes no bytes until it has a reader.
            self._requests = self._open(REQUEST_FILE, "w")
            if self._as_pipes:
                self._selector.register(self._replies, selectors.EVENT_READ)
                self._selector.register(self._requests, selectors.EVENT_WRITE)
            else:
                with io.BufferedWriter(self._requests) as whole:
                    whole.writelines(self._encoded)
            yield self

    def follow(
        self,
        name: str,
        child: subprocess.Popen[bytes],
        timeout: float,
        is_held: Callable[[], bool] = lambda: False,
    ) -> None:
        """Until the job ends. Each request has the whole timeout, and so has each sample."""
        transcript, decoder = self._transcript, Decoder()
        deadline = time.monotonic() + timeout
        while transcript.pending:
            status, answered = child.poll(), transcript.answered
            self._send()
            piece = self._replies.read(_PIECE_BYTES)
            self._accept(decoder, piece or b"")
            if is_held():
                deadline = time.monotonic() + timeout
            if transcript.answered > answered:
                deadline = time.monotonic() + timeout
            elif transcript.pending and time.monotonic() > deadline:
                transcript.time_out(timeout)
                return self._explain_silence(name)
            elif not piece and status is not None:
                transcript.silence = f"ended early with status {status}"
                return self._explain_silence(name)
            elif not piece:
                self._selector.select(_POLL_SECONDS)
        return None

    def hang_up(self, timeout: float) -> bool:
        """Ends the requests. True once the runner has closed its pipes in turn."""
        deadline = time.monotonic() + timeout
        self._requests.close()
        while self._replies.read(_PIECE_BYTES) != b"":
            if time.monotonic() > deadline:
                return False
            self._selector.select(_POLL_SECONDS)
        return True

    def _open(self, name: str, mode: str) -> io.FileIO:
        def without_waiting(path: str, flags: int) -> int:
            return os.open(path, flags | os.O_NONBLOCK)

        return self.enter_context(io.FileIO(self._folder / name, mode, opener=without_waiting))

    def _send(self) -> None:
        while len(self._unsent) < 2 * _PIECE_BYTES and (frame := next(self._encoded, None)):
            self._unsent += frame
        if self._unsent:
            del self._unsent[: self._requests.write(self._unsent[:_PIECE_BYTES]) or 0]
            if not self._unsent:
                self._selector.unregister(self._requests)

    def _accept(self, decoder: Decoder, piece: bytes) -> None:
        """A file cannot be asked again, so any damage ends the job."""
        frames = decoder.feed(piece)
        if decoder.damaged:
            raise BenchError("a reply was corrupted (bad checksum), so there is no verdict")
        for frame in frames:
            if frame.number == 0 and self._transcript.answered == 0:
                continue  # From a runner that failed as it started. It says so again when asked.
            if self._transcript.pending and not self._transcript.accept(frame):
                raise BenchError("a reply is stale or out of order, so there is no verdict")

    def _explain_silence(self, name: str) -> None:
        transcript = self._transcript
        if not (transcript.timed_out and self._as_pipes):  # Pipes take no room.
            require_room(f"running {name}")
        transcript.silence = f"{transcript.silence}{printed_by(name, self._folder)}"
        if transcript.hello is None:
            raise BenchError(f"the runner never answered: {name} {transcript.silence}")


def printed_by(name: str, folder: Path) -> str:
    """Both ends of the log, since a sanitizer gives its cause first and a simulator last."""
    output = (folder / LOG_FILE).read_text(errors="replace")
    lines = [line for line in output.splitlines() if line.strip() and "has no peer" not in line]
    shown = lines if len(lines) <= 16 else [*lines[:10], "...", *lines[-5:]]
    return f". {name} printed:" + "".join(f"\n  {line}" for line in shown) if shown else ""


@contextmanager
def running(name: str) -> Iterator[None]:
    try:
        with announce(f"running {name}"), naming_a_full_disk(f"running {name}"):
            yield
    except OSError as error:
        raise BenchError(f"cannot run {name}: {error}") from None
    except BenchError:
        require_room(f"running {name}")
        raise


@dataclass(frozen=True)
class ProcessConnection(Connection):
    """Starts a program for each job. Only the replies count, never its exit status."""

    name: str
    image: Image
    command: Callable[[Path, Job], process.Command]  # Is given the working folder.
    timeout: float
    counter: Counter = Counter.NONE
    as_pipes: bool = False
    env: Mapping[str, str] | None = None
    diagnose: Callable[[str], str | None] = lambda output: None  # Advice on what it printed.
    parent_folder: Path | None = None  # For a program that cannot see the temporary folder.
    grace: float = 0  # Seconds in which it may clean up after SIGTERM, before it is killed.

    def run(self, job: Job) -> JobResult:
        transcript = job.transcript(self.image, self.counter)
        with running(self.name), ExitStack() as stack:
            made = tempfile.TemporaryDirectory(prefix="hil-", dir=self.parent_folder)
            folder = Path(stack.enter_context(made))
            link = stack.enter_context(FileLink(folder, transcript, self.as_pipes).opened())
            log = stack.enter_context((folder / LOG_FILE).open("wb"))
            started = process.spawn(self.command(folder, job), output=log, cwd=folder, env=self.env)
            stack.callback(self._ask_to_end, child := stack.enter_context(started))
            try:
                link.follow(self.name, child, self.timeout)
            except BenchError as error:
                if advice := self.diagnose((folder / LOG_FILE).read_text(errors="replace")):
                    raise BenchError(f"{error}\n{advice}") from None
                raise
            if not self.as_pipes and not transcript.silence:
                with suppress(subprocess.TimeoutExpired):  # It may have a probe to let go of.
                    child.wait(self.timeout)
        return JobResult(transcript, self.image)

    def _ask_to_end(self, child: subprocess.Popen[bytes]) -> None:
        if self.grace:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(self.grace)

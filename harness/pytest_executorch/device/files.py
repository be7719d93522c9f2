"""The transport for semihosting and the host: one request file and one reply file."""

from pathlib import Path

from ..errors import BenchError
from ..protocol.frames import Decoder
from ..protocol.transcript import Job, Transcript

REQUEST_FILE = "requests.bin"
REPLY_FILE = "replies.bin"

_PIECE_BYTES = 1 << 16


def write_requests(folder: Path, job: Job) -> None:
    (folder / REQUEST_FILE).write_bytes(b"".join(frame.encode() for frame in job.frames))


def read_replies(folder: Path, job: Job) -> Transcript:
    """The transcript so far. A file cannot be asked again, so any damage ends the job."""
    transcript, decoder = Transcript(job), Decoder()
    if not (folder / REPLY_FILE).exists():
        return transcript
    with (folder / REPLY_FILE).open("rb") as replies:
        while transcript.pending and (piece := replies.read(_PIECE_BYTES)):
            frames = decoder.feed(piece)
            if decoder.damaged:
                raise BenchError("a reply was corrupted (bad checksum), so there is no verdict")
            for frame in frames:
                if transcript.pending and not transcript.accept(frame):
                    raise BenchError("a reply is stale or out of order, so there is no verdict")
    return transcript

"""The Python codec against the firmware's, and both under a seeded fuzzer."""

import os
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_executorch import Harness, HarnessError, process
from pytest_executorch.api import Observer
from pytest_executorch.device.semihosting import REPLY_FILE, REQUEST_FILE
from pytest_executorch.protocol.frames import MAX_PAYLOAD, Decoder, Frame
from pytest_executorch.protocol.messages import Reply, describe, parse_description
from pytest_executorch.protocol.transcript import Message, Transcript
from pytest_executorch.pte.method import TensorSpec
from pytest_executorch.resources import RUNNERS
from tests.support import FAKES, write_target

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
EFFORT = int(os.environ.get("HIL_FUZZ_EFFORT", "1"))


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    program = tmp_path_factory.mktemp("echo") / "echo"
    sources = [FAKES / "echo.c", RUNNERS / "agent/frame.c"]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", f"-I{RUNNERS}/include", f"-I{RUNNERS}/agent"]
    subprocess.run(["gcc", *flags, *SANITIZERS, *sources, "-o", program], check=True, timeout=120)

    def run(stream):
        done = subprocess.run([program], input=stream, capture_output=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, b"")
        decoder = Decoder()
        frames = decoder.feed(done.stdout)
        assert decoder.damaged == 0
        return frames

    return run


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        inserted = rng.choice([b"", b"\0", b"\xff" * rng.choice([1, 4, 1200]), rng.randbytes(3)])
        data[at : at + rng.choice([0, 1, len(inserted), 9])] = inserted
    return bytes(data)


@pytest.mark.parametrize("filler", [b"\0", b"\1", b"\xff"])
@pytest.mark.slow
def test_both_codecs_agree_at_every_length(echo, filler):
    frames = [Frame(1, 0x01010101, filler * size) for size in range(MAX_PAYLOAD + 1)]
    assert echo(b"".join(frame.encode() for frame in frames)) == frames


@given(st.lists(st.binary(max_size=300), max_size=4), st.integers(1, 50))
def test_frames_decode_from_pieces_of_any_size(payloads, piece):
    frames = [Frame(3, number, payload) for number, payload in enumerate(payloads)]
    stream, decoder = b"noise" + b"".join(frame.encode() for frame in frames), Decoder()
    pieces = (stream[at : at + piece] for at in range(0, len(stream), piece))
    assert [frame for data in pieces for frame in decoder.feed(data)] == frames


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.slow
def test_fuzzed_streams_lose_only_the_damaged_frames(echo, seed):
    rng, stream, sent, intact = random.Random(seed), [], set(), set()
    for number in range(5000):
        size = rng.choice([0, 1, 20, 247, 248, 249, MAX_PAYLOAD])
        frame = Frame(rng.randrange(256), number, rng.randbytes(size))
        sent.add(frame)
        if rng.random() < 0.8:
            stream.append(mutate(frame.encode(), rng))
        else:
            stream.append(frame.encode())
            intact.add(frame)
    in_python = Decoder().feed(b"".join(stream))
    assert echo(b"".join(stream)) == in_python
    assert intact <= set(in_python) <= sent


def test_an_endless_frame_is_not_buffered():
    decoder = Decoder()
    for _ in range(100):
        assert decoder.feed(b"\1" * 10_000) == []
    assert len(decoder._unfinished) < 2 * MAX_PAYLOAD
    assert decoder.feed(Frame(1, 2).encode()) == [Frame(1, 2)]
    assert decoder.damaged == 1


def is_refused(function, *arguments):
    try:
        function(*arguments)
    except HarnessError:
        return True
    return False


@pytest.mark.parametrize(
    ("kind", "is_whole"),
    [
        (Reply.DONE, lambda size: size in (28, 48)),  # The handshake's, with no pool or one.
        (Reply.ERROR, lambda size: size >= 16),
        (Reply.FAULT, lambda size: size == 52),
        (Reply.LOG, lambda size: True),
        (Reply.PROGRESS, lambda size: size == 4),
        (Reply.NO_SESSION, lambda size: False),
    ],
)
def test_a_fuzzed_reply_is_refused_exactly_when_its_size_is_wrong(kind, is_whole):
    rng = random.Random(0)
    for size in [*range(60)] * 10 * EFFORT:
        transcript = Transcript(None)
        reply = Frame(kind, transcript.pending.number, rng.randbytes(size))
        assert is_refused(transcript.accept, reply) != is_whole(size)


def test_a_fuzzed_description_is_refused_or_is_a_possible_tensor():
    rng, whole, outcomes = random.Random(0), describe(TensorSpec(6, (2, 3), (1, 0))), set()
    for _ in range(5000 * EFFORT):
        payload = bytearray(whole)
        payload[rng.randrange(1, len(whole))] = rng.randrange(256)
        outcomes.add(refused := is_refused(parse_description, bytes(payload)))
        if not refused:
            spec = parse_description(bytes(payload))
            assert sorted(spec.dim_order) == list(range(len(spec.shape)))
            assert min(spec.shape, default=0) >= 0 <= spec.nbytes
    assert outcomes == {True, False}


def test_fuzzed_requests_keep_the_firmware_inside_its_buffers(cache_dir, tmp_path, relu_program):
    target = write_target(tmp_path, extends="host", cflags=SANITIZERS)
    verdicts, rng, refused = [], random.Random(0), 0
    harness = Harness(target, runtime="bundled", cache_dir=cache_dir).observed_by(
        Observer(verdicts.append)
    )
    elf = harness.run(*relu_program).runner.elf
    _, *requests = verdicts[0].on_target.job.transcript.frames()
    for _ in range(100 * EFFORT):
        script = [Message(request.type, request.payload) for request in requests]
        kind, payload, _ = script[victim := rng.randrange(len(script))]
        kind = rng.choice([kind, kind, kind, rng.randrange(2, 14)])
        script[victim] = Message(kind, mutate(payload, rng)[:MAX_PAYLOAD])
        transcript = Transcript(None, script=script.copy)
        (tmp_path / REQUEST_FILE).write_bytes(b"".join(map(Frame.encode, transcript.frames())))
        finished = process.run([elf], timeout=60, cwd=tmp_path)
        assert (finished.status, finished.output) == (0, "")
        for frame in Decoder().feed((tmp_path / REPLY_FILE).read_bytes()):
            transcript.accept(frame)
        assert transcript.pending is None
        refused += transcript.failure is not None
    assert refused > 20

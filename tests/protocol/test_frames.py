"""The Python codec against the firmware's, and both under a seeded fuzzer."""

import os
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_executorch import Harness, HarnessError, process
from pytest_executorch.device.files import REQUEST_FILE, read_replies
from pytest_executorch.protocol.frames import MAX_PAYLOAD, Decoder, Frame
from pytest_executorch.protocol.messages import Reply, parse_description
from pytest_executorch.protocol.transcript import Job, Transcript
from pytest_executorch.resources import RUNNERS
from tests.support import FAKES, write_target

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
EFFORT = int(os.environ.get("HIL_FUZZ_EFFORT", "1"))


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    program = tmp_path_factory.mktemp("echo") / "echo"
    sources = [FAKES / "echo.c", RUNNERS / "core/frame.c"]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", f"-I{RUNNERS}/include", f"-I{RUNNERS}/core"]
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


def test_fuzzed_replies_raise_only_harness_errors():
    rng, refused = random.Random(0), 0
    for _ in range(5000 * EFFORT):
        job = Job(None)
        payload = rng.randbytes(rng.choice([0, 3, 4, 20, 40, 52]))
        try:
            Transcript(job).accept(Frame(rng.choice(list(Reply)), job.frames[0].number, payload))
            parse_description(b"\4" + payload[1:])
        except HarnessError:
            refused += 1
    assert refused > 1000


def test_fuzzed_requests_keep_the_firmware_inside_its_buffers(
    cache_dir, tmp_path, relu_program, monkeypatch
):
    target = write_target(tmp_path, extends="host", cflags=SANITIZERS)
    harness, run, requests = (
        Harness(target, runtime="bundled", cache_dir=cache_dir),
        process.run,
        [],
    )

    def capture(command, **keywords):
        if str(command[0]).endswith("runner.elf"):
            requests.extend(Decoder().feed((keywords["cwd"] / REQUEST_FILE).read_bytes()))
        return run(command, **keywords)

    monkeypatch.setattr(process, "run", capture)
    elf, rng, refused = harness.run(*relu_program).runner.elf, random.Random(0), 0
    for _ in range(100 * EFFORT):
        job = Job(None)
        victim = rng.randrange(1, len(requests))
        for position, request in list(enumerate(requests))[1:]:
            kind, payload = request.type, request.payload
            if position == victim:
                kind = rng.choice([kind, kind, kind, rng.randrange(2, 14)])
                payload = mutate(payload, rng)[:MAX_PAYLOAD]
            job.add(kind, payload)
        (tmp_path / REQUEST_FILE).write_bytes(b"".join(frame.encode() for frame in job.frames))
        finished = run([elf], timeout=60, cwd=tmp_path)
        assert (finished.status, finished.output) == (0, "")
        transcript = read_replies(tmp_path, job)
        assert transcript.pending is None
        refused += transcript.failure is not None
    assert refused > 20

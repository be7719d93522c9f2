"""What the model does with a stream that is wrong, unknown or damaged."""

import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_executorch.device.npu.blob import read_blob
from pytest_executorch.device.npu.machine import Stream
from pytest_executorch.device.npu.problems import (
    DamagedStream,
    StreamProblem,
    Unverified,
    Violation,
)
from pytest_executorch.device.npu.weights import WeightDecoder
from tests.device.npu import editing


def run(data, decoder=None):
    stream = Stream(data, decoder)
    return stream.run([bytes(slot.size) for slot in stream.blob.inputs], 0)


@pytest.mark.parametrize(
    ("code", "change", "problem", "says"),
    [
        (editing.OFM_BASE, lambda _: 1 << 20, Violation, "writes bytes 1,048,576 .* the scratch"),
        (editing.OFM_REGION, lambda word: word & 0xFFFF, Violation, "writes to the weights"),
        (editing.OFM_REGION, lambda word: word | 4 << 16, Violation, "region 5, which the"),
        (editing.IFM_BASE, lambda base: base ^ 256, Violation, "that nothing has written"),
        (editing.OFM_PRECISION, lambda word: word & ~(3 << 30) | 1 << 30, Unverified, "rounding"),
        (editing.IFM_PRECISION, lambda word: word & ~(1 << 16), Unverified, "IFM is unsigned"),
        (editing.CONV, lambda _: 0x007, Unverified, "the command 0x0007"),
        (editing.WEIGHT_LENGTH, lambda _: 16, DamagedStream, "weights"),
    ],
)
def test_it_stops_and_names_the_cause(blob, code, change, problem, says):
    with pytest.raises(problem, match=says):
        run(editing.with_command(blob, code, change))


def test_a_u85_is_refused(blob):
    at = blob.index(b"COP1") + 8
    (word,) = struct.unpack_from("<I", blob, at)
    with pytest.raises(Unverified, match="ethos-u85-128"):
        Stream(blob[:at] + struct.pack("<I", word | 2 << 28) + blob[at + 4 :])


def test_weights_that_end_the_codecs_process_are_only_damaged(blob):
    constants = read_blob(blob).constants
    with pytest.raises(DamagedStream, match="weights"):
        run(blob.replace(constants, b"\xfe" * len(constants)))


def test_every_cut_is_damage(blob):
    for length in range(0, len(blob) - 16, 7):
        with pytest.raises(DamagedStream):
            Stream(blob[:length])


class KnownWeightsOnly(WeightDecoder):
    """A process for each mutant would take minutes."""

    def prepare(self, streams):
        if not self._known:
            super().prepare(streams)


@pytest.fixture(scope="module")
def decoder(blob):
    run(blob, made := KnownWeightsOnly())
    return made


@settings(max_examples=500)
@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(1, 255)), max_size=4))
def test_no_change_raises_anything_but_a_problem_of_the_stream(blob, decoder, changes):
    mutant = bytearray(blob)
    for place, flipped in changes:
        mutant[int(place * len(blob))] ^= flipped
    with suppress(StreamProblem):
        outputs = run(bytes(mutant), decoder)
        assert [len(one) for one in outputs] == [one.size for one in read_blob(mutant).outputs]

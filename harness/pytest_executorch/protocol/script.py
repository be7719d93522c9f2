"""The requests that load and run a method, and how their answers are read back."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from ..errors import FirmwareError
from ..pte.method import Method, TensorSpec
from ..pte.values import HostValue, Sample, pack, unpack
from .messages import (
    CHUNK_BYTES,
    COST_BYTES,
    POISON,
    PROGRAM_IN_FLASH,
    Placement,
    Request,
    Space,
    describe,
    parse_description,
    words,
)
from .transcript import Message, Transcript

Messages = Iterator[Message]


def load(pte: bytes, method: Method, placement: Placement) -> Messages:
    reservations = [
        number
        for pool, size in placement
        for number in (PROGRAM_IN_FLASH if pool is None else pool, size)
    ]
    yield Message(Request.RESERVE, words(*reservations))
    if placement.program.pool is not None:
        yield from _write(Space.PROGRAM, 0, pte)
    yield Message(Request.FILL, words(0, method.planned_bytes, POISON))
    # State with no stored value starts as zeros, as in a runner whose arenas are static.
    for spec in method.state.values():
        yield from _fill(spec, 0)
    yield Message(Request.LOAD, method.name.encode())


def begin(method: Method, sample: Sample) -> Messages:
    """Goes to the first instruction with new inputs."""
    yield Message(Request.REWIND)
    for output in method.outputs:
        if isinstance(output, TensorSpec) and not _holds_state(method, output):
            yield from _fill(output, POISON)
    for position, (spec, value) in enumerate(zip(method.inputs, sample, strict=True)):
        if isinstance(value, np.ndarray):
            assert isinstance(spec, TensorSpec)
            described = describe(replace(spec, shape=value.shape))
            yield Message(Request.SET_INPUT, words(position) + described)
            yield from _write(Space.INPUTS, position, pack(value, spec.dim_order))
        else:  # The .pte holds None for text, which is fixed at export and already checked.
            described = describe(None if isinstance(value, str) else value)
            yield Message(Request.SET_INPUT, words(position) + described)


def run(key: Hashable = None) -> Message:
    """The reply is the number of instructions executed. Each is announced before it runs."""
    return Message(Request.RUN, words(True), key)


def run_one_instruction(key: Hashable = None) -> Message:
    """The reply is its index."""
    return Message(Request.STEP, key=key)


def read_output(method: Method, position: int, key: Hashable) -> Messages:
    return _read_value(Space.OUTPUTS, position, method.outputs[position], key)


def read_value(method: Method, index: int, key: Hashable) -> Messages:
    return _read_value(Space.VALUES, index, method.values[index], key)


def read_costs(method: Method, key: Hashable) -> Messages:
    return _read(Space.COSTS, 0, COST_BYTES * len(method.instructions), key)


def read_usage(key: Hashable) -> Message:
    return Message(Request.USAGE, key=key)


def take_value(transcript: Transcript, key: Hashable) -> HostValue:
    """Removes what `read_output` or `read_value` with this key brought back."""
    described = parse_description(bytes(transcript.results.pop((key, "description"))))
    if not isinstance(described, TensorSpec):
        return described
    data = transcript.results.pop((key, "data"), b"")
    if len(data) < described.nbytes:
        raise FirmwareError(f"the runner holds only {len(data)} bytes for a {described} tensor")
    return unpack(described, data)


def _holds_state(method: Method, tensor: TensorSpec) -> bool:
    start = tensor.planned_offset or 0
    return tensor.stored is not None or any(
        start < (state.planned_offset or 0) + state.nbytes
        and (state.planned_offset or 0) < start + tensor.nbytes
        for state in method.state.values()
    )


def _fill(tensor: TensorSpec, byte: int) -> Messages:
    if tensor.planned_offset is not None:
        yield Message(Request.FILL, words(tensor.planned_offset, tensor.nbytes, byte))


def _write(space: Space, index: int, data: bytes) -> Messages:
    for offset in range(0, len(data), CHUNK_BYTES):
        chunk = data[offset : offset + CHUNK_BYTES]
        yield Message(Request.WRITE, words(space, index, offset) + chunk)


def _read(space: Space, index: int, size: int, key: Hashable) -> Messages:
    for offset in range(0, size, CHUNK_BYTES):
        length = min(CHUNK_BYTES, size - offset)
        yield Message(Request.READ, words(space, index, offset, length), key)


def _read_value(space: Space, position: int, value: object, key: Hashable) -> Messages:
    yield Message(Request.DESCRIBE, words(space, position), (key, "description"))
    if isinstance(value, TensorSpec):
        yield from _read(space, position, value.nbytes, (key, "data"))

"""The requests that load and run methods, and how their answers are read back."""

import zlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ..errors import FirmwareError
from ..pte.method import Method, TensorSpec
from ..pte.values import HostValue, Sample, pack, unpack
from .load import Load
from .messages import (
    CHUNK_BYTES,
    COST_BYTES,
    POISON,
    PROGRAM_BUILT_IN,
    PROGRAM_IN_FLASH,
    BuiltIn,
    Placement,
    Request,
    Space,
    describe,
    parse_description,
    words,
)
from .transcript import Message, Transcript

Messages = Iterator[Message]


def load(
    loaded: Load,
    placement: Placement,
    reply_to: Callable[[Hashable], object] | None = None,
    is_built_in: bool = False,
) -> Messages:
    """With `reply_to`, which looks a reply up by its key, a program that is there is not sent."""
    reservations = [
        number
        for pool, size in placement
        for number in (PROGRAM_IN_FLASH if pool is None else pool, size)
    ]
    if is_built_in:
        reservations[:2] = PROGRAM_BUILT_IN, *BuiltIn.of(loaded.payload)
    parts = (0, len(loaded.program.pte), *loaded.data_part, *loaded.shared_part)
    yield Message(Request.RESERVE, words(*reservations, *parts))
    if placement.program.pool is not None:
        if reply_to:
            yield Message(Request.HELD, key="held")
        if not reply_to or reply_to("held") != words(zlib.crc32(loaded.payload)):
            yield from _write(Space.PROGRAM, 0, loaded.payload)
    yield from _write(Space.RESULTS, 0, words(*chain(*chain(*loaded.results))))
    yield Message(Request.FILL, words(0, placement.planned.size, POISON))
    # State with no stored value starts as zeros, as in a runner whose arenas are static.
    for method in loaded.methods:
        for spec in method.state.values():
            yield from _fill(loaded, method, spec, 0)
    for number, method in enumerate(loaded.methods):
        head = words(number, *loaded.planned_part(method))
        yield Message(Request.LOAD, head + method.name.encode())


def begin(loaded: Load, method: Method, sample: Sample, poison: int = POISON) -> Messages:
    """Goes to a method's first instruction with new inputs."""
    choice = (loaded.number(method), *loaded.results_part(method))
    yield Message(Request.REWIND, words(*choice, poison))
    for output in method.outputs:
        if isinstance(output, TensorSpec) and not _holds_state(method, output):
            yield from _fill(loaded, method, output, poison)
    for position, (spec, value) in enumerate(zip(method.inputs, sample, strict=True)):
        if isinstance(value, np.ndarray):
            assert isinstance(spec, TensorSpec)
            described = describe(replace(spec, shape=value.shape))
            yield Message(Request.SET_INPUT, words(position) + described)
            yield from _write(Space.INPUTS, position, pack(value, spec.dim_order))
        else:  # The .pte holds None for text, which is fixed at export and already checked.
            described = describe(None if isinstance(value, str) else value)
            yield Message(Request.SET_INPUT, words(position) + described)


def run(key: Hashable = None, thorough: bool = False) -> Message:
    """The reply is a `Run`. `thorough` checks the .pte and the tables after every instruction."""
    return Message(Request.RUN, words(thorough), key)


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
    return tensor.is_stored or any(map(tensor.overlaps, method.state.values()))


def _fill(loaded: Load, method: Method, tensor: TensorSpec, byte: int) -> Messages:
    if tensor.is_planned and tensor.nbytes:
        yield Message(Request.FILL, words(*loaded.part_of(method, tensor), byte))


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

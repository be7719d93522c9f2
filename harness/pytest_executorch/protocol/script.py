"""The jobs that the harness sends, and how their answers are read back."""

from collections.abc import Hashable, Sequence
from dataclasses import astuple

from ..errors import FirmwareError
from ..firmware.placement import Placement
from ..pte.method import Method, TensorSpec
from ..pte.tensors import RawTensor, RawValue
from .messages import (
    CHUNK_BYTES,
    PROGRAM_IN_FLASH,
    Request,
    Space,
    describe,
    parse_description,
    words,
)
from .transcript import Job, Transcript

# Huge as a float and illegal as a bool, so memory that was never written cannot pass for a zero.
POISON = 0x7B


class Script:
    """Adds one method's requests to a job."""

    def __init__(self, job: Job, method: Method, announce_progress: bool) -> None:
        self._job = job
        self._method = method
        self._announce_progress = announce_progress

    def load(self, pte: bytes, placement: Placement) -> None:
        reservations = [
            number
            for pool, size in astuple(placement)
            for number in (PROGRAM_IN_FLASH if pool is None else pool, size)
        ]
        self._job.add(Request.RESERVE, words(*reservations))
        if placement.program.pool is not None:
            self._write(Space.PROGRAM, 0, pte)
        self._job.add(Request.FILL, words(0, self._method.planned_bytes, POISON))
        # State with no stored value starts as zeros, as in a runner whose arenas are static.
        for spec in self._method.state.values():
            self._fill(spec, 0)
        self._job.add(Request.LOAD, self._method.name.encode())

    def begin(self, inputs: Sequence[RawValue]) -> None:
        """Goes to the first instruction with new inputs."""
        self._job.add(Request.REWIND)
        for output in self._method.outputs:
            if isinstance(output, TensorSpec) and not self._holds_state(output):
                self._fill(output, POISON)
        for position, value in enumerate(inputs):
            described = value.spec if isinstance(value, RawTensor) else value
            if isinstance(described, str):
                described = None  # As the .pte has it. It is fixed at export, and already checked.
            self._job.add(Request.SET_INPUT, words(position) + describe(described))
            if isinstance(value, RawTensor):
                self._write(Space.INPUTS, position, value.data)

    def run(self, key: Hashable) -> None:
        """The reply is the number of instructions executed."""
        self._job.add(Request.RUN, words(self._announce_progress), key)

    def step(self, key: Hashable = None) -> None:
        """The reply is the index of the instruction executed."""
        self._job.add(Request.STEP, key=key)

    def read_output(self, position: int, key: Hashable) -> None:
        self._read_value(Space.OUTPUTS, position, self._method.output_indices[position], key)

    def read_value(self, index: int, key: Hashable) -> None:
        self._read_value(Space.VALUES, index, index, key)

    def read_costs(self, size: int, key: Hashable) -> None:
        self._read(Space.COSTS, 0, size, key)

    def read_usage(self, key: Hashable) -> None:
        self._job.add(Request.USAGE, key=key)

    def _holds_state(self, tensor: TensorSpec) -> bool:
        start = tensor.planned_offset or 0
        return tensor.stored is not None or any(
            start < (state.planned_offset or 0) + state.nbytes
            and (state.planned_offset or 0) < start + tensor.nbytes
            for state in self._method.state.values()
        )

    def _fill(self, tensor: TensorSpec, byte: int) -> None:
        if tensor.planned_offset is not None:
            self._job.add(Request.FILL, words(tensor.planned_offset, tensor.nbytes, byte))

    def _write(self, space: Space, index: int, data: bytes) -> None:
        for offset in range(0, len(data), CHUNK_BYTES):
            chunk = data[offset : offset + CHUNK_BYTES]
            self._job.add(Request.WRITE, words(space, index, offset) + chunk)

    def _read(self, space: Space, index: int, size: int, key: Hashable) -> None:
        for offset in range(0, size, CHUNK_BYTES):
            length = min(CHUNK_BYTES, size - offset)
            self._job.add(Request.READ, words(space, index, offset, length), key)

    def _read_value(self, space: Space, position: int, index: int, key: Hashable) -> None:
        self._job.add(Request.DESCRIBE, words(space, position), (key, "description"))
        value = self._method.values[index]
        if isinstance(value, TensorSpec):
            self._read(space, position, value.nbytes, (key, "data"))


def value_read(transcript: Transcript, key: Hashable) -> RawValue:
    """What `read_output` or `read_value` with this key brought back."""
    described = parse_description(bytes(transcript.results[key, "description"]))
    if not isinstance(described, TensorSpec):
        return described
    data = bytes(transcript.results.get((key, "data"), b""))
    if len(data) < described.nbytes:
        raise FirmwareError(f"the runner holds only {len(data)} bytes for a {described} tensor")
    return RawTensor(described, data[: described.nbytes])

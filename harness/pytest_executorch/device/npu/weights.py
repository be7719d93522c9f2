"""Decodes an operation's weights and records, and brings them from the NPU's order into ours."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from ... import process
from ...errors import BenchError
from ...pte.values import Array
from .operations import NpuConvolution
from .problems import DamagedStream

_WORKER = Path(__file__).with_name("codec_worker.py")
_DECODING_SECONDS = 60
_RECORD = np.dtype([("low", "<u4"), ("high", "i1"), ("multiplier", "<u4"), ("shift", "u1")])
_SUB_KERNEL, _INPUT_GROUP = 8, 8


class WeightDecoder:
    """It remembers each stream by its content, since DMA may put others at the same address."""

    def __init__(self) -> None:
        self._known: dict[bytes, Array] = {}

    def prepare(self, streams: Iterable[bytes]) -> None:
        """Decodes them in one process, up to the first that is damaged."""
        if not (wanted := [one for one in dict.fromkeys(streams) if one not in self._known]):
            return
        with tempfile.TemporaryDirectory(prefix="hil-weights-") as name:
            folder = Path(name)
            for number, stream in enumerate(wanted):
                (folder / f"{number}.mlw").write_bytes(stream)
            command = [sys.executable, "-P", str(_WORKER), str(len(wanted))]
            environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
            finished = process.run(command, timeout=_DECODING_SECONDS, cwd=folder, env=environment)
            if not (folder / "started").exists():
                raise BenchError(f"Vela's weight decoder does not run:\n{finished.last_lines(1)}")
            for number, stream in enumerate(wanted):
                if (decoded := folder / f"{number}.weights").exists():
                    self._known[stream] = np.fromfile(decoded, np.int16)

    def decoded(self, stream: bytes) -> Array:
        self.prepare([stream])
        if stream not in self._known:
            raise DamagedStream("its weights cannot be decoded")
        return self._known[stream]


@dataclass(frozen=True)
class Filters:
    weights: Array  # By the kernel's row and column, the input channel and the output channel.
    biases: Array
    multipliers: Array
    shifts: Array


def filters_of(conv: NpuConvolution, streams: list[Array], records: list[bytes]) -> Filters:
    """Each core has every other output channel."""
    made, cores = conv.output.ofm.shape[2], conv.weights.cores
    given = conv.ifm.shape[2] if conv.name == "convolution" else 1
    weights = np.zeros((*conv.window.taps, given, made), np.int16)
    table: Array = np.zeros(made, _RECORD)
    for core, (stream, stored) in enumerate(zip(streams, records, strict=True)):
        own = weights[..., core::cores]
        if len(stored) < own.shape[-1] * _RECORD.itemsize:
            raise DamagedStream("it has fewer biases than channels")
        table[core::cores] = np.frombuffer(stored, _RECORD, own.shape[-1])
        _fill(own, stream, conv)
    biases = table["high"].astype(np.int64) << 32 | table["low"]
    return Filters(
        weights, biases, table["multiplier"].astype(np.int64), table["shift"].astype(np.int64) & 63
    )


def _fill(weights: Array, stream: Array, conv: NpuConvolution) -> None:
    group, at = conv.weights.group, 0
    for block, given in _blocks(weights, conv):
        rows, columns, _, made = block.shape
        taps, groups = rows * columns, -(-made // group)
        stored, axes = _stored_order(conv, taps, given, groups)
        if len(part := stream[at : (at := at + int(np.prod(stored)))]) < np.prod(stored):
            raise DamagedStream("it has fewer weights than its kernel")
        ordered = part.reshape(stored).transpose(axes).reshape(-1, given, groups * group)
        block[...] = ordered[:taps, : block.shape[2], :made].reshape(block.shape)


def _stored_order(
    conv: NpuConvolution, taps: int, given: int, groups: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A block's shape in the stream, and the axes that make it tap, input, output."""
    group, slices = conv.weights.group, given // _INPUT_GROUP
    if conv.name == "depthwise":
        return (groups, _up(taps, 4), group), (1, 0, 2)
    if conv.weights.is_part_kernel:
        padded = _up(taps, 4 // conv.ifm.element_bytes)
        return (slices, groups, padded, group, _INPUT_GROUP), (2, 0, 4, 1, 3)
    return (groups, taps, slices, group, _INPUT_GROUP), (1, 2, 4, 0, 3)


def _blocks(weights: Array, conv: NpuConvolution) -> Iterator[tuple[Array, int]]:
    """In the stream's order, each with the number of input channels that the stream has for it."""
    rows, columns, given, made = weights.shape
    depth, is_part_kernel = conv.weights.block_depth, conv.weights.is_part_kernel
    inputs = 16 if is_part_kernel or conv.ifm.element_bytes == 2 else 32
    down, across = (_SUB_KERNEL // one for one in conv.window.dilation)
    steps = ((made, depth), (given, inputs), (rows, down), (columns, across))
    for output, channel, row, column in product(*(range(0, *one) for one in steps)):
        block = weights[
            row : row + down,
            column : column + across,
            channel : channel + inputs,
            output : output + depth,
        ]
        stored = _up(block.shape[2], _INPUT_GROUP) if is_part_kernel else inputs
        yield block, 1 if conv.name == "depthwise" else stored


def _up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple

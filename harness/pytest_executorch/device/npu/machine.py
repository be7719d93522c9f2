"""Runs a delegate's operations in order, each as a whole. It has no timing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np

from ...pte.values import Array
from . import arithmetic
from .blob import read_blob
from .decoding import StreamStep, core_of, decode
from .memory import FAST_SCRATCH, SCRATCH, SHRAM, Regions
from .operations import Dma, Extent, FeatureMap, NpuConvolution, Pooling
from .problems import DamagedStream, StreamProblem, Violation
from .weights import Filters, WeightDecoder, filters_of

Watcher = Callable[[StreamStep, Array], None]  # Is shown what each operation writes.


class Disturbance(Protocol):
    """Makes a run round otherwise. Each operation comes with its number."""

    def filters(self, number: int, filters: Filters) -> Filters: ...

    def results(self, number: int, values: Array, finish: Callable[[Array], Array]) -> Array:
        """`finish` adds the zero point, and applies the limits and the table."""


class Stream:
    """Making one raises DamagedStream or Unverified. A run may also raise Violation."""

    def __init__(self, data: bytes, decoder: WeightDecoder | None = None) -> None:
        self.blob = read_blob(data)
        self._core = core_of(self.blob.configuration)
        self.steps = decode(self.blob.commands, self._core)
        self.decoder, self._is_prepared = decoder or WeightDecoder(), False
        self._filters: dict[object, Filters] = {}

    def run(
        self,
        inputs: Sequence[bytes],
        fast_scratch: int,
        watch: Watcher | None = None,
        disturbance: Disturbance | None = None,
    ) -> list[bytes]:
        """The inputs and the outputs are as they lie in memory."""
        blob, memory = self.blob, self._regions(fast_scratch)
        if [len(one) for one in inputs] != [slot.size for slot in blob.inputs]:
            raise DamagedStream("its inputs have other sizes than the program gives it")
        if not self._is_prepared:
            self._prepare(fast_scratch)
        for slot, data in zip(blob.inputs, inputs, strict=True):
            memory.write(Extent(SCRATCH, slot.offset, slot.size), data)
        for number, step in enumerate(self.steps):
            try:
                values = self._carry_out(number, memory, disturbance)
            except StreamProblem as problem:
                problem.operation = number
                raise
            if watch and values is not None:
                watch(step, values)
        try:
            return [memory.read(Extent(SCRATCH, slot.offset, slot.size)) for slot in blob.outputs]
        except Violation:
            raise Violation("it leaves a part of an output unwritten") from None

    def run_on(
        self,
        tensors: Sequence[memoryview],
        fast_scratch: int,
        disturbance: Disturbance | None = None,
    ) -> None:
        """As a delegate is called: with the memory of its inputs, and then of its outputs."""
        count, slots = len(self.blob.inputs), self.blob.outputs
        results = tensors[count : count + len(slots)]
        if [len(one) for one in results] != [slot.size for slot in slots]:
            raise DamagedStream("its outputs have other sizes than the program gives it")
        made = self.run([bytes(one) for one in tensors[:count]], fast_scratch, None, disturbance)
        for result, data in zip(results, made, strict=True):
            result[:] = data

    def _regions(self, fast_scratch: int) -> Regions:
        sizes = {SCRATCH: self.blob.scratch_bytes, SHRAM: self._core.shram_bytes}
        return Regions(
            self.blob.constants, sizes | ({FAST_SCRATCH: fast_scratch} if fast_scratch else {})
        )

    def _prepare(self, fast_scratch: int) -> None:
        """Follows the DMAs alone, to find all the weights for one process to decode."""
        memory, streams = self._regions(fast_scratch), list[bytes]()
        with suppress(Violation):  # The run meets it again.
            for _, operation in self.steps:
                if isinstance(operation, Dma):
                    memory.copy(operation.source, operation.destination)
                elif isinstance(operation, NpuConvolution):
                    streams += map(memory.read, operation.weights.streams)
        self.decoder.prepare(streams)
        self._is_prepared = True

    def _carry_out(
        self, number: int, memory: Regions, disturbance: Disturbance | None
    ) -> Array | None:
        operation = self.steps[number].operation

        def operand(given: FeatureMap | int | None) -> Array:
            return (
                memory.load(given)
                if isinstance(given, FeatureMap)
                else np.full((1, 1, 1), given or 0)
            )

        if isinstance(operation, Dma):
            memory.copy(operation.source, operation.destination)
            return None
        if isinstance(operation, NpuConvolution):
            filters = self._filters_of(operation, memory)
            filters = disturbance.filters(number, filters) if disturbance else filters
            values = arithmetic.convolved(operation, operand(operation.ifm), filters)
        elif isinstance(operation, Pooling):
            values = arithmetic.pooled(operation, operand(operation.ifm))
        else:
            values = arithmetic.combined(
                operation, operand(operation.first), operand(operation.second)
            )
        output = operation.output
        table = memory.read(output.table) if output.table else b""
        finish = partial(arithmetic.finished, output=output, table=table)
        values = disturbance.results(number, values, finish) if disturbance else finish(values)
        memory.store(output.ofm, values)
        return values

    def _filters_of(self, conv: NpuConvolution, memory: Regions) -> Filters:
        weights = conv.weights
        streams, records = (
            [*map(memory.read, part)] for part in (weights.streams, weights.records)
        )
        order = weights.block_depth, weights.is_part_kernel, conv.window.size, conv.window.dilation
        types = conv.name, conv.ifm.element_bytes, conv.ifm.shape[2], conv.output.ofm.shape[2]
        if (key := (*streams, *records, order, types)) not in self._filters:
            self._filters[key] = filters_of(conv, [*map(self.decoder.decoded, streams)], records)
        return self._filters[key]

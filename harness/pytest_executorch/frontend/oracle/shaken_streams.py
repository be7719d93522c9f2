"""A ready program's delegates on the model of the NPU, as they are or with other rounding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...device.interpreter.program import Delegates
from ...device.npu.blob import MOST_REGION_BYTES
from ...device.npu.device import stream_of
from ...device.npu.operations import Dma, Elementwise, NpuConvolution, Operation
from ...device.npu.weights import Filters
from ...pte.method import Method
from ...pte.values import Array
from .clipping import clipped_ends
from .shaking import ShakenKernels, last_to_round

_LEAST_ROUNDED_WEIGHT = 64  # Vela's own kernels, as for a mean or a copy, are smaller and exact.
_INDICES_A_DELEGATE = 1 << 24  # So that each operation's signs are its own.


def modelled_delegates(method: Method, kernels: ShakenKernels | None) -> Delegates:
    def call(number: int, tensors: Sequence[memoryview]) -> None:
        stream, shaken = stream_of(bytes(method.delegates[number].blob or b"")), None
        if kernels:
            operations = [step.operation for step in stream.steps]
            rounding = [at for at, one in enumerate(operations) if _rounds(one)]
            last = rounding[-1:] if last_to_round(method).delegate == number else []
            shaken = _Shaken(kernels, operations, (number + 1) * _INDICES_A_DELEGATE, last)
        stream.run_on(tensors, MOST_REGION_BYTES, shaken)

    return call


@dataclass(frozen=True)
class _Shaken:
    kernels: ShakenKernels
    operations: list[Operation]
    first_index: int
    last: list[int]  # The operation that rounds the program's output, if that is here.

    def filters(self, number: int, filters: Filters) -> Filters:
        weights = filters.weights
        if not self.kernels.shake.moves_constants or abs(weights).max() < _LEAST_ROUNDED_WEIGHT:
            return filters
        signs = self.kernels.signs(weights.shape, self.first_index + 3 * number)
        return replace(filters, weights=weights + signs * (weights != 0))

    def results(self, number: int, values: Array, finish: Callable[[Array], Array]) -> Array:
        operation, index = self.operations[number], self.first_index + 3 * number
        assert not isinstance(operation, Dma)
        ofm, kernels = operation.output.ofm, self.kernels
        overshoot = np.zeros(values.shape, np.int32)
        if _rounds(operation):
            exact = values + ofm.zero_point
            codes = exact.clip(*operation.output.limits).astype(f"i{ofm.element_bytes}")
            if kernels.allows_for_clipping(number in self.last):
                for end in clipped_ends(codes, ofm.zero_point):
                    overshoot += ((exact - end) * (codes == end)).clip(-255, 255).astype(np.int32)
            values = (
                kernels.moved_and_unclipped(codes, index + 1, overshoot).astype(np.int32)
                - ofm.zero_point
            )
        values = finish(values)
        if not operation.output.table:
            return values
        # A table whose input has clipped may be flat there, only because its result clips too.
        codes = values.astype(f"i{ofm.element_bytes}")
        at_an_end = (codes == np.iinfo(codes.dtype).max) * 1 - (codes == np.iinfo(codes.dtype).min)
        return kernels.moved_and_unclipped(codes, index + 2, abs(overshoot) * at_an_end)


def _rounds(operation: Operation) -> bool:
    if isinstance(operation, Dma) or operation.output.ofm.element_bytes == 4:
        return False
    if isinstance(operation, NpuConvolution):
        return True
    if isinstance(operation, Elementwise):
        return operation.name not in ("minimum", "maximum", "shift left")
    scale = operation.output.scale
    is_scaled = scale is not None and abs(scale.multiplier / (1 << scale.shift) - 1) > 1e-6
    return operation.name != "max pool" and (is_scaled or operation.window.size != (1, 1))

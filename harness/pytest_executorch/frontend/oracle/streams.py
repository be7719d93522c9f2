"""Holds what a delegate gave on the model of the NPU against the TOSA graph that Vela was given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...device.npu.blob import MOST_REGION_BYTES
from ...device.npu.decoding import StreamStep
from ...device.npu.device import stream_of
from ...device.trace import Trace
from ...errors import CompileError
from ...fault import Fault, Kind, Site
from ...pte.explain import site_of
from ...pte.method import TensorSpec
from ...pte.program import Program
from ...pte.values import Array, HostValue, pack
from ...verify.wording import blame
from ..compiler import tosa
from ..compiler.delegates import KnownDelegate

_LEAD = "Vela's command stream is at fault, since it parts from the TOSA graph that Vela was given"


def faulty_stream(
    program: Program, known: Mapping[int, KnownDelegate], trace: Trace
) -> Fault | None:
    method = program.method()

    def stored(values: Mapping[int, HostValue]) -> list[bytes]:
        specs = (method.values[index] for index in values)
        pairs = zip(specs, values.values(), strict=True)
        return [
            pack(np.asarray(one), spec.dim_order)
            for spec, one in pairs
            if isinstance(spec, TensorSpec)
        ]

    for traced in trace.instructions:
        if (number := method.instructions[traced.index].delegate) is None or number not in known:
            continue
        blob = bytes(method.delegates[number].blob or b"")
        inputs = stored(traced.before)[: len(stream_of(blob).blob.inputs)]
        with suppress(CompileError, ValueError):  # The graph takes other inputs than the blob.
            wanted = [one.tobytes() for one in tosa.run_reference(known[number].tosa, inputs)]
            if wanted != stored(traced.after)[: len(wanted)]:
                site = site_of(program, method, traced.index, trace.sample)
                return _with_the_operation(
                    blame(program, Kind.WRONG_STREAM, _LEAD, site), known[number], blob, inputs
                )
    return None


def _with_the_operation(
    fault: Fault, known: KnownDelegate, blob: bytes, inputs: Sequence[bytes]
) -> Fault:
    """Vela reorders and splits tensors, so an operation's values are compared in no order."""
    written = defaultdict[int, list[Array]](list)

    def keep(step: StreamStep, values: Array) -> None:
        written[step.offset].append(values.ravel().astype(np.int32))

    stream_of(blob).run(inputs, MOST_REGION_BYTES, keep)
    names = [*{one.result for one in known.scheduled} & {*tosa.result_names(known.tosa)}]
    tensors = dict(zip(names, tosa.run_reference(known.tosa, inputs, names), strict=False))
    for at, (scheduled, operation) in enumerate(
        zip(known.scheduled, known.operations, strict=True)
    ):
        parts = [part for offset in scheduled.offsets for part in written[offset]]
        wanted = tensors.get(scheduled.result)
        if wanted is None or sum(map(len, parts)) != wanted.size:
            continue
        if not np.array_equal(np.sort(np.concatenate(parts)), np.sort(wanted, None)):
            origin = f", from {operation.origin}" if operation.origin else ""
            named = f"number {at}, {operation.name}{origin}"
            line = f"The first NPU operation whose values differ is {named}."
            return replace(
                fault,
                details=(*fault.details, line),
                sites=(*fault.sites, Site(origin=operation.origin)),
            )
    return fault.with_hints("No single NPU operation can be named.")

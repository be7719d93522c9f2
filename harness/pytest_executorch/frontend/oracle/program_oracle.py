"""Holds a ready program against the converted model that it should have come from.

No names tie the two together, so each tensor that the model quantizes is looked for among the
program's results. One that is within a code takes its place, and so no rounding is passed on.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node

from ...cache import Cache
from ...device.interpreter.program import ProgramInterpreter
from ...fault import Kind, Site
from ...pte.explain import site_of
from ...pte.grid import CODE_TYPES
from ...pte.values import Array, Sample, Samples
from ...verify.case import Case
from ...verify.compare import Tolerance, compare
from ...verify.lockstep import Inspection, Lockstep
from ...verify.oracle import GraphOracle
from ..graph.phases import phase
from ..graph.provenance import is_quantize
from ..graph.tensors import like, to_numpy
from ..graph.walk import walk
from ..model.exported import preserved_state, run_once
from ..model.references import ReferenceModel
from .dithering import dithered
from .torch_oracle import TorchOracle

_SAME = "Was the program made from this very model, with the same calibration?"


class ProgramOracle(TorchOracle, GraphOracle):
    def __init__(
        self,
        cache: Cache,
        reference: ReferenceModel,
        graph: GraphModule,
        inputs: Samples,
        tolerance: Tolerance,
        run: Case,
    ) -> None:
        """`inputs` are the run's, as the reference takes them."""
        super().__init__(cache)
        self._reference, self._graph, self._inputs = reference, graph, inputs
        self._tolerance, self._run = tolerance, run

    def lowered_outputs(self) -> Samples | str:
        run = self._run
        outputs = self.own_outputs(run.program, run.method, run.samples)
        if isinstance(outputs, str):
            return f"cannot run on the host: {outputs}"
        return list(map(run.real, outputs))

    def inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        run, lead = self._run, "The program parts from the reference at"
        program = ProgramInterpreter(run.method, self.recompute)
        lockstep = Lockstep(run.program, lead, self._tolerance, True)
        with phase("lowered reference"), preserved_state(self._graph), torch.no_grad():
            for number in numbers:
                self._inspect(program, lockstep, number)
                if fault := lockstep.fault:
                    return Inspection(fault.with_hints(_SAME if fault.site.operator else None))
        return lockstep.inspection

    def dithered(self, numbers: Sequence[int], seed: int) -> Samples:
        chosen = [self._inputs[number] for number in numbers]
        return self._reference.outputs_of(dithered(self._graph, seed), chosen)

    def texts(self) -> dict[str, str]:
        return {"quantized": self._graph.print_readable(print_output=False, include_stride=True)}

    def _inspect(self, program: ProgramInterpreter, lockstep: Lockstep, number: int) -> None:
        run, method, matched = self._run, self._run.method, set[int]()
        site = partial(site_of, run.program, method, sample=number)
        results = [
            (index, value)
            for index in program.steps(run.samples[number])
            for value in map(program.read, method.results(method.instructions[index]))
            if isinstance(value, np.ndarray) and value.dtype.name in CODE_TYPES
        ]

        def pair(node: Node, value: Any) -> Any:
            wanted = np.asarray(to_numpy(value)) if is_quantize(node) else None
            if wanted is None or not (near := list(_within_a_code(wanted, results))):
                return value
            least, index, codes = min(near, key=lambda one: (one[0], one[1] in matched))
            matched.update(other for differing, other, _ in near if differing == least)
            lockstep.show(node, site(index), wanted, codes)
            return like(value, codes)

        inputs = self._reference.inputs_of(self._inputs[number])
        wanted = run_once(walk(self._graph, after=pair), inputs, self._reference.written)
        layers = (
            index for index, _ in results if "::quantized_" in method.instructions[index].name
        )
        unmatched = [index for index in layers if index not in matched]
        lockstep.judged |= matched
        lockstep.unjudged |= {method.instructions[index].name for index in unmatched}
        if self._agree(wanted, run.real(program.outputs()), lockstep):
            return
        if unmatched:
            lockstep.blame(Kind.WRONG_RESULT, site(unmatched[0]))
        else:
            lead = "The program's quantized layers all agree with the reference."
            lockstep.blame(Kind.NO_CULPRIT, Site(sample=number), lead=lead)

    def _agree(self, wanted: Sample, actual: Sample, lockstep: Lockstep) -> bool:
        return all(
            lockstep.compare(one, other, False).passed
            if isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and not output.step
            else compare(output, 0, one, other, self._tolerance).passed
            for output, one, other in zip(self._run.outputs, wanted, actual, strict=True)
        )


def _within_a_code(
    wanted: Array, results: list[tuple[int, Array]]
) -> Iterator[tuple[int, int, Array]]:
    """How many codes differ, the instruction, and its result in the layout that is wanted."""
    for index, result in results:
        for codes in _layouts(result, wanted):
            if abs(codes.astype(np.int32) - wanted).max(initial=0) <= 1:
                yield int(np.count_nonzero(codes != wanted)), index, codes


def _layouts(result: Array, wanted: Array) -> Iterator[Array]:
    """Lowering may reshape a tensor, and may put its channels last."""
    if (result.dtype, result.size) == (wanted.dtype, wanted.size):
        yield result.reshape(wanted.shape)
        if result.ndim > 2:
            yield np.moveaxis(result, -1, 1).reshape(wanted.shape)

"""Holds a ready program against the converted model that it should have come from.

No names tie the two together, so each tensor that the model quantizes is looked for among the
program's results. One that is within a code takes its place, and so no rounding is passed on.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

from ...device.trace import Trace
from ...pte.explain import origin_of
from ...pte.grid import CODE_TYPES
from ...pte.values import Array, Sample, Samples
from ...verify.case import Case
from ...verify.compare import Comparison, compare
from ...verify.finding import Finding, Inspection
from ...verify.lockstep import OperatorJudge
from ...verify.ready import PythonOperators
from ..graph.phases import phase
from ..graph.provenance import is_quantize
from ..graph.tensors import to_numpy, to_sample
from ..model.exported import preserved_state
from ..model.references import ReferenceModel
from .by_name import like
from .dithering import DITHERED_RUNS, Dithered

_PARTS = "The program parts from the reference at"


@dataclass(frozen=True)
class ReadyGraphs:
    case: Case
    python: PythonOperators
    reference: ReferenceModel
    graph: GraphModule
    inputs: Samples  # As the reference takes them.

    def lowered_outputs(self) -> Samples | str:
        case = self.case
        outputs = self.python.outputs(case.program, case.method, case.samples)
        if isinstance(outputs, str):
            return f"cannot run on the host: {outputs}"
        return [case.real(case.returned(values)) for values in outputs]

    def inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        from ...device.interpreter.program import ProgramInterpreter

        case, method = self.case, self.case.method
        program, judge = ProgramInterpreter(method), OperatorJudge(case.tolerance, True)
        judged, unjudged = set[int](), set[str]()
        with phase("lowered reference"), preserved_state(self.graph), torch.no_grad():
            for number in numbers:
                results = [
                    (index, value)
                    for index in program.steps(case.samples[number])
                    for value in map(program.read, method.results(method.instructions[index]))
                    if isinstance(value, np.ndarray) and value.dtype.name in CODE_TYPES
                ]
                run = _MatchingRun(self.graph, results, judge)
                inputs = self.reference.inputs_of(self.inputs[number])
                flat = tree_leaves((inputs.args, inputs.kwargs))
                wanted = to_sample(tree_leaves(run.run(*flat, enable_io_processing=False)))
                unmatched = [
                    index
                    for index, _ in results
                    if index not in run.matched
                    and "::quantized_" in method.instructions[index].name
                ]
                if run.biased:
                    return Inspection(replace(self._finding(*run.biased), sample=number))
                if not self._agree(wanted, case.real(case.returned(program.outputs())), judge):
                    cause = "The program's quantized layers all agree with the reference."
                    fault = self._finding(unmatched[0]) if unmatched else Finding("lower", cause)
                    return Inspection(replace(fault, sample=number))
                judged |= run.matched
                unjudged |= {method.instructions[index].name for index in unmatched}
        return Inspection(None, len(judged), tuple(sorted(unjudged)))

    def following(self) -> AbstractContextManager[Callable[[Trace], Finding | None]]:
        """Here the lowered graph is the .pte itself, so they cannot part."""
        return nullcontext(lambda trace: None)

    def dithered(self, numbers: Sequence[int]) -> tuple[Samples, list[Samples]]:
        chosen = [self.inputs[number] for number in numbers]
        models = (Dithered(self.graph, seed) for seed in range(DITHERED_RUNS))
        return (), [self.reference.outputs_of(model, chosen) for model in models]

    def texts(self) -> dict[str, str]:
        return {"quantized": self.graph.print_readable(print_output=False, include_stride=True)}

    def _agree(self, wanted: Sample, actual: Sample, judge: OperatorJudge) -> bool:
        return all(
            judge.compare(one, other, False).passed
            if isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and not output.step
            else compare(output, 0, one, other, self.case.tolerance).passed
            for output, one, other in zip(self.case.outputs, wanted, actual, strict=True)
        )

    def _finding(self, index: int, comparison: Comparison | None = None) -> Finding:
        origin = origin_of(self.case.program, self.case.method, index)
        hint = "Was the program made from this very model, with the same calibration?"
        return Finding("lower", _PARTS, index, None, origin, comparison, hint)


class _MatchingRun(Interpreter):
    def __init__(
        self, graph: GraphModule, results: list[tuple[int, Array]], judge: OperatorJudge
    ) -> None:
        super().__init__(graph)
        self.matched: set[int] = set()
        self.biased: tuple[int, Comparison] | None = None
        self._results = results
        self._judge = judge

    def run_node(self, node: Node) -> Any:
        value = super().run_node(node)
        if not is_quantize(node):
            return value
        wanted = np.asarray(to_numpy(value))
        near = [
            (np.count_nonzero(codes != wanted), index, codes)
            for index, result in self._results
            for codes in _layouts(result, wanted)
            if abs(codes.astype(np.int32) - wanted).max(initial=0) <= 1
        ]
        if not near:
            return value
        least, index, codes = min(near, key=lambda one: (one[0], one[1] in self.matched))
        self.matched |= {other for differing, other, _ in near if differing == least}
        if bias := self._judge.bias(node, wanted, codes):
            self.biased = self.biased or (index, bias)
        return like(value, codes)


def _layouts(result: Array, wanted: Array) -> Iterator[Array]:
    """Lowering may reshape a tensor, and may put its channels last."""
    if (result.dtype, result.size) == (wanted.dtype, wanted.size):
        yield result.reshape(wanted.shape)
        if result.ndim > 2:
            yield np.moveaxis(result, -1, 1).reshape(wanted.shape)

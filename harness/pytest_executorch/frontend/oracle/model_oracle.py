"""Answers the verdict's questions about the graphs behind a compiled program."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter
from torch.utils._pytree import tree_leaves

from ...cache import digest
from ...device.trace import Trace
from ...errors import CompileError, causes_of
from ...pte.outputs import Output
from ...pte.values import Samples
from ...verify import lockstep
from ...verify.compare import Tolerance
from ...verify.finding import Finding, Inspection
from ..compiler.compilation import Compilation
from ..graph.fingerprint import samples_key
from ..graph.phases import phase, summarize
from ..graph.provenance import root_name, source_locations
from ..graph.tensors import to_sample
from ..model.exported import preserved_state
from .by_name import Coverage, Disagreement, GuidedRun, operator_of
from .counterparts import Pairs, Recorder, pair_outputs, pair_with_device, pair_with_model
from .dithering import DITHERED_RUNS, Dithered
from .integer_kernels import exact_convolutions


class _Faulty(Exception):
    """Keeps a fault out of the cache, which holds only that none was found."""


@dataclass(frozen=True)
class ModelGraphs:
    compilation: Compilation
    samples: Samples
    tolerance: Tolerance
    float_outputs: Callable[[Samples], Samples]  # There are none if there is no float model.

    def lowered_outputs(self) -> Samples | str:
        try:
            with exact_convolutions():
                return self.compilation.lowered_outputs(self.samples)
        except CompileError as error:
            return f"cannot run on the host: {summarize(causes_of(error)[-1]).splitlines()[0]:.90}"

    def texts(self) -> dict[str, str]:
        return self.compilation.graph_texts()

    def inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        def write(folder: Path) -> None:
            if (found := self._inspect_lowering(numbers)).fault:
                raise _Faulty(found)
            (folder / "inspection.json").write_text(json.dumps([found.judged, found.unjudged]))

        detail = digest(self.tolerance, samples_key(self.samples[number] for number in numbers))
        try:
            with self.compilation.stored("inspections", detail, write) as folder:
                judged, unjudged = json.loads((folder / "inspection.json").read_bytes())
        except _Faulty as faulty:
            inspection: Inspection = faulty.args[0]
            return inspection
        return Inspection(None, judged, tuple(unjudged))

    @contextmanager
    def following(self) -> Iterator[Callable[[Trace], Finding | None]]:
        lowered, method = self.compilation.lowered, self.compilation.program.method()
        judge, outputs = self._judge(), self.compilation.program.outputs(method)

        def follow(trace: Trace) -> Finding | None:
            assert isinstance(lowered, GraphModule)
            pairs, instructions = pair_with_device(lowered, method, trace)
            returned = trace.outputs[len(trace.outputs) - len(outputs) :]
            pairs |= pair_outputs(lowered, list(map(Output.real, outputs, returned)))
            with phase("lowered reference"):
                found = self._guide(lowered, trace.sample, pairs, judge, Coverage())
            if found is None:
                return None
            cause = "Every kernel is right, but the .pte parts from the lowered graph at"
            return self._finding("device", cause, found, instructions.get(found.node))

        with preserved_state(lowered):
            yield follow

    def dithered(self, numbers: Sequence[int]) -> tuple[Samples, list[Samples]]:
        compilation, chosen = self.compilation, [self.samples[number] for number in numbers]

        def model(seed: int) -> Callable[..., Any]:
            assert compilation.quantized
            return Dithered(compilation.quantized, seed)

        return self.float_outputs(chosen), [
            compilation.outputs_of(f"dithered reference {seed}", partial(model, seed), chosen)
            for seed in range(DITHERED_RUNS)
        ]

    def _inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        lowered = self.compilation.lowered
        if not isinstance(lowered, GraphModule):
            return Inspection(unjudged=("the inside of a delegate",))
        reference = self.compilation.quantized or self.compilation.model.graph()
        judge, coverage = self._judge(), Coverage()
        with phase("lowered reference"), preserved_state(reference), preserved_state(lowered):
            for number in numbers:
                recorder = Recorder(reference)
                outputs = to_sample(tree_leaves(self._run(recorder, number)))
                pairs = pair_with_model(lowered, recorder.values) | pair_outputs(lowered, outputs)
                if found := self._guide(lowered, number, pairs, judge, coverage):
                    cause = "First value to part from the reference"
                    fault = self._finding("lower", cause, found, None)
                    return Inspection(replace(fault, sample=number))
        return Inspection(None, len(coverage.judged), tuple(sorted(coverage.unjudged)))

    def _guide(
        self,
        lowered: GraphModule,
        number: int,
        pairs: Pairs,
        judge: lockstep.OperatorJudge,
        coverage: Coverage,
    ) -> Disagreement | None:
        try:
            self._run(GuidedRun(lowered, lambda node: pairs.get(node, ()), judge, coverage), number)
        except Disagreement as found:
            return found
        return None

    def _run(self, interpreter: Interpreter, number: int) -> Any:
        inputs = self.compilation.model.inputs_of(self.samples[number])
        with torch.no_grad(), exact_convolutions():
            flat = tree_leaves((inputs.args, inputs.kwargs))
            return interpreter.run(*flat, enable_io_processing=False)

    def _judge(self) -> lockstep.OperatorJudge:
        compiled = self.compilation.program.compiled
        return lockstep.OperatorJudge(self.tolerance, bool(compiled and compiled.is_quantized))

    def _finding(self, stage: Any, cause: str, found: Disagreement, index: int | None) -> Finding:
        origin = source_locations(self.compilation.model.exported.graph).get(root_name(found.node))
        return Finding(stage, cause, index, operator_of(found.node), origin, found.comparison)

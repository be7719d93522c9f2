"""Answers the verdict's questions about the graphs behind a program that was compiled here."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...cache import digest
from ...device.trace import Trace
from ...errors import CheckFailed, CompileError, ConfigError, causes_of
from ...fault import Fault, Site
from ...pte.ethos_u import BACKEND
from ...pte.explain import site_of
from ...pte.outputs import Output
from ...pte.values import Samples
from ...verify.compare import Tolerance
from ...verify.lockstep import Inspection, Lockstep
from ...verify.oracle import GraphOracle, LostWrite
from ..compiler.compilation import Compilation
from ..graph.dataflow import operator_of, written_inputs
from ..graph.fingerprint import samples_key
from ..graph.phases import phase, summarize
from ..graph.provenance import origins_by_root, root_name
from ..graph.tensors import to_sample
from ..graph.walk import Hook, walk
from ..inputs.probes import shuffled
from ..model.exported import preserved_state
from .by_name import ByName
from .counterparts import pair_outputs, pair_with_device, pair_with_model, recording
from .dithering import dithered
from .integer_kernels import exact_convolutions
from .rewrites import faulty_pass
from .torch_oracle import TorchOracle

_TYPICAL_SAMPLES = 32


class ModelOracle(TorchOracle, GraphOracle):
    is_compiled_here = True

    def __init__(
        self,
        compilation: Compilation,
        samples: Samples,
        floats: Samples,
        tolerance: Tolerance,
        float_outputs: Callable[[Samples], Samples],
    ) -> None:
        """`floats` are those of the first samples. There are none if there is no float model."""
        super().__init__(compilation.cache)
        self.compilation, self.samples = compilation, samples
        self.frozen_state = compilation.frozen_state
        self._floats, self._tolerance, self._float_outputs = floats, tolerance, float_outputs

    def faulty_pass(self) -> Fault | None:
        return faulty_pass(self.compilation.model, self.samples, self._floats, self._tolerance)

    def scores(self, position: int) -> tuple[Samples, Samples] | None:
        position -= len(self.compilation.model.written)
        if self.compilation.model.is_converted or position < 0:
            return None
        return self.compilation.scores(self.samples, len(self._floats), position)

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
                raise CheckFailed(found.fault)  # Kept out of the cache: its source line may move.
            (folder / "inspection.json").write_text(json.dumps([found.judged, found.unjudged]))

        detail = digest(self._tolerance, samples_key(self.samples[number] for number in numbers))
        try:
            with self.compilation.stored("inspections", detail, write) as folder:
                judged, unjudged = json.loads((folder / "inspection.json").read_bytes())
        except CheckFailed as failure:
            return Inspection(failure.fault)
        return Inspection(None, judged, tuple(unjudged))

    @contextmanager
    def following(self) -> Iterator[Callable[[Trace], Fault | None]]:
        lowered, method = self.compilation.lowered, self.compilation.program.method()
        lockstep = self._lockstep(
            "Every kernel is right, but the .pte parts from the lowered graph at"
        )
        outputs = self.compilation.program.outputs(method)

        def follow(trace: Trace) -> Fault | None:
            assert isinstance(lowered, GraphModule)
            pairs, instructions = pair_with_device(lowered, method, trace)
            returned = trace.outputs[len(trace.outputs) - len(outputs) :]
            pairs |= pair_outputs(lowered, list(map(Output.real, outputs, returned)))
            with phase("lowered reference"):
                sites = self._sites(trace.sample, instructions)
                self._walk(lowered, trace.sample, ByName(lockstep, pairs, sites))
            return lockstep.fault

        with preserved_state(lowered):
            yield follow

    def faulty_stream(self, trace: Trace) -> Fault | None:
        from .streams import faulty_stream

        return faulty_stream(self.compilation.program, self.compilation.delegates, trace)

    def lost_writes(self) -> Sequence[LostWrite]:
        model, after_quantization = self.compilation.model, self.compilation.quantized_writes
        return [
            LostWrite(position, "lower" if position in after_quantization else "quantize", is_used)
            for position, is_used in written_inputs(model.exported).items()
            if position not in model.written
        ]

    def float_outputs(self, numbers: Sequence[int]) -> Samples:
        return self._float_outputs([self.samples[number] for number in numbers])

    def typical_outputs(self) -> Samples:
        others = list(islice(self.compilation.calibration, _TYPICAL_SAMPLES))
        if len(others) < _TYPICAL_SAMPLES / 4:
            others = [shuffled(self.samples[0], seed) for seed in range(_TYPICAL_SAMPLES)]
        try:
            return self._float_outputs(others)
        except (CompileError, ConfigError):
            return ()

    def dithered(self, numbers: Sequence[int], seed: int) -> Samples:
        def model() -> Callable[..., Any]:
            assert self.compilation.quantized
            return dithered(self.compilation.quantized, seed)

        chosen = [self.samples[number] for number in numbers]
        return self.compilation.outputs_of(f"dithered reference {seed}", model, chosen)

    def _inspect_lowering(self, numbers: Sequence[int]) -> Inspection:
        lowered = self.compilation.lowered
        if not isinstance(lowered, GraphModule):
            return Inspection(unjudged=(f"the inside of {BACKEND}",))
        reference = self.compilation.quantized or self.compilation.model.graph()
        lockstep = self._lockstep("First value to part from the reference")
        with phase("lowered reference"), preserved_state(reference), preserved_state(lowered):
            for number in numbers:
                values: dict[Node, Any] = {}
                outputs = to_sample(tree_leaves(self._walk(reference, number, recording(values))))
                pairs, leaning = pair_with_model(lowered, values)
                pairs |= pair_outputs(lowered, outputs)
                judge = ByName(lockstep, pairs, self._sites(number, {}), leaning)
                self._walk(lowered, number, judge, judge.note_arguments)
                if lockstep.fault:
                    break
        return lockstep.inspection

    def _walk(
        self, graph: GraphModule, number: int, after: Hook, before: Hook | None = None
    ) -> Any:
        inputs = self.compilation.model.inputs_of(self.samples[number])
        with torch.no_grad(), exact_convolutions():
            return walk(graph, before, after)(*inputs.args, **inputs.kwargs)

    def _lockstep(self, lead: str) -> Lockstep:
        program = self.compilation.program
        is_quantized = bool(program.compiled and program.compiled.is_quantized)
        return Lockstep(program, lead, self._tolerance, is_quantized)

    def _sites(self, sample: int, instructions: Mapping[Node, int]) -> Callable[[Node], Site]:
        program = self.compilation.program
        origins = origins_by_root(self.compilation.model.exported.graph)

        def site(node: Node) -> Site:
            if node in instructions:
                return site_of(program, program.method(), instructions[node], sample)
            return Site(
                operator=operator_of(node), origin=origins.get(root_name(node)), sample=sample
            )

        return site

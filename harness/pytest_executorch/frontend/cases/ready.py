"""Makes cases of a ready program, and of torch's inputs and references."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ...cache import Cache
from ...errors import ConfigError
from ...pte.edges import program_inputs, read_edges, real_inputs, written_inputs
from ...pte.inputs import check_inputs
from ...pte.program import Program
from ...pte.samples import SpooledSamples
from ...pte.values import Sample, Samples
from ...verify.case import Case
from ...verify.ready import Reference, ready_case
from ..graph.structure import Inputs, flatten, input_structure, output_structure
from ..graph.tensors import to_sample
from ..inputs.probes import milder
from ..inputs.randomness import perturbations
from ..model.references import ReferenceModel, edges_of
from ..options import Options
from ..oracle.program_oracle import ProgramOracle
from ..oracle.torch_oracle import TorchOracle


class ReadyCases:
    """One program and its reference, for one set of inputs after another."""

    def __init__(
        self, program: Program, example: Inputs, options: Options, cache: Cache, seed: int
    ) -> None:
        if options.expected is not None and options.reference is not None:
            raise ConfigError("give either reference= or expected=, not both")
        if options.expected is not None and options.perturb:
            raise ConfigError("perturb makes new inputs, for which expected= has no outputs")
        self._program, self._method = program, program.method(options.compiling.method or "forward")
        self._options, self._cache, self._seed = options, cache, seed
        self._structure = input_structure(program, self._method)
        self._model = None
        if options.reference is not None:
            own = pytree.tree_structure((example.args, example.kwargs))
            is_flat = own.num_leaves == len(example.args) and not example.kwargs
            structure = own if is_flat or self._structure is None else self._structure
            written = [*written_inputs(program, self._method)]
            self._model = ReferenceModel(options.reference, structure, written, self._method.name)

    def __call__(self, calls: Iterable[Inputs]) -> Case:
        samples = SpooledSamples(self._samples(calls))
        if golden := self._expected(len(samples)):
            return self._case(samples, golden)
        case = self._case(samples, self._from_model(samples, self._options.perturb))
        return case.probed_by(partial(self._probe, samples))

    def _probe(self, samples: Samples) -> Case | None:
        first = real_inputs(read_edges(self._program, self._method), samples[0])
        try:
            probes = SpooledSamples(milder(first))
            return self._case(probes, self._from_model(probes, 0)) if probes else None
        except ConfigError:  # The reference need not take such inputs.
            return None

    def _case(self, samples: Samples, reference: Reference | None) -> Case:
        judging = self._options.criteria, self._options.kernels, TorchOracle(self._cache)
        return ready_case(self._program, self._method.name, samples, reference, *judging)

    def _samples(self, calls: Iterable[Inputs]) -> Iterable[Sample]:
        first = None
        for call in calls:
            flat = flatten(call, self._structure)
            first = flat if first is None else first
            yield to_sample(flat)
        yield from map(to_sample, perturbations(first or (), self._options.perturb, self._seed))

    def _from_model(self, samples: Samples, perturbed: int) -> Reference | None:
        model, program, method = self._model, self._program, self._method
        if model is None:
            return None
        edges = read_edges(program, method)
        graph = (
            model.converted_graph(real_inputs(edges, samples[0])) if model.is_converted else None
        )
        if graph:
            edges = edges.completed_by(edges_of(graph))
        for sample in samples:  # A bad one is refused here, or the reference would trip over it.
            check_inputs(program, method, program_inputs(method, edges, sample))
        inputs = SpooledSamples(real_inputs(edges, sample) for sample in samples)
        reference = Reference(model.outputs(inputs), "float", edges, perturbed=perturbed)
        if graph is None:
            return reference
        tolerance = self._options.criteria.tolerance
        oracle = partial(ProgramOracle, self._cache, model, graph, inputs, tolerance)
        return replace(reference, model="quantized", oracle=oracle)

    def _expected(self, count: int) -> Reference | None:
        given: Any = self._options.expected
        if given is None:
            return None
        if count > 1 and not (isinstance(given, list | tuple) and len(given) == count):
            raise ConfigError(
                f"with samples, expected must be a list of the outputs of all {count} calls, "
                "those of `inputs` first"
            )
        return Reference([self._flat_outputs(one) for one in (given if count > 1 else [given])])

    def _flat_outputs(self, outputs: Any) -> Sample:
        """In the program's order, whatever the order of the user's keys."""
        structure = output_structure(self._program, self._method)
        try:
            leaves = structure.flatten_up_to(outputs) if structure else []
        except (ValueError, KeyError):
            leaves = []
        if not leaves or not all(isinstance(one, torch.Tensor | np.ndarray) for one in leaves):
            leaves = pytree.tree_leaves(outputs)
        return to_sample(leaves)

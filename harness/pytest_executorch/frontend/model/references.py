"""A model that a test gives as `reference=`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from ...errors import ConfigError
from ...pte.edges import Edges
from ...pte.samples import SpooledSamples
from ...pte.values import Sample, Samples
from ...verify.feedback import Feedback, streamed
from ..graph.phases import phase, quiet, summarize
from ..graph.provenance import grid_of, is_converted, is_quantize, output_grids
from ..graph.structure import Inputs, unflatten
from ..graph.tensors import to_torch
from .exported import run_samples
from .loading import private_copy


class ReferenceModel:
    def __init__(
        self,
        source: Any,
        structure: pytree.TreeSpec,
        written: Sequence[int],
        method: str = "forward",
    ) -> None:
        """`structure` is that of its arguments. The inputs that are `written` lead its outputs."""
        is_function = callable(source) and not isinstance(source, torch.nn.Module | ExportedProgram)
        model = source if is_function else private_copy(source, "reference")
        if isinstance(model, ExportedProgram):
            with phase("float reference"):
                model = private_copy(model.module(check_guards=False))
        elif not is_function and method != "forward" and hasattr(model, method):
            model.forward = getattr(model, method)
        self._model: Callable[..., Any] = model
        self._structure, self.written = structure, written
        self.is_converted = isinstance(model, torch.nn.Module) and is_converted(model)

    def outputs(self, samples: Iterable[Sample]) -> Samples:
        return self.outputs_of(self._model, samples)

    def stream(self, samples: Samples, feedback: Feedback) -> Samples:
        """The same samples, with the state that it feeds back."""

        def call(sample: Sample) -> Sample:
            return self.outputs([sample])[0][len(self.written) :]

        return SpooledSamples(streamed(samples, feedback, call))

    def outputs_of(self, model: Callable[..., Any], samples: Iterable[Sample]) -> Samples:
        try:
            with quiet():
                return run_samples(model, map(self.inputs_of, samples), self.written)
        except ConfigError:
            raise
        except Exception as error:
            raise ConfigError(f"the reference fails on these inputs: {summarize(error)}") from error

    def inputs_of(self, sample: Sample) -> Inputs:
        return unflatten([to_torch(value) for value in sample], self._structure)

    def converted_graph(self, example: Sample) -> GraphModule:
        if not isinstance(self._model, GraphModule):  # A module that wraps the converted one.
            inputs = self.inputs_of(example)
            with phase("export the reference"):
                exported = torch.export.export(self._model, inputs.args, inputs.kwargs)  # type: ignore[arg-type]
                self._model = exported.module(check_guards=False)
        return self._model


def edges_of(converted: GraphModule) -> Edges:
    def only_grid(node: Node) -> Any:
        grids = {grid_of(user) for user in node.users if is_quantize(user)}
        return grids.pop() if len(grids) == 1 else None

    inputs = map(only_grid, converted.graph.find_nodes(op="placeholder"))
    return Edges(
        *(
            {position: grid for position, grid in enumerate(grids) if grid}
            for grids in (inputs, output_grids(converted.graph))
        )
    )

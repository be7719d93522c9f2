"""The model under test: a private copy, exported."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule
from torch.nn import Parameter
from torch.utils import _pytree as pytree

from ...errors import ConfigError
from ...fault import Fault
from ...pte.program import Rewrite
from ...pte.samples import SpooledSamples
from ...pte.values import Sample, Samples
from ...verify.feedback import parse_feedback, streamed
from ..graph.compile_blame import blame_model
from ..graph.phases import phase
from ..graph.provenance import is_converted
from ..graph.structure import Inputs, flatten, unflatten
from ..graph.tensors import TorchValue, copied, to_sample, to_torch
from ..options import CompileOptions
from .converted import refuse_prepared, refuse_training, without_history
from .kept import kept_modules
from .loading import Model as Model
from .loading import private_copy, use_as_forward
from .passes import AppliedPass, apply_pass, pass_name

LARGEST_BOUND = 1 << 31


class ExportedModel:
    def __init__(self, model: Model, inputs: Inputs, options: CompileOptions) -> None:
        refuse_prepared(model)
        self._original = private_copy(model)
        if options.method not in (None, "forward"):
            use_as_forward(self._original, options.method)
        if isinstance(self._original, ExportedProgram):
            if options.dynamic_shapes is not None:
                raise ConfigError(
                    "dynamic_shapes has no effect on a model that is already exported"
                )
            self.exported = self._original
        else:
            with self.phase("export"):
                self.exported = torch.export.export(
                    self._original,
                    inputs.args,
                    inputs.kwargs,
                    dynamic_shapes=options.dynamic_shapes,
                )
        self.is_converted = is_converted(self.exported.graph_module)
        if self.is_converted:
            refuse_training(self.exported.graph)
            self.exported = without_history(self.exported)
        self.input_structure: pytree.TreeSpec = self.exported.call_spec.in_spec
        self.output_structure: pytree.TreeSpec = self.exported.call_spec.out_spec
        self.example = self.flat(inputs, "the inputs")
        self.written: Sequence[int] = ()  # The inputs that lead the outputs of each run.
        self.passes: list[AppliedPass] = []
        self.rewrites: Sequence[Rewrite] = ()
        self._before_passes, self._given_inputs = self.exported, self._traced_inputs()
        if passes := options.before_quantize:
            graph = self.graph()
            for transform in passes if isinstance(passes, Sequence) else [passes]:
                with self.phase("before_quantize", pass_name(transform)):
                    graph = apply_pass(transform, copy.deepcopy(graph) if self.passes else graph)
                for owner, name, tensor in _tensors(graph):
                    if not tensor.is_leaf:  # Folded from a parameter, it could not be copied.
                        setattr(owner, name, tensor.detach())
                self.passes.append(AppliedPass(transform, graph))
            with self.phase("before_quantize"):
                self.exported = self.export_again(graph)
        self.kept_float = kept_modules(options.keep_float, self._original, self.exported)
        self.feedback = parse_feedback(options.feedback, *self._edge_types())

    def adapt(self, is_for_int8: bool) -> None:
        from ..adapting.adapt import adapt

        with self.phase("adapt"):
            adapted = adapt(self.exported, self.kept_float, self.feedback, is_for_int8)
            self.rewrites = adapted.rewrites
            self.passes.append(AppliedPass(adapt, adapted.graph, is_adapt=True))
            for at, order in adapted.input_orders.items():
                value: Any = self.example[at]
                self.example[at] = torch.empty_permuted(value.shape, order, dtype=value.dtype)
                self.example[at].copy_(value)  # type: ignore[union-attr]
            self.exported = self.export_again(adapted.graph)

    def phase(self, name: str, in_pass: str = "") -> AbstractContextManager[None]:
        """A phase whose errors name the module and line."""

        def blame(fault: Fault, error: BaseException) -> Fault:
            return blame_model(fault, error, self._original, getattr(self, "exported", None))

        return phase(name, blame, in_pass)

    def flat(self, inputs: Inputs, what: str, as_given: bool = False) -> list[TorchValue]:
        """Flat, and laid out in memory as the graph was traced, or as the test gave its example."""
        leaves = flatten(inputs, self.input_structure)
        traced = self._given_inputs if as_given else self._traced_inputs()
        if len(leaves) != len(traced):
            raise ConfigError(
                f"{what} hold {len(leaves)} values, but the model takes {len(traced)}"
            )
        return [
            _conform(f"input {position} of {what}", value, like)
            for position, (value, like) in enumerate(zip(leaves, traced, strict=True))
        ]

    def inputs_of(self, sample: Sample, as_given: bool = False) -> Inputs:
        flat = self.flat(Inputs(*map(to_torch, sample)), "a sample", as_given)
        return unflatten(flat, self.input_structure)

    def graph(self) -> torch.fx.GraphModule:
        """A graph of its own, which the caller may change."""
        # With guards, the graph gets a call_module node that the quantizer rejects.
        graph = self.exported.module(check_guards=False)
        for owner, name, tensor in _tensors(graph):
            setattr(owner, name, copy.deepcopy(tensor))
        return graph

    def export_again(self, graph: torch.fx.GraphModule) -> ExportedProgram:
        """With the same example and the same dynamic sizes."""
        inputs = unflatten(self._tracing_example(), self.input_structure)
        shapes: Any = None
        if self.dynamic_dims:
            shapes, symbols = torch.export.ShapesCollection(), dict[str, Any]()
            for value, traced in zip(flatten(inputs), self._traced_inputs(), strict=True):
                if isinstance(value, torch.Tensor):
                    shapes[value] = {
                        dim: self._dim(size, symbols)
                        for dim, size in enumerate(traced.shape)
                        if _is_symbolic(size)
                    }
        return torch.export.export(graph, inputs.args, inputs.kwargs, dynamic_shapes=shapes)

    @property
    def dynamic_dims(self) -> dict[int, list[int]]:
        found = {
            position: [dim for dim, size in enumerate(traced.shape) if _is_symbolic(size)]
            for position, traced in enumerate(self._traced_inputs())
            if isinstance(traced, torch.Tensor)
        }
        return {position: dims for position, dims in found.items() if dims}

    @property
    def text_inputs(self) -> dict[int, str]:
        traced = enumerate(self._traced_inputs())
        return {position: value for position, value in traced if isinstance(value, str)}

    def float_outputs(self, samples: Iterable[Sample]) -> Samples:
        """After the last pass that is meant to change them."""
        intended = [one for one in self.passes if one.is_intended]
        if not intended:
            return self.original_outputs(samples)
        return self.outputs_after(intended[-1], samples)

    def outputs_after(self, applied: AppliedPass, samples: Iterable[Sample]) -> Samples:
        if applied.is_adapt:
            with self.phase("adapt"):
                return self.run(applied.graph, samples)
        with self.phase("before_quantize", pass_name(applied.transform)):
            return self.run(applied.graph, samples, as_given=True)

    def exported_outputs(self, samples: Iterable[Sample]) -> Samples:
        """Of the graph that the first pass is given."""
        with self.phase("float reference"):
            return self.run(self._before_passes.module(check_guards=False), samples, as_given=True)

    def original_outputs(self, samples: Iterable[Sample]) -> Samples:
        """From the user's own module where there is one, so that export is checked too."""
        with self.phase("float reference"):
            return self.run(self._callable_original(), samples, as_given=True)

    def run(
        self, model: Callable[..., Any], samples: Iterable[Sample], as_given: bool = False
    ) -> Samples:
        return run_samples(model, (self.inputs_of(one, as_given) for one in samples), self.written)

    def stream(self, samples: Iterable[Sample], graph: GraphModule | None = None) -> Samples:
        """The same samples, with the state that a graph feeds back, or else the float model."""
        intended = [one.graph for one in self.passes if one.is_intended]
        model = graph or (intended[-1] if intended else self._callable_original())

        def call(sample: Sample) -> Sample:
            return run_once(model, self.inputs_of(sample, as_given=graph is None), ())

        with self.phase("feedback"), preserved_state(model), torch.no_grad():
            return SpooledSamples(streamed(samples, self.feedback, call))

    def _callable_original(self) -> torch.nn.Module:
        original = self._original
        return (
            original.module(check_guards=False)
            if isinstance(original, ExportedProgram)
            else original
        )

    def _edge_types(self) -> list[list[str]]:
        """Of the inputs, and of what the model returns."""
        nodes = pytree.tree_leaves(self.exported.graph.output_node().args)
        returned = nodes[len(nodes) - self.output_structure.num_leaves :]
        values = self._traced_inputs(), [getattr(one, "meta", {}).get("val") for one in returned]
        return [[*map(_type_of, side)] for side in values]

    def _traced_inputs(self) -> list[Any]:
        graph, specs = self.exported.graph, self.exported.graph_signature.input_specs
        return [
            getattr(spec.arg, "value", node.meta.get("val"))
            for node, spec in zip(graph.find_nodes(op="placeholder"), specs, strict=True)
            if spec.kind.name == "USER_INPUT"
        ]

    def _tracing_example(self) -> list[TorchValue]:
        # Export would take a size of 0 or 1 for a constant, so such an example is replaced.
        example = list(self.example)
        for position, dims in self.dynamic_dims.items():
            value, stored = example[position], self.exported.example_inputs
            if stored and isinstance(value, torch.Tensor) and min(value.shape[d] for d in dims) < 2:
                return flatten(Inputs(*stored[0], **stored[1]), self.input_structure)
        return example

    def _dim(self, size: Any, symbols: dict[str, Any]) -> Any:
        expression = size.node.expr
        bounds = self.exported.range_constraints.get(expression)
        if not expression.is_Symbol or bounds is None:
            return Dim.AUTO
        upper = int(bounds.upper) if bounds.upper < LARGEST_BOUND else None
        name = str(expression)
        return symbols.setdefault(name, Dim(name, min=int(bounds.lower), max=upper))


def run_samples(
    model: Callable[..., Any], calls: Iterable[Inputs], written: Sequence[int]
) -> Samples:
    """Runs them in order, and then puts the model's state back."""
    with preserved_state(model), torch.no_grad():
        return [run_once(model, inputs, written) for inputs in calls]


def run_once(model: Callable[..., Any], inputs: Inputs, written: Sequence[int]) -> Sample:
    """The inputs at these positions as the call has left them, and then its outputs."""
    returned = pytree.tree_leaves(model(*inputs.args, **inputs.kwargs))
    given = pytree.tree_leaves((inputs.args, inputs.kwargs)) if written else []
    return to_sample(map(copied, [*(given[position] for position in written), *returned]))


@contextmanager
def preserved_state(model: object) -> Iterator[None]:
    """Undoes what running the model does to its buffers, in place or by assignment."""
    saved = [
        (owner, name, tensor, tensor.detach().clone())
        for owner, name, tensor in _tensors(model)
        if not tensor.requires_grad
    ]
    try:
        yield
    finally:
        for owner, name, tensor, value in saved:
            if tensor.shape == value.shape and not torch.equal(tensor, value):
                tensor.detach().copy_(value)
            # A quantizer's pass may have put a parameter of its own there, which is no state.
            if isinstance(tensor, Parameter) or name not in owner._parameters:
                setattr(owner, name, tensor)


def _tensors(model: object) -> list[tuple[torch.nn.Module, str, torch.Tensor]]:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [
        (module, name, value)
        for module in modules
        for name, value in {**vars(module), **module._parameters, **module._buffers}.items()
        if isinstance(value, torch.Tensor)
    ]


def _type_of(value: object) -> str:
    if not isinstance(value, torch.Tensor):
        return "no tensor"
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"


def _is_symbolic(size: object) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _conform(name: str, value: TorchValue, traced: Any) -> TorchValue:
    if not isinstance(traced, torch.Tensor):
        return value
    if not isinstance(value, torch.Tensor):
        raise ConfigError(f"{name} is a {type(value).__name__}, but the model takes a tensor")
    if value.dtype != traced.dtype:
        raise ConfigError(f"{name} has dtype {value.dtype}, but the model takes {traced.dtype}")
    if value.dim() != traced.dim() or not all(
        _is_symbolic(wanted) or size == wanted
        for size, wanted in zip(value.shape, traced.shape, strict=True)
    ):
        wanted = ", ".join("any" if _is_symbolic(size) else str(size) for size in traced.shape)
        raise ConfigError(f"{name} has shape {list(value.shape)}, but the model takes [{wanted}]")
    strides = [
        stride.node.hint if isinstance(stride, torch.SymInt) else stride
        for stride in traced.stride()
    ]
    if list(value.stride()) == strides:
        return value
    order = sorted(range(value.dim()), key=lambda dim: -strides[dim])
    dense = torch.empty_permuted(value.shape, order, dtype=value.dtype).copy_(value)
    # The stride of a single element moves nothing, but torch reads the layout from it.
    choices = zip(value.shape, strides, dense.stride(), strict=True)
    return dense.as_strided(value.shape, [old if size == 1 else new for size, old, new in choices])

"""Turns a model, with all that a test gave beside it, into the piece that is the whole of it."""

import keyword
import operator
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils._sympy.value_ranges import bound_sympy

from ...errors import CompileError, ConfigError
from ..compiler.compilation import Compiler
from ..graph.provenance import location_of
from ..graph.structure import Inputs, each_inputs, flatten
from ..inputs.datasets import calibration_samples
from ..inputs.randomness import perturbations
from ..model.exported import ExportedModel, Model
from ..options import CompileOptions
from ..pieces.piece import Branch, Call, DynamicSize, Piece, Ref, Role, Step
from ..pieces.values import Value
from .symptom import Symptom

# A piece holds these in another form, or they mean nothing for a part of the model.
_ABSORBED_OPTIONS = (
    *("samples", "perturb", "calibration", "dynamic_shapes", "before_quantize", "method"),
    *("reference", "min_sqnr_db", "ops", "float_ops"),
)
_LARGEST_BOUND = 1 << 31


def capture(
    compiler: Compiler, model: Model, example: Inputs, given: Mapping[str, Any], symptom: Symptom
) -> Piece:
    exported = _export(model, example, given, symptom)
    graph, seed = exported.graph(), compiler.settings.seed
    placeholders = graph.graph.find_nodes(op="placeholder")
    known: dict[Node, Any] = {
        node: Ref(node.name) if isinstance(value, torch.Tensor) else value
        for node, value in zip(placeholders, exported.example, strict=True)
    }
    constants, parameters = _constants(graph, known)
    steps, result = _steps(graph, known)

    def call(values: Iterable[Any]) -> Call:
        pairs = zip(placeholders, values, strict=True)
        return {node.name: Value(one.detach()) for node, one in pairs if torch.is_tensor(one)}

    samples = each_inputs(given.get("samples", ()), "samples")
    calls = [exported.example, *(exported.flat(one, "a sample") for one in samples)]
    if symptom.stage != "quantize":  # That stage does not look at them.
        calls += perturbations(exported.example, given.get("perturb", 0), seed)
    calibration: Iterable[Inputs] = ()
    if given.get("calibration") is not None:
        spooled = calibration_samples(given["calibration"], exported, seed)
        calibration = map(exported.inputs_of, spooled)
    options = {k: v for k, v in given.items() if k not in _ABSORBED_OPTIONS and v is not None}
    options["flow"] = given.get("flow") or compiler.settings.flow or "cortex-m"
    if symptom.blames_a_pass:
        options["before_quantize"] = given["before_quantize"]
    return Piece(
        steps,
        tree_leaves(result),
        constants,
        parameters,
        list(map(call, calls)),
        [call(flatten(one, exported.input_structure)) for one in calibration],
        _dynamic_sizes(graph, exported) if exported.dynamic_dims else {},
        {**options, **symptom.criteria},
        is_own_reference=exported.is_converted and symptom.stage == "quantize",
    )


def _export(
    model: Model, example: Inputs, given: Mapping[str, Any], symptom: Symptom
) -> ExportedModel:
    """After the user's passes, unless one of them is at fault. So a piece need not name them."""
    names = {one.name for one in fields(CompileOptions)} & given.keys()
    options = CompileOptions(**{name: given[name] for name in names})
    try:
        return ExportedModel(
            model,
            example,
            replace(options, before_quantize=()) if symptom.blames_a_pass else options,
        )
    except CompileError as error:
        raise ConfigError(
            f"torch.export gives no graph of this model, so there is nothing to cut: {error}"
        ) from None


def _constants(
    graph: GraphModule, known: dict[Node, Any]
) -> tuple[dict[str, Value], dict[str, bool]]:
    """They keep their names, by which a backend's configuration may choose them."""
    constants, parameters, names = dict[str, Value](), dict[str, bool](), dict[str, str]()
    taken = {*dir(torch.nn.Module()), *(n.name for n in graph.graph.nodes if n.op != "get_attr")}
    for node in graph.graph.find_nodes(op="get_attr"):
        tensor = operator.attrgetter(node.target)(graph)
        if node.users and isinstance(tensor, torch.Tensor):
            if node.target not in names:
                names[node.target] = name = _attribute_name(node.target, {*taken, *constants})
                constants[name] = Value(tensor.detach())
                if isinstance(tensor, torch.nn.Parameter):
                    parameters[name] = tensor.requires_grad
            known[node] = Ref(names[node.target])
    return constants, parameters


def _attribute_name(path: str, taken: Collection[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", path).strip("_")
    name = name if name[:1].isalpha() else f"layer_{name}"
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _steps(graph: GraphModule, known: dict[Node, Any]) -> tuple[list[Step], Any]:
    def plain(nest: Any) -> Any:
        return tree_map_only(Node, known.__getitem__, _without_fx_types(nest))

    steps = []
    for node in graph.graph.nodes:
        if node.op == "get_attr" and node.users and node not in known:
            known[node] = _branch(operator.attrgetter(node.target)(graph))
        elif node.op == "call_function" and "_assert_tensor_metadata" not in str(node.target):
            args, kwargs = plain((node.args, node.kwargs))
            custom = node.meta.get("custom", {}).items()
            notes = {key: note for key, note in custom if not key.startswith("_torchdynamo")}
            details = _role(node), location_of(node), notes
            steps.append(Step(node.name, node.target, args, kwargs, *details))
            known[node] = Ref(node.name)
    return steps, plain(graph.graph.output_node().args[0])


def _without_fx_types(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _without_fx_types(value) for key, value in nest.items()}
    if isinstance(nest, list | tuple):
        return (list if isinstance(nest, list) else tuple)(map(_without_fx_types, nest))
    return nest


def _branch(graph: object) -> Branch:
    if not isinstance(graph, GraphModule):
        raise ConfigError(f"the model holds a {type(graph).__name__}, which cannot be cut out")
    inputs = graph.graph.find_nodes(op="placeholder")
    steps, result = _steps(graph, {node: Ref(node.name) for node in inputs})
    return Branch([node.name for node in inputs], steps, result, graph)


def _role(node: Node) -> Role:
    target = str(node.target)
    if node.target is operator.getitem:
        return "item"
    if target.startswith("quantized_decomposed.dequantize_per_"):
        return "dequantize"
    if target.startswith("quantized_decomposed.quantize_per_"):
        return "quantize"
    is_operator = isinstance(node.target, torch._ops.OperatorBase)
    return "operator" if is_operator and not target.startswith("aten.sym_") else "size"


def _dynamic_sizes(graph: GraphModule, model: ExportedModel) -> dict[str, dict[int, DynamicSize]]:
    """Of every tensor, since any may become an input."""
    ranges, names = model.exported.range_constraints, dict[Any, str]()

    def dynamic(size: Any) -> DynamicSize:
        bounds = bound_sympy(size.node.expr, ranges)
        name = names.setdefault(size.node.expr, f"size_{len(names)}")
        highest = int(bounds.upper) if bounds.upper < _LARGEST_BOUND else None
        return DynamicSize(name, int(max(bounds.lower, 0)), highest)

    return {
        node.name: {
            axis: dynamic(size)
            for axis, size in enumerate(value.shape)
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        }
        for node in graph.graph.nodes
        if isinstance(value := node.meta.get("val"), torch.Tensor)
    }

"""Turns a model, with all that a test gave beside it, into the piece that is the whole of it."""

import keyword
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils._sympy.value_ranges import bound_sympy

from ...errors import CompileError, ConfigError
from ...fault import Fault, Kind
from ...verify.criteria import Criteria
from ..compiler.compilation import Compiler
from ..graph.provenance import node_origin
from ..graph.structure import Inputs, each_inputs, flatten
from ..inputs.datasets import calibration_samples
from ..inputs.randomness import perturbations
from ..model.exported import LARGEST_BOUND, ExportedModel, Model
from ..options import CompileOptions, Options
from ..pieces.piece import Branch, Call, DynamicSize, Operation, Piece, Ref, Role
from ..pieces.values import Value

# A piece holds these in another form, or they mean nothing for a part of the model.
_ABSORBED_OPTIONS = (
    *("samples", "perturb", "calibration", "dynamic_shapes", "before_quantize", "method"),
    *("reference", "min_sqnr_db", "ops", "float_ops"),
)
_TOO_FEW = (
    "the program has fewer calls than ops asks for, and so would any part of it. To find an "
    'operator that stayed in float, shrink with float_ops="forbid" instead.'
)


def capture(
    compiler: Compiler, model: Model, example: Inputs, given: Options, fault: Fault
) -> Piece:
    compiling = given.compiling
    if compiling.keep_float or compiling.feedback:
        raise ConfigError(
            "a piece of a model has neither its modules nor its state: "
            "shrink it without keep_float and feedback"
        )
    blames_a_pass = fault.kind is Kind.FAULTY_PASS or fault.facts.get("step") == "before_quantize"
    # After the user's passes, unless one of them is at fault. So a piece need not name them.
    passes = () if blames_a_pass else compiling.before_quantize
    exported = _export(model, example, replace(compiling, before_quantize=passes))
    graph, seed = exported.graph(), compiler.settings.seed
    placeholders = graph.graph.find_nodes(op="placeholder")
    known: dict[Node, Any] = {
        node: Ref(node.name) if isinstance(value, torch.Tensor) else value
        for node, value in zip(placeholders, exported.example, strict=True)
    }
    constants, parameters = _constants(graph, known)
    operations, result = _operations(graph, known)

    def call(values: Iterable[Any]) -> Call:
        pairs = zip(placeholders, values, strict=True)
        return {node.name: Value(one.detach()) for node, one in pairs if torch.is_tensor(one)}

    samples = each_inputs(given.samples, "samples")
    calls = [exported.example, *(exported.flat(one, "a sample") for one in samples)]
    if fault.stage != "quantize":  # That stage does not look at them.
        calls += perturbations(exported.example, given.perturb, seed)
    calibration: Iterable[Inputs] = ()
    if compiling.calibration is not None:
        spooled = calibration_samples(compiling.calibration, exported, seed)
        calibration = map(exported.inputs_of, spooled)
    options = {k: v for k, v in given.given.items() if k not in _ABSORBED_OPTIONS and v is not None}
    options["flow"] = compiling.flow or compiler.settings.flow or "cortex-m"
    if blames_a_pass:
        options["before_quantize"] = compiling.before_quantize
    return Piece(
        operations,
        tree_leaves(result),
        constants,
        parameters,
        list(map(call, calls)),
        [call(flatten(one, exported.input_structure)) for one in calibration],
        _dynamic_sizes(graph, exported) if exported.dynamic_dims else {},
        {**options, **_criteria(fault, given.criteria)},
        is_own_reference=exported.is_converted and fault.stage == "quantize",
    )


def _criteria(fault: Fault, asked: Criteria) -> dict[str, object]:
    """Only the one that is broken, so that no piece fails before it gets to the fault."""
    if fault.kind is Kind.WRONG_COUNTS and not fault.facts["exceeded"]:
        raise ConfigError(_TOO_FEW)
    by_kind: dict[Kind, dict[str, object]] = {
        Kind.WRONG_COUNTS: {"ops": fault.facts.get("exceeded")},
        Kind.FLOAT_COMPUTE: {"float_ops": asked.float_ops},
        Kind.BIASED: {"qtol": 0},  # Alone, the operator is one step off, which would pass.
    }
    floor = asked.min_sqnr_db if fault.stage == "quantize" else None
    return {"min_sqnr_db": floor, **by_kind.get(fault.kind, {})}


def _export(model: Model, example: Inputs, options: CompileOptions) -> ExportedModel:
    try:
        return ExportedModel(model, example, options)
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


def _operations(graph: GraphModule, known: dict[Node, Any]) -> tuple[list[Operation], Any]:
    def plain(nest: Any) -> Any:
        return tree_map_only(Node, known.__getitem__, _without_fx_types(nest))

    operations = []
    for node in graph.graph.nodes:
        if node.op == "get_attr" and node.users and node not in known:
            known[node] = _branch(operator.attrgetter(node.target)(graph))
        elif node.op == "call_function" and "_assert_tensor_metadata" not in str(node.target):
            args, kwargs = plain((node.args, node.kwargs))
            custom = node.meta.get("custom", {}).items()
            notes = {key: note for key, note in custom if not key.startswith("_torchdynamo")}
            details = _role(node), node_origin(node), notes
            operations.append(Operation(node.name, node.target, args, kwargs, *details))
            known[node] = Ref(node.name)
    return operations, plain(graph.graph.output_node().args[0])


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
    operations, result = _operations(graph, {node: Ref(node.name) for node in inputs})
    return Branch([node.name for node in inputs], operations, result, graph)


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
        highest = int(bounds.upper) if bounds.upper < LARGEST_BOUND else None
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

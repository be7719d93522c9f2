"""Writes a piece as a module. What is judged is this very text, so the file cannot differ."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx.graph import magic_methods
from torch.utils._pytree import tree_leaves, tree_map_only

from ..graph.structure import Inputs
from .cutting import without_rounding
from .literals import Code, Unwritable, literal
from .piece import Branch, Call, Operation, Piece, Ref

_INDENT = " " * 4
_COLUMNS = 100
_ANNOTATE = (
    "# The quantizer left notes on these operators, which the backend's passes read.\n"
    "from torch.fx.traceback import annotate, preserve_node_meta"
)


def as_check(piece: Piece) -> tuple[torch.nn.Module, Inputs, dict[str, Any]]:
    """The model, inputs and options to give to `check`."""
    weights = {name: value.tensor for name, value in piece.constants.items()}
    made: dict[str, Any] = {"__name__": "reproducer", "torch": torch, "aten": torch.ops.aten}
    made["WEIGHTS"] = weights
    exec(compile(models_source(piece), "<reproducer>", "exec"), made)

    def inputs(call: Call) -> Inputs:
        return Inputs(*(value.tensor for value in call.values()))

    example, *samples = map(inputs, piece.calls)
    options = {**piece.options, "samples": samples}
    if piece.calibration:
        options["calibration"] = list(map(inputs, piece.calibration))
    if piece.dynamic:
        options["dynamic_shapes"] = made["DYNAMIC_SHAPES"]
    if piece.is_own_reference:
        options["reference"] = made["FloatModel"]()
    return made["Model"](), example, options


def models_source(piece: Piece) -> str:
    """It needs the names `torch`, `aten` and `WEIGHTS`."""
    parts: list[Iterable[str]] = [_class("Model", piece)]
    if any(op.annotations for op in piece.operators):
        parts.insert(0, [_ANNOTATE])
    if piece.is_own_reference:
        parts.append(_class("FloatModel", without_rounding(piece), piece.inputs))
    if piece.dynamic:
        parts.append(_dynamic_shapes(piece))
    return "\n\n\n".join("\n".join(lines) for lines in parts)


def _class(title: str, piece: Piece, inputs: Sequence[str] | None = None) -> Iterator[str]:
    yield f"class {title}(torch.nn.Module):"
    if piece.constants:
        yield from (f"{_INDENT}def __init__(self):", f"{_INDENT * 2}super().__init__()")
        for name in piece.constants:
            kind = "Parameter" if name in piece.parameters else "Buffer"
            frozen = "" if piece.parameters.get(name, True) else ", requires_grad=False"
            yield f'{_INDENT * 2}self.{name} = torch.nn.{kind}(WEIGHTS["{name}"].clone(){frozen})'
        yield ""
    names = {name: f"self.{name}" for name in piece.constants}
    result = piece.outputs[0] if len(piece.outputs) == 1 else tuple(piece.outputs)
    forward = _function(
        "forward", inputs or piece.inputs, piece.operations, result, names, ["self"]
    )
    yield from (_INDENT + line for line in forward)


def _function(
    title: str,
    inputs: Sequence[str],
    operations: Sequence[Operation],
    result: Any,
    names: dict[str, str],
    first: Sequence[str] = (),
) -> Iterator[str]:
    """Its variables are named after the operators, and so hold nothing of the user's."""
    counts = Counter[str]()

    def fresh(stem: str) -> str:
        counts[stem] += 1
        return f"{stem}_{counts[stem]}"

    names |= {name: fresh("x") for name in inputs}
    yield f"def {title}({', '.join([*first, *(names[name] for name in inputs)])}):"
    for op in operations:
        branches = {
            leaf: fresh("branch") for leaf in tree_leaves(op.args) if isinstance(leaf, Branch)
        }
        for branch, name in branches.items():
            body = _function(name, branch.inputs, branch.operations, branch.result, {})
            yield from (_INDENT + line for line in body)
        args, kwargs = _written((op.args, op.kwargs), names, branches)
        names[op.name] = fresh(op.operator.rpartition(":")[2].strip("_"))
        lines = _assignment(names[op.name], op, args, kwargs)
        if op.annotations and op.role == "operator":
            yield f"{_INDENT}with preserve_node_meta(), annotate({literal(op.annotations)}):"
            lines = [_INDENT + line for line in lines]
        yield from lines
    yield f"{_INDENT}return {literal(_written(result, names, {}))}"


def _written(nest: Any, names: Mapping[str, str], branches: Mapping[Branch, str]) -> Any:
    def code(leaf: Ref | Branch) -> Code:
        return Code(names[leaf.name] if isinstance(leaf, Ref) else branches[leaf])

    return tree_map_only((Ref, Branch), code, nest)


def _assignment(name: str, op: Operation, args: Any, kwargs: Mapping[str, Any]) -> list[str]:
    arguments = [*map(literal, args), *(f"{key}={literal(one)}" for key, one in kwargs.items())]
    start, target = f"{_INDENT}{name} = ", op.target
    if getattr(target, "__module__", "") == "_operator" and target.__name__ in magic_methods:
        return [start + magic_methods[target.__name__].format(*arguments)]
    if isinstance(target, torch._ops.HigherOrderOperator):
        start += f"torch.ops.higher_order.{target.__name__}"
    elif isinstance(target, torch._ops.OpOverload):
        start += literal(target).replace("torch.ops.aten.", "aten.")
    elif getattr(torch, target.__name__, None) is target:
        start += f"torch.{op.operator}"
    else:
        raise Unwritable(target.__name__)
    listed = ", ".join(arguments)
    if len(f"{_INDENT}{start}({listed})") <= _COLUMNS:
        return [f"{start}({listed})"]
    return [f"{start}(", f"{_INDENT * 2}{listed}", f"{_INDENT})"]


def _dynamic_shapes(piece: Piece) -> Iterator[str]:
    axes = [piece.dynamic.get(name, {}) for name in piece.inputs]
    for size in dict.fromkeys(size for one in axes for size in one.values()):
        bounds = f"min={size.lowest}, max={size.highest}"
        yield f'{size.name} = torch.export.Dim("{size.name}", {bounds})'
    shapes = tuple({axis: Code(size.name) for axis, size in one.items()} for one in axes)
    yield f"DYNAMIC_SHAPES = {literal(shapes)}"

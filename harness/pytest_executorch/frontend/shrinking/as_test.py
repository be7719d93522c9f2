"""Writes a failing model as a file that pytest runs."""

import inspect
from collections.abc import Iterable, Sequence

from ...text import printable
from ..pieces.literals import literal, tensor_source
from ..pieces.model_source import models_source
from ..pieces.piece import Call, Piece
from ..pieces.values import integers, uniform


def as_test(comment: Iterable[str], definitions: str, check: str) -> str:
    lines = [f"# {printable(line)}".rstrip() for line in comment]
    return "\n".join(
        [*lines, "", definitions.rstrip(), "", "", "def test_model(hil):", f"    {check}", ""]
    )


def piece_as_test(piece: Piece, comment: Iterable[str]) -> str:
    """Raises Unwritable for an option that no file can hold."""
    imports = {"import torch"}
    if piece.is_converted:
        imports.add("import torch.ao.quantization.fx._decomposed")
    options = {name: literal(value, imports) for name, value in piece.options.items()}
    extras = {
        "samples": piece.calls[1:] and "CALLS[1:]",
        "calibration": piece.calibration and "CALIBRATION",
        "dynamic_shapes": piece.dynamic and "DYNAMIC_SHAPES",
        "reference": piece.is_own_reference and "FloatModel()",
    }
    options |= {name: str(value) for name, value in extras.items() if value}
    weights = (f'"{name}": {tensor_source(value)}' for name, value in piece.constants.items())
    values = [_listing("WEIGHTS = {", weights, "}"), _calls("CALLS", piece.calls)]
    values += [_calls("CALIBRATION", piece.calibration)] * bool(piece.calibration)
    parts = ["\n".join([*sorted(imports), "", "aten = torch.ops.aten"]), *drawing_helpers(piece)]
    parts += ["\n".join(values), models_source(piece)]
    keywords = "".join(f", {name}={value}" for name, value in options.items())
    check = f"hil.check(Model(), CALLS[0]{keywords})"
    return as_test(comment, "\n\n\n".join(map(str.rstrip, parts)), check)


def drawing_helpers(piece: Piece) -> list[str]:
    """The source of the functions that its seeded tensors call."""
    drawn = {one.tensor.is_floating_point() for _, one in piece.named_values() if one.draw}
    return [inspect.getsource(uniform if is_float else integers) for is_float in sorted(drawn)]


def _calls(name: str, calls: Sequence[Call]) -> str:
    items = (f"({', '.join(map(tensor_source, call.values()))},)" for call in calls)
    return _listing(f"{name} = [", items, "]")


def _listing(opening: str, items: Iterable[str], closing: str) -> str:
    return "\n".join([opening, *(f"    {item}," for item in items), closing])
